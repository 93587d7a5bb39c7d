import pytest

from reactiform import (
    App,
    AppError,
    CustomProvider,
    Input,
    Options,
    Provider,
    Resource,
    Stack,
    UnsafeChangeError,
    Workspace,
    required,
)
from reactiform.backends import MemoryBackend
from reactiform.providers import Result, Traits


class Server(Resource, type="server", provider="cloud"):
    image: Input[str] = required(replace=True)


async def handle(request):
    if request.inputs["image"] == "broken":
        raise RuntimeError("No.")


def with_handlers(*operations):
    cloud = CustomProvider("cloud")
    for operation in operations:
        getattr(cloud, operation)(Server)(handle)
    return cloud


class Creating(Provider):
    async def describe(self, request):
        return Traits(idempotent=True)

    async def create(self, request):
        await handle(request)
        return Result()


def shop(image, options=None):
    return App("shop", Stack("main", Server("web", options, image=image)))


@pytest.mark.parametrize("cloud", [with_handlers("create"), Creating("cloud")], ids=["handlers", "subclass"])
async def test_an_object_that_nothing_can_delete_keeps_its_record_until_it_is_retained(cloud):
    ws = Workspace(MemoryBackend(), providers=[cloud])
    await ws.deploy(shop("old"))
    for operation in lambda: ws.destroy("shop"), lambda: ws.deploy(shop("new"), allow_delete=True):
        with pytest.raises(UnsafeChangeError, match=r"has no delete for it.*retain_on_delete"):
            await operation()
    assert [it.inputs for it in (await ws.state("shop")).resources.values()] == [{"image": "old"}]
    await ws.destroy(shop("old", Options(retain_on_delete=True)))
    assert not (await ws.state("shop")).resources


async def test_a_rollback_leaves_such_an_object_in_the_state_and_says_so():
    ws, web = Workspace(MemoryBackend(), providers=[with_handlers("create")]), Server("web", image="a")
    app = App("shop", Stack("main", web, Server("last", Options(depends_on=web), image="broken")))
    with pytest.raises(AppError, match="has no delete for it") as caught:
        await ws.deploy(app, on_failure="rollback")
    assert list(caught.value.left) == list((await ws.state("shop")).resources) == [app.urn(web)]


@pytest.mark.parametrize("cloud", [with_handlers("create", "delete"), with_handlers(), Provider("cloud")])
async def test_what_can_be_deleted_or_was_never_made_goes_as_usual(cloud):
    ws = Workspace(MemoryBackend(), providers=[cloud])
    await ws.deploy(shop("old"))
    await ws.deploy(shop("new"), allow_delete=True)
    await ws.destroy("shop")
    assert not (await ws.state("shop")).resources
