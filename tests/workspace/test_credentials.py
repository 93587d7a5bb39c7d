import pytest

from reactiform import (
    UNKNOWN,
    AppError,
    CustomProvider,
    DeclarationError,
    NotDeployedError,
    Options,
    OutcomeUnknownError,
    Plaintext,
    Plan,
    Provider,
    ResourceError,
    Secret,
    secret,
)
from reactiform.providers import Configured
from tests.support.leases import LENT, Lease, Lookup, Server, Services, Table
from tests.support.world import app_of


@pytest.fixture
def services(tmp_path):
    return Services(tmp_path)


def stage(services, admin="first-password", tables="ab", name="db", options=None, **more):
    """A server, and tables whose provider logs in with the server's password."""
    server = Server("db", options, name=name, admin=admin)
    ws = services.workspace(services.sql({"password": server.admin}, {"host": server.name}, **more))
    return ws, app_of([Table(it) for it in tables], server)


async def deploy(services, *arguments, on_failure="continue", **more):
    ws, app = stage(services, *arguments, **more)
    await ws.deploy(app, allow_delete=True, on_failure=on_failure)
    return ws, app


@pytest.mark.parametrize("by_name", [False, True])
async def test_resources_come_after_what_the_credentials_read_and_go_before_it(services, by_name):
    server = Server("db", name="db", admin="first-password")
    ws, app = services.workspace(services.sql({"password": server.admin})), app_of(Table("a"), server)
    await ws.deploy(app)
    assert not await ws.plan(app)
    services.tables[None, "a"] = {"comment": "by hand"}
    subject = "shop" if by_name else app
    assert await ws.drift(subject)
    assert await ws.refresh(subject)
    await ws.destroy(subject)
    assert services.calls() == ["put db", "put a", "delete a", "delete db"]


async def test_they_are_not_recorded_or_compared(services):
    services.open |= {"first-password", "second-password"}
    await services.workspace(services.sql({"password": secret("first-password")})).deploy(app_of(Table("a")))
    ws = services.workspace(services.sql({"password": "second-password"}))
    assert not await ws.plan(app_of(Table("a")))
    await ws.destroy("shop")
    assert b"-password" not in services.written()


async def test_they_are_masked_in_errors(services):
    ws = services.workspace(services.sql({"password": "wrong-password", "unset": None}))
    with pytest.raises(AppError, match=r"login failed with \{'password': '\(secret\)'\}") as raised:
        await ws.deploy(app_of(Table("a")))
    assert raised.value.errors[0].__cause__ is None


async def test_an_echo_of_a_password_is_secret_and_one_of_a_users_name_is_not(services):
    services.open.add("first-password")
    services.echo = lambda given: {"dsn": f"sql://{given['password']}@db", "owner": given["username"]}
    sql, app = services.sql({"username": "the_admin", "password": "first-password"}), app_of(Table("a"))
    with pytest.raises(AppError, match="needs Workspace"):
        await services.workspace(sql).deploy(app)
    assert b"first-password" not in services.written()
    ws = services.workspace(sql, encryption=Plaintext())
    await ws.deploy(app, allow_delete=True)
    [record] = (await ws.state(app)).resources.values()
    assert (record.outputs["dsn"], record.outputs["owner"]) == (Secret("sql://first-password@db"), "the_admin")


async def test_a_new_password_is_used_once_the_server_has_it_also_for_a_delete(services):
    await deploy(services)
    ws, app = await deploy(services, "second-password", "ac")
    assert sorted(services.tables) == [("db", "a"), ("db", "c")]
    assert not await ws.plan(app)


async def test_tables_on_a_replaced_server_are_deleted_with_its_password(services):
    await deploy(services, tables="a")
    await deploy(services, "second-password", "b", "new", Options(create_before_delete=True))
    assert (list(services.tables), list(services.servers)) == ([("new", "b")], ["new"])


async def test_removing_the_server_with_its_tables_deletes_them_first(services):
    ws, _ = await deploy(services, tables="a")
    await ws.deploy(app_of(), allow_delete=True)
    assert services.calls()[2:] == ["delete a", "delete db"]


async def test_a_moved_server_still_gives_its_password(services):
    await deploy(services)
    server = Server("renamed", Options(moved_from="db"), name="db", admin="first-password")
    ws = services.workspace(services.sql({"password": server.admin}, {"host": server.name}))
    await ws.deploy(app_of(Table("a"), server), allow_delete=True)
    assert list(services.tables) == [("db", "a")]


async def test_what_the_state_cannot_tell_is_a_clear_error_and_nothing_is_deleted(services):
    await deploy(services)
    other = Server("other", name="other", admin="first-password")
    ws = services.workspace(services.sql({"password": other.admin}))
    with pytest.raises(DeclarationError, match=r'credentials of provider "sql" read Server "other".*Pass an app'):
        await ws.destroy("shop")
    with pytest.raises(NotDeployedError, match=r'read Server "other".*is not deployed'):
        await ws.destroy(app_of(other))
    assert len(services.tables) == 2


async def test_recover_reads_with_them(services):
    server = Server("db", name="db", admin="first-password")
    sql, table = services.sql({"password": server.admin}), Table("a")

    @sql.create(Table)
    async def create(request):
        services.tables[None, "a"] = {"comment": "found"}
        raise OutcomeUnknownError("no answer")

    ws, app = services.workspace(sql), app_of(table, server)
    with pytest.raises(AppError):
        await ws.deploy(app)
    state = await ws.recover(app, adopt={table: "a"})
    assert state.resources[app.urn(table)].outputs["comment"] == "found"


