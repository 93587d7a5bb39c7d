"""Listing the objects of one type, reading each as an import would, and telling which of them the app has."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import anyio
import attrs
from msgspec.structs import replace

from reactiform.contracts.provider import Found, ListRequest, Traits
from reactiform.dsl.graph import Graph
from reactiform.dsl.options import Options
from reactiform.dsl.placement import Placed
from reactiform.plan.attributes import after_create, after_read
from reactiform.plan.identity import compare, evidence_of, key_on
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.terraform.discovery.queries import Query
from reactiform.values import urns
from reactiform.values.compare import fingerprint
from reactiform.values.errors import DeclarationError, ResourceError, reason_of
from reactiform.values.intake import without_none
from reactiform.values.paths import format_path
from reactiform.values.text import kind_of, quoted
from reactiform.workspace import Connection, Session

T = TypeVar("T")


@attrs.define(eq=False)
class Listed:
    query: Query
    connection: Connection
    import_id: Any
    title: str
    """What its provider calls it."""
    record: Record
    """Once it is read, this has its attributes."""
    urn: str | None = None
    problem: str | None = None


async def each(items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    pending = iter(items)

    async def worker() -> None:
        for item in pending:
            await work(item)

    async with anyio.create_task_group() as group:
        for _ in range(concurrency):
            group.start_soon(worker)


class Finder:
    """For one type. `node` stands in for its objects, in the graph and in the requests."""

    def __init__(self, session: Session, query: Query, node: Placed, connection: Connection, traits: Traits) -> None:
        self._session, self._query, self._connection, self._traits = session, query, connection, traits
        schema = query.schema
        self._blank = Record(
            node.urn,
            "",
            query.type,
            connection.facts.settings,
            {},
            {},
            identity=schema.identity,
            secret=(*schema.secret, *traits.secret),
            write_only=(*map(format_path, schema.write_only), *traits.write_only),
        )

    async def find(self, graph: Graph, ledger: Ledger, limit: int) -> tuple[list[Listed], bool]:
        """The objects, of which at most `limit` are not the app's, and whether there are more."""
        type = self._query.type
        recorded = [it for it in ledger.records().values() if (it.type, it.kind) == (type, "resource")]
        imports = {
            fingerprint(node.options.import_id): node.urn
            for node in graph.declarations()
            if node.options.import_id and node.declaration._schema.type == type and node.urn not in ledger.current
            if node.provider == self._query.provider.name
        }
        # The app's own objects do not count, so that a second call gets further than the first.
        listed = await self._list(most := limit + len(recorded) + len(imports) + 1)
        is_full = len(listed) == most
        listed = list({fingerprint(it.import_id): it for it in listed}.values())
        await each(listed, self._read, self._session.setup.concurrency)
        for it in listed:
            ids = (it.import_id, it.record.outputs.get("id"))
            it.urn = next(filter(None, map(imports.get, map(fingerprint, ids))), None)
        unmatched = self._match(listed, recorded)
        if any(it.record.outputs and not it.urn for it in listed):
            # An object that has changed since it was recorded may be known only by what it is now.
            await each(list(unmatched), functools.partial(self._refresh, unmatched), self._session.setup.concurrency)
            self._match(listed, unmatched.values())
        beyond = set([it for it in listed if not it.urn][limit:])
        return [it for it in listed if it not in beyond], is_full or bool(beyond)

    async def _list(self, most: int) -> list[Listed]:
        query, connection, blank = self._query, self._connection, self._blank
        subject = f"Provider {quoted(query.provider.name)}"
        request = functools.partial(ListRequest, limit=most)
        found = None
        try:
            if self._traits.readable:
                values = {"inputs": query.filters}
                found = await connection.call("read", query.provider.list_objects, request, blank, values)
        except ResourceError as error:
            error.args = (f"{subject} failed to list {quoted(query.type)}: {reason_of(error)}",)
            raise
        if found is None:
            advice = "Declare each object yourself, with Options(import_id=...)." * self._traits.readable
            raise DeclarationError(f"{subject} cannot list {quoted(query.type)}. {advice or 'It cannot read them.'}")
        for wrong in (it for it in (found if isinstance(found, Sequence) else [found]) if not isinstance(it, Found)):
            raise ResourceError(f"{subject} gave {kind_of(wrong)} in place of a list of Found(...).")
        if isinstance(found, Found):
            raise ResourceError(f"{subject} gave one Found(...) in place of a list of them.")
        stack = urns.containers(blank.urn)[0]
        return [
            Listed(
                query,
                connection,
                self._import_id(it, subject),
                str(it.name),
                replace(blank, urn=urns.of_member(stack, "resource", query.type, str(number))),
            )
            for number, it in enumerate(found[:most], 1)
        ]

    def _import_id(self, found: Found, subject: str) -> Any:
        given: Any = without_none(dict(found.import_id)) if isinstance(found.import_id, Mapping) else found.import_id
        try:
            return Options(import_id=given or "").import_id
        except DeclarationError as error:
            problem = self._session.calls.masked(str(error))
        raise ResourceError(f"{subject} listed an object of {quoted(self._query.type)} by a bad id. {problem}")

    async def _read(self, it: Listed) -> None:
        try:
            answer = await self._connection.read(it.record, it.import_id)
        except ResourceError as error:
            it.problem = f"it cannot be read: {reason_of(error).rstrip('.')}"
            return
        if answer is None:
            it.problem = "its provider does not find it by that id"
        else:
            it.record = after_create(it.record, answer)

    def _match(self, listed: Iterable[Listed], recorded: Iterable[Record]) -> dict[str, Record]:
        """Give each object the URN of a record that may name it. Returns, by instance, the records that name none."""
        schema = self._query.schema
        unmatched = {record.instance: record for record in recorded}
        index: dict[tuple[str, ...], dict[Hashable, list[Record]]] = {}
        for record in unmatched.values():
            fields = evidence_of(record, schema).fields
            index.setdefault(fields, {}).setdefault(key_on(record, fields), []).append(record)
        for it in (it for it in listed if it.record.outputs):
            for fields, by_key in index.items():
                for record in by_key.get(key_on(it.record, fields), ()):
                    if compare(it.record, record, schema) != "no":
                        it.urn = record.urn
                        unmatched.pop(record.instance, None)
        return unmatched

    async def _refresh(self, records: dict[str, Record], instance: str) -> None:
        record = records[instance]
        if record.provider.name == self._query.provider.name and record.outputs:
            try:
                answer = await self._connection.read(record)
            except ResourceError as error:
                self._session.calls.warn("One of the app's objects may be taken for new", record.urn, str(error))
            else:
                records[instance] = after_read(record, answer) if answer else record
