import pytest

from reactiform import (
    App,
    AppError,
    CustomProvider,
    DeclarationError,
    Options,
    Provider,
    ReactiformError,
    Resource,
    RetryableError,
    Stack,
    UnsafeChangeError,
    Workspace,
    future,
)
from reactiform.backends import MemoryBackend, S3Backend
from reactiform.providers import Traits
from tests.support.server_cloud import Server, records, shop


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


async def test_a_missing_await_or_call_is_named(ws, backend):
    planning = ws.plan(shop())
    with pytest.raises(DeclarationError, match=r"must be a Plan, but got a coroutine\. Is an await missing"):
        await ws.apply(planning)
    planning.close()
    with pytest.raises(DeclarationError, match=f"but got the class {type(backend).__name__} itself"):
        Workspace(type(backend))


async def test_a_serial_or_a_prefix_of_another_type_is_refused(ws):
    await ws.deploy(shop(Server("db", image="a")))
    serial = (await ws.state("shop")).serial
    for call in ws.state("shop", serial=float(serial)), ws.restore("shop", str(serial)), ws.apps(None):
        with pytest.raises(DeclarationError, match=r"(serial|prefix) must be"):
            await call


async def test_none_is_no_consent_to_delete(ws):
    await ws.deploy(shop(Server("db", image="a")))
    for call in ws.deploy(shop(), allow_delete=None), ws.apply(await ws.plan(shop()), allow_delete=None):
        with pytest.raises(UnsafeChangeError, match="would be deleted"):
            await call


@pytest.mark.parametrize("seconds", [10**400, float("nan"), -1, True, "1"], ids=lambda it: type(it).__name__)
def test_seconds_that_no_clock_can_count_are_refused(seconds):
    with pytest.raises(DeclarationError, match="grace_period must be a number of seconds"):
        Workspace(MemoryBackend(), grace_period=seconds)
    with pytest.raises(DeclarationError, match="lease_duration must be from 1"):
        S3Backend("bucket", lease_duration=seconds)


@pytest.mark.parametrize("after", [10**400, float("nan"), float("inf"), "5"], ids=["huge", "nan", "inf", "text"])
def test_a_wait_before_a_retry_that_no_clock_can_count_is_refused(after):
    with pytest.raises(DeclarationError, match=r"busy.*after must be a finite number of seconds"):
        RetryableError("busy", after=after)


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_refused_wait_leaves_a_create_as_open_as_its_last_attempt_would(idempotent):
    class Busy(Provider):
        async def describe(self, request):
            return Traits(idempotent=idempotent)

        async def create(self, request):
            raise RetryableError("busy", after="5")

    class Thing(Resource, type="thing", provider="busy"):
        pass

    ws = Workspace(MemoryBackend(), providers=[Busy("busy")])
    with pytest.raises(AppError, match="after must be a finite number of seconds"):
        await ws.deploy(App("shop", Stack("main", Thing("a"))))
    assert len((await ws.state("shop")).interrupted) == idempotent


def test_a_wait_that_is_over_is_no_wait():
    assert RetryableError("busy", after=-1.5).after == 0
