import asyncio
import contextlib
import itertools
import stat

import pytest

from reactiform import AppError, StateError, UnsafeChangeError
from tests.support.world import APP, KEY, OTHER_KEY, Box, Flaky, World, app_of, boxes, chain, names_in


@pytest.mark.parametrize("kept", ["nothing", "half", "all"])
@pytest.mark.parametrize("has_recovery_file", [True, False])
@pytest.mark.parametrize(("first", "then"), [("", "abc"), ("abc", "abd"), ("abc", "")])
async def test_a_full_disk_at_any_write_leaves_a_whole_state_that_knows_every_object(
    tmp_path, kept, has_recovery_file, first, then
):
    for failing in itertools.count(1):
        world = World(tmp_path / str(failing))
        world.is_idempotent = not has_recovery_file
        await world.workspace().deploy(chain(first, "old"))
        backend = Flaky(world.backend, failing.__le__, kept)
        with contextlib.suppress(AppError, StateError):
            await world.workspace(backend).deploy(chain(then, "new"), allow_delete=True)
        if backend.writes < failing:
            break
        workspace = world.workspace() if has_recovery_file else world.workspace(recovery_dir=tmp_path / "elsewhere")
        state = await workspace.state(APP)
        known = {it.inputs["name"] for it in (*state.resources.values(), *state.interrupted)}
        assert known >= set(world.names())
        assert not (has_recovery_file and state.interrupted)
        await workspace.deploy(chain(then, "new"), allow_delete=True)
        assert world.names() == names_in(await workspace.state(APP)) == then
        assert all("new" in it["content"] for it in world.objects.values())
        assert not await workspace.plan(chain(then, "new"))
    assert failing > 4


@pytest.mark.parametrize("kept", ["nothing", "all"])
@pytest.mark.parametrize("operation", ["forget", "restore", "rekey"])
async def test_an_edit_of_the_state_whose_write_fails_leaves_the_old_or_the_new_state(world, operation, kept):
    good, app = world.workspace(), boxes("ab")
    await good.deploy(boxes("a"))
    await good.deploy(app)
    workspace = world.workspace(Flaky(world.backend, lambda number: True, kept))
    edit = {
        "forget": lambda: workspace.forget(app, [app.resources[1]]),
        "restore": lambda: workspace.restore(APP, history[0].serial, allow_forget=True),
        "rekey": lambda: workspace.rekey(APP, KEY),
    }[operation]
    history = await good.history(APP)
    with pytest.raises(StateError, match="No space left"):
        await edit()
    reader = world.workspace(encryption=KEY)
    assert names_in(await reader.state(APP)) == ("a" if kept == "all" and operation != "rekey" else "ab")
    assert names_in(await reader.state(APP, serial=history[0].serial)) == "a"
    assert await reader.locked(APP) is None


async def test_when_the_backend_fails_nothing_new_starts_and_the_result_goes_to_a_recovery_file(world):
    error = await world.deploy_losing_the_backend(chain("abcde"), ("create", "c"))
    (path,) = world.recovery.iterdir()
    assert world.names() == "abc"
    assert isinstance(error.errors[0], StateError)
    assert "No space left" in str(error)
    assert str(path) in str(error)
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)

    workspace, before = world.workspace(), world.on_disk()
    plan = await workspace.plan(chain("abcde"))
    assert [change.after["name"] for change in plan.changes] == ["d", "e"]
    assert str(path) in plan.warnings[0]
    assert world.on_disk() == before
    await workspace.apply(plan)
    assert world.calls == [("create", name) for name in "abcde"]
    assert not path.exists()


async def test_running_calls_finish_and_the_failure_to_save_is_the_first_error(world):
    has_failed, is_full = asyncio.Event(), asyncio.Event()

    def fails(number):
        if is_full.is_set():
            has_failed.set()
        return is_full.is_set()

    async def refuse(request):
        is_full.set()
        raise ValueError("over quota")

    world.before = {("create", "a"): lambda request: has_failed.wait(), ("create", "b"): refuse}
    with pytest.raises(AppError) as failure:
        await world.workspace(Flaky(world.backend, fails), concurrency=2).deploy(boxes("abcd"))
    first, second = failure.value.errors
    assert ("No space left" in str(first), "over quota" in str(second)) == (True, True)
    assert str(failure.value).index("No space left") < str(failure.value).index("over quota")
    state = await world.workspace().recover(APP)
    assert (world.names(), names_in(state), state.interrupted) == ("a", "a", ())
    assert list(world.recovery.iterdir()) == []


