"""Futures and combinators, as a program sees them."""

import asyncio
import copy
import json
import operator
from decimal import Decimal
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reactiform import (
    DeclarationError,
    Future,
    NotDeployedError,
    ResourceError,
    combine,
    defer,
    future,
    interpolate,
    resolve,
    stack_output,
    to_json,
)
from tests.support.declarations import Server


async def double(number):
    await asyncio.sleep(0)
    return 2 * number


async def test_functions_may_be_sync_or_async():
    assert await future(1).pipe(double).pipe(str) == "2"
    assert await resolve(operator.sub, future(5), resolve(double, future(1))) == 3
    assert await defer(lambda: double(2)) == 4


async def test_combine_keeps_the_order():
    assert await combine(defer(lambda: double(1)), future("a")) == (2, "a")
    assert await combine() == ()


async def test_a_container_may_hold_futures():
    one = future(1)
    assert await future({"a": [one, one.pipe(double)], "b": 3}) == {"a": [1, 2], "b": 3}


async def test_a_future_is_indexed_by_keys_numbers_slices_and_futures():
    value = future({"zones": ["a", "b", "c"]})
    zones = value[future("zones")]
    assert await combine(value["zones"][-1], zones[1:], zones[future(0)]) == ("c", ["b", "c"], "a")


async def test_a_future_is_lazy_and_holds_no_result():
    calls = []
    count = defer(lambda: calls.append(1) or len(calls))
    assert calls == []
    assert await combine(count, count.pipe(str)) == (1, "1")
    assert await count == 2


def test_a_future_belongs_to_no_event_loop():
    two = future(1).pipe(double)

    async def get():
        return await two

    assert asyncio.run(get()) == asyncio.run(get()) == 2


async def test_changing_a_value_that_was_handed_out_does_not_change_the_future():
    zones = future({"zones": ["a"]})
    (await zones)["zones"].clear()
    assert await combine(zones.pipe(lambda value: value["zones"].pop()), zones) == ("a", {"zones": ["a"]})


async def test_any_object_may_pass_between_functions():
    assert await future("a/b").pipe(PurePosixPath).pipe(lambda path: {path.name}).pipe(sorted) == ["b"]


@pytest.mark.parametrize(
    ("misuse", "spelling"),
    [
        (lambda x: f"{x}:80", "interpolate("),
        (str, "x.pipe(str)"),
        (lambda x: x + ":80", "interpolate("),
        (lambda x: "http://" + x, "interpolate("),
        (bool, "a if value else b"),
        (lambda x: x or "default", "a if value else b"),
        (list, "x.pipe("),
        (lambda x: "a" in x, "x.pipe("),
        (len, "x.pipe(len)"),
        (lambda x: x == "a", "value == other"),
        (lambda x: x != "a", "value == other"),
        (lambda x: x in ["a"], "value == other"),
        (lambda x: x > 1, "value < other"),
        (lambda x: x[1.5], "Use a string or an integer"),
    ],
)
def test_using_a_future_as_its_value_shows_the_right_spelling(misuse, spelling):
    with pytest.raises(DeclarationError) as caught:
        misuse(Server("web", image="x").ip)
    assert str(caught.value).startswith("<Future Server('web').ip>")
    assert spelling in str(caught.value)


def test_repr_says_where_a_future_comes_from():
    web = Server("web", image="x")
    assert repr(web.tags["env"]) == "<Future Server('web').tags['env']>"
    assert repr(web.ip.pipe(double)) == "<Future double(...)>"
    assert repr(stack_output("net", "main", "vpc")) == "<Future stack_output('net', 'main', 'vpc')>"


