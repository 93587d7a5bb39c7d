"""Timing the phases through the public API, and checking that each did its work."""

from __future__ import annotations

import collections
import contextlib
import gc
import tempfile
import time
from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.reporting import check
from benchmarks.workloads import Latency, Parents
from reactiform import Workspace
from reactiform.backends import FileBackend, MemoryBackend

PHASES = ("declare", "deploy", "no change", "one change", "destroy")


@contextlib.contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    gc.collect()  # The collector stays on. This only keeps one phase from paying for the garbage of another.
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


async def floor(parents: Parents) -> float:
    seconds: dict[str, float] = {}
    with _timed(seconds, "floor"):
        results = await workloads.floor(parents)
    check(results[-1]["deps"], [f"id-{parent}" for parent in parents[-1]])
    return seconds["floor"]


async def phases(
    parents: Parents,
    *,
    latency: Latency = workloads.instant,
    concurrency: int = 100,
    durable: bool = False,
    deploy_only: bool = False,
) -> dict[str, float]:
    seconds: dict[str, float] = {}
    calls: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(
            FileBackend(folder) if durable else MemoryBackend(),
            providers=[workloads.provider(latency, calls)],
            concurrency=concurrency,
            recovery_dir=folder,
        )
        with _timed(seconds, "declare"):
            app = workloads.declare(parents)
        with _timed(seconds, "deploy"):
            await workspace.deploy(app)
        check(calls, {"create": len(parents)})
        await _check_state(workspace, parents)
        if deploy_only:
            return seconds
        with _timed(seconds, "no change"):
            await workspace.deploy(app)
        check(calls, {"create": len(parents)})
        app = workloads.declare(parents, renamed=len(parents) // 2)
        with _timed(seconds, "one change"):
            await workspace.deploy(app)
        check(calls, {"create": len(parents), "update": 1})
        with _timed(seconds, "destroy"):
            await workspace.destroy(app)
        check(calls, {"create": len(parents), "update": 1, "delete": len(parents)})
        await _check_state(workspace, [])
    return seconds


async def _check_state(workspace: Workspace, parents: Parents) -> None:
    records = (await workspace.state("bench")).resources.values()
    check(
        {record.outputs["id"]: record.outputs["deps"] for record in records},
        {f"id-{index}": [f"id-{parent}" for parent in mine] for index, mine in enumerate(parents)},
    )
