"""What must hold of one run, worked out from what the cloud knows to be true and not from the engine's reasoning."""

import re
from typing import NamedTuple

from reactiform.workspace import result_of
from tests.workspace.model.cloud import UPSERTS, key_of
from tests.workspace.model.program import GUARDS

GOING = ("forget", "delete", "replace", "may_replace")
ALLOWED = {
    "create": {"create"},
    "import": {"update"},
    "update": {"update"},
    "replace": {"create", "delete"},
    "may_replace": {"create", "update", "delete"},
    "delete": {"delete"},
}


class Holder(NamedTuple):
    """A record, an intent or a declaration that names the object `key`."""

    key: str | None
    urn: str
    guards: frozenset


def guards_of(options):
    return frozenset(guard for guard in GUARDS if getattr(options, guard))


def key_of_record(record):
    return key_of(record.type, record.outputs)


def key_of_intent(cloud, intent):
    """The object that an interrupted create made, or that an upsert would write if it were sent again."""
    record = intent.record
    return key_of(record.type, record.inputs) if record.type in UPSERTS else cloud.tokens.get(intent.token)


def resources_in(ledger):
    return [record for record in ledger.objects.values() if record.kind == "resource"]


def known_objects(cloud, ledger):
    made = {cloud.tokens.get(intent.token) for intent in ledger.intents.values() if intent.operation == "create"}
    attempts = ledger.unsettled_updates()

    def finds(record):
        if record.type != "renamed" or (found := cloud.objects.get(key_of_record(record))) is None:
            return True
        attempt = attempts.get(record.instance)
        return found["name"] in (record.outputs["name"], attempt and attempt.inputs["name"])

    return {key_of_record(record) for record in resources_in(ledger) if finds(record)} | made


def holders(cloud, ledger, specs):
    """With the guards that hold for each, which are those of its record and of its declaration."""
    declared = {urn: spec for spec in specs for urn in (*spec.former, spec.urn)}

    def holder(key, record, is_spent):
        guards = guards_of(record.options)
        if intent := ledger.intents.get(record.instance):
            guards |= guards_of(intent.record.options)
        if spec := declared.get(record.urn):
            # Every deploy would delete a tainted or replaced object, so the program alone says if that is protected.
            guards = (guards - {"protect"} if is_spent else guards) | spec.guards
        return Holder(key, record.urn, guards)

    creates = {it.record.instance: it for it in ledger.intents.values() if it.operation == "create"}
    resumed = {it.record.urn: instance for instance, it in creates.items()}
    for record in resources_in(ledger):
        is_replaced = resumed.get(record.urn, record.instance) != record.instance
        is_spent = record.tainted or is_replaced or not ledger.is_current(record.instance)
        yield holder(key_of_record(record), record, is_spent)
    for instance, intent in creates.items():
        if instance not in ledger.objects:
            yield holder(key_of_intent(cloud, intent), intent.record, False)
    for spec in specs:
        yield Holder(spec.key, spec.urn, spec.guards)


