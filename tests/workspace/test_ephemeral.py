import asyncio
import base64
import contextlib
import hashlib
import logging
import time

import attrs
import pytest

from reactiform import (
    AppError,
    CustomProvider,
    DeclarationError,
    ForEach,
    Group,
    Input,
    Options,
    Plaintext,
    Plan,
    Provider,
    Resource,
    ResourceError,
    Secret,
    Stack,
    StateError,
    UnsafeChangeError,
    Workspace,
    combine,
    interpolate,
    optional,
    provider_function,
    to_json,
)
from reactiform.backends import FileBackend, MemoryBackend
from reactiform.providers import Opened, Planned, Result, Traits
from tests.support.leases import LENT, Lease, Lookup, Server, Services, Table
from tests.support.world import Flaky, app_of


@pytest.fixture
def services(tmp_path):
    return Services(tmp_path)


def one_server(**inputs):
    return app_of(Server("db", name="db", password=Lease("lease", role="app").password, **inputs))


async def test_users_share_one_opening_which_is_closed_after_them(services):
    lease = Lease("lease", role="app")
    first = Server("a", name="a", password=lease.password)
    second = Server("b", name="b", size=first.id, users={"bob": {"age": 3, "password": lease.password.pipe(str.upper)}})
    await services.workspace().deploy(app_of(first, second))
    assert services.calls() == ["open app", "put a", "put b", "close app"]
    assert services.servers["a"]["password"] == f"{LENT}1"
    assert services.servers["b"]["users"] == {"bob": {"age": 3, "password": f"{LENT}1".upper()}}
    assert LENT.encode() not in services.written().lower()
    assert not await services.workspace().plan(app_of(first, second))


async def test_one_that_is_made_from_another_is_closed_first_and_both_before_their_provider(services, monkeypatch):
    async def close():
        services.log.append("close vault")

    monkeypatch.setattr(services.vault, "close", close)
    inner = Lease("inner", role="inner", parent=Lease("outer", role="outer").password)
    await services.workspace().deploy(app_of(Server("db", name="db", password=inner.password)))
    assert services.calls() == ["open outer", "open inner", "put db", "close inner", "close outer", "close vault"]


@pytest.mark.parametrize("how", ["a known input", "an unknown output", "depends_on"])
async def test_it_is_opened_only_after_what_it_reads_has_changed(services, how):
    first = Server("a", name="a")
    lease = {
        "a known input": Lease("lease", role="app", parent=first.name),
        "an unknown output": Lease("lease", role="app", parent=first.id),
        "depends_on": Lease("lease", Options(depends_on=first), role="app"),
    }[how]
    ws, app = services.workspace(), app_of(Server("b", name="b", password=lease.password), first)
    await ws.plan(app)
    assert services.calls() == []
    await ws.deploy(app)
    await ws.destroy("shop")
    assert services.calls() == ["put a", "open app", "put b", "close app", "delete b", "delete a"]


async def test_its_users_wait_for_what_its_providers_config_reads(services):
    host = Server("vault", name="vault")
    other = CustomProvider("other", config={"address": host.id})

    @other.open_ephemeral(Lease)
    async def lend(request):
        return {"password": f"lent at {request.config['address']}"}

    lease = Lease("lease", Options(provider=other), role="app")
    await services.workspace().deploy(app_of(Server("db", name="db", password=lease.password), host))
    assert services.servers["db"]["password"] == "lent at server-vault"


@pytest.mark.parametrize("is_saved", [False, True])
async def test_an_apply_opens_it_anew(services, is_saved):
    password = Lease("lease", role="app").password.pipe(str.upper)
    ws, app = services.workspace(), app_of(Server("db", name="db", password=password))
    plan = await ws.plan(app)
    assert services.calls() == ["open app", "close app"]
    assert LENT.encode() not in plan.to_bytes().lower() + str(plan).lower().encode()
    assert not plan._origin.memory.calls
    await ws.apply(Plan.from_bytes(plan.to_bytes()) if is_saved else plan, app=app)
    assert services.calls() == ["open app", "put db", "close app"]
    assert services.servers["db"]["password"] == f"{LENT}2".upper()


