"""A write-only value is in no record, whoever knows that it is one and whether or not the program is at hand."""

import pytest

from reactiform import (
    AppError,
    DeclarationError,
    Input,
    Options,
    Plaintext,
    Provider,
    Resource,
    ResourceError,
    UnsafeChangeError,
    Workspace,
    optional,
)
from reactiform.backends import FileBackend
from reactiform.providers import Result, Traits
from tests.support.cloud import actions, recorded, shop


class Marked(Resource, type="account", provider="cloud"):
    size: Input[int] = optional()
    login: Input[dict] = optional(write_only="password")


class Unmarked(Resource, type="account", provider="cloud"):
    size: Input[int] = optional()
    login: Input[dict] = optional()


LOGIN = {"user": "app", "password": "sesame"}


class Cloud(Provider):
    def __init__(self):
        super().__init__("cloud")
        self.found, self.private, self.sent, self.error = {}, None, [], None

    async def describe(self, request):
        return Traits(write_only=("login.password",))

    async def create(self, request):
        self.sent.append(request.inputs["login"])
        if self.error:
            raise self.error
        return Result(outputs={"id": "a-1"})

    update = create

    async def delete(self, request):
        pass

    async def read(self, request):
        return Result(outputs=self.found, private=self.private)


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def ws(cloud, tmp_path):
    return Workspace(FileBackend(tmp_path), providers=[cloud], encryption=Plaintext())


@pytest.mark.parametrize("refresh", [True, False])
async def test_the_provider_decides_where_the_class_says_nothing(ws, cloud, tmp_path, refresh):
    for size in 1, 2:
        plan = await ws.plan(app := shop(Unmarked("a", size=size, login=LOGIN)), refresh=refresh)
        assert b"sesame" not in plan.to_bytes()
        await ws.apply(plan)
        assert not await ws.plan(app, refresh=refresh)
    assert cloud.sent == [LOGIN, LOGIN]
    assert b"sesame" not in stored(tmp_path)


@pytest.mark.parametrize("kind", [Marked, Unmarked])
@pytest.mark.parametrize("echo", [{"login": LOGIN}, {"url": "db://app:sesame@host"}, {"private": "sesame"}])
async def test_a_read_by_the_apps_name_neither_shows_nor_records_it(ws, cloud, tmp_path, kind, echo):
    await ws.deploy(shop(kind("a", login=LOGIN)))
    cloud.found, cloud.private = {name: it for name, it in echo.items() if name != "private"}, echo.get("private")
    assert "sesame" not in f"{await ws.drift('shop')} {await ws.refresh('shop')}"
    assert b"sesame" not in stored(tmp_path)
    await ws.apply(plan := await ws.plan("shop", destroy=True))
    assert b"sesame" not in stored(tmp_path) + plan.to_bytes()


async def test_a_refresh_by_name_still_has_the_next_deploy_put_it_right(ws, cloud):
    await ws.deploy(app := shop(Marked("a", size=1, login=LOGIN)))
    cloud.found = {"size": 9}
    assert "size: 1 -> 9" in str(await ws.drift(app))
    assert [change.fields for change in (await ws.refresh("shop")).changes] == [["size"]]
    assert actions(await ws.plan(app, refresh=False)) == ["update a"]


async def test_recovering_by_an_import_id_needs_the_app(ws, cloud, tmp_path):
    cloud.error, cloud.found = TimeoutError(), {"id": "a-1", "login": LOGIN}
    with pytest.raises(AppError):
        await ws.deploy(app := shop(Marked("a", login=LOGIN)))
    with pytest.raises(DeclarationError, match="write-only"):
        await ws.recover("shop", adopt={"a": "a-1"})
    await ws.recover(app, adopt={"a": "a-1"})
    assert (await recorded(ws))["a"].outputs["id"] == "a-1"
    assert b"sesame" not in stored(tmp_path)


async def leave_unread(cloud, folder, monkeypatch):
    """A run sends a password and cannot read its object. The program then gives another."""

    async def read(request):
        raise ResourceError("it is not ready")

    ws = Workspace(FileBackend(folder), providers=[cloud])
    with monkeypatch.context() as patch:
        patch.setattr(cloud, "read", read)
        await ws.deploy(shop(Marked("a", login=LOGIN)))
    return ws, shop(Marked("a", login=LOGIN | {"password": "another one"}))


@pytest.mark.parametrize(
    "echo",
    [
        {"url": "db://app:sesame@host"},
        {"dsn": "Server=host;Password=sesame"},
        {"settings": '{"apiToken": "sesame"}'},
        {"users": [{"admin_password": "sesame"}]},
        {"private": {"secret": "sesame"}},
        {"star_password": "*sesame"},
        {"quote_password": "'sesame"},
        {"star": "db://app:*sesame@host"},
        {"user_at_server": "db://app@server:sesame@host"},
        {"sign": "host=db password=&sesame"},
        {"quoted": "host=db password='sesame'"},
    ],
    ids=lambda echo: next(iter(echo)),
)
async def test_what_looks_like_a_password_is_secret_in_an_objects_first_read(cloud, tmp_path, monkeypatch, echo):
    ws, app = await leave_unread(cloud, tmp_path, monkeypatch)
    cloud.found, cloud.private = {name: it for name, it in echo.items() if name != "private"}, echo.get("private")
    assert "sesame" not in f"{await ws.plan(app)} {await ws.drift(app)}"
    with pytest.raises(AppError if cloud.private else UnsafeChangeError, match="encryption"):
        await ws.deploy(app)
    with pytest.raises(UnsafeChangeError, match="encryption"):
        await ws.refresh(app)
    assert b"sesame" not in stored(tmp_path)


