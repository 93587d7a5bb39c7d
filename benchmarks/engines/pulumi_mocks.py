"""Pulumi's Python SDK under mocks. With no engine, plugin or state, its time is a lower bound on Pulumi's."""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi
from pulumi.runtime import MockCallArgs, MockResourceArgs, Mocks
from pulumi.runtime.mocks import MockMonitor

from benchmarks.engines.protocol import Round, serve


class Provider(Mocks):
    """The SDK calls it in the loop's default executor."""

    def __init__(self, this: Round) -> None:
        self._round = this
        self._counting = threading.Lock()

    def new_resource(self, args: MockResourceArgs) -> tuple[str, dict[str, Any]]:
        index = int(args.inputs["index"])
        if seconds := self._round.latency(index):  # The change of thread has suspended the call once already.
            time.sleep(seconds)
        with self._counting:
            self._round.calls["create"] += 1
        return f"id-{index}", args.inputs

    def call(self, args: MockCallArgs) -> tuple[dict[str, Any], None]:
        raise RuntimeError(f"The workload calls no function, but {args.token} was called.")


async def run(this: Round) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(this.concurrency))
    monitor = MockMonitor(provider := Provider(this))
    pulumi.runtime.set_mocks(provider, preview=False, monitor=monitor)
    nodes: list[pulumi.CustomResource] = []
    with this.timed("declare"):  # Nothing is registered until the loop runs again.
        for index, mine in enumerate(this.parents):
            inputs = {"index": index, "name": f"node-{index}", "deps": [nodes[parent].id for parent in mine]}
            nodes.append(pulumi.CustomResource("bench:index:Node", f"n{index}", inputs))
    this.report("declare")
    if "deploy" in this.phases:
        with this.timed("deploy"):
            for node in nodes:
                await node.id.future()
        this.report("deploy", [{**it.state, "id": it.id} for it in monitor.get_registered_resources().values()])


if __name__ == "__main__":
    sys.setrecursionlimit(1_000_000)  # The SDK recurses along a chain.
    serve(run)
