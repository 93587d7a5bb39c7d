"""Where a record is older than its object, as after a restore, what has been sent to the object still counts."""

import pytest

from reactiform import (
    AppError,
    CustomProvider,
    Input,
    Options,
    Plaintext,
    Resource,
    Workspace,
    optional,
    required,
    secret,
)
from reactiform.backends import FileBackend
from tests.support.cloud import shop


class User(Resource, type="user", provider="people"):
    """An update may rename it."""

    name: Input[str] = required(identity=True)
    token: Input[str] = optional()
    password: Input[str] = optional(write_only=True)


class People:
    """Its reads give back all that it was sent."""

    def __init__(self):
        self.provider = provider = CustomProvider("people")
        self.users, self.loses_replies = {}, False

        @provider.create(User)
        @provider.update(User)
        async def put(request):
            if request.inputs["name"] == "broken":
                raise RuntimeError("No.")
            was = self.users.pop(getattr(request, "prior", {}).get("name"), {})
            self.users[request.inputs["name"]] = {"password": was.get("password")} | request.inputs
            if self.loses_replies or request.inputs["name"] == "half way":
                raise ConnectionResetError
            return {}

        @provider.read(User)
        async def read(request):
            return self.users.get(request.prior["name"])

        @provider.delete(User)
        async def delete(request):
            self.users.pop(request.prior["name"], None)


@pytest.fixture
def people():
    return People()


@pytest.fixture
def ws(people, tmp_path):
    return Workspace(FileBackend(tmp_path), providers=[people.provider], encryption=Plaintext())


@pytest.fixture(params=["updated", "interrupted"])
def restore_after(request, ws, people):
    async def restore_after(**inputs):
        await ws.deploy(shop(User("it", name="ann")))
        serial, later = (await ws.state("shop")).serial, shop(User("it", **{"name": "ann"} | inputs))
        if request.param == "updated":
            await ws.deploy(later)
        else:
            people.loses_replies = True
            with pytest.raises(AppError):
                await ws.deploy(later)
            people.loses_replies = False
        await ws.restore("shop", serial)

    return restore_after


@pytest.mark.parametrize("name", ["ann", "bea", None])
async def test_an_object_that_was_renamed_is_not_lost(ws, people, restore_after, name):
    await restore_after(name="bea")
    await (ws.deploy(shop(User("it", name=name))) if name else ws.destroy("shop"))
    assert [*people.users] == [name] * bool(name)


async def test_nor_is_one_whose_interrupted_update_was_putting_its_name_back(ws, people):
    await ws.deploy(shop(User("it", name="ann")))
    people.loses_replies = True
    for name in "bea", "ann":
        with pytest.raises(AppError):
            await ws.deploy(shop(User("it", name=name)))
    await ws.destroy("shop")
    assert not people.users


async def test_nor_is_one_that_was_renamed_before_an_update_failed(ws, people):
    await ws.deploy(shop(User("it", name="ann")))
    serial = (await ws.state("shop")).serial
    await ws.deploy(shop(User("it", name="bea")))
    with pytest.raises(AppError):
        await ws.deploy(shop(User("it", name="broken")))
    await ws.restore("shop", serial)
    await ws.destroy("shop")
    assert not people.users


@pytest.mark.parametrize("then", ["moved", "replaced", "recorded and rolled back"])
async def test_nor_is_one_that_an_interrupted_update_has_renamed_after_a_run_that_fails(ws, people, then):
    await ws.deploy(shop(User("it", name="ann")))
    with pytest.raises(AppError):
        await ws.deploy(shop(User("it", name="half way")))
    broken, keywords = User("broken", name="broken"), {"on_failure": "continue"}
    if then == "moved":
        app = shop(broken, User("new", Options(moved_from="it", depends_on=broken), name="bea"))
    elif then == "replaced":
        it = User("it", Options(create_before_delete=True), name="bea")
        app, keywords = shop(it, User("broken", Options(depends_on=it), name="broken")), {"replace": it}
    else:
        it = User("it", name="half way")
        app, keywords = shop(it, User("broken", Options(depends_on=it), name="broken")), {"on_failure": "rollback"}
    with pytest.raises(AppError):
        await ws.deploy(app, allow_delete=True, **keywords)
    await ws.destroy("shop")
    assert not people.users


async def test_a_rollback_finds_an_object_that_a_failed_update_has_renamed(ws, people):
    await ws.deploy(app := shop(User("it", name="ann")))
    with pytest.raises(AppError, match="was rolled back"):
        await ws.deploy(shop(User("it", name="half way")), on_failure="rollback")
    assert [*people.users] == ["ann"]
    assert not await ws.plan(app)


@pytest.mark.parametrize("read", ["refresh by name", "plan"])
async def test_a_secret_that_a_read_gives_back_is_not_shown(ws, restore_after, read):
    await restore_after(token=secret("open-sesame"))
    found = await (ws.plan(shop(User("it", name="ann"))) if read == "plan" else ws.refresh("shop"))
    assert "token" in str(found)
    assert "open-sesame" not in str(found) + repr((await ws.state("shop")).resource("main", "it").outputs)


async def test_a_write_only_value_that_a_read_gives_back_is_not_stored(ws, restore_after, tmp_path):
    await restore_after(token="plain", password="open-sesame")
    await assert_a_refresh_keeps_no_password(ws, tmp_path)


@pytest.mark.parametrize("replace", [(), "it"], ids=["an update", "an upsert"])
async def test_nor_is_it_after_a_rollback(ws, people, tmp_path, replace):
    await ws.deploy(shop(User("it", Options(create_before_delete=True), name="ann")))
    it = User("it", Options(create_before_delete=True), name="ann", token=secret("t0ken-t0ken"), password="open-sesame")
    app = shop(it, User("broken", Options(depends_on=it), name="broken"))
    with pytest.raises(AppError):
        await ws.deploy(app, replace=replace, allow_delete=True, on_failure="rollback")
    assert people.users["ann"]["password"] == "open-sesame"
    assert "t0ken-t0ken" not in str(await ws.drift("shop"))
    await assert_a_refresh_keeps_no_password(ws, tmp_path)


async def test_nor_is_it_after_an_update_without_a_result(ws, people, tmp_path):
    await ws.deploy(shop(User("it", name="ann")))
    people.loses_replies = True
    with pytest.raises(AppError):
        await ws.deploy(shop(User("it", name="ann", token="plain", password="open-sesame")))
    await assert_a_refresh_keeps_no_password(ws, tmp_path)


async def assert_a_refresh_keeps_no_password(ws, folder):
    assert "open-sesame" not in str(await ws.refresh("shop"))
    assert not [path for path in folder.rglob("*") if path.is_file() and b"open-sesame" in path.read_bytes()]