class Planning(Provider):
    """It alone knows that `token` is write-only, and it creates what it planned."""

    async def describe(self, request):
        return Traits(write_only=("token",), readable=False)

    async def plan(self, request):
        return Planned(private=request.inputs["token"])

    async def create(self, request):
        self.created = request.planned
        return Result(outputs=request.inputs)


class Job(Resource, type="job", provider="jobs"):
    token: Input[str | None] = optional()


async def test_a_provider_may_say_what_is_write_only_and_plans_with_the_values_of_the_apply(services):
    ws = services.workspace(jobs := Planning("jobs"))
    await ws.apply(await ws.plan(app_of(Job("job", token=Lease("lease", role="app").password))))
    assert jobs.created == f"{LENT}2"
    assert LENT.encode() not in services.written()


def misuses():
    password = Lease("lease", role="app").password
    other = Server("other", name="other")
    late = Lease("lease", role=other.id).password
    return {
        r'Server "db" \(stack main\), field size': app_of(Server("db", name="db", size=password)),
        r"field size\[1\].a": app_of(Server("db", name="db", size=[1, {"a": to_json(combine(password, password))}])),
        "field admin": app_of(other, Server("db", name="db", admin=interpolate("x{}", late))),
        "field users.bob.age": app_of(Server("db", name="db", users={"bob": {"age": password.pipe(len)}})),
        "field users:": app_of(Server("db", name="db", users=password.pipe(lambda it: {"bob": {"password": it}}))),
        'Lookup "who".*field name': app_of(other, Lookup("who", name=password)),
        'output "url"': app_of(other, url={"password": late}),
        'config of provider "sql", field key': app_of(
            other, Table("t", Options(provider=CustomProvider("sql", config={"key": password})))
        ),
        "its items": app_of(other, ForEach("all", {"a": late}, lambda key, it: Server("s", name=key))),
    }


@pytest.mark.parametrize("place", misuses())
async def test_any_other_use_is_refused_before_anything_is_opened_or_changed(services, place):
    with pytest.raises(DeclarationError, match=f'{place}.* reads the ephemeral Lease "lease"'):
        await services.workspace(encryption=Plaintext()).deploy(misuses()[place])
    assert services.calls() == []


async def test_the_map_of_a_group_does_not_hide_one(services):
    password, first = Lease("lease", role="app").password, Server("a", name="a")
    group = ForEach("all", first.name.pipe(lambda it: [it + "1"]), lambda key, it: Server("s", name=key))
    app = app_of(first, group, Server("db", name="db", size=group.map(lambda it: password)))
    with pytest.raises(DeclarationError, match=r"field size: .*ephemeral"):
        await services.workspace(encryption=Plaintext()).deploy(app)
    assert services.calls() == []


async def test_members_of_a_group_can_use_one(services):
    password, first = Lease("lease", role="app").password, Server("a", name="a")
    group = ForEach("all", first.id.pipe(lambda it: [it]), lambda key, it: Server("s", name=key, password=password))
    await services.workspace().deploy(app_of(first, group))
    assert services.calls() == ["put a", "open app", "put server-a", "close app"]


async def test_it_cannot_be_awaited_or_read(services):
    ws, password = services.workspace(), Lease("lease", role="app").password
    deployment = await ws.deploy(app_of(Server("db", name="db", password=password)))
    for asking in (lambda: password, lambda: deployment.get(password), lambda: ws.read(password.pipe(len))):
        with pytest.raises(DeclarationError, match='reads the ephemeral Lease "lease"'):
            await asking()


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Stack("main", Lease("a", role="a")), "is ephemeral, and is opened wherever"),
        (lambda: Options(depends_on=Lease("a", role="a")), "is ephemeral, and is opened wherever"),
        (lambda: Lease("a", Options(protect=True), role="a"), "option protect: an ephemeral resource takes only"),
        (lambda: Lease("a", Options(depends_on=Group("g")), role="a"), "Name the resources"),
        (lambda: Lease("a"), "field role: is required"),
        (
            lambda: app_of(Server("db", name="db", password=Lease("a", role=Server("b", name="b").id).password)),
            "no stack",
        ),
    ],
)
def test_a_wrong_declaration_is_refused(declare, message):
    with pytest.raises(DeclarationError, match=message):
        declare()


