"""`python -m tests.workspace.model` runs the same on as many fresh seeds as it is asked for."""

import collections

import pytest

from tests.workspace.model.world import live

SEEDS = 50


@pytest.mark.parametrize("seed", [484013526, 484014323, 648851086, 696750883, 502509])
async def test_a_rare_history_keeps_the_invariants(seed, tmp_path):
    """Resumed creates of a shared object and of one that must not be read, a restore that forgets an upsert, a
    lookup that a failed run has pointed elsewhere, and a rename of an object with two records.
    """
    await live(seed, tmp_path)


@pytest.mark.parametrize("first", [0, *(pytest.param(it * SEEDS, marks=pytest.mark.slow) for it in (1, 2, 3))])
async def test_random_histories_keep_the_invariants(first, tmp_path):
    seen = collections.Counter()
    for seed in range(first, first + SEEDS):
        await live(seed, tmp_path, seen)
    # A model that never gets as far as these would pass on any engine.
    assert {"deferred", "a further round"} <= set(+seen)
    assert {"a rollback", "a restore", "a way forward", "import", "resume", "replace", "forget", "move"} <= set(+seen)
