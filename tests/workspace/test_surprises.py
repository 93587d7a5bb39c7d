import asyncio

import pytest

from reactiform import (
    App,
    CustomProvider,
    DeclarationError,
    Input,
    NotDeployedError,
    ReactiformError,
    Resource,
    Stack,
    Workspace,
    combine,
    defer,
    future,
    optional,
    read_file,
    required,
)
from reactiform.backends import FileBackend, MemoryBackend


class Note(Resource, type="note", provider="cloud"):
    text: Input[str] = optional()


def notes(*members):
    return App("notes", Stack("main", *members))


async def awaits_a_cancelled_task():
    task = asyncio.create_task(asyncio.Event().wait())
    task.cancel()
    await task


async def cancels_its_own_task():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def raises_no_exception():
    raise GeneratorExit


@pytest.mark.parametrize("function", [awaits_a_cancelled_task, cancels_its_own_task, raises_no_exception])
async def test_a_plan_that_was_cut_short_is_an_error_and_deletes_nothing(function):
    ws = Workspace(MemoryBackend(), providers=[CustomProvider("cloud")])
    await ws.deploy(notes(Note("old")))
    with pytest.raises(ReactiformError):
        await ws.deploy(notes(Note("new", text=defer(function))), allow_delete=True)
    assert len((await ws.state("notes")).resources) == 1


async def test_getting_a_value_behind_a_failure_tells_the_providers_error():
    cloud = CustomProvider("cloud")

    @cloud.create(Note)
    async def create(request):
        raise RuntimeError("quota exceeded")

    first = Note("first")
    second = Note("second", text=first.text)
    with pytest.raises(NotDeployedError, match=r'"second".*"first".*quota exceeded'):
        async with Workspace(MemoryBackend(), providers=[cloud]).start(notes(first, second)) as run:
            await run.get(second.text)


async def test_await_reads_again_a_file_that_the_run_never_read(tmp_path):
    note, path = Note("note", text="a"), tmp_path / "file"
    await Workspace(MemoryBackend(), providers=[CustomProvider("cloud")]).deploy(notes(note))
    both = combine(note.text, read_file(path))
    for text in "12":
        path.write_text(text)
        assert await both == ("a", text)


def test_a_method_or_arithmetic_on_a_future_shows_the_right_spelling():
    with pytest.raises(AttributeError, match=r"x\.pipe\(lambda value: value\.upper\)"):
        future("a").upper()
    with pytest.raises(DeclarationError, match=r"x\.pipe"):
        future(1) * 2


@pytest.mark.parametrize("path", ["", None])
def test_a_file_backend_needs_a_path(path):
    with pytest.raises(DeclarationError, match="path of a folder"):
        FileBackend(path)


def test_a_handler_for_a_class_without_a_type_is_refused():
    class Base(Resource, provider="cloud"):
        pass

    with pytest.raises(DeclarationError, match="Base has no type"):
        CustomProvider("cloud").create(Base)


@pytest.mark.parametrize("empty", ["", [], {}])
async def test_a_secret_field_that_is_left_empty_needs_no_encryption(empty):
    class User(Resource, type="user", provider="cloud"):
        password: Input[str] = optional(secret=True)

    cloud = CustomProvider("cloud")

    @cloud.create(User)
    async def create(request):
        return {"password": empty}

    ws, app = Workspace(MemoryBackend(), providers=[cloud]), notes(User("a"))
    await ws.deploy(app)
    assert [record.outputs for record in (await ws.state(app)).resources.values()] == [{"password": empty}]
    assert not await ws.plan(app, refresh=True)


async def test_an_object_without_identity_does_not_go_with_its_old_name(backend):
    class Setting(Resource, type="setting", provider="settings"):
        name: Input[str] = required()

    names, warnings, settings = set(), [], CustomProvider("settings")

    @settings.create(Setting)
    async def put(request):
        names.add(request.inputs["name"])

    @settings.read(Setting)
    async def read(request):
        return {} if request.inputs["name"] in names else None

    @settings.delete(Setting)
    async def delete(request):
        names.remove(request.inputs["name"])

    ws = Workspace(backend, providers=[settings], on_event=lambda event: warnings.append(event.message or ""))
    await ws.deploy(App("shop", Stack("main", Setting("old", name="a"))))
    renamed = App("shop", Stack("main", Setting("new", name="a")))
    await ws.deploy(renamed, allow_delete=True)
    assert [text for text in warnings if '"new" (stack main) is the same object' in text]
    assert names == {"a"}


async def test_declaring_what_the_provider_had_filled_in_starts_from_that_value(backend):
    class Disk(Resource, type="disk", provider="disks"):
        zone: Input[str] = optional(replace=True)

    disks = CustomProvider("disks")

    @disks.create(Disk)
    async def create(request):
        return {"zone": request.inputs.get("zone", "north")}

    ws = Workspace(backend, providers=[disks])
    await ws.deploy(App("shop", Stack("main", Disk("a"))))
    [same] = (await ws.plan(App("shop", Stack("main", Disk("a", zone="north"))))).changes
    [other] = (await ws.plan(App("shop", Stack("main", Disk("a", zone="south"))))).changes
    assert (same.action, other.action, other.before) == ("record", "replace", {"zone": "north"})
