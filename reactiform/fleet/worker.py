"""A Temporal worker that runs rollouts, and their work on each app."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from datetime import timedelta

import anyio
from msgspec import to_builtins
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from reactiform.fleet import orders, wire
from reactiform.fleet.attempts import Attempt
from reactiform.fleet.errors import FleetError, Unreadable
from reactiform.fleet.factories import Factories, Misfit
from reactiform.fleet.wire import Json, Report
from reactiform.fleet.workflows import Preflight, Waves
from reactiform.system.tasks import wind_down
from reactiform.values.text import printable, quoted

_MOST_PROBLEMS = 10
_LONGEST_PULSE = 2.0
"""A worker hears of a cancellation only in the answer to a heartbeat."""


class _Activities:
    def __init__(self, factories: Factories, identity: str) -> None:
        self._factories = factories
        self._identity = identity
        self._attempts: set[asyncio.Task[Report]] = set()

    @activity.defn(name=wire.PREFLIGHT)
    async def preflight(self, order: Json, packed: bytes) -> list[str]:
        return await asyncio.to_thread(self._problems, order, packed)

    def _problems(self, order: Json, packed: bytes) -> list[str]:
        problems: list[str] = []
        try:
            wire.read(order, wire.Order)
            for line in orders.unpack(packed):
                try:
                    self._factories.arguments(orders.decoded(line))
                except Misfit as misfit:
                    problems.append(str(misfit))
                    if len(problems) == _MOST_PROBLEMS:
                        break
        except Unreadable:
            return [f"Worker {quoted(self._identity)} has an older reactiform than this rollout needs. Upgrade it."]
        return problems

    @activity.defn(name=wire.OPERATE)
    async def operate(self, payload: Json) -> Json:
        report: Json = to_builtins(await self._report(payload))
        return report

    async def _report(self, payload: Json) -> Report:
        try:
            job = wire.read(payload, wire.Job)
        except Unreadable:
            # The workflow knows the app.
            failure = wire.Failure(app="", reason="unsuited_worker", worker=self._identity)
            return Report(outcome="failed", failure=failure, is_transient=True)
        info = activity.info()
        assert info.heartbeat_timeout is not None
        interval = min(info.heartbeat_timeout.total_seconds() / 5, _LONGEST_PULSE)
        # Only the run's id tells the rollouts of two servers apart, and an app's attempts all fall within one run.
        family = uuid.uuid5(uuid.NAMESPACE_URL, f"{info.workflow_run_id}/{info.activity_id}").hex[:16]
        attempt = Attempt(job, self._factories, f"{str(info.workflow_id)[:200]}/{family}/", self._identity)
        task = asyncio.create_task(attempt.make())
        self._attempts.add(task)
        # The heartbeats go on while a cancelled run drains, or Temporal would give this worker up for dead.
        while not task.done():
            try:
                await asyncio.wait([task], timeout=interval)
            except asyncio.CancelledError:
                if not task.cancelling():
                    task.cancel()
            if not task.done():
                activity.heartbeat(to_builtins(attempt.pulse()))
        self._attempts.remove(task)
        return Report(outcome="cancelled") if task.cancelled() else task.result()

    def cut_off(self) -> None:
        for task in self._attempts:
            task.cancel()


@contextlib.asynccontextmanager
async def working(client: Client, queue: str, factories: Factories, slots: int) -> AsyncIterator[None]:
    activities = _Activities(factories, client.identity)
    worker = Worker(
        client,
        task_queue=queue,
        workflows=[Preflight, Waves],
        activities=[activities.preflight, activities.operate],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=slots,
        # Left alone, the SDK holds a heartbeat back for most of its timeout.
        max_heartbeat_throttle_interval=timedelta(seconds=0.2),
        # For this long a rollout waits for the worker that last ran its workflow, which may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        # Otherwise that worker would take apps ahead of the others.
        disable_eager_activity_execution=True,
    )
    running = asyncio.create_task(worker.run())
    try:
        with anyio.CancelScope() as body:
            running.add_done_callback(lambda _: body.cancel())
            yield
    finally:
        stopping = asyncio.create_task(worker.shutdown())
        try:
            await wind_down(running, activities.cut_off)
        finally:
            stopping.cancel()  # It would wait for ever on a worker that never got going.
    if error := running.exception():
        raise FleetError(f"The worker on queue {quoted(queue)} has failed: {printable(str(error))}") from error