async def test_a_copy_does_not_read_its_original_and_a_missing_attribute_is_none(services):
    copy = attrs.evolve(Lease("lease", role="app"), parent="root")
    await services.workspace().deploy(app_of(Server("db", name="db", password=copy.note)))
    assert services.calls() == ["open app", "put db", "close app"]
    assert services.servers["db"] == {"name": "db"}


async def test_a_missing_provider_or_handler_is_named(services):
    with pytest.raises(DeclarationError, match=r'lease "lease" \(ephemeral\): there is no provider "vault"'):
        await Workspace(MemoryBackend(), providers=[services.cloud]).deploy(one_server())
    with pytest.raises(ResourceError, match=r"field password: .*has no ephemeral resource 'lease'"):
        await Workspace(MemoryBackend(), providers=[services.cloud, CustomProvider("vault")]).deploy(one_server())


ECHOES = {
    "whole": lambda it: it,
    "in text": lambda it: f"sql://app:{it}@db",
    "marked": Secret,
    "nested": lambda it: {"env": ["A=1", f"B={it}"]},
    "as a key": lambda it: {it: 1, "b": 2},
    "bytes": str.encode,
    "base64": lambda it: base64.b64encode(it.encode()).decode(),
    "digest": lambda it: hashlib.sha256(it.encode()).hexdigest(),
}


@pytest.mark.parametrize("encryption", [None, Plaintext()])
@pytest.mark.parametrize("echo", ECHOES)
async def test_an_echo_is_not_recorded_nor_by_later_runs_that_have_other_values(services, caplog, echo, encryption):
    services.echo = lambda server: {"url": ECHOES[echo](server["password"]), "zone": "north"}
    ws, app = services.workspace(encryption=encryption), one_server()
    await ws.deploy(app)
    assert 'its attribute "url" holds an ephemeral value' in caplog.text
    plan = await ws.plan(app)
    assert not plan
    assert not await ws.drift(app)
    assert not await ws.refresh("shop")
    await ws.deploy(one_server(size=2))
    assert (await ws.state(app)).resources[app.urn(app.resources[0])].outputs["zone"] == "north"
    saved = plan.to_bytes() + (await ws.plan(app, destroy=True)).to_bytes()
    await ws.destroy("shop")
    everything = services.written() + saved + caplog.text.encode()
    for number in range(1, 6):
        for spelling in "whole", "base64", "digest":
            assert ECHOES[spelling](f"{LENT}{number}").encode() not in everything


async def test_an_echo_that_only_a_read_gives_is_not_recorded(services):
    @services.cloud.read(Server)
    async def read(request):
        return {"url": services.servers["db"]["password"]}

    for _ in range(2):
        await services.workspace().deploy(one_server())
    assert LENT.encode() not in services.written()


async def test_an_echo_that_only_a_read_gives_is_not_recorded_where_the_program_uses_it_either(services):
    @services.cloud.read(Server)
    async def read(request):
        return {"url": services.servers["db"]["password"]}

    db = Server("db", name="db", password=Lease("lease", role="app").password)
    await services.workspace().deploy(app_of(db, url=db.url))
    with pytest.raises(DeclarationError, match="held an ephemeral value"):
        await services.workspace().deploy(app_of(db, url=db.url))
    assert LENT.encode() not in services.written()


def echo_in_reads(services, failures=0):
    @services.cloud.read(Server)
    async def read(request):
        nonlocal failures
        if (failures := failures - 1) >= 0:
            raise ResourceError("it is not ready")
        url = f"sql://app:{services.servers['db'].get('password')}@db"
        return {"id": "server-db", "url": url, "state": "running"}


