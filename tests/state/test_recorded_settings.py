"""What a record stores beside its values has a fixed type, so anything else is refused before it is written."""

import enum

import pytest

from reactiform import (
    CustomProvider,
    DeclarationError,
    Input,
    Options,
    Provider,
    Resource,
    ResourceError,
    Secret,
    optional,
    output,
    required,
)
from reactiform.backends import Lease
from reactiform.providers import Configured, Identified, Traits
from tests.support.backends import holder_called
from tests.support.world import APP, Box, app_of, boxes

NO_TEXT = [123456789012, 1.2, True, b"north", "", "\ud800", Secret("north")]


class Text(str):
    pass


def answering(**answers):
    """A provider whose methods give what the functions of their names do."""

    def method(answer):
        async def call(self, request):
            return answer()

        return call

    return type("Odd", (Provider,), {name: method(answer) for name, answer in answers.items()})("cloud")


async def assert_refused_in_time(world, provider, message):
    workspace = world.workspace(providers=[provider])
    with pytest.raises(ResourceError, match=message):
        await workspace.deploy(boxes("a"))
    assert not (await workspace.state(APP)).resources


@pytest.mark.parametrize("odd", NO_TEXT, ids=ascii)
async def test_a_scope_or_a_version_that_is_no_text_is_refused(world, odd):
    with pytest.raises(DeclarationError, match="A provider's scope"):
        CustomProvider("cloud", scope=odd)
    await assert_refused_in_time(world, answering(configure=lambda: Configured(scope=odd)), "A provider's scope")
    await assert_refused_in_time(world, answering(identify=lambda: Identified(version=odd)), "A provider's version")


@pytest.mark.parametrize("name", ["idempotent", "updatable", "readable", "deleted_before"])
async def test_traits_of_another_type_are_refused(world, name):
    await assert_refused_in_time(world, answering(describe=lambda: Traits(**{name: "no"})), f"Traits: {name} must be")


async def test_a_rule_of_order_is_not_lost_by_being_given_as_an_iterator(world):
    provider = answering(describe=lambda: Traits(deleted_before=iter(["network"])))
    await assert_refused_in_time(world, provider, "deleted_before must be a tuple")


@pytest.mark.parametrize(
    ("method", "kind"), [("identify", Identified), ("describe", Traits), ("configure", Configured)]
)
async def test_a_forgotten_return_is_named(world, method, kind):
    message = f"{method} failed: its provider gave None in place of {kind.__name__}"
    await assert_refused_in_time(world, answering(**{method: lambda: None}), message)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: CustomProvider("cloud").create(Box, idempotent=1),
        lambda: required(name=1),
        lambda: optional(replace="no"),
        lambda: output(secret=None),
        lambda: Lease(app=APP, holder=holder_called("a"), lock="table", token="1", identity=7),
    ],
)
def test_a_declaration_of_another_type_is_refused(declare):
    with pytest.raises(DeclarationError, match="must be"):
        declare()


@pytest.mark.parametrize("text", [Text, lambda word: enum.StrEnum("Words", [word])[word]])
async def test_any_kind_of_string_is_stored_as_its_text(world, text):
    class Named(Resource, type="named", provider="cloud"):
        key: Input[str] = required(name=text("id"), identity=True)

    provider = answering(
        identify=lambda: Identified(version=text("one")), configure=lambda: Configured(scope=text("north"))
    )
    workspace = world.workspace(providers=[provider])
    app = app_of(Named("a", Options(ignore_changes=text("key")), key="a"))
    await workspace.deploy(app, lock_id=text("job"))
    (record,) = (await workspace.state(APP)).resources.values()
    assert (record.provider_version, record.scope, record.inputs) == ("one", "north", {"id": "a"})
    assert not await workspace.plan(app)
