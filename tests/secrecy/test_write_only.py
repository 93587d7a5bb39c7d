import pytest

from reactiform import (
    App,
    AppError,
    CustomProvider,
    DeclarationError,
    Input,
    InputList,
    Output,
    Plaintext,
    Resource,
    Secret,
    Stack,
    UnsafeChangeError,
    Workspace,
    optional,
    output,
    required,
    secret,
)
from reactiform.backends import MemoryBackend


class Database(Resource, type="database", provider="cloud"):
    size: Input[int] = required()
    password: Input[str] = optional(write_only=True)
    users: InputList[dict] = optional(write_only=["*.password"])
    id: Output[str] = output()


def shop(*resources):
    return App("shop", Stack("main", *resources))


def workspace(answer, **keywords):
    cloud = CustomProvider("cloud")

    async def handle(request):
        return answer(request)

    cloud.create(Database, idempotent=True)(handle)
    cloud.update(Database)(handle)
    return Workspace(MemoryBackend(), providers=[cloud], **keywords)


async def only_record(ws):
    [record] = (await ws.state("shop")).resources.values()
    return record


async def test_it_is_sent_with_every_change_and_needs_no_encryption():
    def app(size, password):
        return shop(Database("db", size=size, password=secret(password), users=[{"name": "ann", "password": password}]))

    sent = []
    ws = workspace(lambda request: sent.append(request.inputs) or request.inputs)
    for size, password in (1, "first-word"), (1, "ignored-word"), (2, "last-word"):
        await ws.deploy(app(size, password))
    assert [(it["password"], it["users"][0]["password"]) for it in sent] == [("first-word",) * 2, ("last-word",) * 2]
    record = await only_record(ws)
    assert record.inputs == record.outputs == {"size": 2, "users": [{"name": "ann"}]}


async def test_one_that_is_unknown_in_the_plan_is_sent_once_it_is_known():
    sent = []
    ws = workspace(lambda request: sent.append(request.inputs) or {"id": f"made-up-{len(sent)}"})
    first = Database("first", size=1)
    await ws.deploy(shop(first, Database("second", size=2, password=first.id)))
    assert sent[1] == {"size": 2, "password": "made-up-1"}


async def test_an_output_that_contains_it_is_secret():
    ws = workspace(lambda request: {"id": f"db://{request.inputs['password']}@host"}, encryption=Plaintext())
    await ws.deploy(shop(Database("db", size=1, password="open-sesame")))
    assert (await only_record(ws)).outputs["id"] == Secret("db://open-sesame@host")


async def test_one_that_another_input_spells_out_too_does_not_fail_the_create():
    ws = workspace(lambda request: {"id": "postgres-1"})
    await ws.deploy(shop(Database("db", size=1, password="postgres", users=[{"name": "postgres"}])))
    assert (await only_record(ws)).outputs["id"] == "postgres-1"


async def test_it_is_masked_in_errors_and_a_create_that_lacks_it_is_never_replayed():
    def lose(request):
        raise ConnectionError(f"lost while sending {request.inputs['password']}")

    ws, app = workspace(lose), shop(Database("db", size=1, password="open-sesame"))
    with pytest.raises(AppError, match=r"lost while sending \(secret\)"):
        await ws.deploy(app)
    for on_interrupted in "error", "retry":
        with pytest.raises(UnsafeChangeError, match="write-only inputs were not recorded"):
            await ws.deploy(app, on_interrupted=on_interrupted)


def test_it_cannot_also_replace():
    with pytest.raises(DeclarationError, match="never compared"):
        required(write_only=True, replace=True)


async def test_a_declaration_with_one_can_be_awaited_after_a_load():
    ws = workspace(lambda request: {"id": "db-1"})
    await ws.deploy(shop(Database("db", size=1, password="open-sesame")))
    again = Database("db", size=1, password="open-sesame")
    await ws.load(shop(again))
    assert await again.id == "db-1"


def test_a_notebook_does_not_show_it():
    first = Database("first", size=1)
    users = [{"name": "annabel", "password": "open-sesame"}, {"name": first.id, "password": first.id}]
    shown = str(Database("db", size=12345, password="open-sesame", users=users)._repr_mimebundle_())
    assert "12345" in shown
    assert "annabel" in shown
    assert "first.id" in shown
    assert "open-sesame" not in shown