async def assert_later_runs_keep_none(services, app):
    ws = services.workspace()
    saved = (await ws.plan(app)).to_bytes()
    await ws.refresh(app)
    await ws.deploy(app)
    assert LENT.encode() not in services.written() + saved
    outputs = (await ws.state(app)).resource("main", "db").outputs
    assert [outputs[name] for name in ("id", "url", "state")] == ["server-db", "«ephemeral»", "running"]
    assert not await ws.plan(app)


@pytest.mark.parametrize("call", ["create", "update"])
@pytest.mark.parametrize("failures", [0, 2], ids=["read", "not read"])
async def test_an_echo_that_only_a_later_runs_read_gives_is_not_recorded(services, call, failures):
    if call == "update":
        await services.workspace().deploy(app_of(Server("db", name="db", size=1)))
    echo_in_reads(services, failures)
    await services.workspace().deploy(app := one_server(), refresh=False)
    echo_in_reads(services)
    await assert_later_runs_keep_none(services, app)


async def test_nor_is_it_after_a_run_that_a_failure_has_stopped(services):
    echo_in_reads(services)
    db = one_server().resources[0]
    with pytest.raises(AppError):
        await services.workspace().deploy(app_of(db, Server("web", name=db.id.pipe(int))), on_failure="stop")
    await assert_later_runs_keep_none(services, one_server())


@pytest.mark.parametrize("way", ["import id", "attributes", "untaint", "update"])
async def test_nor_is_it_after_a_call_that_gave_no_result(services, way):
    if way == "update":
        await services.workspace().deploy(app_of(Server("db", name="db", size=1)))

    @services.cloud.create(Server)
    @services.cloud.update(Server)
    async def put(request):
        is_first, services.servers["db"] = "password" not in services.servers.get("db", {}), request.inputs
        if way == "untaint":
            await request.checkpoint({"id": "server-db"})
        if is_first:
            raise TimeoutError
        return {}

    ws, app = services.workspace(), one_server()
    with pytest.raises(AppError):
        await ws.deploy(app)
    echo_in_reads(services)
    if way == "untaint":
        await ws.refresh(app)
        await ws.recover(app, untaint=app.resources[0])
    elif way != "update":
        await ws.recover(app, adopt={app.resources[0]: "server-db" if way == "import id" else {"id": "server-db"}})
    await assert_later_runs_keep_none(services, app)


@pytest.mark.parametrize("way", ["an interrupted delete", "a result that cannot be stored"])
async def test_nor_is_it_after_something_else_has_put_the_object_in_doubt(services, way):
    ws, app = services.workspace(), one_server()
    if way == "an interrupted delete":
        echo_in_reads(services, failures=2)
        await ws.deploy(app, refresh=False)

        @services.cloud.delete(Server)
        async def delete(request):
            raise TimeoutError
    else:
        await ws.deploy(app_of(Server("db", name="db", size=1)))
        services.echo = lambda server: {"odd": object()}
    with pytest.raises(AppError):
        await (ws.destroy(app, refresh=False) if way == "an interrupted delete" else ws.deploy(app, refresh=False))
    services.echo = lambda server: {}
    echo_in_reads(services)
    await assert_later_runs_keep_none(services, app)


@pytest.mark.parametrize("failures", [0, 2], ids=["read", "not read"])
@pytest.mark.parametrize("password", [None, "written in the program"])
async def test_nor_is_it_after_a_restore_to_before_it_was_sent(services, password, failures):
    ws = services.workspace()
    await ws.deploy(app_of(Server("db", name="db", size=1, password=password)))
    serial = (await ws.state("shop")).serial
    echo_in_reads(services, failures)
    await ws.deploy(app := one_server(), refresh=False)
    echo_in_reads(services)
    await ws.restore("shop", serial)
    await assert_later_runs_keep_none(services, app)


async def test_nor_is_it_after_a_restore_to_before_the_object_was_read(services):
    ws, app = services.workspace(), one_server()
    echo_in_reads(services, failures=2)
    await ws.deploy(app, refresh=False)
    serial = (await ws.state("shop")).serial
    echo_in_reads(services)
    await ws.deploy(one_server(size=2))
    await ws.restore("shop", serial)
    await assert_later_runs_keep_none(services, app)


