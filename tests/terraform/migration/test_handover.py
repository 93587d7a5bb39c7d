"""An app on its way back from Terraform, and what must be settled before it changes hands."""

import json

import pytest
from msgspec.structs import replace

from reactiform import App, Options, Stack, UnsafeChangeError
from reactiform.state.entries import Begin
from reactiform.state.records import Intent
from reactiform.terraform import export_terraform, import_terraform
from reactiform.terraform.folders import manifest
from reactiform.terraform.folders.folder_store import FolderStore
from reactiform.workspace import LockOptions, engine_of
from tests.terraform.migration.support import edited, shop


async def exported(ws, app, folder):
    """By folder, the files of the states."""
    await ws.deploy(app)
    states = (await export_terraform(ws, app)).states
    for name, data in states.items():
        (folder / name).write_bytes(data)
    return {name: folder / name for name in states}


async def left_open(ws, app, operation, **changes):
    """As a crash in a call leaves the state. The call is about an object like the only one that is recorded."""

    async def work(session):
        ledger = await session.load()
        [record] = ledger.objects.values()
        await session.store.commit(ledger, [Begin(Intent(operation, "token", replace(record, **changes)))])

    await engine_of(ws).session(app, work, ("deploy", LockOptions()))


async def test_a_folder_comes_back_only_from_its_own_whole_and_latest_state(estate, pets, tmp_path):
    ws, pet = pets
    app = App("shop", Stack("main", pet("name"), pet("other")))
    await ws.deploy(app)
    state = tmp_path / "state"
    state.write_bytes((await export_terraform(ws, app)).states["main"])
    fewer = App("shop", Stack("main", pet("name")))

    with pytest.raises(UnsafeChangeError, match="not the state of one of its folders"):
        await import_terraform(ws, app, estate)
    with pytest.raises(UnsafeChangeError, match="an old state of the folder"):
        await import_terraform(ws, app, edited(state, tmp_path, lambda it: it.update(serial=0)))
    with pytest.raises(UnsafeChangeError, match=r"also holds random_pet\.other"):
        await import_terraform(ws, fewer, state)
    assert not (await ws.state(app)).resources

    await import_terraform(ws, fewer, state, mapping={"random_pet.other": None})
    assert not await ws.plan(fewer)
    assert json.loads(state.read_bytes())["serial"] == 1


async def test_guards_come_back_though_the_program_has_dropped_them(pets, tmp_path):
    ws, pet = pets
    guarded = shop(pet("a", Options(protect=True)), pet("b", Options(holds_data=True)))
    state = (await exported(ws, guarded, tmp_path))["main"]
    bare = shop(pet("a"), pet("b"))

    result = await import_terraform(ws, bare, state)

    assert [it.partition(") ")[2].partition(",")[0] for it in result.warnings] == ["has protect", "has holds_data"]
    with pytest.raises(UnsafeChangeError, match=r'(?s)"a" .* is protected.*"b" .* holds data'):
        await ws.destroy(bare)
    reasons = [change.reasons for change in (await ws.plan(bare)).changes]
    assert reasons == [("its options change: protect",), ("its options change: holds_data",)]


async def test_an_app_that_is_back_in_part_says_so_and_can_leave_again(pets, tmp_path):
    ws, pet = pets
    name = pet("name")
    app = App("shop", Stack("base", name, outputs={"zone": "eu"}), Stack("top", user := pet("user", prefix=name.id)))
    states = await exported(ws, app, tmp_path)

    result = await import_terraform(ws, app, states["top"])

    assert result.missing == ()
    assert result.warnings == ('Terraform still has "base". No deploy runs until each folder is imported.',)
    with pytest.raises(UnsafeChangeError, match="Terraform"):
        await ws.deploy(app)
    again = await export_terraform(ws, app)
    assert (list(again.exported), list(again.states), again.warnings) == ([app.urn(user)], ["top"], ())

    states["top"].write_bytes(again.states["top"])
    for folder in ("top", "base"):
        await import_terraform(ws, app, states[folder])
    records = (await ws.state(app)).resources
    assert records[app.urn(user)]._stored.edges == (records[app.urn(name)].instance,)


async def test_nothing_changes_hands_after_an_interrupted_create(estate, pets):
    ws, pet = pets
    app = shop(pet("name", length=3))
    await import_terraform(ws, app, estate)
    urn = app.urn(app.resources[0]).replace("{name}", "{lost}")
    await left_open(ws, app, "create", urn=urn, instance="lost", outputs={}, dirty=None)
    before = await ws.state(app)

    for program in (app, shop(pet("name", length=3), pet("lost"))):
        with pytest.raises(UnsafeChangeError, match=r'the create of random_pet "lost" .* was interrupted'):
            await import_terraform(ws, program, estate)
        with pytest.raises(UnsafeChangeError, match=r'"lost" .* has an interrupted create'):
            await export_terraform(ws, program)
    assert (await ws.state(app)).serial == before.serial


async def test_an_object_that_may_have_a_new_name_is_not_handed_over(kit, tmp_path):
    ws, _, local, _ = kit
    app = shop(local.File("note", filename=str(tmp_path / "old"), content=""))
    await ws.deploy(app)
    await left_open(ws, app, "update", inputs={"filename": str(tmp_path / "new"), "content": ""})
    with pytest.raises(UnsafeChangeError, match="may have another name"):
        await export_terraform(ws, app)


async def test_nothing_changes_hands_after_an_interrupted_run_of_terraform(pets, tmp_path):
    ws, pet = pets
    app = shop(pet("name"))
    state = (await exported(ws, app, tmp_path))["main"]

    async def cut_off(session):
        ledger = await session.load()
        folder_store = await FolderStore.load(session.store)
        await session.store.open(ledger)
        folder_store.running = manifest.RunMarker(manifest.VERSION, "host", str(tmp_path), "id")
        await folder_store.save({})

    await engine_of(ws).session(app, cut_off, ("apply", LockOptions()))

    with pytest.raises(UnsafeChangeError, match=r"Nothing was imported: a run of Terraform .* was interrupted"):
        await import_terraform(ws, app, state)
    with pytest.raises(UnsafeChangeError, match=r"Nothing was exported: a run of Terraform .* was interrupted"):
        await export_terraform(ws, app)
    assert not (await ws.state(app)).resources
