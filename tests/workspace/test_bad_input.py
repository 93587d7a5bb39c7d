import pytest

from reactiform import AppError, CustomProvider, DeclarationError, Options, ReactiformError, Workspace, future
from tests.workspace.cloud import Server, records, shop


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: Server("web", Options(provider="clod"), image="a"), r'"web".*Did you mean "cloud"'),
        (lambda: Server("web", Options(provider=CustomProvider("cloud")), image="a"), "Two different providers"),
        (lambda: Server("web", image="a", tags={"k": future("x").pipe(int)}), r'"web".*tags\.k.*ValueError'),
        (lambda: Server("web", image="a", tags={"k": future("x").pipe(set)}), r'"web".*tags\.k.*set'),
        (lambda: Server("web", image=future(1).pipe(lambda _: None)), r'"web".*image.*None'),
    ],
)
async def test_a_wrong_program_is_refused_before_any_change(ws, cloud, backend, bad, message):
    with pytest.raises(ReactiformError, match=message):
        await ws.deploy(shop(Server("fine", image="a"), bad()))
    assert (cloud.calls, backend.writes) == ([], [])
    assert await ws.locked("shop") is None


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("concurrency", 0),
        ("concurrency", True),
        ("on_failure", "rolback"),
        ("on_interrupted", None),
        ("lock_timeout", -1),
        ("token", ""),
        ("targets", [1]),
        ("stacks", 3),
        ("replace", True),
        ("allow_delete", 1),
        ("refresh", "no"),
    ],
)
async def test_a_wrong_keyword_is_named(ws, backend, keyword, value):
    with pytest.raises(DeclarationError, match=keyword):
        await ws.deploy(shop(Server("db", image="a")), **{keyword: value})
    assert backend.writes == []


async def test_destroy_takes_no_text_for_true(ws):
    with pytest.raises(DeclarationError, match="destroy"):
        await ws.plan(shop(), destroy="false")


def test_a_path_is_no_backend():
    with pytest.raises(DeclarationError, match="FileBackend"):
        Workspace(".reactiform")


async def test_a_pipe_that_raises_during_the_apply_fails_its_resource_alone(ws):
    db = Server("db", image="a")
    with pytest.raises(AppError, match=r'"web".*size.*ValueError'):
        await ws.deploy(shop(db, Server("web", image="a", size=db.ip.pipe(int)), Server("other", image=db.ip)))
    assert set(await records(ws)) == {"db", "other"}


@pytest.mark.parametrize("value", [object(), float("nan"), {1: 2}, future(1)], ids=["object", "nan", "key", "future"])
async def test_an_unstorable_result_is_named_and_its_object_is_not_lost(ws, cloud, value):
    @cloud.provider.create(Server)
    async def create(request):
        return {"id": "i-1", "ip": value}

    with pytest.raises(AppError, match=r'"db".*attribute ip'):
        await ws.deploy(shop(Server("db", image="a")))
    record = (await records(ws))["db"]
    assert (record.outputs["id"], record.tainted) == ("i-1", True)
