import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import measure, workloads


def test_the_benchmark_runs_at_a_tiny_size():
    command = [sys.executable, "-m", "benchmarks", "--size", "30", "--repeats", "1", "--growth-repeats", "1"]
    output = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=True
    ).stdout
    assert [output.count(f"| {shape} |") for shape in workloads.SHAPES] == [2, 2, 2]
    assert "critical path" in output


async def test_the_benchmark_notices_work_that_was_not_done(monkeypatch):
    declare = workloads.declare
    monkeypatch.setattr(workloads, "declare", lambda parents: declare([()] * len(parents)))
    with pytest.raises(RuntimeError, match="The work was not done"):
        await measure.phases(workloads.parents_of("chain", 3))


def test_the_skewed_graph_has_the_critical_path_that_the_docs_give():
    assert workloads.critical_path(workloads.parents_of("layered", 2000), workloads.skewed) == pytest.approx(1.72)


def test_the_comparison_with_tofu_runs_at_a_tiny_size():
    command = [sys.executable, "-m", "benchmarks.plugins", "--size", "4", "--repeats", "1", "--no-aws"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=True)
    assert [done.stdout.count(f"| {work}, ") for work in ("Deploy", "No change")] == [3, 3]
