"""What both type checkers must accept of a workspace, with the types that they must find."""

from typing import assert_type

from reactiform import App, CustomProvider, Deployment, Event, Plan, Stack, State, Workspace, combine
from reactiform.backends import MemoryBackend

from .cloud import Image, Server


async def deploy() -> None:
    db = Server("db", image="postgres")
    main = Stack("main", db)
    app = App("shop", main)
    async with Workspace(MemoryBackend(), providers=[CustomProvider("cloud")], on_event=print) as ws:
        plan = assert_type(await ws.plan(app, stacks=[main], targets=[db, "web"], replace=db), Plan)
        deployment = assert_type(await ws.apply(plan, allow_data_loss=[db]), Deployment)
        assert_type(await deployment.get(combine(db.ip, db.port)), tuple[str, int])
        assert_type(await ws.read(Image("debian", family="debian").id), str)
        async with ws.start(app, allow_delete=True, on_failure="rollback") as run:
            assert_type(await run.get(db.size), int | None)
            async for event in run.events(after=1):
                assert_type(event, Event)
            assert_type(await run.result(), Deployment)
        assert_type(await ws.state("shop"), State)
        assert_type(await ws.destroy("shop"), Deployment)