@pytest.mark.parametrize(
    "password", [f"{LENT}in the program", Lease("lease", role="app").password], ids=["plain", "lent"]
)
async def test_nor_is_it_after_an_update_without_a_result_was_taken_out_of_the_program(services, password):
    ws = services.workspace()
    await ws.deploy(app := app_of(Server("db", name="db", size=1)))

    @services.cloud.update(Server)
    async def update(request):
        services.servers["db"] |= request.inputs
        if "password" in request.inputs:
            raise TimeoutError
        return {}

    with pytest.raises(AppError):
        await ws.deploy(app_of(Server("db", name="db", size=2, password=password)))
    echo_in_reads(services)
    await assert_later_runs_keep_none(services, app)


@pytest.mark.parametrize("encryption", [None, Plaintext()])
async def test_an_echo_of_any_write_only_value_is_a_secret_after_the_program_has_given_another(services, encryption):
    ws = services.workspace(encryption=encryption)
    echo_in_reads(services)
    await ws.deploy(app_of(Server("db", name="db", password=f"{LENT}first")))
    plan = await ws.plan(app := app_of(Server("db", name="db", password="the second one")))
    assert LENT not in str(plan)
    if encryption:
        await ws.deploy(app)
        assert type((await ws.state(app)).resource("main", "db").outputs["url"]) is Secret
    else:
        with pytest.raises(UnsafeChangeError, match="secret in its field url"):
            await ws.deploy(app)
        assert LENT.encode() not in services.written()


@pytest.mark.parametrize("misses", [1, 4], ids=["shows late", "shows only to a refresh"])
async def test_what_a_new_object_tells_is_recorded_after_its_one_time_password_is_dropped(
    services, misses, monkeypatch
):
    monkeypatch.setattr("reactiform.dispatch.changer.delay", lambda attempt, **bounds: 0)

    @services.cloud.read(Server)
    async def read(request):
        nonlocal misses
        return None if (misses := misses - 1) >= 0 else {"url": f"sql://replica{misses}.db.example"}

    ws, must_refresh = services.workspace(), misses > 1
    await ws.deploy(app := app_of(Server("db", name="db", password="the first one")), refresh=False)
    if must_refresh:
        await ws.refresh(app)
    await ws.deploy(app := app_of(Server("db", name="db")))
    assert (await app.resources[0].url).startswith("sql://replica")


async def test_a_step_whose_read_is_cut_short_has_succeeded_all_the_same(services):
    @services.cloud.read(Server)
    async def read(request):
        run.cancel()
        await asyncio.Event().wait()

    with contextlib.suppress(AppError):
        async with services.workspace(grace_period=0).start(one_server()) as run:
            await run.result()
    assert [it.kind for it in services.events if it.action == "create"] == ["step_started", "step_succeeded"]
    echo_in_reads(services)
    await assert_later_runs_keep_none(services, one_server())


async def test_an_echo_of_the_credentials_that_made_an_object_is_not_recorded_by_a_later_run(services):
    sql, made_with = services.sql({"password": Lease("lease", role="app").password}), []

    @sql.read(Table)
    async def read(request):
        return {"dsn": f"sql://{made_with[0]}@db"}

    @sql.create(Table)
    async def create(request):
        made_with.append(request.credentials["password"])
        return {"id": "orders"}

    for refresh in False, True:
        await services.workspace(sql).deploy(app_of(Table("orders")), refresh=refresh)
    assert LENT.encode() not in services.written()


@pytest.mark.parametrize("is_read", [True, False], ids=["read", "not read"])
async def test_nor_is_an_echo_in_the_reads_of_an_object_that_uses_the_receiver(services, is_read):
    @services.cloud.read(Server)
    async def read(request):
        if request.prior["name"] == "user" and not is_read:
            raise ResourceError("it is not ready")
        return {"url": f"sql://{services.servers['db']['password']}@db"} if request.prior["name"] == "user" else {}

    db = one_server().resources[0]
    await services.workspace().deploy(app := app_of(db, Server("user", name="user", size=db.id)), refresh=False)
    is_read = True
    await services.workspace().deploy(app)
    assert LENT.encode() not in services.written()
    assert (await services.workspace().state(app)).resource("main", "user").outputs["url"] == "«ephemeral»"


