import itertools
import time
import uuid

from reactiform.system.ids import many_ids, new_id


def test_the_ids_of_runs_are_distinct_uuids_of_version_7_in_the_order_of_their_making():
    first, second = (list(itertools.islice(many_ids(), 1000)) for _ in range(2))
    ids = [new := new_id(), *first, *second]
    assert len(set(ids)) == 2001
    assert [*first, *second, new] == sorted(ids)
    assert {(uuid.UUID(it).version, str(uuid.UUID(it)) == it) for it in ids} == {(7, True)}


def test_the_ids_of_a_large_run_are_not_dated_ahead():
    before = max(time.time(), seconds_of(new_id()))
    *_, last = itertools.islice(many_ids(), 100_000)
    assert seconds_of(last) - max(before, time.time()) < 1


def seconds_of(id):
    return (uuid.UUID(id).int >> 80) / 1000