def test_a_future_is_immutable():
    value = future(1)
    with pytest.raises(AttributeError, match="immutable"):
        value.template = 2
    with pytest.raises(AttributeError, match="immutable"):
        del value.template
    assert copy.copy(value) is copy.deepcopy(value) is value


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Future, r"future\(value\)"),
        (lambda: defer(double(1)), "got a coroutine.*without calling it"),
        (lambda: resolve(future(1), str), r"resolve\(\): the value is a function"),
        (lambda: future(1).pipe(future(2)), "Expected a function, but got a Future"),
        (lambda: future({"a": [object()]}), r"future\(\), item a\[0\]: is of type object"),
        (lambda: stack_output("net", "", "vpc"), r"The stack of stack_output\(\)"),
        (lambda: stack_output("net", "main", "vpc", backend="s3://state"), "needs a Backend"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(make, message):
    with pytest.raises(DeclarationError, match=message):
        make()


async def test_a_failing_function_is_named_and_is_the_cause():
    with pytest.raises(ResourceError, match=r"int\(\.\.\.\) raised ValueError: invalid literal") as caught:
        await future("x").pipe(int).pipe(double)
    assert isinstance(caught.value.__cause__, ValueError)


async def test_the_text_of_a_failure_cannot_drive_a_terminal():
    def fail():
        raise OSError("\x1b[2J")

    with pytest.raises(ResourceError, match=r"OSError: \\x1b\[2J"):
        await defer(fail)


async def test_a_function_must_not_return_a_future():
    with pytest.raises(DeclarationError, match=r"returned a Future.*resolve\(function, a, b\)"):
        await future(1).pipe(future)


async def test_a_function_must_not_await_a_future():
    async def sneak(_):
        return await future(2)

    with pytest.raises(DeclarationError, match="awaited inside a pipe function"):
        await future(1).pipe(sneak)
    assert await future(2) == 2


async def test_awaiting_what_needs_a_workspace_raises_instead_of_hanging():
    with pytest.raises(NotDeployedError, match='Server "web" has not been deployed'):
        await Server("web", image="x").ip.pipe(str)
    with pytest.raises(NotDeployedError, match=r"workspace\.read"):
        await stack_output("net", "main", "vpc")


async def test_interpolate_formats_as_str_format_does():
    text = interpolate("{{{}}} {:03d} {ip!r} {ip:>3}", "a", future(7), ip=future("x"))
    assert await text == "{a} 007 'x'   x"
    assert await interpolate("{1}{0}{template}", "a", "b", template="c") == "bac"


@given(st.text(), st.text())
async def test_interpolated_text_stays_text(literal, value):
    template = literal.replace("{", "{{").replace("}", "}}") + "{value}"
    assert await interpolate(template, value=future(value)) == literal + value


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{ipp}", 'placeholder "ipp".*Did you mean "ip"'),
        ("{ip.__class__}", "must be the plain name"),
        ("{ip[0]}", "must be the plain name"),
        ("{ip:{ip}}", "with a fixed format"),
        ("{ip!x}", "with a fixed format"),
        ('{"ip": {ip}}', "Write {{ and }} for a literal brace"),
        ("{ip", "Write {{ and }} for a literal brace"),
        ("ip", 'no placeholder for the argument "ip"'),
        (future("{ip}"), "needs a string as its template, not a Future"),
    ],
    ids=lambda value: "future" if isinstance(value, Future) else None,
)
def test_a_wrong_template_is_refused_at_once(template, message):
    with pytest.raises(DeclarationError, match=message):
        interpolate(template, ip="x")


@pytest.mark.parametrize("value", [b"key", [1], {"b": 1, "a": 2}, {"a", "b"}, bytearray(b"key")])
async def test_pythons_spelling_of_a_value_is_interpolated_only_on_request(value):
    with pytest.raises(ResourceError, match="bytes, a list or a mapping"):
        await interpolate("<{}>", future(0).pipe(lambda _: value))
    assert await interpolate("<{!r}>", future(0).pipe(lambda _: value)) == f"<{value!r}>"


async def test_none_is_never_interpolated():
    with pytest.raises(ResourceError, match="value is None"):
        await interpolate("http://{}", future(None))


async def test_json_is_compact_sorted_and_exact():
    value = {"b": [future(Decimal("0.10")), True, None], "a": 'é"', "c": combine(future(1))}
    assert await to_json(value) == '{"a":"é\\"","b":[0.10,true,null],"c":[1]}'
    assert await to_json(10**5000) == "1" + "0" * 5000


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.text(), parts, max_size=3),
        max_leaves=8,
    )
)
async def test_json_is_what_the_standard_library_would_write(value):
    assert await to_json(value) == json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


async def test_json_refuses_bytes():
    with pytest.raises(ResourceError, match="bytes is not JSON serializable"):
        await to_json([b"a"])


def test_other_libraries_names_for_pipe_lead_to_it():
    with pytest.raises(AttributeError, match=r"'apply'. For a function of its value, write x.pipe\(function\)"):
        future(1).apply(str)