class Watch:
    """The checks of one round of a run. It carries out `plan`, and begins from `ledger`."""

    def __init__(self, cloud, ledger, specs, plan, consent, planning):
        self.all_specs, self.named = specs, planning.get("replace", ())
        self.calls = slice(len(cloud.calls), None)
        # What only `build` can tell, such as a guard that is not recorded, cannot hold before it is called.
        specs = [spec for spec in specs if result_of(plan).declaration_of(spec.urn)]
        self.cloud, self.ledger, self.specs, self.plan, self.consent = cloud, ledger, specs, plan, consent
        self.is_destroy = planning.get("destroy")
        self.holders = list(holders(cloud, ledger, specs))
        self.births, self.existing = dict(cloud.births), set(cloud.objects)
        self.moves = {change.moved_from: change.urn for change in plan.changes if change.moved_from}
        self.actions = {(change.urn, change.action) for change in plan.changes}

    def _shows(self, urn, *actions):
        return any((self.moves.get(urn, urn), action) in self.actions for action in actions)

    def _is_deferred(self, urn):
        return self.moves.get(urn, urn).startswith(self.plan.deferred)

    def check_members(self):
        """Unless `replace=` names it, nothing is removed that the program declares, or will once its group is known."""
        declared = {urn: spec for spec in self.all_specs for urn in (*spec.former, spec.urn)}
        is_refused = any("may be moved from it" in it for it in self.plan.refusals)
        for change in () if self.is_destroy or is_refused else self.plan.changes:
            is_removal = change.action in ("delete", "forget") and "replaced earlier" not in str(change.reasons)
            spec = declared.get(change.urn)
            if is_removal and spec and not any(it.startswith((*self.named,)) for it in (change.urn, spec.urn)):
                raise AssertionError(f"invariant 6: {change.urn}")

    def may_be_let_go(self):
        """An object may leave the state if the plan shows it going while it is retained."""
        ledger, retained = self.ledger, [it for it in self.holders if "retain_on_delete" in it.guards]
        urns = {it.urn for it in retained if self._shows(it.urn, *GOING)}
        resumed = {self.cloud.tokens.get(it.token) for it in ledger.intents.values() if it.record.urn in urns}
        return {it.key for it in retained if it.urn in urns} | resumed

    def before_delete(self, key):
        self.cloud.violations += [*self._broken_guards(key), *self._users_left_behind(key)]

    def _broken_guards(self, key):
        for holder in self.holders:
            names = {holder.urn, self.moves.get(holder.urn)}
            names |= {urn for spec in self.specs if spec.urn == holder.urn for urn in spec.former}
            is_named = self.consent is True or not names.isdisjoint(self.consent or ())
            if holder.key == key and (guards := holder.guards - ({"holds_data"} if is_named else set())):
                yield f"invariant 2: {key} was deleted, though {holder.urn} has {set(guards)}"

    def _users_left_behind(self, key):
        """No object goes before one that uses it and is going too."""
        ledger, cloud = self.ledger, self.cloud
        declared = {spec.urn for spec in self.specs if not self.is_destroy}

        def is_going(record):
            is_replaced = self.moves.get(record.urn, record.urn) in declared and ledger.is_current(record.instance)
            may_go = ledger.is_current(record.instance) and self._is_deferred(record.urn)
            return self._shows(record.urn, "replace" if is_replaced else "delete") or may_go

        records = {record.instance: record for record in resources_in(ledger)}
        data = {record.instance: record.edges for record in ledger.objects.values() if record.kind == "data"}
        # Another record, an upsert or an import takes an object over from a record that goes.
        staying = {key_of_record(record) for record in records.values() if not is_going(record)}
        staying |= {key_of_intent(cloud, it) for it in ledger.intents.values() if it.operation == "create"}
        staying |= {it.key for it in self.holders if "retain_on_delete" in it.guards}
        staying |= {spec.import_id for spec in self.specs}
        creates = [it for at, it in ledger.intents.items() if it.operation == "create" and at not in records]
        keys = [*map(key_of_record, records.values()), *(key_of_intent(cloud, it) for it in creates)]
        for record in records.values():
            user = key_of_record(record)
            edges = [inner for edge in record.edges for inner in data.get(edge, [edge])]
            uses = user != key and any(key_of_record(records[edge]) == key for edge in edges if edge in records)
            # The edges may be wrong themselves. The cloud knows better, where the records are those that made both.
            told = cloud.told(user)
            is_named = key in (*told.get("parents", ()), *told.get("uses", ())) and len(cloud.writers[key]) == 1
            uses |= is_named and user != key and all(cloud.births.get(it) in records for it in (key, user))
            is_as_it_was = all(self.births.get(it) == cloud.births.get(it) for it in (key, user))
            is_shared = any(keys.count(it) > 1 for it in (key, user))
            if uses and user in cloud.objects and user not in staying and is_as_it_was and not is_shared:
                yield f"{key} was deleted before {user}, which uses it"

    def check_losses(self):
        """A guarded object that is gone is not made again without consent."""
        made = {urn for operation, urn, token in self.cloud.calls[self.calls] if operation == "create"}
        for record in self.ledger.current.values():
            urn = self.moves.get(record.urn, record.urn)
            is_lost = record.kind == "resource" and key_of_record(record) not in self.existing
            if is_lost and record.options.is_guarded and urn in made and self._shows(urn, "create", "update"):
                assert self.consent is True or {urn, record.urn} & {*(self.consent or ())}, f"{urn} was made again"

    def check_calls(self, may_undo, made_again, allowed):
        """Every call is one that the plan showed. `made_again` is the run's word on objects that went with others.

        `allowed` has, by URN, the calls that would undo earlier rounds, and gains those of this one.
        """
        for change in self.plan.changes:
            calls = ALLOWED.get(change.action, {"create"} if made_again and change.action == "resume" else set())
            allowed.setdefault(change.urn, set()).update(calls, {"delete"} if may_undo and "create" in calls else ())
            if made_again and calls:
                allowed[change.urn] |= {"create", "update", *["delete"] * ("create" in calls)}
        for spec in self.specs:
            if any(
                re.search(rf"\b{spec.id}\)", warning) and "created again" in warning
                for warning in (*self.plan.warnings, made_again)
            ):
                allowed.setdefault(spec.urn, set()).update(["create", "update"])
        replays = {it.token for it in self.ledger.intents.values() if self._shows(it.record.urn, "resume")}
        for operation, urn, token in self.cloud.calls[self.calls]:
            assert token in replays or operation in allowed.get(urn, ()), f"{operation} {urn} is not in the plan"
