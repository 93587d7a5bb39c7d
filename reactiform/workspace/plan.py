"""`Plan` and `Drift`: what would change, and what has."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, final

import attrs

from reactiform.dsl.app import App
from reactiform.dsl.evaluator import Memory
from reactiform.plan import saved
from reactiform.plan.changes import Change, DriftChange, OutputChange
from reactiform.plan.result import PlanResult
from reactiform.render import text
from reactiform.secrecy.encryption import DataKey, Encryption
from reactiform.secrecy.writing import WriteCheck
from reactiform.state.envelope import Envelope, key_of, wrap
from reactiform.values.displayed import Displayed
from reactiform.values.errors import DeclarationError, StateError, UnsafeChangeError
from reactiform.values.promises import HandedOut, made
from reactiform.workspace.session import Session, Setup

_WHERE = "The saved plan"


class Origin(NamedTuple):
    """What lets the workspace that made a plan apply it without planning again."""

    setup: Setup
    app: App
    result: PlanResult
    memory: Memory
    secrets: list[Any]
    recovered: list[Path]
    key: DataKey | None

    @classmethod
    def of(cls, session: Session, result: PlanResult) -> Origin:
        store, secrets = session.store, session.calls.secrets.values
        return cls(
            session.setup, session.app, result, session.memory, secrets, store.recovery_files.taken_in, store.key
        )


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
            return saved.contents_of(self._origin.result, self._origin.setup.backend.address)
        if self._opened is None:
            raise StateError(f"{_WHERE} is encrypted. To look at it: plan = await plan.decrypt(encryption).")
        return self._opened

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
    def deferred(self) -> tuple[str, ...]:
        """The URNs of the resources and groups that only a later plan can show."""
        return tuple(dict.fromkeys(it.urn for it in self.changes if it.action == "deferred"))

    @property
    def drift(self) -> tuple[DriftChange, ...]:
        """What was changed outside and stays so, as the program leaves it open. It does not make the plan true."""
        return self._contents.drift

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._contents.warnings

    @property
    def refusals(self) -> tuple[str, ...]:
        """Why applying would raise `UnsafeChangeError`, unless it is given the consent that each names."""
        return self._contents.refusals

    def __bool__(self) -> bool:
        return bool(self._origin.result) if self._origin else self._contents.has_effect

    def __str__(self) -> str:
        return text.joined(plan_lines(self))

    def __repr__(self) -> str:
        if not is_readable(self):
            return "<Plan, encrypted>"
        return f"<Plan. {text.summary(self.app, self.changes, self.output_changes, bool(self))}>"

    def to_bytes(self) -> bytes:
        """For `Plan.from_bytes`. It is encrypted as the workspace's state is."""
        if self._origin is None:
            return self._data
        check = WriteCheck(self._origin.setup.encryption)
        with contextlib.suppress(UnsafeChangeError):
            # Its digest would give away a secret that no change shows, such as one in a provider's config.
            if check.allows_secrets or not self._origin.result.stores_secret:
                return wrap(saved.encode_contents(self._contents, check), "plan", self._origin.key)
        raise StateError("This plan holds a secret, so saving it needs Workspace(encryption=...).")

    @classmethod
    def from_bytes(cls, data: bytes, /) -> Plan:
        """An encrypted plan can be applied as it is, and looked at after `decrypt`."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise DeclarationError(f"Plan.from_bytes() takes the bytes of a saved plan, not a {type(data).__name__}.")
        envelope = Envelope(bytes(data), "plan", _WHERE)
        contents = None if envelope.header else saved.decode_contents(envelope.body(None), _WHERE)
        return made(Plan, None, bytes(data), contents)

    async def decrypt(self, encryption: Encryption | None, /) -> Plan:
        """The same plan, readable. One that is readable already is returned as it is."""
        if is_readable(self):
            return self
        envelope = Envelope(self._data, "plan", _WHERE)
        body = envelope.body(await key_of(envelope, encryption))
        return made(Plan, None, self._data, saved.decode_contents(body, _WHERE))


def plan_lines(plan: Plan) -> Iterator[text.Line]:
    changes, outputs = plan.changes, plan.output_changes
    return text.plan_lines(plan.app, changes, outputs, plan.warnings, plan.refusals, bool(plan), plan.drift)


def is_readable(plan: Plan) -> bool:
    return bool(plan._origin or plan._opened)


def origin_of(plan: Plan) -> Origin | None:
    """`None` for a plan from bytes."""
    return plan._origin


def result_of(plan: Plan) -> PlanResult:
    assert plan._origin is not None
    return plan._origin.result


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
