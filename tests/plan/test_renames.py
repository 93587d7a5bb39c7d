"""An update that changes an identity field loses no object, and comes to own no other."""

import pytest

from reactiform import (
    AppError,
    CustomProvider,
    Input,
    Options,
    Output,
    Resource,
    UnsafeChangeError,
    Workspace,
    output,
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
    with pytest.raises(UnsafeChangeError, match=r'"new".* may be created under the old name of user "old"'):
        await ws.deploy(shop(old, User("new", name="ann")))
    await ws.deploy(app := shop(old, User("new", Options(depends_on=old), name="ann")))
    assert people.names == {"ann", "bea"}
    assert not await ws.plan(app)
    await ws.destroy("shop")
    assert not people.names


async def test_nor_does_it_take_the_name_while_a_rename_has_no_result(ws, people):
    await ws.deploy(shop(User("old", name="ann")))
    people.loses_reply = True
    with pytest.raises(AppError):
        await ws.deploy(shop(User("old", name="bea")))
    with pytest.raises(UnsafeChangeError, match="under the old name"):
        await ws.deploy(shop(User("new", name="ann")), allow_delete=True)
    await ws.deploy(shop(), allow_delete=True)
    await ws.deploy(shop(User("new", name="ann")))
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


class Account(Resource, type="account", provider="bank"):
    """It is found by its id, and its identity is an output that follows its name."""

    name: Input[str] = required()
    id: Output[str] = output(stable=True)
    arn: Output[str] = output(identity=True)


@pytest.fixture
def account():
    return {}


@pytest.fixture
async def bank(account, tmp_path):
    """A workspace with two records of one account, of which "guarded" is protected."""
    provider = CustomProvider("bank")

    @provider.read(Account)
    async def read(request):
        return {"id": "a-1", "name": account["name"], "arn": f"arn:{account['name']}"} if account else None

    @provider.create(Account)
    @provider.update(Account)
    async def put(request):
        account.update(request.inputs)
        return await read(request)

    @provider.delete(Account)
    async def delete(request):
        account.clear()

    ws = Workspace(FileBackend(tmp_path), providers=[provider])
    await ws.deploy(accounts("ann"))
    return ws


def accounts(name, **options):
    return shop(Account("it", name=name), Account("guarded", Options(protect=True, **options), name="ann"))


@pytest.mark.parametrize("shown_by", ["an update", "an update of all", "the read of a deploy", "a refresh"])
async def test_a_guard_still_covers_an_object_whose_identity_has_changed(bank, account, shown_by):
    if "update" not in shown_by:
        account["name"] = "bea"
    if shown_by == "a refresh":
        await bank.refresh("shop", targets="it")
    elif shown_by == "an update of all":
        # The second step puts a record that was planned before the first.
        await bank.deploy(accounts("bea", timeout=9), concurrency=1)
    else:
        await bank.deploy(accounts("bea"), targets="it")
    state = await bank.state("shop")
    assert {it.outputs["arn"] for it in state.resources.values()} == {"arn:bea"}
    await bank.destroy("shop", targets="it")
    assert account == {"name": "bea"}


async def test_a_removed_record_does_not_take_an_object_that_was_renamed_by_hand(bank, account):
    account["name"] = "bea"
    await bank.deploy(shop(Account("guarded", Options(protect=True), name="bea")), allow_delete=True)
    assert account == {"name": "bea"}


async def test_the_other_record_follows_each_of_several_renames_by_hand(tmp_path):
    provider, user = CustomProvider("people"), {"name": "ann"}

    @provider.create(User)
    @provider.read(User)
    async def read(request):
        return dict(user)

    @provider.delete(User)
    async def delete(request):
        user.clear()

    ws = Workspace(FileBackend(tmp_path), providers=[provider])
    await ws.deploy(shop(User("it", name="ann"), User("guarded", Options(protect=True), name="ann")))
    for name in "bea", "cid":
        user["name"] = name
        await ws.refresh("shop", targets="it")
    await ws.destroy("shop", targets="it")
    assert user == {"name": "cid"}
