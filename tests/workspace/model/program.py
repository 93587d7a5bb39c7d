"""A program as data, so that it can be edited at random and declared afresh."""

import attrs

from reactiform import App, Group, Options, Stack
from tests.workspace.model.cloud import TYPES, Lookup

LINKS = ("parents", "uses", "versions", "lookup", "depends_on", "group")


@attrs.define(eq=False)
class Spec:
    id: str
    name: str
    type: str
    stack: str
    create_first: bool
    shape: int = 0
    size: int = 0
    retain: bool = False
    former: tuple = ()
    links: dict = attrs.Factory(dict)
    """From another spec to how this one depends on it. A link to a later spec is dormant until the order flips."""

    @property
    def urn(self):
        return f"urn:app:{{model}}:stack:{{{self.stack}}}:group:{{{self.id}}}:resource:{self.type}:{{it}}"


def live_links(specs, spec):
    earlier = specs[: specs.index(spec)]
    return [(other, how) for other, how in spec.links.items() if other in earlier]


def declare(specs):
    made, groups, stacks = {}, {}, {}
    for spec in specs:
        by_kind = {how: [other for other, kind in live_links(specs, spec) if kind == how] for how in LINKS}
        lookups = [Lookup(f"{spec.id}-{other.name}", of=made[other].id) for other in by_kind["lookup"]]
        options = Options(
            depends_on=[made[other] for other in by_kind["depends_on"]] + [groups[other] for other in by_kind["group"]],
            create_before_delete=spec.create_first,
            retain_on_delete=spec.retain,
            moved_from=spec.former,
        )
        made[spec] = TYPES[spec.type](
            "it",
            options,
            name=spec.name,
            shape=spec.shape,
            size=spec.size,
            parents=[made[other].id for other in by_kind["parents"]],
            uses=[made[other].id for other in by_kind["uses"]] + [lookup.id for lookup in lookups],
            versions=[made[other].version for other in by_kind["versions"]],
        )
        groups[spec] = Group(spec.id, made[spec])
        stacks.setdefault(spec.stack, []).append((spec, lookups))
    return App(
        "model",
        [
            Stack(
                name,
                [(groups[spec], lookups) for spec, lookups in members],
                outputs={spec.id: made[spec].id for spec, _ in members},
            )
            for name, members in stacks.items()
        ],
    )


def expected_object(specs, spec, objects):
    """What the cloud must hold for `spec`, given the object of each spec."""
    links = live_links(specs, spec)

    def values(how, field):
        return [objects[other][field] for other, kind in links if kind == how]

    return {
        "name": spec.name,
        "shape": spec.shape,
        "size": spec.size,
        "parents": values("parents", "id"),
        "uses": values("uses", "id") + values("lookup", "id"),
        "versions": values("versions", "version"),
    }
