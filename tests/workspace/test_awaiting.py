"""`await x` never hangs silently and never gives a stale value."""

import asyncio
import contextvars
import gc
import weakref

import pytest

from reactiform import (
    App,
    AppError,
    DeclarationError,
    NotDeployedError,
    Plaintext,
    Secret,
    Stack,
    UnsafeChangeError,
    combine,
    future,
    secret,
)
from tests.support.server_cloud import Cloud, Server, Watched, shop


@pytest.fixture
def db():
    return Server("db", image="a")


async def value_of(future):
    return await future


async def test_a_future_of_no_resource_needs_no_deploy():
    assert await future(2).pipe(str) == "2"


async def test_a_resource_that_was_only_planned_has_no_value(ws, db):
    await ws.plan(shop(db))
    with pytest.raises(NotDeployedError, match=r'"db".*has not been deployed'):
        await db.ip


async def test_it_waits_for_its_own_resource_alone(ws, cloud, db):
    gate, slow = cloud.hold("create db"), cloud.hold("create slow")
    async with ws.start(shop(db, Server("slow", image="a"))):
        waiting = asyncio.create_task(value_of(db.ip))
        await gate.reached.wait()
        assert not waiting.done()
        gate.open()
        assert await waiting == "10.0.0.1"
        slow.open()


async def test_it_can_be_gathered_with_the_deploy(ws, db):
    ip, _ = await asyncio.gather(value_of(db.ip), ws.deploy(shop(db)))
    assert ip == "10.0.0.1"


async def test_it_answers_in_another_context_as_a_later_notebook_cell_has(ws, db):
    await asyncio.create_task(ws.deploy(shop(db)), context=contextvars.Context())
    assert await asyncio.create_task(value_of(db.ip), context=contextvars.Context()) == "10.0.0.1"


def test_it_answers_on_a_later_event_loop(ws, db):
    asyncio.run(ws.deploy(shop(db)))
    assert asyncio.run(value_of(db.ip)) == "10.0.0.1"


async def test_during_a_second_deploy_it_gives_the_new_value(ws, db):
    app = shop(db)
    await ws.deploy(app)
    async with ws.start(app, replace=[db], allow_delete=True):
        assert await db.id == "i-2"


async def test_it_follows_a_replacement_made_by_someone_else(ws, cloud, backend, db):
    await ws.deploy(shop(db))
    await cloud.workspace(backend).deploy(shop(Server("db", image="a")), replace="db", allow_delete=True)
    assert await db.id.pipe(str.upper) == "I-2"


async def test_a_pipe_is_computed_again_when_its_source_has_changed(ws, cloud, backend, db):
    loud = db.id.pipe(str.upper)
    await ws.deploy(shop(db, outputs={"loud": loud}))
    assert await loud == "I-1"
    await cloud.workspace(backend).deploy(shop(Server("db", image="a")), replace="db", allow_delete=True)
    assert await loud == "I-2"


async def test_it_raises_for_what_failed_or_was_skipped_and_answers_for_the_rest(ws, cloud, db):
    web, other = Server("web", image=db.ip), Server("other", image="a")
    cloud.failures["create db"] = RuntimeError("full")
    async with ws.start(shop(db, web, other)) as run:
        with pytest.raises(NotDeployedError, match="web"):
            await web.ip
        with pytest.raises(AppError):
            await run.result()
    with pytest.raises(NotDeployedError, match=r"db.*failed"):
        await db.ip
    assert await other.id == "i-1"


async def test_it_raises_after_a_failed_update(ws, cloud, db):
    await ws.deploy(shop(db))
    cloud.failures["update db"] = RuntimeError("full")
    bigger = Server("db", image="a", size=2)
    with pytest.raises(AppError):
        await ws.deploy(shop(bigger))
    with pytest.raises(NotDeployedError, match="failed"):
        await bigger.ip


async def test_it_raises_when_the_deploy_that_it_waits_for_is_refused(ws, db):
    await ws.deploy(shop(Server("old", image="a")))
    async with ws.start(shop(db)) as run:
        with pytest.raises(NotDeployedError, match="allow_delete"):
            await db.ip
        with pytest.raises(UnsafeChangeError):
            await run.result()


async def test_it_raises_after_a_destroy_by_name_from_another_workspace(ws, cloud, backend, db):
    await ws.deploy(shop(db))
    await cloud.workspace(backend).destroy("shop")
    with pytest.raises(NotDeployedError, match="destroyed"):
        await db.ip


async def test_it_raises_for_an_object_whose_delete_is_under_way(ws, cloud, db):
    await ws.deploy(shop(db))
    gate = cloud.hold("delete db")
    async with ws.start(await ws.plan("shop", destroy=True)):
        await gate.reached.wait()
        waiting = asyncio.create_task(value_of(db.ip))
        gate.open()
    with pytest.raises(NotDeployedError, match="db"):
        await waiting