async def test_with_no_place_for_a_recovery_file_the_error_itself_gives_the_results(world, tmp_path):
    async def block_the_folder(request):
        world.recovery.touch()

    world.before["create", "b"] = block_the_folder
    error = await world.deploy_losing_the_backend(chain("abc"), ("create", "b"))
    assert "box-2" in str(error)
    with pytest.raises(UnsafeChangeError, match="interrupted"):
        await world.workspace(recovery_dir=tmp_path / "elsewhere").deploy(chain("abc"))


@pytest.mark.parametrize("between", ["replay", "retry", "forget", "adopt"])
async def test_a_recovery_file_that_arrives_after_another_run_leaks_nothing(world, tmp_path, between):
    world.is_idempotent, app = between == "replay", chain("abc")
    await world.deploy_losing_the_backend(app, ("create", "b"))
    other = world.workspace(recovery_dir=tmp_path / "elsewhere")
    if between == "forget":
        await other.recover(app, forget=[app.resources[1]])
    elif between == "adopt":
        await other.recover(app, adopt={app.resources[1]: "box-2"})
    await other.deploy(app, on_interrupted="retry" if between == "retry" else "error")
    in_use = {record.outputs["id"] for record in (await other.state(APP)).resources.values()}
    assert world.names() == ("abbc" if between in ("retry", "forget") else "abc")

    await world.workspace().deploy(app, allow_delete=True)
    assert world.objects.keys() == in_use
    assert not await other.plan(app)
    assert list(world.recovery.iterdir()) == []


async def test_a_recovery_file_that_is_taken_in_twice_changes_nothing_more(world):
    await world.deploy_losing_the_backend(chain("ab"), ("create", "b"))
    (path,) = world.recovery.iterdir()
    copy, workspace = path.read_bytes(), world.workspace()
    await workspace.deploy(chain("ab", "new"))
    path.write_bytes(copy)
    world.calls.clear()
    await workspace.deploy(chain("ab", "new"))
    assert (world.calls, names_in(await workspace.state(APP)), path.exists()) == ([], "ab", False)


async def test_a_recovery_file_of_a_state_that_was_replaced_is_reported_and_kept(world):
    await world.deploy_losing_the_backend(chain("ab"), ("create", "b"))
    (path,) = world.recovery.iterdir()
    (world.root / APP).rename(world.root.parent / "moved")
    assert "earlier state" in (await world.workspace().plan(boxes("c"))).warnings[0]
    await world.workspace().deploy(boxes("c"))
    assert (names_in(await world.workspace().state(APP)), path.exists()) == ("c", True)


async def test_a_damaged_recovery_file_is_an_error_and_is_not_taken_for_a_damaged_state(world):
    workspace = world.workspace()
    await workspace.deploy(boxes("a"))
    await workspace.deploy(boxes("ab"))
    await world.deploy_losing_the_backend(boxes("abc"), ("create", "c"))
    (path,) = world.recovery.iterdir()
    path.write_bytes(path.read_bytes()[:50])
    before = world.on_disk()
    with pytest.raises(StateError, match=f"{path.name}.*damaged.*move"):
        await workspace.deploy(boxes("abc"))
    with pytest.raises(StateError, match=path.name):
        await workspace.restore(APP, (await workspace.history(APP))[0].serial, allow_forget=True)
    assert world.on_disk() == before


async def test_a_recovery_file_is_encrypted_and_under_an_old_key_says_what_to_do(world, tmp_path):
    app = app_of(Box("a", name="a", content="tell nobody"))
    await world.deploy_losing_the_backend(app, ("create", "a"), encryption=KEY)
    assert len(list(world.recovery.iterdir())) == 1
    assert world.files_with("tell nobody") == []
    assert names_in(await world.workspace(encryption=KEY).state(APP)) == "a"
    await world.workspace(encryption=KEY, recovery_dir=tmp_path / "elsewhere").rekey(APP, OTHER_KEY)
    with pytest.raises(StateError, match=r"recovery file.*passphrase is wrong.*move"):
        await world.workspace(encryption=OTHER_KEY).state(APP)


async def test_a_recovery_file_does_not_close_a_create_that_another_run_has_replayed(world, tmp_path):
    world.is_idempotent = True
    with pytest.raises(AppError):
        await world.workspace(Flaky(world.backend, lambda number: number == 2, "all")).deploy(boxes("a"))
    await world.deploy_losing_the_backend(boxes("a"), ("create", "a"), recovery_dir=tmp_path / "thrown-away")
    await world.workspace().deploy(boxes("a"))
    assert list(world.objects) == ["box-1"]
