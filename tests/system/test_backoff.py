import random

import pytest

from reactiform.system.backoff import delay


@pytest.mark.parametrize(("attempt", "limit"), [(1, 3), (2, 6), (3, 12), (4, 20), (1025, 20), (10**30, 20)])
def test_a_delay_is_spread_over_the_upper_half_of_a_limit_that_doubles_up_to_the_longest(attempt, limit):
    drawn = [delay(attempt, first=3, longest=20) for _ in range(500)]
    assert limit / 2 <= min(drawn) < 0.6 * limit
    assert 0.9 * limit < max(drawn) <= limit


def test_a_delay_leaves_the_programs_own_random_numbers_alone():
    before = random.getstate()
    delay(1, first=1, longest=1)
    assert random.getstate() == before
