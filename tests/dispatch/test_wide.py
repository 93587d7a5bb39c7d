"""Resources with many edges, and many records of one object."""

from reactiform import CustomProvider, Workspace
from reactiform.backends import MemoryBackend
from reactiform.plan import identity
from reactiform.state.ledger import Ledger
from tests.support.world import Box, app_of


def workspace(deleted):
    cloud = CustomProvider("cloud")

    @cloud.create(Box)
    async def create(request):
        return {"id": request.inputs["name"]}

    @cloud.delete(Box)
    async def delete(request):
        deleted.append(request.prior["id"])

    return Workspace(MemoryBackend(), providers=[cloud])


async def test_old_dependencies_are_not_looked_up_again_for_each_new_one(monkeypatch):
    def hub_of(count):
        spokes = [Box(str(number), name=str(number)) for number in range(count)]
        return app_of([*spokes, Box("hub", name="hub", content=[spoke.id for spoke in spokes])])

    ws, asked, is_current = workspace([]), [], Ledger.is_current
    await ws.deploy(hub_of(100))
    monkeypatch.setattr(Ledger, "is_current", lambda self, it: asked.append(it) or is_current(self, it))
    assert len((await ws.plan(hub_of(200))).changes) == 101
    assert 100 <= len(asked) < 1000


async def test_an_object_with_many_records_goes_after_all_their_users_and_before_all_that_they_use():
    bases = [Box(f"base{number}", name=f"base{number}") for number in range(20)]
    twins = [Box(f"twin{number}", name="one", content=base.id) for number, base in enumerate(bases)]
    users = [Box(f"user{number}", name=f"user{number}", content=twin.id) for number, twin in enumerate(twins)]
    deleted = []
    ws = workspace(deleted)
    await ws.deploy(app_of([*bases, *twins, *users]))
    await ws.destroy("shop")
    assert [name.rstrip("0123456789") for name in deleted] == ["user"] * 20 + ["one"] + ["base"] * 20


async def test_a_delete_does_not_compare_its_record_with_every_other_of_the_object(monkeypatch):
    deleted, compared, compare = [], [], identity.compare
    ws = workspace(deleted)
    await ws.deploy(app_of([Box(f"twin{number}", name="one") for number in range(100)]))
    monkeypatch.setattr(identity, "compare", lambda *pair: compared.append(pair) or compare(*pair))
    await ws.destroy("shop")
    assert deleted == ["one"]
    assert 99 <= len(compared) < 300
