"""Prints the engine's speed as ratios within one run."""

from __future__ import annotations

import platform
import statistics

import cyclopts

from benchmarks import measure, workloads
from benchmarks.reporting import spread, table


async def against_floor(size: int, repeats: int) -> None:
    rows = []
    for shape in workloads.SHAPES:
        parents = workloads.parents_of(shape, size)
        floors, deploys, durables = [], [], []
        for _ in range(repeats):  # In turns, so that a slow spell of the machine hits all alike.
            floors.append(await measure.floor(parents))
            deploys.append((await measure.phases(parents, deploy_only=True))["deploy"])
            if shape != "chain":  # There every commit holds one resource, which measures the disk.
                durables.append((await measure.phases(parents, deploy_only=True, durable=True))["deploy"])
        rates = [f"{size / statistics.median(times):,.0f}" if times else "" for times in (floors, deploys, durables)]
        rows.append([shape, *rates, spread([ours / bare for ours, bare in zip(deploys, floors, strict=True)], ".1f")])
    header = ["Shape", "Floor, per s", "Memory, per s", "File, per s", "Time in memory over the floor's"]
    table(f"Deploying {size:,} resources at concurrency 100", header, rows)


async def growth(size: int, repeats: int) -> None:
    rows = []
    for shape in workloads.SHAPES:
        small, large = [], []
        for _ in range(repeats):
            small.append(await measure.phases(workloads.parents_of(shape, size)))
            large.append(await measure.phases(workloads.parents_of(shape, size * 10)))
        cells = []
        for phase in measure.PHASES:
            few = statistics.median(run[phase] for run in small) / size
            many = statistics.median(run[phase] for run in large) / (size * 10)
            cells.append(f"{few * 1e6:.0f}, {many * 1e6:.0f} ({many / few:.2f})")
        rows.append([shape, *cells])
    title = f"Microseconds for each resource at {size:,} and at {size * 10:,}, and their ratio"
    table(title, ["Shape", *(phase.capitalize() for phase in measure.PHASES)], rows)


async def against_critical_path(size: int, repeats: int) -> None:
    parents = workloads.parents_of("layered", size)
    bound = workloads.critical_path(parents, workloads.skewed)
    rows = []
    for durable in (False, True):
        runs = [
            await measure.phases(parents, latency=workloads.skewed, concurrency=1000, durable=durable, deploy_only=True)
            for _ in range(repeats)
        ]
        rows.append(["file" if durable else "memory", spread([run["deploy"] / bound for run in runs], ".3f")])
    title = f"Deploying {size:,} skewed resources at concurrency 1,000, with a critical path of {bound:.2f} s"
    table(title, ["Backend", "Time over the critical path"], rows)


async def main(*, size: int = 10_000, repeats: int = 7, growth_repeats: int = 3) -> None:
    """Measure the engine. Figures are medians, with the range in brackets.

    Parameters
    ----------
    size
        The number of resources. Growth is measured at ten times this, and the skewed graph at a fifth.
    repeats
        How often each comparison is run.
    growth_repeats
        How often each size is run to measure growth, which takes longest. Zero leaves it out.
    """
    if size < 5 or repeats < 1 or growth_repeats < 0:
        raise SystemExit("--size must be at least 5, --repeats at least 1, and --growth-repeats at least 0.")
    print(f"{platform.python_implementation()} {platform.python_version()} on {platform.system()} {platform.machine()}")
    await measure.phases(workloads.parents_of("layered", 200))  # Imports and thread pools are not the subject.
    await against_floor(size, repeats)
    await against_critical_path(size // 5, repeats)
    if growth_repeats:
        await growth(size, growth_repeats)


if __name__ == "__main__":
    cyclopts.run(main)
