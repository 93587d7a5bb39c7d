"""An update that changes an identity field loses no object, and comes to own no other."""

import pytest

from reactiform import (
    AppError,
    CustomProvider,
    Input,
    Options,
    Resource,
    UnsafeChangeError,
    Workspace,
    required,
)
from reactiform.backends import FileBackend
from tests.support.cloud import shop


class User(Resource, type="user", provider="people"):
    name: Input[str] = required(identity=True)


class People:
    """A create is an upsert, and an update refuses a name that is taken."""

    def __init__(self):
        self.provider = provider = CustomProvider("people")
        self.names, self.loses_reply = set(), False

        @provider.create(User)
        async def create(request):
            self.names.add(request.inputs["name"])
            return {}

        @provider.update(User)
        async def update(request):
            if not (is_taken := request.inputs["name"] in self.names):
                self.names ^= {request.prior["name"], request.inputs["name"]}
            if self.loses_reply:
                self.loses_reply = False
                raise ConnectionResetError
            if is_taken:
                raise RuntimeError("That name is taken.")
            return {}

        @provider.read(User)
        async def read(request):
            name = request.import_id or request.prior["name"]
            return {"name": name} if name in self.names else None

        @provider.delete(User)
        async def delete(request):
            self.names.discard(request.prior["name"])


@pytest.fixture
def people():
    return People()


@pytest.fixture
def ws(people, tmp_path):
    return Workspace(FileBackend(tmp_path), providers=[people.provider])


@pytest.mark.parametrize("targets", [{}, {"targets": "it"}], ids=["all", "targeted"])
@pytest.mark.parametrize("protect", [False, True])
async def test_an_object_with_two_records_is_not_renamed(ws, people, protect, targets):
    twin = User("twin", Options(protect=protect), name="ann")
    await ws.deploy(shop(twin, User("it", name="ann")))
    with pytest.raises(UnsafeChangeError, match=r'"it".* would be renamed, but user "twin".* is the same object'):
        await ws.deploy(shop(twin, User("it", name="bea")), **targets)
    await ws.destroy("shop", targets="it")
    assert people.names == {"ann"}


async def test_nor_is_one_that_the_same_deploy_imports(ws, people):
    await ws.deploy(shop(User("it", name="ann")))
    with pytest.raises(UnsafeChangeError, match="is the same object"):
        await ws.deploy(shop(User("it", name="bea"), User("twin", Options(import_id="ann"), name="ann")))
    assert people.names == {"ann"}


async def test_two_records_become_two_objects_once_one_is_forgotten(ws, people):
    await ws.deploy(shop(User("twin", name="ann"), User("it", name="ann")))
    await ws.forget("shop", "it")
    await ws.deploy(shop(User("twin", name="ann"), User("it", name="bea")))
    assert people.names == {"ann", "bea"}


async def test_a_create_takes_the_old_name_only_if_it_waits_for_the_rename(ws, people):
    await ws.deploy(shop(User("old", name="ann")))
    old = User("old", name="bea")
    with pytest.raises(UnsafeChangeError, match=r'"new".* may be created under its old name'):
        await ws.deploy(shop(old, User("new", name="ann")))
    await ws.deploy(app := shop(old, User("new", Options(depends_on=old), name="ann")))
    assert people.names == {"ann", "bea"}
    assert not await ws.plan(app)
    await ws.destroy("shop")
    assert not people.names


async def test_an_object_is_found_after_a_lost_reply_though_its_old_name_is_in_use_again(ws, people):
    await ws.deploy(shop(User("old", name="ann")))
    people.loses_reply = True
    with pytest.raises(AppError):
        await ws.deploy(shop(User("old", name="bea")))
    await ws.deploy(shop(User("new", name="ann")), allow_delete=True)
    assert people.names == {"ann"}


@pytest.mark.parametrize("loses_reply", [False, True])
@pytest.mark.parametrize("gone", ["by hand", "before a restore"])
async def test_the_object_whose_name_an_update_asked_for_is_never_deleted(ws, people, loses_reply, gone):
    await ws.deploy(shop(User("it", name="ann")))
    people.names.add("bea")
    people.loses_reply = loses_reply
    with pytest.raises(AppError):
        await ws.deploy(shop(User("it", name="bea")))
    if gone == "by hand":
        people.names.remove("ann")
    else:
        serial = (await ws.state("shop")).serial
        await ws.destroy("shop")
        await ws.restore("shop", serial)
    await ws.destroy("shop")
    assert people.names == {"bea"}
