"""Random programs, edits and disasters, against a cloud that knows what really exists.

HYPOTHESIS_PROFILE=long runs it for longer, with new seeds.
"""

import asyncio
import graphlib
import itertools
import re
import shutil
import tempfile
from pathlib import Path

from hypothesis import event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from reactiform import AppError, NotDeployedError, Plan, StateError, UnsafeChangeError, Workspace
from tests.workspace.model.cloud import TYPES, Cloud, MortalBackend, Power
from tests.workspace.model.program import LINKS, Spec, declare, expected_object

picks = st.integers(0, 11)
new_specs = st.tuples(
    st.sampled_from(sorted(TYPES)),
    st.sampled_from(["a", "b"]),
    st.sampled_from([False, False, True]),
    st.lists(st.tuples(picks, st.sampled_from(LINKS)), max_size=3),
)
EDITS = ("size", "shape", "shape", "remove", "move", "rename", "flip", "relink", "unlink", "order", "retain")
edits = st.lists(st.tuples(st.sampled_from(EDITS), picks, picks, st.sampled_from(LINKS)), max_size=4)
call_faults = st.dictionaries(
    st.integers(0, 6),
    st.sampled_from(["refuse", "throttle", "throttle late", "lose request", "lose reply", "fail late"]),
    max_size=2,
)
disasters = st.one_of(
    st.none(),
    st.tuples(st.just("write"), st.integers(0, 14), st.sampled_from(["none", "half", "all"]), st.booleans()),
    st.tuples(st.just("write"), st.integers(0, 6), st.sampled_from(["none", "half", "all"]), st.just(True)),
    st.tuples(st.just("cancel"), st.integers(0, 6), st.booleans()),
)

