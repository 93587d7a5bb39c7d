"""`moved_from` across types, and `import_id` as an identity."""

import pytest

from reactiform import (
    AppError,
    CustomProvider,
    DeclarationError,
    ForEach,
    Input,
    Options,
    Output,
    Plaintext,
    Plan,
    Provider,
    Resource,
    Secret,
    UnsafeChangeError,
    Workspace,
    optional,
    output,
    secret,
)
from reactiform.providers import Result, Traits
from tests.support.cloud import actions, recorded, shop


class Disk(Resource, type="disk", provider="cloud"):
    gigabytes: Input[int] = optional()
    key: Input[str] = optional()
    id: Output[str] = output(stable=True, identity=True)


class Volume(Resource, type="volume", provider="cloud"):
    size: Input[int] = optional()
    id: Output[str] = output(stable=True, identity=True)


class Broken(Resource, type="broken", provider="cloud"):
    after: Input[int] = optional()


class Storage(Provider):
    def __init__(self, name="cloud", sizes=None, **keywords):
        super().__init__(name, **keywords)
        self.sizes, self.calls = {} if sizes is None else sizes, []

    async def describe(self, request):
        return Traits(identity=("zone", "id") if request.type == "volume" else ())

    async def create(self, request):
        self.calls.append("create")
        if request.type == "broken":
            raise RuntimeError("no")
        self.sizes[id := f"d-{len(self.sizes)}"] = request.inputs.get("gigabytes", request.inputs.get("size"))
        return Result(outputs={"id": id})

    async def read(self, request):
        if (id := (request.import_id or request.prior)["id"]) not in self.sizes:
            return None
        return Result(outputs={"id": id, "gigabytes" if request.type == "disk" else "size": self.sizes[id]})

    async def update(self, request):
        self.calls.append("update")
        self.sizes[request.prior["id"]] = request.inputs["size"]
        return Result()

    async def delete(self, request):
        self.calls.append("delete")
        del self.sizes[request.prior["id"]]

    async def move(self, request):
        if (request.from_type, request.type) == ("disk", "volume"):
            prior = request.prior
            return Result(outputs={"id": prior["id"], "size": prior["gigabytes"], "unlock": prior.get("key")})
        return None


@pytest.fixture
def storage():
    return Storage()


@pytest.fixture
async def ws(backend, storage):
    ws = Workspace(backend, providers=[storage], encryption=Plaintext())
    await ws.deploy(shop(Disk("old", gigabytes=1, key=secret("hunter2-hunter2"))))
    storage.calls.clear()
    return ws


OLD = "urn:app:{shop}:stack:{main}:resource:disk:{old}"


@pytest.mark.parametrize(("name", "source"), [("new", "old"), ("new", OLD), ("old", OLD), ("old", "old")])
@pytest.mark.parametrize(("size", "action", "calls"), [(1, "move", []), (2, "update", ["update"])])
async def test_the_object_stays_under_its_new_type(ws, storage, name, source, size, action, calls):
    app = shop(Volume(name, Options(moved_from=source), size=size))
    plan = Plan.from_bytes((await ws.plan(app)).to_bytes())
    assert ([it.moved_from for it in plan.changes], "hunter2" in str(plan)) == ([OLD], False)
    assert actions(plan) == [f"{action} {name}"]
    await ws.apply(plan, app=app)
    record = (await recorded(ws))[name]
    assert (storage.calls, storage.sizes, record.type) == (calls, {"d-0": size}, "volume")
    assert isinstance(record.outputs["unlock"], Secret)
    assert not await ws.plan(app)


async def test_a_type_that_the_provider_cannot_convert_is_refused(ws, storage):
    with pytest.raises(DeclarationError, match="is of another type, and its provider cannot make it this one"):
        await ws.deploy(shop(Broken("new", Options(moved_from="old"))), allow_delete=True)
    assert storage.calls == []


async def test_it_may_move_to_another_provider_which_must_find_it(ws, storage):
    def app(sizes):
        provider = Storage("other", sizes, config={"zone": "north"})
        return shop(Volume("new", Options(moved_from="old", provider=provider), size=1))

    with pytest.raises(UnsafeChangeError, match="its provider does not find it"):
        await ws.deploy(app({}))
    await ws.deploy(moved := app(storage.sizes))
    await ws.destroy(moved)
    assert (storage.calls, storage.sizes) == ([], {})


@pytest.mark.parametrize("is_deferred", [False, True])
async def test_a_rollback_gives_it_its_type_back(ws, storage, is_deferred):
    def members(key="", value=""):
        return (volume := Volume("new", Options(moved_from=OLD), size=2)), Broken("user", after=volume.size)

    first = Volume("first", size=5)
    app = shop(first, ForEach("all", [first.id], members) if is_deferred else members())
    with pytest.raises(AppError, match="was rolled back"):
        await ws.deploy(app, on_failure="rollback")
    assert (storage.sizes, [*(await ws.state("shop")).resources]) == ({"d-0": 1}, [OLD])


async def test_an_object_is_imported_by_its_identity(ws, storage):
    storage.sizes["found"] = 7
    app = shop(Volume("new", Options(import_id={"zone": "north", "id": "found"}), size=7))
    plan = Plan.from_bytes((await ws.plan(app, targets="new")).to_bytes())
    assert "it exists as {'zone': 'north', 'id': 'found'}" in str(plan)
    await ws.apply(plan, app=app)
    assert (storage.calls, (await recorded(ws))["new"].outputs["id"]) == ([], "found")


@pytest.mark.parametrize(("kind", "problem"), [(Volume, 'has no "name", but "zone", "id"'), (Disk, "is not offered")])
async def test_an_identity_must_be_one_of_its_type(ws, kind, problem):
    with pytest.raises(DeclarationError, match=problem):
        await ws.plan(shop(kind("new", Options(import_id={"name": "x"}))))


@pytest.mark.parametrize("given", [{}, {"id": None}, {"id": Secret("x")}, {"id": Disk("it").id}, ["x"], ""])
def test_an_identity_is_plain(given):
    with pytest.raises(DeclarationError, match="import_id must be a non-empty string, or a mapping"):
        Options(import_id=given)


async def test_a_guard_on_the_new_type_holds_for_a_destroy(ws):
    with pytest.raises(UnsafeChangeError, match="protected"):
        await ws.destroy(shop(Volume("new", Options(moved_from="old", protect=True))))


async def test_an_update_that_failed_half_way_is_still_put_right_where_nothing_can_be_read(backend):
    provider, sizes = CustomProvider("cloud"), []

    @provider.create(Disk)
    @provider.update(Disk)
    @provider.update(Volume)
    async def put(request):
        sizes.append(request.inputs.get("gigabytes"))
        if sizes[-1] == 2:
            raise RuntimeError("half way")
        return {"id": "d"}

    @provider.move(Volume)
    async def move(request):
        return {"id": "d"}

    ws = Workspace(backend, providers=[provider])
    await ws.deploy(shop(Disk("it")))
    with pytest.raises(AppError):
        await ws.deploy(shop(Disk("it", gigabytes=2)))
    await ws.deploy(shop(Volume("new", Options(moved_from="it"))))
    assert sizes == [None, 2, None]