async def test_it_raises_for_a_declaration_that_was_edited_since(ws, db):
    await ws.deploy(shop(db))
    newer = Server("db", image="a", size=2)
    await ws.deploy(shop(newer))
    with pytest.raises(NotDeployedError, match="edited"):
        await db.ip
    assert await newer.ip == "10.0.0.2"


async def test_load_binds_a_declaration_only_if_it_is_what_was_deployed(ws, db):
    await ws.deploy(shop(Server("db", image="a"), Server("web", image="a")))
    edited, new = Server("web", image="b"), Server("new", image="a")
    await ws.load(shop(db, edited, new))
    assert await db.id == "i-1"
    with pytest.raises(NotDeployedError, match="edited"):
        await edited.ip
    with pytest.raises(NotDeployedError, match="not deployed"):
        await new.ip


async def test_an_edit_outside_the_targets_is_not_taken_for_deployed(ws, db):
    await ws.deploy(shop(db))
    edited, web = Server("db", image="a", size=2), Server("web", image="a")
    async with ws.start(shop(edited, web), targets=[web]):
        with pytest.raises(NotDeployedError):
            await edited.size
    with pytest.raises(NotDeployedError, match="edited"):
        await edited.size


async def test_it_raises_for_two_places_until_one_is_destroyed(cloud, db):
    app, one, two = shop(db), cloud.workspace(), cloud.workspace()
    await one.deploy(app)
    await two.deploy(app)
    with pytest.raises(NotDeployedError, match=r"more than one place.*deployment\.get"):
        await db.ip
    await one.destroy("shop")
    assert await db.id == "i-2"


async def test_two_workspaces_on_one_backend_are_one_place(ws, cloud, backend, db):
    app = shop(db)
    for _ in range(3):
        await cloud.workspace(backend).deploy(app)
    assert await db.id == "i-1"


async def test_it_answers_after_many_rounds_of_deploy_and_destroy(cloud, db):
    app = shop(db)
    for number in range(1, 6):
        ws = cloud.workspace()
        await ws.deploy(app)
        assert await db.id == f"i-{number}"
        await ws.destroy(app)


async def test_it_raises_for_a_future_over_two_apps(ws, db):
    cms = Server("cms", image="a")
    await ws.deploy(shop(db))
    await ws.deploy(App("blog", Stack("main", cms)))
    with pytest.raises(NotDeployedError, match="different apps"):
        await combine(db.ip, cms.ip)


async def test_it_raises_inside_a_pipe_function(ws, db):
    async def sneak(_):
        return await db.ip

    with pytest.raises(DeclarationError, match="inside a pipe function or a provider"):
        await ws.deploy(shop(db, Server("web", image=future(1).pipe(sneak))))


async def test_it_raises_inside_a_pipe_function_of_a_stack_output(ws, db):
    async def sneak(_):
        return await db.ip

    with pytest.raises(DeclarationError, match="inside a pipe function or a provider"):
        await ws.deploy(shop(db, outputs={"ip": future(1).pipe(sneak)}))


async def test_it_raises_inside_a_provider(ws, cloud, db):
    @cloud.provider.create(Server)
    async def create(request):
        return {"ip": await db.ip}

    with pytest.raises(AppError, match="inside a pipe function or a provider"):
        await ws.deploy(shop(db))


async def test_it_gives_a_secret_plain_where_outputs_mask_it(cloud):
    db = Server("db", image=secret("hunter2"))
    deployment = await cloud.workspace(encryption=Plaintext()).deploy(shop(db, outputs={"image": db.image}))
    assert await db.image == await deployment.get(db.image) == "hunter2"
    assert isinstance(deployment.outputs["main"]["image"], Secret)
    assert "hunter2" not in repr(deployment)


async def test_one_declaration_deploys_to_many_workspaces_at_once_and_keeps_none_alive(db):
    web = Server("web", image=db.id.pipe(str.upper))
    app, alive = shop(db, web), weakref.WeakSet()

    async def deploy(cloud):
        alive.add(backend := Watched())
        return await (await cloud.workspace(backend).deploy(app)).get(combine(db.id, web.image))

    cloud = Cloud()
    results = await asyncio.gather(*(deploy(cloud) for _ in range(30)))
    assert len(set(results)) == 30
    assert all(id.upper() == image for id, image in results)
    with pytest.raises(NotDeployedError, match="more than one place"):
        await db.ip
    cloud.requests.clear()  # A request leads back to its run, for checkpoints.
    gc.collect()
    assert len(alive) <= 2
