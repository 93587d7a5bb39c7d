"""Depth costs no recursion, and sharing costs no expansion."""

import functools
import gc
import weakref

import pytest

from reactiform import App, DeclarationError, Options, Stack, combine, defer, future, resolve, secret
from tests.support.declarations import Box, evaluator, inputs_of, waits_for

DEEP = 100_000


def repeated(times, step, start):
    return functools.reduce(lambda value, _: step(value), range(times), start)


def next_number(number):
    return number + 1


@pytest.mark.parametrize(
    ("step", "start", "end"),
    [
        (lambda x: x.pipe(next_number), 0, DEEP),
        (lambda x: resolve(max, x, x), 7, 7),
        (lambda x: x[0], "a", "a"),
    ],
    ids=["pipe", "diamond", "index"],
)
async def test_a_deep_chain_of_futures_is_declared_shown_evaluated_and_freed(step, start, end):
    first = Box("first")
    chain = repeated(DEEP, step, first.out)
    last = Box("last", value=chain)
    assert len(repr(chain)) < 100
    assert waits_for(App("a", Stack("s", first, last)), last) == {first}
    assert await inputs_of(last, {first: {"out": start}}) == {"value": end}
    gone = weakref.ref(first)
    del first, chain, last
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize(
    "link",
    [lambda id, box: Box(id, value=box.out), lambda id, box: Box(id, Options(depends_on=box))],
    ids=["field", "depends_on"],
)
def test_a_deep_chain_of_resources_is_declared_shown_and_freed(link):
    boxes = [Box("first")]
    for number in range(DEEP):
        boxes.append(link(str(number), boxes[-1]))
    last, gone = boxes[-1], weakref.ref(boxes[0])
    app = App("a", Stack("s", reversed(boxes)))
    assert len(waits_for(app, last)) == DEEP
    assert len(repr([app, last, last.out, Options(depends_on=last)])) < 500
    del boxes, app
    assert gone() is not None
    del last
    gc.collect()
    assert gone() is None


def test_a_long_cycle_is_reported_in_brief():
    class Ring(Stack):
        def __init__(self):
            boxes = [Box("first", Options(depends_on=self))]
            for number in range(5000):
                boxes.append(Box(str(number), value=boxes[-1].out))
            super().__init__("s", boxes)

    with pytest.raises(DeclarationError, match="in a cycle") as caught:
        App("a", Ring())
    assert len(str(caught.value).splitlines()) < 25


def loop():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: defer(loop), "contains itself"),
        (lambda: secret(1).pipe(lambda _: loop()), "contains itself"),
        (lambda: defer(lambda: repeated(5000, lambda x: [x], 1)), "nested more than 100 deep"),
        (lambda: defer(lambda: repeated(60, lambda x: [x, x], 1)), "64 MiB"),
        (lambda: repeated(5000, lambda x: future([x]), future(1)), "nested more than 100 deep"),
        (lambda: repeated(60, lambda x: combine(x, x), future(1)), "64 MiB"),
        (lambda: repeated(60, lambda x: secret([x, x]), future(1)), "64 MiB"),
    ],
)
async def test_a_computed_value_past_the_limits_is_refused_wherever_it_goes(make, problem):
    with pytest.raises(DeclarationError, match=problem):
        await make()
    with pytest.raises(DeclarationError, match=f'Box "b", field value: .*{problem}'):
        await inputs_of(Box("b", value=make().pipe(len)))


async def test_a_computed_value_may_reach_the_limit_of_depth():
    deepest = repeated(100, lambda x: [x], 1)
    assert await evaluator().storable(combine(defer(lambda: deepest))[0]) == deepest
