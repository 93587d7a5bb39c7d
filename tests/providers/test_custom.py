import pytest

from reactiform import (
    AppError,
    CustomProvider,
    DeclarationError,
    Resource,
    UnsafeChangeError,
    Workspace,
)
from reactiform.backends import MemoryBackend
from tests.providers.support import actions, app
from tests.support.handler_cloud import Image, Server, custom_cloud


class Network(Resource, type="network", provider="cloud"):
    pass


@pytest.fixture
def cloud():
    return CustomProvider("cloud")


@pytest.fixture
def ws(cloud):
    return Workspace(MemoryBackend(), providers=[cloud])


async def test_without_handlers_values_pass_through_and_any_change_replaces(ws):
    web = Server("web", image="nginx", size=1)
    await ws.deploy(app(web))
    assert await web.size == 1
    assert not await ws.drift("local")
    assert actions(await ws.plan(app(Server("web", image="nginx", size=2)))) == {"web": "replace"}
    await ws.destroy("local")
    assert not (await ws.state("local")).resources


async def test_results_are_laid_over_inputs_and_prior_outputs(cloud, ws):
    seen = []

    @cloud.create(Server)
    async def create(request):
        return {"id": "i-1", "ip": "10.0.0.1"}

    @cloud.update(Server)
    async def update(request):
        seen.append((request.prior["id"], request.prior_inputs["size"], request.inputs["size"]))
        return {"ip": "10.0.0.2"}

    for size in (1, 2):
        await ws.deploy(app(Server("web", image="nginx", size=size)))
    (record,) = (await ws.state("local")).resources.values()
    assert record.outputs == {"image": "nginx", "size": 2, "id": "i-1", "ip": "10.0.0.2"}
    assert seen == [("i-1", 1, 2)]


async def test_the_latest_data_handler_answers(cloud, ws):
    for version in (1, 2):

        @cloud.data(Image)
        async def find(request, version=version):
            return {"id": f"{request.inputs['family']}-{version}"}

    assert await ws.read(Image("it", family="debian").id) == "debian-2"


@pytest.mark.parametrize("idempotent", [True, False])
async def test_only_an_idempotent_create_is_replayed(cloud, ws, idempotent):
    tokens, site = [], app(Server("web", image="nginx"))

    @cloud.create(Server, idempotent=idempotent)
    async def create(request):
        tokens.append(request.token)
        if len(tokens) == 1:
            raise ConnectionResetError

    with pytest.raises(AppError):
        await ws.deploy(site)
    if idempotent:
        await ws.deploy(site)
    else:
        with pytest.raises(UnsafeChangeError):
            await ws.deploy(site)
    assert tokens == [tokens[0]] * (2 if idempotent else 1)


@pytest.mark.parametrize(("first", "second"), [(Server, Network), (Network, Server)])
async def test_before_orders_deletes_without_a_dependency(cloud, ws, first, second):
    deleted = []

    async def delete(request):
        deleted.append(request.type)

    cloud.delete(first, before=[second])(delete)
    cloud.delete(second)(delete)
    await ws.deploy(app(Network("net"), Server("web", image="nginx")))
    await ws.destroy("local", concurrency=1)
    assert deleted == [first.__name__.lower(), second.__name__.lower()]


async def test_an_object_whose_handlers_are_gone_is_not_abandoned():
    backend = MemoryBackend()
    await Workspace(backend, providers=[custom_cloud()[0]]).deploy(app(Server("web", image="nginx")))
    ws = Workspace(backend, providers=[CustomProvider("cloud")])
    with pytest.raises(AppError, match="no longer has any handler"):
        await ws.destroy("local")
    assert len((await ws.state("local")).resources) == 1


async def test_another_scope_is_refused():
    backend = MemoryBackend()
    await Workspace(backend, providers=[CustomProvider("cloud", scope="north")]).deploy(app(Network("net")))
    with pytest.raises(UnsafeChangeError, match=r"north.*south"):
        await Workspace(backend, providers=[CustomProvider("cloud", scope="south")]).destroy("local")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda cloud: cloud.create(Server)(lambda request: {}), "async def"),
        (lambda cloud: cloud.create(Image), "subclass of Resource"),
        (lambda cloud: cloud.data(Server), "subclass of DataSource"),
        (lambda cloud: cloud.read("server"), "subclass of Resource"),
        (lambda cloud: cloud.delete(Server, before=["network"]), "before="),
    ],
)
def test_a_wrong_registration_is_refused(cloud, misuse, message):
    with pytest.raises(DeclarationError, match=message):
        misuse(cloud)
