"""`Plan` and `Drift`: what would change, and what has."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, final

import attrs

from reactiform.dsl.app import App
from reactiform.dsl.evaluator import Memory
from reactiform.plan import saved
from reactiform.plan.blueprint import Blueprint
from reactiform.plan.changes import Change, DriftChange, OutputChange
from reactiform.render import text
from reactiform.secrecy.encryption import DataKey, Encryption
from reactiform.state.envelope import Parcel, key_of, wrap
from reactiform.values.displayed import Displayed
from reactiform.values.errors import DeclarationError, StateError
from reactiform.values.promises import HandedOut, made
from reactiform.workspace.session import Session
from reactiform.workspace.setup import Setup

_WHERE = "The saved plan"


class Origin(NamedTuple):
    """What lets the workspace that made a plan apply it without planning again."""

    setup: Setup
    app: App
    blueprint: Blueprint
    memory: Memory
    secrets: list[Any]
    recovered: tuple[object, ...]
    key: DataKey | None

    @classmethod
    def of(cls, session: Session, blueprint: Blueprint) -> Origin:
        store, secrets = session.store, session.calls.secrets
        return cls(session.setup, session.app, blueprint, session.memory, secrets, tuple(store.recovered), store.key)


@final
class Plan(Displayed, metaclass=HandedOut):
    """What applying would do. Get one from `Workspace.plan` or `Plan.from_bytes`; `print` it to see it."""

    def __init__(self, origin: Origin | None, data: bytes = b"", contents: saved.Contents | None = None) -> None:
        self._origin = origin
        self._data = data
        self._opened = contents

    @functools.cached_property
    def _contents(self) -> saved.Contents:
        if self._origin:
            return saved.contents_of(self._origin.blueprint, self._origin.setup.backend.address)
        if self._opened is None:
            raise StateError(f"{_WHERE} is encrypted. To look at it: plan = await plan.decrypt(encryption).")
        return self._opened

    @property
    def _blueprint(self) -> Blueprint:
        """Only a plan that a workspace made has one."""
        assert self._origin is not None
        return self._origin.blueprint

    @property
    def _is_readable(self) -> bool:
        return bool(self._origin or self._opened)

    @property
    def app(self) -> str:
        """The app's name."""
        return self._origin.app.name if self._origin else self._contents.app

    @property
    def changes(self) -> tuple[Change, ...]:
        return self._contents.changes

    @property
    def output_changes(self) -> tuple[OutputChange, ...]:
        return self._contents.output_changes

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._contents.warnings

    @property
    def refusals(self) -> tuple[str, ...]:
        """Why applying would raise `UnsafeChangeError`, unless it is given the consent that each names."""
        return self._contents.refusals

    def __bool__(self) -> bool:
        return bool(self._origin.blueprint) if self._origin else self._contents.has_effect

    def _lines(self) -> Iterator[text.Line]:
        return text.plan_lines(self.app, self.changes, self.output_changes, self.warnings, self.refusals, bool(self))

    def __str__(self) -> str:
        return text.joined(self._lines())

    def __repr__(self) -> str:
        if not self._is_readable:
            return "<Plan, encrypted>"
        return f"<Plan. {text.summary(self.app, self.changes, self.output_changes, bool(self))}>"

    def to_bytes(self) -> bytes:
        """For `Plan.from_bytes`. It is encrypted as the workspace's state is."""
        if self._origin is None:
            return self._data
        is_bare = self._origin.setup.encryption is None
        if is_bare and (self._origin.blueprint.stores_secret or saved.holds_secret(self._contents)):
            raise StateError("This plan holds a secret, so saving it needs Workspace(encryption=...).")
        return wrap(saved.encode_contents(self._contents), "plan", self._origin.key)

    @classmethod
    def from_bytes(cls, data: bytes, /) -> Plan:
        """An encrypted plan can be applied as it is, and looked at after `decrypt`."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise DeclarationError(f"Plan.from_bytes() takes the bytes of a saved plan, not a {type(data).__name__}.")
        parcel = Parcel(bytes(data), "plan", _WHERE)
        return made(
            Plan, None, bytes(data), None if parcel.header else saved.decode_contents(parcel.body(None), _WHERE)
        )

    async def decrypt(self, encryption: Encryption | None, /) -> Plan:
        """The same plan, readable. One that is readable already is returned as it is."""
        if self._is_readable:
            return self
        parcel = Parcel(self._data, "plan", _WHERE)
        return made(
            Plan, None, self._data, saved.decode_contents(parcel.body(await key_of(parcel, encryption)), _WHERE)
        )


@final
@attrs.frozen(repr=False)
class Drift(Displayed, metaclass=HandedOut):
    """The objects that differ from their records. It is false if there are none. Get one from `Workspace.drift`."""

    app: str
    changes: tuple[DriftChange, ...]

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __str__(self) -> str:
        return text.joined(text.drift_lines(self.app, self.changes))

    def __repr__(self) -> str:
        return f"<Drift of app {self.app!r} in {len(self.changes)} resources>"
