"""One bare asyncio task for each node: it awaits its parents, suspends once, and returns its attributes."""

from __future__ import annotations

import asyncio

from benchmarks.engines.protocol import Round, serve


async def run(this: Round) -> None:
    tasks: list[asyncio.Task[dict[str, object]]] = []

    async def node(index: int) -> dict[str, object]:
        deps = [(await tasks[parent])["id"] for parent in this.parents[index]]
        await asyncio.sleep(this.latency(index))
        this.calls["create"] += 1
        return {"index": index, "name": f"node-{index}", "deps": deps, "id": f"id-{index}"}

    with this.timed("deploy"):
        tasks += (asyncio.create_task(node(index)) for index in range(len(this.parents)))
        nodes = [await task for task in tasks]
    this.report("deploy", nodes)


if __name__ == "__main__":
    serve(run)