GOING = ("forget", "replace", "may_replace")
ALLOWED = {
    "create": {"create"},
    "update": {"update"},
    "replace": {"create", "delete"},
    "may_replace": {"create", "update", "delete"},
    "delete": {"delete"},
}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner = asyncio.Runner()
        self.folder = Path(tempfile.mkdtemp())
        self.power = Power()
        self.cloud = Cloud(self.power)
        self.backend = MortalBackend(self.power)
        self.workspace = Workspace(self.backend, providers=[self.cloud.provider()], recovery_dir=self.folder)
        self.specs = []
        self.numbers = itertools.count()
        self.let_go = set()
        self.let_go_tokens = set()

    def teardown(self):
        try:
            self.converge()
            self.apply(self.wait(self.workspace.plan(declare(self.specs), destroy=True)))
            self.the_cloud_saw_nothing_wrong()
            assert not self.state().resources
            assert self.unaccounted(self.state()) == set()
        finally:
            self.runner.close()
            shutil.rmtree(self.folder)

    def wait(self, coroutine):
        return self.runner.run(coroutine)

    def state(self):
        return self.wait(self.workspace.state("model"))

    def ledger(self):
        return self.wait(self.workspace._setup.store("model").load())

    def pick(self, number):
        return self.specs[number % len(self.specs)]

    @initialize(specs=st.lists(new_specs, min_size=2, max_size=6), is_deployed=st.booleans())
    def begin(self, specs, is_deployed):
        for spec in specs:
            self.add(spec)
        if is_deployed:
            self.converge()

    @precondition(lambda self: len(self.specs) < 8)
    @rule(new=new_specs)
    def add(self, new):
        type, stack, create_first, links = new
        name = f"r{next(self.numbers)}"
        links = {self.pick(number): how for number, how in links if self.specs}
        self.specs.append(Spec(name, name, type, stack, create_first, links=links))

    def edit(self, kind, first, second, how):
        spec, other = self.pick(first), self.pick(second)
        if kind in ("size", "shape"):
            setattr(spec, kind, (getattr(spec, kind) + 1) % 3)
        elif kind == "remove":
            self.specs.remove(spec)
        elif kind in ("move", "rename"):
            spec.former = (*spec.former, spec.urn) if kind == "move" else ()
            spec.id, spec.stack = f"r{next(self.numbers)}", other.stack
        elif kind == "flip":
            self.specs.remove(spec)
            self.specs.append(spec)
            spec.links.update({user: how for user in self.specs if spec in user.links and user is not spec})
        elif kind == "relink" and other is not spec:
            spec.links[other] = how
        elif kind == "unlink" and spec.links:
            spec.links.pop(list(spec.links)[second % len(spec.links)])
        elif kind == "order":
            spec.create_first = not spec.create_first
        elif kind == "retain":
            spec.retain = not spec.retain

    @rule(
        edits=edits,
        how=st.sampled_from(["deploy"] * 5 + ["destroy", "targets", "replace", "refresh"]),
        pick=picks,
        on_failure=st.sampled_from(["continue", "continue", "stop", "rollback"]),
        concurrency=st.sampled_from([1, 2, 10]),
        faults=call_faults,
        disaster=disasters,
        seed=st.integers(0, 999),
        recovers=st.booleans(),
    )
    def run(self, edits, how, pick, on_failure, concurrency, faults, disaster, seed, recovers):
        for edit in edits:
            if self.specs:
                self.edit(*edit)
        if recovers:
            self.recover()
        keywords = {"destroy": how == "destroy", "refresh": how == "refresh"}
        if how in ("targets", "replace") and self.specs:
            keywords[how] = [self.pick(pick).urn]
        self.cloud.begin(seed, {})
        try:
            plan = self.wait(self.workspace.plan(declare(self.specs), **keywords))
        except NotDeployedError:
            assert how == "targets"
            return
        self.apply(plan, seed, faults, disaster, on_failure=on_failure, concurrency=concurrency)

    def apply(self, plan, seed=0, faults=None, disaster=None, **keywords):
        before, objects, files = self.state(), dict(self.cloud.objects), set(self.folder.iterdir())
        kind, *details = disaster or (None,)
        running = []

        def on_call(number):
            if kind == "cancel" and number == details[0]:
                for _ in range(1 + details[1]):
                    running[0].cancel()

        async def run():
            # Half of the plans take the way of one that was saved.
            saved = (Plan.from_bytes(plan.to_bytes()), declare(self.specs)) if seed % 2 else (plan, None)
            async with self.workspace.start(saved[0], app=saved[1], **keywords) as run:
                running.append(run)
                await run.result()

        self.note_what_is_let_go(plan, before)
        self.cloud.begin(seed, faults or {}, on_call, self.delete_check(plan, before))
        self.backend.begin(details if kind == "write" else None)
        try:
            self.wait(run())
            event("a run succeeded")
        except UnsafeChangeError:
            assert plan.refusals or keywords["on_failure"] == "rollback"
            assert not self.cloud.calls
            event("a run was refused")
        except (AppError, StateError) as error:
            if not (faults or disaster) or not all(map(is_injected, getattr(error, "errors", [error]))):
                raise
            event(f"a run failed{'' if self.power.is_on else ' in a crash'}")
            if keywords.get("on_failure") == "rollback" and not disaster:
                self.check_rollback(error, plan, objects)
        if not self.power.is_on:
            for file in set(self.folder.iterdir()) - files:
                file.unlink()  # A dead process writes no recovery file.
        self.power.is_on = True
        self.backend.begin(None)
        self.check_calls(plan, before, keywords.get("on_failure") == "rollback")
        last = self.wait(last_event(running[0]))
        assert last.done == last.total
        self.cloud.begin(0, {})

    def note_what_is_let_go(self, plan, state):
        """An object may leave the state if a plan shows it going while it is retained, by record or by declaration."""
        retained = {urn for spec in self.specs if spec.retain for urn in (spec.urn, *spec.former)}
        shown = {urn for change in plan.changes if change.action in GOING for urn in (change.urn, change.moved_from)}
        shown |= {change.moved_from for change in plan.changes if change.urn in shown}
        for record in (*state.resources.values(), *state.old):
            if record.urn in shown and (record.retain_on_delete or record.urn in retained):
                self.let_go.add(record.outputs["id"])
        for intent in self.ledger().interrupted_creates():
            if intent.record.urn in shown and (intent.record.options.retain_on_delete or intent.record.urn in retained):
                self.let_go_tokens.add(intent.token)

    def delete_check(self, plan, state):
        """Nothing is deleted that is retained, or while a dependent that is going too still exists."""
        records = {record.instance: record for record in (*state.resources.values(), *state.old)}
        data = {record.instance: record._stored.edges for record in state.data.values()}
        moves = {change.moved_from: change.urn for change in plan.changes if change.moved_from}
        actions = {(change.urn, change.action) for change in plan.changes}
        declared = {spec.urn for spec in self.specs if not plan._contents.scope.destroy}

        def is_going(record):
            urn = moves.get(record.urn, record.urn)
            is_replaced = urn in declared and record not in state.old
            return (urn, "replace" if is_replaced else "delete") in actions

        staying = self.let_go | {record.outputs["id"] for record in records.values() if not is_going(record)}
        # An upsert whose reply was lost has taken its object over from any earlier record.
        creates = [intent for intent in state.interrupted if intent.operation == "create" and not is_going(intent)]
        staying |= {self.cloud.tokens.get(intent.token) for intent in creates}
        going = [record for record in records.values() if record.outputs["id"] not in staying]
        births = dict(self.cloud.births)

        retained = {urn for spec in self.specs if spec.retain for urn in (spec.urn, *spec.former)}
        kept = {it.outputs["id"] for it in records.values() if it.retain_on_delete or it.urn in retained}

        def before_delete(id):
            if id in kept and births[id] == self.cloud.births[id]:
                self.cloud.violations.append(f"{id} was deleted, though it is retained")
            for record in going:
                user = record.outputs["id"]
                edges = [inner for edge in record._stored.edges for inner in data.get(edge, [edge])]
                uses = any(records[edge].outputs["id"] == id for edge in edges if edge in records)
                if (
                    uses
                    and user in self.cloud.objects
                    and all(births[it] == self.cloud.births[it] for it in (id, user))
                ):
                    self.cloud.violations.append(f"{id} was deleted before {user}, which uses it")

        return before_delete

    def check_calls(self, plan, state, may_undo):
        allowed = {}
        for change in plan.changes:
            calls = ALLOWED.get(change.action, set())
            allowed.setdefault(change.urn, set()).update(calls, {"delete"} if may_undo and "create" in calls else ())
        resumed = {change.urn for change in plan.changes if change.action == "resume"}
        resumed |= {change.moved_from for change in plan.changes if change.urn in resumed}
        replays = {intent.token for intent in state.interrupted if intent.urn in resumed}
        for operation, urn, token in self.cloud.calls:
            assert token in replays or operation in allowed.get(urn, ()), f"{operation} {urn} is not in:\n{plan}"

    def check_rollback(self, error, plan, objects):
        if "rolled back" in str(error) and not error.left and all(c.action != "resume" for c in plan.changes):
            event("a run was rolled back")
            assert self.cloud.objects.keys() == objects.keys()

    @precondition(lambda self: self.cloud.objects)
    @rule(pick=picks, is_removal=st.booleans())
    def meddle(self, pick, is_removal):
        """Someone changes the cloud by hand, and a refresh notices."""
        self.recover()
        known = {record.outputs["id"] for record in self.state().resources.values()} & self.cloud.objects.keys()
        if known and not self.state().interrupted:
            id = sorted(known)[pick % len(known)]
            if is_removal:
                del self.cloud.objects[id]
            else:
                self.cloud.objects[id] = {**self.cloud.objects[id], "size": self.cloud.objects[id]["size"] + 10}
            assert id in [change.before["id"] for change in self.wait(self.workspace.refresh("model")).changes]

    def recover(self):
        """What an operator does: look in the cloud for each create that the engine will not send again."""
        state = self.state()
        for intent in state.interrupted:
            record = state.resources.get(intent.urn)
            made = self.cloud.tokens.get(intent.token)
            if intent.operation == "create" and not intent.idempotent:
                if made not in self.cloud.objects:
                    self.wait(self.workspace.recover("model", forget=[intent.urn]))
                elif record is None or record.outputs["id"] != made:
                    self.wait(self.workspace.recover("model", adopt={intent.urn: made}))

    @rule()
    def converge(self):
        """One clean deploy reaches the program, whatever came before, and leaves nothing to do."""
        self.recover()
        plan = self.wait(self.workspace.plan(declare(self.specs)))
        if plan.refusals:
            assert all("create_before_delete" in refusal for refusal in plan.refusals), plan
            for spec in self.specs:
                spec.create_first = True
            plan = self.wait(self.workspace.plan(declare(self.specs)))
        assert not plan.refusals
        self.apply(plan)
        app = declare(self.specs)
        for refresh in (False, True):
            assert not (again := self.wait(self.workspace.plan(app, refresh=refresh))), again
        state = self.state()
        assert not state.old
        assert not state.interrupted
        assert state.resources.keys() == {spec.urn for spec in self.specs}
        objects = {spec: self.cloud.objects[state.resources[spec.urn].outputs["id"]] for spec in self.specs}
        for spec, found in objects.items():
            assert found == found | expected_object(self.specs, spec, objects)
            assert state.outputs[spec.stack][spec.id] == found["id"]
        assert self.unaccounted(state) == set()

    def unaccounted(self, state):
        self.let_go |= {self.cloud.tokens[token] for token in self.let_go_tokens if token in self.cloud.tokens}
        recorded = {record.outputs["id"] for record in (*state.resources.values(), *state.old)}
        intended = {self.cloud.tokens.get(intent.token) for intent in state.interrupted}
        return self.cloud.objects.keys() - recorded - intended - self.let_go

    @invariant()
    def every_object_is_recorded_intended_or_let_go(self):
        assert self.unaccounted(self.state()) == set()

    @invariant()
    def the_cloud_saw_nothing_wrong(self):
        assert self.cloud.violations == []

    @invariant()
    def the_recorded_edges_have_no_cycle(self):
        ledger = self.ledger()
        edges = ledger.barriers | {instance: record.edges for instance, record in ledger.objects.items()}
        assert len(list(graphlib.TopologicalSorter(edges).static_order())) >= len(edges)


def is_injected(error):
    """Whether an error is one that the test caused, or a rollback's report of what it left."""
    return bool(
        re.search("refused|throttled|failed half way|ConnectionReset|no space|is dead|not rolled back", str(error))
    )


async def last_event(run):
    return [event async for event in run.events()][-1]


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=max(200, settings().max_examples), stateful_step_count=12)
