"""Futures within a run: unknowns, memory, secrets, and what may become an input."""

import asyncio
import traceback
from pathlib import PurePosixPath

import pytest

from reactiform import (
    UNKNOWN,
    DeclarationError,
    ResourceError,
    Secret,
    combine,
    defer,
    future,
    interpolate,
    resolve,
    secret,
    to_json,
)
from tests.support.declarations import Box, evaluator, inputs_of

PASSWORD = "hunter2"
source = Box("source")


def never(*values):
    pytest.fail(f"called with {values}")


async def test_a_plan_skips_functions_of_an_unknown():
    plan = evaluator(unfinished=[source])
    for value in (
        source.out.pipe(never),
        resolve(never, future(1), future([source.out])),
        interpolate("{}", source.out),
        to_json({"a": source.out}),
        source.out["a"],
        future(["a"])[source.out],
    ):
        assert await plan.value(value) is UNKNOWN


async def test_containers_keep_their_known_parts():
    both = future({"known": source.value, "open": source.out})
    box = Box("b", value=both, other=[both["known"].pipe(str), combine(source.value, source.out)])
    assert await inputs_of(box, {source: {"value": 1}}, unfinished=[source]) == {
        "value": {"known": 1, "open": UNKNOWN},
        "other": ["1", [1, UNKNOWN]],
    }


async def test_an_attribute_that_a_finished_resource_lacks_is_none():
    assert await inputs_of(Box("b", value=[source.out], other=source.out), {source: {}}) == {"value": [None]}


async def test_a_function_is_called_once_from_plan_through_apply_unless_its_arguments_change():
    calls = []
    value = source.out.pipe(lambda out: calls.append(out) or len(calls))
    plan = evaluator({source: {"out": 1}})
    assert await plan.value(combine(value, value)) == (1, 1)
    assert await evaluator({source: {"out": 1}}, memory=plan.memory).value(value) == 1
    assert await evaluator({source: {"out": True}}, memory=plan.memory).value(value) == 2


async def test_steps_that_need_one_function_at_once_share_its_call():
    calls = []

    async def slow():
        calls.append(1)
        await asyncio.sleep(0)
        return "x"

    value, run = defer(slow), evaluator()
    assert await asyncio.gather(*(run.value(value) for _ in range(5))) == ["x"] * 5
    assert calls == [1]


async def test_a_failure_is_shared_too():
    calls = []
    value, run = defer(lambda: calls.append(1) or 1 / 0), evaluator()
    errors = await asyncio.gather(run.value(value), run.value(value), return_exceptions=True)
    assert ["ZeroDivisionError" in error.problem for error in errors] == [True, True]
    assert calls == [1]


async def test_cancelling_one_step_does_not_strand_another_that_waits_for_its_call():
    started, release = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        return await release.wait()

    value, run = defer(slow), evaluator()
    first, second = asyncio.create_task(run.value(value)), asyncio.create_task(run.value(value))
    await started.wait()
    first.cancel()
    release.set()
    assert await second is True
    assert first.cancelled()


async def test_a_pure_evaluation_calls_no_function_of_the_user():
    pure = evaluator({source: {"out": 1}}, pure_only=True)
    values = combine(interpolate("{}", source.out), to_json([source.out]), source.out.pipe(never), defer(never))
    assert await pure.value(values) == ("1", "[1]", UNKNOWN, UNKNOWN)


async def test_what_a_function_returns_is_converted_when_it_becomes_an_input():
    assert await inputs_of(Box("b", value=defer(lambda: (PurePosixPath("a"),)))) == {"value": ["a"]}


@pytest.mark.parametrize(
    ("result", "problem"),
    [({"a"}, ": is a set"), ("\ud800", ": holds a lone surrogate"), ([source.out], r"\[0\]: is a Future")],
    ids=["set", "surrogate", "future"],
)
async def test_what_cannot_be_stored_is_refused_with_its_path(result, problem):
    with pytest.raises(DeclarationError, match=rf'Box "b", field value\.a{problem}'):
        await inputs_of(Box("b", value={"a": defer(lambda: result)}))


async def test_many_short_values_count_towards_the_size_limit():
    with pytest.raises(DeclarationError, match=r'Box "b", field value.*64 MiB'):
        await inputs_of(Box("b", value=[source.out] * 70_000), {source: {"out": "x" * 1000}})


async def test_a_failure_names_the_resource_the_field_and_the_expression():
    with pytest.raises(
        ResourceError, match=r"""Box "b", field other\[0\]: Box\('source'\)\.out\['a'\] raised KeyError"""
    ):
        await inputs_of(Box("b", value=source.out, other=[source.out["a"]]), {source: {"out": {}}})


async def test_a_users_own_error_class_is_reported_by_its_base():
    class QuotaError(DeclarationError):
        def __init__(self, used, limit):
            super().__init__(f"{used} of {limit}")

    def check():
        raise QuotaError(3, 2)

    with pytest.raises(DeclarationError, match='Box "b", field value: 3 of 2'):
        await inputs_of(Box("b", value=defer(check)))


@pytest.mark.parametrize(
    ("make", "plain"),
    [
        (lambda x: x, "ab"),
        (secret, "ab"),
        (future, "ab"),
        (lambda x: x.pipe(len).pipe(str), "2"),
        (lambda x: x[0], "a"),
        (lambda x: future({"ab": 1})[x], 1),
        (lambda x: combine(x, future("c")).pipe("".join), "abc"),
        (lambda x: resolve(max, future("z"), x), "z"),
        (lambda x: interpolate("<{}>", x), "<ab>"),
        (lambda x: to_json({"a": [x]}), '{"a":["ab"]}'),
    ],
)
async def test_secrecy_follows_a_value_through_every_combinator(make, plain):
    assert await evaluator().value(make(secret("ab"))) == Secret(plain)
    assert await evaluator({source: {"out": Secret("ab")}}).value(make(source.out)) == Secret(plain)
    assert await evaluator(unfinished=[source]).value(make(secret(source.out))) == Secret(UNKNOWN)
    assert await make(secret("ab")) == plain


async def test_a_container_is_secret_only_in_its_secret_parts():
    login = future({"user": "u", "password": secret("p")})
    run = evaluator(unfinished=[source])
    assert await run.value(login) == {"user": "u", "password": Secret("p")}
    assert await run.value(login["user"]) == "u"
    assert await run.value(login[source.out]) == Secret(UNKNOWN)


def test_the_repr_of_a_secret_future_does_not_show_it():
    hidden = secret(PASSWORD)
    assert PASSWORD not in repr([hidden, hidden[0], source.out[hidden], source.out[future(Secret(PASSWORD))]])


async def fail_later(value):
    raise OSError(value)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.pipe(int),
        lambda x: x.pipe(fail_later),
        lambda x: future({"a": x}).pipe(fail_later),
        lambda x: x.pipe(str.lower).pipe(int),
        lambda x: future({})[x],
    ],
)
async def test_a_failure_over_a_secret_loses_its_text_and_its_cause(make):
    with pytest.raises(ResourceError, match="withheld") as awaited:
        await make(secret(PASSWORD))
    with pytest.raises(ResourceError, match=r'Box "b", field value: .*withheld') as as_input:
        await inputs_of(Box("b", value=make(secret(PASSWORD))))
    for error in (awaited.value, as_input.value):
        assert PASSWORD not in "".join(traceback.format_exception(error))
        assert error.__cause__ is error.__context__ is None


async def test_returning_a_future_is_explained_even_over_a_secret():
    with pytest.raises(DeclarationError, match="returned a Future"):
        await secret(PASSWORD).pipe(future)