async def test_what_later_reads_find_is_recorded_once_the_object_has_been_read(services):
    ws, app = services.workspace(), one_server()
    await ws.deploy(app, refresh=False)
    services.echo = lambda server: {"url": "sql://replica.db.example"}
    await ws.deploy(app)
    assert await app.resources[0].url == "sql://replica.db.example"


async def test_a_piece_of_what_was_sent_is_not_recorded_either(services):
    services.echo = lambda server: {"url": server["password"].partition(":")[2]}
    password = interpolate("app:{}", Lease("lease", role="app").password)
    await services.workspace().deploy(app_of(Server("db", name="db", password=password)))
    assert LENT.encode() not in services.written()


async def test_private_data_a_checkpoint_and_a_data_source_do_not_keep_it_and_the_provider_gets_no_placeholder(
    services,
):
    @services.cloud.create(Server)
    async def create(request):
        await request.checkpoint({"url": request.inputs["password"]}, private={"sent": request.inputs})
        return {"id": "db"}

    @services.cloud.data(Lookup)
    async def look_up(request):
        return {"found": f"for {request.inputs['key']}"}

    @services.cloud.delete(Server)
    async def delete(request):
        services.log.append(request.prior)

    ws, password = services.workspace(), Lease("lease", role="app").password
    await ws.deploy(app_of(Server("db", name="db", password=password), Lookup("who", key=password)))
    assert LENT.encode() not in services.written()
    await ws.destroy("shop", refresh=False)
    assert services.log[-1] == {"name": "db", "id": "db"}


async def test_an_attribute_that_was_not_recorded_cannot_be_used(services):
    services.echo = lambda server: {"url": f"sql://{server.get('password')}"}
    db = Server("db", name="db", password=Lease("lease", role="app").password)
    with pytest.raises(AppError, match=r"field size: Server\('db'\).url held an ephemeral value"):
        await services.workspace().deploy(app_of(db, Server("web", name="web", size=db.url)))
    with pytest.raises(DeclarationError, match="held an ephemeral value"):
        await db.url.pipe(len)
    assert list(services.servers) == ["db"]


async def test_a_value_that_another_resource_has_by_itself_stays_recorded(services):
    @services.vault.open_ephemeral(Lease)
    async def lend(request):
        return {"password": "server-other"}

    other = Server("other", Options(), name="other")
    db = Server("db", Options(depends_on=other), name="db", password=Lease("lease", role="app").password)
    await services.workspace().deploy(app_of(other, db))
    assert await other.id == "server-other"


async def test_a_recovery_file_does_not_hold_it(services):
    services.echo = lambda server: {"url": server["password"]}
    backend = Flaky(FileBackend(services.folder / "state"), lambda number: bool(services.servers))
    with pytest.raises((AppError, StateError)):
        await services.workspace(backend=backend).deploy(one_server())
    assert any((services.folder / "recovery").rglob("*.*"))
    assert LENT.encode() not in services.written()
    assert not services.open


async def test_a_failure_closes_it_and_does_not_show_it(services, caplog):
    @services.cloud.create(Server)
    async def create(request):
        raise ValueError(f"{request.inputs['password']} is too weak")

    caplog.set_level(logging.DEBUG, "reactiform")
    with pytest.raises(AppError, match=r"\(secret\) is too weak") as raised:
        await services.workspace().deploy(one_server())
    assert raised.value.errors[0].__cause__ is None
    assert LENT.encode() not in services.written() + caplog.text.encode()
    assert services.calls() == ["open app", "close app"]


@pytest.mark.parametrize("operation", ["deploy", "plan"])
async def test_a_cancellation_during_the_open_still_closes_it(services, operation):
    asked, answer = asyncio.Event(), asyncio.Event()

    @services.vault.open_ephemeral(Lease)
    async def lend(request):
        asked.set()
        await answer.wait()
        services.open.add("late")
        return Opened(private="late")

    task = asyncio.create_task(getattr(services.workspace(), operation)(one_server()))
    await asked.wait()
    task.cancel()
    asyncio.get_running_loop().call_later(0.05, answer.set)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert services.calls() == ["close app"]


