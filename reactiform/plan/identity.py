"""Whether two records name one object: yes, no or maybe.

They can, because a create may be an *upsert*, which writes over the object of the same name, and because an object can
be imported twice. Records are compared on the best evidence that there is:

- *identity*: the fields that the class marks with `identity=True`. Only these can say yes.
- *name*: failing that, the attributes that are names or ids by convention, with those that say where a name applies.
- *content*: failing that, all inputs, and the outputs that are text or numbers and do not change with every write.

A difference in the evidence says no. A record whose create has not finished is compared on what is known so far.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from reactiform.dsl.schema import Schema
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values.compare import changed_fields, differs, fingerprint, identical
from reactiform.values.marks import Values, is_set, unwrapped

Sameness = Literal["yes", "no", "maybe"]

_NAMES = frozenset({"id", "arn", "name", "key", "path", "filename"})
_PLACES = frozenset({"region", "namespace", "project", "database"})
_PARENTS = ("id", "name", "arn", "bucket", "key")
"""An id may be unique only under a parent. A required input with one of these endings then names that."""
_HANDLE = re.compile(r"(_id|[a-z]Id|\buu?id)$")
_STAMP = re.compile(r"etag|version|revision|generation|modified|updated|timestamp|request_?id|_at$", re.IGNORECASE)
_GLOBAL = ("arn", "filename")
"""These mean the same object whichever provider reaches it, where a short name may recur in another account."""


class Evidence(NamedTuple):
    kind: Literal["identity", "name", "content"]
    fields: tuple[str, ...]
    """Empty if there is nothing to go by."""


def attributes_of(record: Record) -> Values:
    """Until its create has a result, an object is known by its inputs."""
    return record.outputs or record.inputs


def is_complete(record: Record) -> bool:
    return bool(record.outputs) and not record.tainted


def key_on(record: Record, fields: Iterable[str]) -> Hashable:
    attributes = record.outputs or record.inputs
    return tuple([it if type(it := attributes.get(name)) is str else fingerprint(it) for name in fields])


def _is_identified(record: Record, identity: tuple[str, ...]) -> bool:
    attributes = record.outputs or record.inputs
    for name in identity:
        if is_set(attributes.get(name)):
            return is_complete(record) or attributes.keys() >= {*identity}
    return False


def identity_key(record: Record, schema: Schema | None = None) -> Hashable | None:
    """Equal for records with one type and one identity, wherever they live, and `None` for a record without one."""
    identity = (schema and schema.identity) or record.identity
    return (record.type, key_on(record, identity)) if _is_identified(record, identity) else None


def by_identity(records: Iterable[Record]) -> dict[Hashable, list[Record]]:
    index: dict[Hashable, list[Record]] = {}
    for record in records:
        if (key := identity_key(record)) is not None:
            index.setdefault(key, []).append(record)
    return index


def evidence_of(record: Record, schema: Schema | None) -> Evidence:
    """`schema` is today's class of the record's type, which may know more than the record does."""
    identity = (schema and schema.identity) or record.identity
    if _is_identified(record, identity):
        return Evidence("identity", identity)
    attributes = {name: unwrapped(value) for name, value in attributes_of(record).items() if is_set(value)}
    fields = attributes.keys() & (schema.stable if schema else ())
    lasting = {name for name in attributes.keys() - record.inputs.keys() if not _STAMP.search(name)}
    if names := attributes.keys() & {*_NAMES, *identity}:
        required = schema.required if schema and "id" in names else ()
        parents = {name for name in required if name.lower().endswith(_PARENTS)}
        fields |= {*names, *filter(_HANDLE.search, lasting), *(attributes.keys() & (_PLACES | parents))}
        return Evidence("name", tuple(sorted(fields)))
    fields |= record.inputs.keys() | {name for name in lasting if type(attributes[name]) in (str, int)}
    return Evidence("content", tuple(sorted(fields)) if str in map(type, attributes.values()) else ())


def lasting_parents(record: Record, earlier: Sequence[Record], schema: Schema | None) -> set[str]:
    """Inputs that tell a resource from others of its name, as a zone does for two DNS records called www.

    Any required text may be such a parent, unless it or the name differs in one of the resource's `earlier` records. A
    resource that is new, renamed or changed may have been written over another's object.
    """
    same = {name for name, it in record.inputs.items() if all(identical(it, was.inputs.get(name)) for was in earlier)}
    if not (earlier and all(map(is_complete, earlier)) and same >= _NAMES & record.inputs.keys()):
        return set()
    return {name for name in same.intersection(schema.required if schema else same) if type(record.inputs[name]) is str}


def as_sent(record: Record) -> Record:
    """To compare with a create that has no result, since a provider may give a name back in another form."""
    return replace(record, outputs=record.outputs | record.inputs)


def compare(one: Record, other: Record, schema: Schema | None = None) -> Sameness:
    if one.type != other.type or other.kind == "data":
        return "no"
    evidence = evidence_of(other, schema)
    if not (is_complete(one) or attributes_of(one).keys() >= {*evidence.fields}):
        evidence = evidence_of(one, schema)
    pairs = [(one, other)] if one.outputs and other.outputs else [(one, other), (as_sent(one), as_sent(other))]
    if not (evidence.fields and any(key_on(a, evidence.fields) == key_on(b, evidence.fields) for a, b in pairs)):
        return "no"
    place = same_place(one, other)
    if evidence.kind == "identity" or place == "no":
        return place
    mine, theirs = one.provider.config, other.provider.config
    return "no" if any(differs(mine[name], theirs[name]) for name in _PLACES & mine.keys() & theirs.keys()) else "maybe"


def same_place(one: Record, other: Record) -> Sameness:
    """By scope, or by provider where one of them was recorded without a scope."""
    first, second = one.provider, other.provider
    has_scopes = bool(first.scope and second.scope)
    if first.scope == second.scope if has_scopes else first.name == second.name:
        return "yes"
    is_global = any(is_set(one.outputs.get(name)) and key_on(one, [name]) == key_on(other, [name]) for name in _GLOBAL)
    # A resource that changes its provider may still be in the same place, if no scope says otherwise.
    return "maybe" if is_global or (one.urn == other.urn and not has_scopes) else "no"


def have_equal_attributes(one: Record, other: Record) -> bool:
    mine, theirs = attributes_of(one), attributes_of(other)
    return not any(is_set(mine.get(name)) or is_set(theirs.get(name)) for name in changed_fields(mine, theirs))


def are_alike(one: Record, other: Record) -> bool:
    """Whether they agree in all that is recorded, so that a provider would get the same request about either."""
    has_other_data = one.outputs and other.outputs and differs(one.private, other.private)
    has_other_config = differs(one.provider.config, other.provider.config)
    return have_equal_attributes(one, other) and not (has_other_data or has_other_config)


def is_recorded_again(one: Record, other: Record, schema: Schema | None = None) -> bool:
    """Whether `one` adds no object to a state that has `other`."""
    return one.type == other.type and (compare(one, other, schema) == "yes" or are_alike(one, other))


def renamed(record: Record, attempt: Record) -> Values:
    """The identity fields that an update without a result was to change, with their new values."""
    # It may have been putting back a name that a read had found changed.
    was = record.inputs | {name: record.outputs.get(name) for name in record.drift or () if name in attempt.inputs}
    names = record.identity if attempt.type == record.type and attempt.identity else ()
    return {name: attempt.inputs.get(name) for name in names if differs(was.get(name), attempt.inputs.get(name))}


def unsettled_renames(ledger: Ledger) -> dict[str, Values]:
    """By instance, the new names of the objects that an update without a result may have renamed."""
    attempts = ledger.unsettled_updates().items()
    return {instance: names for instance, it in attempts if (names := renamed(ledger.objects[instance], it))}
