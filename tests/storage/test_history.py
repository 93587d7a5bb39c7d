import pytest

from reactiform import StalePlanError, StateError, UnsafeChangeError
from tests.support.world import APP, boxes, chain, names_in


async def deploy_each(workspace, *apps):
    serials = []
    for app in apps:
        await workspace.deploy(app, allow_delete=True)
        serials.append((await workspace.state(APP)).serial)
    return serials


async def test_each_run_that_changed_something_leaves_a_state_in_the_history(world):
    workspace = world.workspace()
    assert await workspace.history(APP) == []
    await deploy_each(workspace, boxes("a"), boxes("a"), boxes("ab"), boxes("b"))
    await workspace.destroy(APP)
    states = [await workspace.state(APP, serial=entry.serial) for entry in await workspace.history(APP)]
    assert [names_in(state) for state in states] == ["a", "ab", "b"]


@pytest.mark.parametrize("keep", [0, 1, 3])
async def test_keep_history_keeps_the_newest_and_removes_the_files_of_the_rest(world, keep):
    workspace = world.workspace(keep_history=keep)
    *earlier, _ = await deploy_each(workspace, *(boxes("a", f"edition {number}") for number in range(7)))
    assert [entry.serial for entry in await workspace.history(APP)] == earlier[6 - keep :]
    assert len(world.files_with("edition")) == keep + 1


async def test_a_serial_that_is_not_kept_is_refused_with_those_that_are(world):
    workspace = world.workspace()
    first, _ = await deploy_each(workspace, boxes("a"), boxes("ab"))
    with pytest.raises(StateError, match=f"no serial 99. It has: {first}"):
        await workspace.restore(APP, 99)


async def test_restoring_is_a_new_commit_that_changes_no_object_and_can_be_undone(world):
    workspace = world.workspace()
    first, second = await deploy_each(workspace, boxes("a", 1), boxes("a", 2))
    plan, calls = await workspace.plan(boxes("a", 3)), list(world.calls)
    restored = await workspace.restore(APP, first)
    assert restored == await workspace.state(APP)
    assert [record.inputs["content"] for record in restored.resources.values()] == [1]
    assert (restored.serial, world.calls) == (second + 1, calls)
    with pytest.raises(StalePlanError):
        await workspace.apply(plan)
    assert [record.inputs["content"] for record in (await workspace.restore(APP, second)).resources.values()] == [2]


async def test_the_deploy_after_a_restore_finds_what_was_changed_or_deleted_since(world):
    workspace = world.workspace()
    first, _ = await deploy_each(workspace, boxes("ab", 1), boxes("a", 2))
    await workspace.restore(APP, first)
    await workspace.deploy(boxes("ab", 1))
    assert [(it["name"], it["content"]) for it in world.objects.values()] == [("a", 1), ("b", 1)]


async def test_a_restore_that_would_lose_track_of_an_object_needs_consent(world):
    workspace, app = world.workspace(), boxes("ab")
    first, _ = await deploy_each(workspace, boxes("a"), app)
    with pytest.raises(UnsafeChangeError, match="allow_forget") as refusal:
        await workspace.restore(APP, first)
    assert refusal.value.urns == (app.urn(app.resources[1]),)
    assert names_in(await workspace.restore(APP, first, allow_forget=True)) == "a"
    assert world.names() == "ab"


async def test_a_damaged_state_can_be_restored_over_and_its_bytes_are_kept(world):
    workspace = world.workspace()
    first, _ = await deploy_each(workspace, boxes("a", 1), boxes("a", 2))
    world.file("state.json").write_bytes(b"what is left")
    assert [entry.serial for entry in await workspace.history(APP)] == [first]
    with pytest.raises(UnsafeChangeError, match="cannot be read"):
        await workspace.restore(APP, first)
    await workspace.restore(APP, first, allow_forget=True)
    await workspace.deploy(boxes("a", 1))
    assert [it["content"] for it in world.objects.values()] == [1]
    assert len(world.files_with("what is left")) == 1


async def test_the_snapshot_under_a_damaged_journal_can_be_restored(world):
    workspace = world.workspace()
    (serial,) = await deploy_each(workspace, chain("a"))
    await world.deploy_leaving_a_journal(chain("abc"))
    world.file("journal.jsonl").write_bytes(b"spoilt\n")
    with pytest.raises(StateError, match=f"serial {serial}"):
        await workspace.state(APP)
    assert names_in(await workspace.restore(APP, serial, allow_forget=True)) == "a"
    assert names_in(await workspace.state(APP)) == "a"


async def test_damage_in_the_history_stops_only_what_reads_that_state(world):
    workspace = world.workspace()
    first, _ = await deploy_each(workspace, boxes("a"), boxes("ab"))
    world.file(min(world.files())).write_bytes(b"")
    await workspace.deploy(boxes("abc"))
    with pytest.raises(StateError, match="damaged"):
        await workspace.restore(APP, first, allow_forget=True)
    assert names_in(await workspace.state(APP)) == "abc"