async def test_all_else_in_that_read_is_recorded(cloud, tmp_path, monkeypatch):
    ws, app = await leave_unread(cloud, tmp_path, monkeypatch)
    settings = {"has_password": True, "password": "********", "token": "", "secret_arn": "arn:aws:secret:db-1"}
    cloud.found = {"url": "db://app@host:5432/shop?owner=a@b", "dsn": "db://app:***@host", "settings": settings}
    cloud.found |= {"masked": "Password=***;Server=db", "empty": "password='' token="}
    await ws.deploy(app)
    assert (await recorded(ws))["a"].outputs.items() >= cloud.found.items()


@pytest.mark.parametrize("then", [{"user": "app", "password": "the first"}, {"user": "app"}], ids=["back", "none"])
async def test_a_later_value_is_hidden_after_an_update_without_a_result(ws, cloud, then):
    await ws.deploy(shop(Marked("a", size=1, login=LOGIN | {"password": "the first"})))
    cloud.error = ConnectionResetError()
    with pytest.raises(AppError):
        await ws.deploy(shop(Marked("a", size=2, login=LOGIN)))
    cloud.error, cloud.found = None, {"url": "db://app:sesame@host"}
    app = shop(Marked("a", size=1, login=then))
    assert "sesame" not in f"{await ws.plan(app)} {await ws.drift(app)}"


async def test_a_restore_keeps_where_a_read_has_repeated_the_value(cloud, tmp_path):
    ws = Workspace(FileBackend(tmp_path), providers=[cloud])
    await ws.deploy(shop(Marked("a", size=1, login={"user": "app"})))
    serial, cloud.found = (await ws.state("shop")).serial, {"address": "app/sesame@host"}
    await ws.deploy(shop(Marked("a", size=2, login=LOGIN)), refresh=False)
    await ws.restore("shop", serial)
    with pytest.raises(AppError, match="encryption"):
        await ws.deploy(shop(Marked("a", size=2, login=LOGIN | {"password": "another"})))
    assert b"sesame" not in stored(tmp_path)


async def test_the_provider_also_says_what_is_secret_and_what_holds_data(tmp_path):
    class Knowing(Cloud):
        async def describe(self, request):
            return Traits(secret=("login",), holds_data=lambda inputs: inputs["size"] > 1)

    ws = Workspace(FileBackend(tmp_path), providers=[Knowing()], encryption=Plaintext())
    sizes = {"small": (1, None), "large": (2, None), "lifted": (2, False)}
    app = shop([Unmarked(id, Options(holds_data=guard), size=n, login=LOGIN) for id, (n, guard) in sizes.items()])
    for refresh in True, False:
        await ws.deploy(app, refresh=refresh)
        records = await recorded(ws)
        assert "sesame" not in repr(records)
        assert [id for id, record in records.items() if record.holds_data] == ["large"]


@pytest.mark.parametrize("encryption", [None, Plaintext()])
async def test_a_value_that_becomes_write_only_leaves_the_history(cloud, tmp_path, encryption):
    class Unaware(Cloud):
        describe = Provider.describe

    earlier = Workspace(FileBackend(tmp_path), providers=[Unaware()], encryption=encryption)
    for size in 1, 2:
        await earlier.deploy(app := shop(Unmarked("a", size=size, login=LOGIN)))
    assert b"sesame" in stored(tmp_path)
    ws = Workspace(FileBackend(tmp_path), providers=[cloud], encryption=encryption)
    assert "sesame" not in str(await ws.plan(app))
    await ws.deploy(app)
    assert b"sesame" not in stored(tmp_path)
    first = await ws.state("shop", serial=(await ws.history("shop"))[0].serial)
    assert [it.inputs for it in first.resources.values()] == [{"size": 1, "login": {"user": "app"}}]


async def test_a_destroy_that_fails_half_way_records_no_read(tmp_path):
    class Stubborn(Cloud):
        async def delete(self, request):
            if "stays" in request.urn:
                raise RuntimeError("no")

    ws = Workspace(FileBackend(tmp_path), providers=[cloud := Stubborn()])
    db = Marked("db", size=0, login=LOGIN)
    await ws.deploy(shop(db, [Unmarked(id, Options(depends_on=db), login={id: 1}) for id in ("goes", "stays")]))
    cloud.found = {"url": "db://app:sesame@host"}
    with pytest.raises(AppError):
        await ws.destroy("shop")
    assert b"sesame" not in stored(tmp_path)