class Watched(Provider):
    def __init__(self, credentials):
        super().__init__("sql", credentials=credentials)
        self.credentials, self.asked = "an attribute of its own", []

    async def configure(self, request):
        self.asked.append(("configure", request.credentials))
        return Configured()

    async def validate(self, request):
        self.asked.append(("validate", request.credentials))


async def test_a_provider_is_only_asked_to_validate_while_they_are_unknown(services):
    server = Server("db", name="db")
    await services.workspace(sql := Watched({"password": server.id})).deploy(app_of(Table("a"), server))
    known = {"password": "server-db"}
    assert sql.asked == [("validate", {"password": UNKNOWN}), ("validate", known), ("configure", known)]


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("source", ["lease", "data source"])
async def test_a_plan_for_a_provider_with_a_scope_applies(services, source, is_saved):
    services.servers["db"] = {"admin": "first-password"}
    lookup = Lookup("admin", name="db")
    password = Lease("lease", role="app").password if source == "lease" else lookup.found
    ws, app = services.workspace(services.sql({"password": password}, scope="north")), app_of(Table("a"), lookup)
    plan = await ws.plan(app)
    await ws.apply(Plan.from_bytes(plan.to_bytes()) if is_saved else plan, app=app)
    assert list(services.tables) == [(None, "a")]
    assert not services.open


async def test_a_delete_uses_what_a_data_source_gives_today(services):
    services.servers["db"] = {"admin": "first-password"}
    lookup = Lookup("admin", name="db")
    ws = services.workspace(services.sql({"password": lookup.found}))
    await ws.deploy(app_of(Table("a"), lookup))
    services.servers["db"] = {"admin": "second-password"}
    await ws.deploy(app_of(lookup), allow_delete=True)
    assert not services.tables


async def test_an_ephemeral_password_is_opened_once_in_each_operation_and_never_recorded(services):
    services.echo = lambda given: {"dsn": f"sql://{given['password']}@db"}
    ws = services.workspace(services.sql({"password": Lease("lease", role="app").password}))
    await ws.deploy(app_of(Table("a"), Table("b")))
    assert not await ws.plan(app_of(Table("a"), Table("b")))
    assert not await ws.refresh("shop")
    await ws.destroy("shop", concurrency=1)
    steps = [it.partition(" ")[0] for it in services.calls()]
    assert steps == ["open", "put", "put", "close", *["open", "close"] * 2, "open", "delete", "delete", "close"]
    assert LENT.encode() not in services.written()


async def test_a_secret_that_the_run_changes_is_read_again(services):
    @services.vault.open_ephemeral(Lease)
    async def look_up(request):
        return {"password": services.servers[request.inputs["role"]]["admin"]}

    @services.vault.close_ephemeral(Lease)
    async def close(request):
        pass

    for admin, tables in ("first-password", "ab"), ("second-password", "ac"):
        server = Server("db", name="db", admin=admin)
        ws = services.workspace(services.sql({"password": Lease("lease", role=server.name).password}))
        await ws.deploy(app_of(map(Table, tables), server), allow_delete=True)
    assert sorted(services.tables) == [(None, "a"), (None, "c")]


async def test_a_rollback_deletes_with_the_new_password_before_the_server_gets_its_old_one(services):
    ws, app = await deploy(services, tables="a")
    server = Server("db", name="db", admin="second-password")
    table = Table("b")
    failing = Server("bad", name="bad", size=table.id.pipe(lambda it: 1 / 0))
    changed = services.workspace(services.sql({"password": server.admin}, {"host": server.name}))
    with pytest.raises(AppError, match="was rolled back"):
        await changed.deploy(app_of(Table("a"), table, server, failing), on_failure="rollback")
    assert list(services.tables) == [("db", "a")]
    assert not await ws.plan(app)


@pytest.mark.parametrize(
    ("credentials", "kind", "message"),
    [
        ({"key": {1}}, DeclarationError, 'The credentials of provider "sql", field key: is a set'),
        ({"key": Table("a").id}, DeclarationError, 'credentials of provider "sql": refers to Table "a"'),
        ({"key": secret(0).pipe(lambda it: 1 / it)}, ResourceError, 'credentials of provider "sql", field key: '),
        (
            {"key": Lease("own", Options(provider="sql"), role="a").password},
            DeclarationError,
            "cannot open one without",
        ),
    ],
)
async def test_wrong_credentials_are_refused(services, credentials, kind, message):
    with pytest.raises(kind, match=message):
        await services.workspace(services.sql(credentials)).deploy(app_of(Table("a")))


async def test_credentials_that_read_their_own_providers_resource_are_a_cycle(services):
    table = Table("a")
    with pytest.raises(DeclarationError, match="cycle"):
        await services.workspace(services.sql({"password": table.id})).plan(app_of(table))


def test_they_must_be_a_mapping():
    with pytest.raises(DeclarationError, match="credentials of provider 'sql' must be a mapping"):
        CustomProvider("sql", credentials="key")


@pytest.mark.parametrize("by_name", [False, True])
async def test_a_destroy_finds_the_data_source_that_they_read_after_a_run_has_pointed_it_elsewhere(services, by_name):
    def staged(uses):
        servers = {name: Server(name, name=name, admin="the-password") for name in ("a", "b")}
        found = Lookup("login", name=servers[uses].name)
        return services.workspace(services.sql({"password": found.found})), app_of(
            [*servers.values()], found, Table("t")
        )

    ws, app = staged("a")
    await ws.deploy(app)
    ws, app = staged("b")
    await ws.deploy(app, targets="login")
    await ws.destroy("shop" if by_name else app)
    assert (services.tables, services.servers) == ({}, {})