async def test_an_open_that_hangs_does_not_hold_up_a_cancellation(services, caplog):
    @services.vault.open_ephemeral(Lease)
    async def lend(request):
        task.cancel()
        await asyncio.Event().wait()

    task = asyncio.create_task(services.workspace(grace_period=0).deploy(one_server()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert 'Lease "lease" was still being opened' in caplog.text


@pytest.mark.parametrize(
    ("answer", "message", "is_closed"),
    [
        (ValueError("sealed"), 'Lease "lease" could not be opened: ValueError: sealed', False),
        (Opened(outputs={"password": {1}}), "attribute password: is a set", True),
        (Opened(renew_at="soon"), "renew_at in seconds since the epoch", True),
    ],
)
async def test_a_failed_open_names_the_field_and_is_tried_once(services, answer, message, is_closed):
    @services.vault.open_ephemeral(Lease)
    async def lend(request):
        services.log.append("open")
        services.open.add(None)
        if isinstance(answer, Exception):
            raise answer
        return answer

    password = Lease("lease", role="app").password
    with pytest.raises(ResourceError, match=f"field password: .*{message}"):
        await services.workspace().deploy(app_of(Server(name, name=name, password=password) for name in "ab"))
    assert services.calls() == ["open", "close app"][: 1 + is_closed]


async def test_it_is_renewed_with_the_latest_private_value_until_a_renewal_fails(services, caplog):
    seen, has_failed = [], asyncio.Event()

    @services.vault.open_ephemeral(Lease)
    async def lend(request):
        return Opened(outputs={"password": f"{LENT}1"}, private="first", renew_at=time.time() + 0.1)

    @services.vault.renew_ephemeral(Lease)
    async def renew(request):
        seen.append(request.private)
        if len(seen) == 3:
            has_failed.set()
            raise ValueError(f"{LENT}1 has expired")
        return Opened(private="second" if len(seen) == 1 else None, renew_at=time.time())

    @services.vault.close_ephemeral(Lease)
    async def take_back(request):
        raise ValueError(f"{request.private} is unknown")

    @services.cloud.create(Server)
    async def create(request):
        await has_failed.wait()
        return {"id": "server-db", "url": "db.example"}

    await services.workspace().deploy(one_server())
    assert seen == ["first", "second", "second"]
    warnings = [event.message.splitlines()[0] for event in services.events if event.kind == "warning"]
    assert warnings == [
        'Lease "lease" could not be renewed: ValueError: (secret) has expired',
        'Lease "lease" could not be closed: ValueError: second is unknown',
    ]
    assert warnings[1] in caplog.text


async def test_a_providers_function_of_one_is_ephemeral_too(services):
    @services.cloud.function("shout")
    async def shout(text):
        return text.upper()

    loud = provider_function("cloud", "shout", Lease("lease", role="app").password)
    await services.workspace().deploy(app_of(Server("db", name="db", password=loud)))
    assert services.servers["db"]["password"] == f"{LENT}1".upper()
    with pytest.raises(DeclarationError, match="field size: reads the ephemeral"):
        await services.workspace().plan(app_of(Server("db", name="db", size=loud)))


@pytest.mark.parametrize("is_ephemeral", [True, False])
async def test_an_echo_in_a_resource_that_uses_the_receiver_is_not_stored(services, is_ephemeral):
    password = Lease("lease", role="app").password if is_ephemeral else f"{LENT}-own"
    services.echo = lambda it: {"url": f"db://{services.servers['db']['password']}"} if it["name"] == "user" else {}
    db = Server("db", name="db", password=password)
    with contextlib.nullcontext() if is_ephemeral else pytest.raises(AppError, match="needs Workspace"):
        await services.workspace().deploy(app_of(db, Server("user", name="user", size=db.id)))
    assert ("user" in services.servers, LENT.encode() in services.written()) == (True, False)
