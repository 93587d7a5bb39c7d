"""A program as data, so that it can be edited at random and declared afresh."""

import attrs

from reactiform import App, Group, Options, Stack, secret
from tests.workspace.model.cloud import SECRET, TYPES, UPSERTS, WITHOUT_ID, Lookup

LINKS = ("parents", "uses", "versions", "lookup", "depends_on", "group")
GUARDS = ("protect", "holds_data", "retain_on_delete")


@attrs.define(eq=False)
class Spec:
    id: str
    name: str
    type: str
    stack: str
    create_first: bool
    shape: int = 0
    size: int = 0
    guards: frozenset = frozenset()
    token: str | None = None
    has_password: bool = False
    import_id: str | None = None
    former: tuple = ()
    links: dict = attrs.field(factory=dict, repr=lambda links: str({it.id: how for it, how in links.items()}))
    """From another spec to how this one depends on it. A link to a later spec is dormant until the order flips."""

    @property
    def urn(self):
        return f"urn:app:{{model}}:stack:{{{self.stack}}}:group:{{{self.id}}}:resource:{self.type}:{{it}}"

    @property
    def password(self):
        return f"{SECRET}-password" if self.has_password else None

    @property
    def key(self):
        """The object that this declaration names, whatever the state has."""
        return f"{self.type}-{self.name}" if self.type in UPSERTS else None

    @property
    def handle(self):
        """The attribute by which others refer to it."""
        return "name" if self.type in WITHOUT_ID else "id"

    @property
    def counter(self):
        return "size" if self.type == "blind" else "version"


def live_links(specs, spec):
    earlier = specs[: specs.index(spec)]
    return {how: [other for other, kind in spec.links.items() if kind == how and other in earlier] for how in LINKS}


def declare(specs):
    made, groups, stacks = {}, {}, {}

    def handle(spec):
        return getattr(made[spec], spec.handle)

    for spec in specs:
        links = live_links(specs, spec)
        lookups = [Lookup(f"{spec.id}-{other.id}", of=handle(other)) for other in links["lookup"]]
        options = Options(
            depends_on=[made[other] for other in links["depends_on"]] + [groups[other] for other in links["group"]],
            create_before_delete=spec.create_first,
            moved_from=spec.former,
            import_id=spec.import_id,
            **dict.fromkeys(spec.guards, True),
        )
        made[spec] = TYPES[spec.type](
            "it",
            options,
            name=spec.name,
            shape=spec.shape,
            size=spec.size,
            token=spec.token and secret(spec.token),
            password=spec.password,
            parents=[*map(handle, links["parents"])],
            uses=[*map(handle, links["uses"])] + [lookup.id for lookup in lookups],
            versions=[getattr(made[other], other.counter) for other in links["versions"]],
        )
        groups[spec] = Group(spec.id, made[spec])
        stacks.setdefault(spec.stack, []).append((spec, lookups))
    return App(
        "model",
        [
            Stack(
                name,
                [(groups[spec], lookups) for spec, lookups in members],
                outputs={spec.id: handle(spec) for spec, _ in members},
            )
            for name, members in stacks.items()
        ],
    )


def expected_object(specs, spec, objects):
    """What the cloud must hold for `spec`, given the object of each spec."""
    links = live_links(specs, spec)
    return {
        "name": spec.name,
        "shape": spec.shape,
        "size": spec.size,
        "parents": [objects[other][other.handle] for other in links["parents"]],
        "uses": [objects[other][other.handle] for other in links["uses"] + links["lookup"]],
        "versions": [objects[other][other.counter] for other in links["versions"]],
    }
