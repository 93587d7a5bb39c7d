import sys

from tests.terraform.migration.support import HERE, run


def test_the_benchmark_runs_at_a_tiny_size():
    flags = ("--small", "4", "--large", "12", "--rounds", "1")
    lines = run(sys.executable, "-m", "benchmarks.migration", *flags, cwd=HERE.parents[2]).splitlines()
    assert [line.split(" | ")[0] for line in lines[-4:]] == ["| import", "| write declarations", "| render", "| export"]
