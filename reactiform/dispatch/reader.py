"""Reading recorded objects before anything is decided, and noticing when the provider looks in the wrong place."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Collection, Mapping

from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections
from reactiform.plan.objects import Refusal
from reactiform.secrecy.marking import Answer
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.errors import ResourceError
from reactiform.values.text import counted, listing, quoted
from reactiform.values.wording import spelled


class Reader:
    """For one pass over `ledger`. `includes` tells which URNs it is going to read, for the sake of its progress.

    `advice` ends the message of a read that fails.
    """

    def __init__(
        self, connections: Connections, ledger: Ledger, includes: Callable[[str], bool], advice: str = ""
    ) -> None:
        self._connections, self.ledger, self.includes, self._advice = connections, ledger, includes, advice
        self._progress = connections.calls.progress
        self._answers: dict[tuple[Connection, str], Answer | None] = {}
        """By instance, for each configuration: an object that goes is read under the one that it was recorded with."""

    @functools.cached_property
    def _expected(self) -> collections.Counter[tuple[str, str]]:
        records = (it for it in self.ledger.objects.values() if it.kind == "resource" and self.includes(it.urn))
        return collections.Counter((it.provider.name, it.type) for it in records)

    async def read(
        self, connection: Connection, record: Record, saved: Mapping[str, Answer | None] = {}
    ) -> Answer | None:
        """Each object is read once. `saved` has, by URN, answers that stand in for a call."""
        if (key := (connection, record.instance)) not in self._answers:
            try:
                answer = saved[record.urn] if record.urn in saved else await connection.read(record)
            except ResourceError as error:
                error.args = (f"{error}{await self._lost_cluster(record) or self._advice}",)
                raise
            self._answers[key] = answer
            traits = self._connections.traits
            total = sum(count for kind, count in self._expected.items() if kind not in traits or traits[kind].readable)
            self._progress.object_read(record.urn, len(self._answers), max(total, len(self._answers)))
        return self._answers[key]

    async def _lost_cluster(self, record: Record) -> str:
        """Advice for a read that failed, if what the provider's config may have come from is gone."""
        used = filter(None, map(self.ledger.objects.get, record.edges)) if record.provider.config else ()
        gone = ["an object that was deleted"] * bool(record.provider.config and self.ledger.has_lost_dependency(record))
        for other in (it for it in used if it.kind == "resource" and it.provider.name != record.provider.name):
            with contextlib.suppress(ResourceError):
                connection, traits = await self._connections.recorded(other)
                if traits.readable and not await connection.read(other):
                    gone.append(f"{urns.label(other.urn)}, which is gone")
        advice = f"If it went with that, {spelled('forget()')} it, or deploy to have both made again."
        return f"\nIt depends on {gone[-1]}. {advice}" if gone else ""

    async def misplaced(self, unmade: Collection[str]) -> list[Refusal]:
        """For each provider that finds none of its objects, where no scope shows that it looks in the right place.

        `unmade` are the instances whose creates have no result.
        """
        gone = [key for key, answer in self._answers.items() if answer is None]
        lost = {instance: self.ledger.objects[instance].provider.name for _, instance in gone}
        providers = dict.fromkeys((connection, lost[instance]) for connection, instance in gone)
        return list(dict.fromkeys(filter(None, [await self._misplaced(*it, lost, unmade) for it in providers])))

    async def _misplaced(
        self, connection: Connection, name: str, lost: Mapping[str, str], unmade: Collection[str]
    ) -> Refusal | None:
        """`name` is what the records call the provider. `lost` has that name for each instance that was not found."""
        ledger, now, missed = self.ledger, connection.facts.settings, []
        records = [it for it in ledger.current.values() if it.provider.name == name and it.kind == "resource"]
        records = [it for it in records if it.instance not in unmade]
        earlier = (it.provider for it in records if self._answers.get((connection, it.instance), True) is None)
        is_elsewhere = any(it.name != now.name or differs(it.config, now.config) for it in earlier)
        finds_any = False
        # Those that this pass left out are read too, until one is found.
        for record in sorted(records, key=lambda it: (connection, it.instance) not in self._answers):
            if record.provider.scope and now.scope and not is_elsewhere:
                return None
            if finds_any and (connection, record.instance) not in self._answers:
                break
            traits = await connection.prepare(record.urn, record.type)
            if traits.readable and traits.remote and not record.tainted:
                if await self.read(connection, record):
                    finds_any = True
                elif not self._is_explained(record, lost):
                    missed.append(record)
        # Some objects exist in every account, so under new settings finding one proves little.
        is_doubtful = (len(missed) > 1 or not finds_any) if is_elsewhere else (len(missed) > 1 and not finds_any)
        if not (missed and is_doubtful):
            return None
        count = f"{'misses' if finds_any else 'finds none of its'} {counted(len(missed), 'object')}"
        names = listing([urns.label(it.urn) for it in missed], most=5)
        return Refusal(
            missed[0].urn,
            f"Provider {quoted(now.name)} {count}{' under its new settings' * is_elsewhere}: {names}. Its settings or "
            f"credentials may be for another account. Correct them, or {spelled('forget()')} what is really gone.",
        )

    def _is_explained(self, gone: Record, lost: Mapping[str, str]) -> bool:
        """A delete of our own may have taken it, or it went with another provider's object, such as a cluster."""
        if gone.dirty in ("delete", "interrupted_delete", "imported") or self.ledger.has_lost_dependency(gone):
            return True
        return any(lost[edge] != gone.provider.name for edge in self.ledger.unbundled(gone.edges) if edge in lost)
