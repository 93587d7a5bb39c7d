"""`--quick` chooses the engine's tests that need no server, plugin or tool, and are not marked as slow."""

import functools
from pathlib import Path

TESTS = Path(__file__).parents[1]
LEFT_OUT = [
    *("aws", "backends/s3", "cli", "dsl/typing", "fleet", "notebook", "surface", "terraform", "test_*.py"),
    *("backends/postgres", "providers/aws", "providers/stored", "providers/terraform"),
    *("backends/file", "benchmark", "providers/local", "storage/processes"),
    # These go through thousands of cases or very large inputs.
    *("**/test_damage.py", "**/test_depth.py", "**/test_fuzzing.py", "**/test_holdings.py", "**/test_scaling.py"),
]
REAL_PARTS = {
    "chromium",
    "minio_url",
    "moto_url",
    "other_plugin_dir",
    "plugin_dir",
    "postgres_home",
    "protocol6_plugin_dir",
    "terraforge",
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the engine's tests that need no server, plugin or tool")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path in _left_out():
        return True
    return None  # False would overrule the other reasons to ignore a path.


@functools.cache
def _left_out():
    return {path for pattern in LEFT_OUT for path in TESTS.glob(pattern)}


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)


def _is_quick(item):
    return not item.get_closest_marker("slow") and REAL_PARTS.isdisjoint(item.fixturenames)
