"""One random history of an app: edits, runs and disasters, with the invariants checked after every operation.

1. After a successful deploy, every declared resource in its scope has an object that exists.
2. No object is deleted while a record, an intent or a declaration that names it is guarded, unless consent names it.
3. A rollback deletes no object that existed before the run.
4. Every object that was made is recorded, interrupted, or was let go on purpose.
5. No secret's text is in any unencrypted byte that is written, or in any plan, event, log or error.
6. A group whose items are not known loses no member.
"""

import collections
import contextlib
import graphlib
import itertools
import logging
import math
import random
import re
import traceback
from unittest import mock

import anyio.lowlevel

from reactiform import (
    AppError,
    DeclarationError,
    Limit,
    NotDeployedError,
    Passphrase,
    Plan,
    ReactiformError,
    StateError,
    UnsafeChangeError,
    Workspace,
)
from reactiform.storage.journal import Journal
from reactiform.workspace import ApplyOptions, LockOptions, RunStatus, engine_of
from tests.workspace.model import checks
from tests.workspace.model.cloud import ECHOES, FAULTS, SECRET, TYPES, UPSERTS, WITHOUT_ID, Cloud, MortalBackend, Power
from tests.workspace.model.program import GUARDS, LINKS, POOLS, Spec, declare, expected_object

OPERATIONS = 10
FILL = Journal._fill
PASSPHRASE = Passphrase("model")
EDITS = ("size", "shape", "shape", "remove", "move", "rename", "rename", "flip", "relink", "unlink", "order")
EDITS += ("guard", "guard", "add", "add", "new name", "taken name", "import", "import anew", "token", "password")
EDITS += ("twin", "twin", "regroup")
INJECTED = "refused \\[|throttled|failed half way|ConnectionReset|no space|is dead"


class World(logging.Handler):
    """It handles the library's log. `seen` counts what has happened, so that a test can tell that all of it does."""

    def __init__(self, seed, folder, seen):
        super().__init__()
        self.random = rng = random.Random(seed)
        self.folder, self.seen = folder, seen
        self.power = Power()
        self.cloud, self.backend = Cloud(self.power, rng.choice(["here", None])), MortalBackend(self.power)
        self.encryption = PASSPHRASE if rng.random() < 0.3 else None
        limits = {"cloud": Limit(concurrency=2)} if seed % 8 in (2, 5) else {}
        self.ws = Workspace(
            self.backend, providers=[self.cloud], recovery_dir=folder, encryption=self.encryption, limits=limits
        )
        # With few types and much of one trouble, records of one object meet often.
        self.types = rng.sample(sorted(TYPES.keys() - {"renamed"}), rng.choice([1, 1, 2, 3, 9]))
        self.edits = rng.sample(EDITS, rng.choice([6, 10, len(EDITS)]))
        if seed % 4 == 1:
            self.types[0] = "renamed"
            self.edits += ["new name"] * 3
        self.guard_rate, self.password_rate = rng.choice([0, 0.1, 0.4]), rng.choice([0, 0, 0.5])
        self.create_first_rate = rng.choice([0, 0.5, 1])
        self.pools = rng.choice([[None], [None], [None, None, *POOLS], [None, *POOLS * 2]])
        self.specs = []
        self.numbers = itertools.count()
        self.foreign = set()
        """The objects that somebody else made."""
        self.names = set()
        self.shown = []
        self.story = []

    def emit(self, record):
        self.shown.append(self.format(record))

    async def live(self):
        rng = self.random
        for _ in range(rng.randint(1, 5)):
            self.add()
        if rng.random() < 0.7:
            await self.converge()
        for _ in range(OPERATIONS):
            await rng.choice([self.run] * 12 + [self.meddle, self.restore, self.forget, self.converge])()
        await self.converge()
        await self.converge(is_destroy=True)

    # The program

    def fresh(self):
        return f"r{next(self.numbers)}"

    def some_guards(self):
        return frozenset(guard for guard in GUARDS if self.random.random() < self.guard_rate)

    def add(self):
        rng = self.random
        links = {rng.choice(self.specs): rng.choice(LINKS) for _ in range(rng.randint(0, 2)) if self.specs}
        spec = Spec(
            id := self.fresh(),
            id,
            rng.choice(self.types),
            rng.choice("ab"),
            rng.random() < self.create_first_rate,
            pool=rng.choice(self.pools),
            links=links,
        )
        spec.guards, spec.has_password = self.some_guards(), rng.random() < self.password_rate
        self.specs.append(spec)
        return spec

    def edit(self, kind, ledger):
        rng = self.random
        if not self.specs or (kind == "add" and len(self.specs) < 7):
            self.add()
            return
        spec, other = rng.choice(self.specs), rng.choice(self.specs)
        record = ledger.current.get(spec.urn)
        if kind in ("size", "shape"):
            setattr(spec, kind, (getattr(spec, kind) + 1) % 3)
        elif kind == "remove":
            self.specs.remove(spec)
        elif kind in ("move", "rename", "import anew"):
            spec.former = (*spec.former, spec.urn) if kind == "move" else ()
            spec.id, spec.stack = self.fresh(), other.stack
            if kind != "move":
                spec.guards, spec.import_id = self.some_guards(), None
            if kind == "import anew" and record and spec.type != "blind":
                spec.import_id = checks.key_of_record(record)
        elif kind == "regroup" and (pool := rng.choice(self.pools)) != spec.pool:
            spec.former = (*spec.former, spec.urn)
            spec.id, spec.pool = self.fresh(), pool
        elif kind == "import" and (new := self.add()).type != "blind":
            inputs = {"name": new.name, "shape": 0, "size": rng.randint(0, 1), "parents": [], "uses": []}
            new.import_id = self.cloud.store(new.type, inputs | {"versions": []})
            self.foreign.add(new.import_id)
        elif kind == "twin" and len(self.specs) < 7 and spec.import_id is None:
            new = self.add()
            new.type, new.name = spec.type, spec.name
        elif kind == "flip":
            self.specs.remove(spec)
            self.specs.append(spec)
            spec.links.update({it: rng.choice(LINKS) for it in self.specs if spec in it.links and it is not spec})
        elif kind == "relink" and other is not spec:
            spec.links[other] = rng.choice(LINKS)
        elif kind == "unlink" and spec.links:
            spec.links.pop(rng.choice(list(spec.links)))
        elif kind == "order":
            spec.create_first = not spec.create_first
        elif kind == "guard":
            spec.guards ^= {rng.choice(GUARDS)}
        elif kind == "new name":
            spec.name = self.fresh()
        elif kind == "taken name" and self.names:
            spec.name = rng.choice(sorted(self.names))
        elif kind == "token" and (self.encryption or rng.random() < 0.1):
            spec.token = rng.choice([None, f"{SECRET}-{self.fresh()}"])
        elif kind == "password":
            spec.has_password = not spec.has_password

    def declared(self):
        for spec in self.specs:
            if spec.import_id not in self.cloud.objects:
                spec.import_id = None
        self.cloud.passwords = {spec.urn: spec.password for spec in self.specs}
        return declare(self.specs)

    # Operations

    async def run(self):
        rng = self.random
        ledger = await self.ledger()
        for _ in range(rng.randint(0, 4)):
            self.edit(rng.choice(self.edits), ledger)
        self.take_away(checks.known_objects(self.cloud, ledger))
        if rng.random() < 0.6:
            await self.recover()
            ledger = await self.ledger()
        how = rng.choice(["deploy"] * 6 + ["destroy", "targets", "targets", "replace", "destroy targets"])
        keywords = {"destroy": "destroy" in how, "refresh": rng.random() < 0.6}
        urns = sorted({spec.urn for spec in self.specs} | {it.urn for it in checks.resources_in(ledger)})
        if how.split()[-1] in ("targets", "replace") and urns:
            keywords[how.split()[-1]] = [rng.choice(urns)]
        if (pools := sorted({spec.place for spec in self.specs if spec.pool})) and rng.random() < 0.2:
            for keyword in keywords.keys() & {"targets", "replace"} or ["replace"] * (how == "deploy"):
                keywords[keyword] = [*keywords.get(keyword, ()), rng.choice(pools)]
        faults = {rng.randint(0, 4): rng.choice(FAULTS) for _ in range(rng.choice([0, 1, 1, 2]))}
        write = ("write", rng.randint(0, 12), rng.choice(["none", "half", "all"]), rng.random() < 0.7)
        disaster = rng.choice([None] * 4 + [write, write, ("cancel", rng.randint(0, 4), rng.random() < 0.5)])
        applying = {
            "on_failure": rng.choice(["continue", "continue", "stop", "rollback", "rollback"]),
            "concurrency": rng.choice([1, 2, 10]),
            "allow_data_loss": rng.choice([False, True, rng.sample(urns, min(2, len(urns)))]),
            "has_rounds": rng.random() < 0.8,
        }
        try:
            plan = await self.plan(**keywords)
        except (NotDeployedError, DeclarationError) as error:
            self.check_explained(error, "", is_partial="targets" in how)
            return
        if applying["on_failure"] == "rollback":
            # Without a failure after some changes there is nothing to undo.
            faults = {rng.randint(0, len(plan.changes) // 2 + 1): rng.choice(["refuse", "refuse", *FAULTS])}
        error = await self.apply(plan, keywords, faults, disaster, rng.choice([None] * 6 + list(ECHOES)), **applying)
        if isinstance(error, UnsafeChangeError) and rng.random() < 0.3:
            await self.forget(error.urns)

    async def plan(self, **keywords):
        self.cloud.begin(self.random.random())
        app = self.declared()
        self.story += [f"\nplan {keywords}", *(f"  {spec}" for spec in self.specs)]
        plan = await self.ws.plan(app, **keywords)
        self.show(plan)
        return plan

    def show(self, plan):
        self.story.append(str(plan))
        self.shown += [str(plan), repr([plan.changes, plan.output_changes])]

    async def apply(self, plan, planning, faults=None, disaster=None, echo=None, has_rounds=True, **keywords):
        """Gives the error that the run ended with."""
        self.story.append(f"apply {keywords} {faults=} {disaster=} {echo=} {has_rounds=}")
        cloud, (kind, *details) = self.cloud, disaster or (None,)
        objects, files = set(cloud.objects), set(self.folder.iterdir())
        is_destroy, may_undo = planning.get("destroy"), keywords.get("on_failure") == "rollback"
        watches = []

        async def watch(plan):
            if watches:
                self.show(plan)
                self.story.append(f"after the calls {[call[:2] for call in cloud.calls]}")
                watches[-1].calls = slice(watches[-1].calls.start, len(cloud.calls))
            ledger = await self.ledger()
            watches.append(checks.Watch(cloud, ledger, self.specs, plan, keywords["allow_data_loss"], planning))
            return True

        def before_delete(key):
            """A round that is refused has no say in the rollback that follows."""
            begun = [event for event in RunStatus(run).progress.events if event.kind == "planned"]
            watches[len(begun) - 1].before_delete(key)

        def on_call(number):
            for _ in range(1 + details[1]) if kind == "cancel" and number == details[0] else ():
                run.cancel()

        subject, app, error = plan, None, None
        if self.random.random() < 0.3:
            with contextlib.suppress(StateError):  # It holds a secret.
                self.backend.written.append(data := plan.to_bytes())
                subject, app = Plan.from_bytes(data), self.declared()
        cloud.begin(self.random.random(), faults, echo, on_call, before_delete)
        await watch(plan)
        self.backend.begin(details if kind == "write" else None)
        keywords = {"on_failure": "continue", "confirm": watch if has_rounds else None} | keywords
        note = None if is_destroy else " ".join(it.token for it in self.specs if it.token and not it.pool)
        options = ApplyOptions(allow_delete=True, on_interrupted="error", lock=LockOptions(note=note), **keywords)
        try:
            async with engine_of(self.ws).start(app, await subject.decrypt(self.encryption), options) as run:
                await run.result()
        except (UnsafeChangeError, AppError, StateError) as raised:
            error = raised
            self.shown += traceback.format_exception(error)
        events = [event async for event in run.events()]
        self.shown.append(repr(events))
        self.story.append(f"calls: {[call[:2] for call in cloud.calls]}\nerror: {error}\nobjects: {[*cloud.objects]}")
        for file in set(self.folder.iterdir()) - files:
            self.backend.written.append(file.read_bytes())
            if not self.power.is_on:
                file.unlink()  # A dead process writes no recovery file.
        self.power.is_on = True
        self.backend.begin(None)

        await self.check_record(run, events, is_sure=kind != "write")
        if any(event.kind == "rollback_started" for event in events):
            self.seen["a rollback"] += 1
            assert objects <= cloud.objects.keys(), "invariant 3"
            if not (disaster or error.left or any(change.action == "resume" for change in plan.changes)):
                assert objects == cloud.objects.keys(), "the rollback left an object, and did not say so"
        await self.check({key for it in watches for key in it.may_be_let_go()})
        last = watches[-1].plan
        assert error or not (has_rounds and last.deferred)
        if error is None and not (is_destroy or last.deferred):
            await self.check_deployed(planning.get("targets"))
        self.seen["a further round"] += len(watches) - 1
        made_again = " ".join(it.message for it in events if "and is created again." in (it.message or ""))
        self.seen["an object made again"] += bool(made_again)
        undoing = {}
        for it in watches:
            it.check_calls(may_undo, made_again, undoing if may_undo else {})
            it.check_losses()
            it.check_members()
        if isinstance(error, UnsafeChangeError):
            assert plan.refusals or may_undo
            assert not cloud.calls
        elif error:
            for cause in getattr(error, "errors", [error]):
                if "The next round was refused" in str(cause):
                    assert may_undo or (last.refusals and not cloud.calls[watches[-1].calls])
                elif "there is no object" in str(cause):
                    # The object to import was that of a removed resource, which the caller wanted deleted first.
                    named = planning.get("replace", ())
                    assert any(it.action == "delete" and it.urn.startswith((*named,)) for it in plan.changes), cause
                else:
                    whole = f"{error} {last.warnings}"
                    self.check_explained(cause, whole, bool(faults or disaster), "targets" in planning)
            assert getattr(error, "errors", True) or kind == "cancel"
        self.seen[f"a run that ends in {type(error).__name__}"] += 1
        self.seen.update(change.action for it in watches for change in it.plan.changes if error is None)
        assert events[-1].done == events[-1].total
        cloud.begin(0)
        return error

    async def check_record(self, run, events, is_sure):
        """What another process is told of a run agrees with the run's own events, unless a write failed."""
        runs = await self.ws.runs("model")
        assert "running" not in {it.outcome for it in runs}
        if runs and runs[0].id == run.id:
            watched = [event async for event in self.ws.watch("model", run=run.id)]
            self.shown.append(repr([runs[0], watched]))
            assert [it.seq for it in watched] == list(range(1, len(watched) + 1))
            own, told = (
                collections.Counter((it.kind, it.urn, it.action) for it in each if it.kind != "object_read")
                for each in (events, watched)
            )
            assert not is_sure or (own <= told and {kind for kind, _, _ in told - own} <= {"step_started"})
            self.seen[f"a run that is recorded as {runs[0].outcome}"] += 1
        else:
            assert not (is_sure and runs)

    async def meddle(self):
        """Someone changes the cloud by hand, and a refresh or the next deploy notices."""
        await self.recover()
        ledger = await self.ledger()
        known = {checks.key_of_record(it) for it in ledger.current.values() if it.kind == "resource"}
        known = sorted(key for key in known & self.cloud.objects.keys() if not key.startswith("blind"))
        if known and not ledger.intents:
            key = self.random.choice(known)
            if self.random.random() < 0.5 or key.startswith("bare"):
                del self.cloud.objects[key]
            else:
                self.cloud.objects[key]["size"] += 10
            self.story.append(f"\nmeddle with {key}: {self.cloud.objects.get(key)}")
            await (self.converge(refresh=True) if self.random.random() < 0.4 else self.refresh(key, ledger))

    async def refresh(self, changed, ledger):
        try:
            drift = await self.ws.refresh(self.declared() if self.random.random() < 0.7 else "model")
        except UnsafeChangeError as error:
            # The cloud gives back a password that was declared and never sent, which a refresh by name cannot know.
            is_unstorable = not self.encryption and "needs Workspace(encryption" in str(error)
            await (self.converge(refresh=True) if is_unstorable else self.go_forward(error))
        else:
            self.shown.append(str(drift))
            assert changed in [checks.key_of_record(ledger.current[change.urn]) for change in drift.changes]
            await self.check()

    async def restore(self):
        if history := await self.ws.history("model"):
            serial, allow_forget = self.random.choice(history[-4:]).serial, self.random.random() < 0.5
            self.story.append(f"\nrestore {serial} of {[it.serial for it in history]} {allow_forget=}")
            try:
                await self.ws.restore("model", serial, allow_forget=allow_forget)
                self.seen["a restore"] += 1
                if allow_forget:
                    self.cloud.sent.clear()
            except UnsafeChangeError:
                assert not allow_forget
                self.story.append("refused")
            await self.check(set(self.cloud.objects) if allow_forget else set())

    async def forget(self, urns=None):
        ledger = await self.ledger()
        recorded = sorted({it.urn for it in ledger.records().values() if it.kind == "resource"})
        urns = self.random.sample(recorded, min(1, len(recorded))) if urns is None else set(urns) & set(recorded)
        if urns:
            self.story.append(f"\nforget {urns}")
            await self.ws.forget("model", urns)
            self.cloud.sent.clear()
            await self.check({it.key for it in checks.holders(self.cloud, ledger, []) if it.urn in urns})

    async def recover(self):
        """What an operator does: look in the cloud for each create that the engine will not send again."""
        ledger = await self.ledger()
        for intent in ledger.intents.values():
            urn, made = intent.record.urn, self.cloud.tokens.get(intent.token)
            if intent.operation == "create" and not intent.idempotent and intent.record.instance not in ledger.objects:
                if made not in self.cloud.objects:
                    how = {"forget": [urn]}
                else:
                    how = {"adopt": {urn: {} if intent.record.type == "blind" else made}}
                self.story.append(f"\nrecover {how}")
                try:
                    await self.ws.recover(self.declared(), **how)
                except DeclarationError as error:
                    if "write-only" not in str(error):
                        raise
                    await self.ws.recover("model", adopt={urn: self.cloud.attributes(intent.record.type, made)})
                await self.check()

    async def converge(self, is_destroy=False, refresh=False):
        """Whatever came before, a clean run gets to the program once the ways forward that refusals name are taken."""
        await self.recover()
        self.untangle(is_destroy)
        refresh = refresh or self.random.random() < 0.5
        for _ in range(8):
            planning = {"destroy": is_destroy, "refresh": refresh or self.has_shared_a_name()}
            plan = await self.plan(**planning)
            error = await self.apply(plan, planning, allow_data_loss=True)
            # A resumed upsert writes over an object after the plan has read it for another resource.
            if not (error or (self.has_shared_a_name() and any(change.action == "resume" for change in plan.changes))):
                break
            for cause in getattr(error, "errors", [error]) if error else ():
                await self.go_forward(cause)
        else:
            raise AssertionError("no way forward helps")
        app, state = self.declared(), await self.ws.state("model")
        assert not state.old
        assert not state.interrupted
        assert state.resources.keys() == {spec.urn for spec in self.specs if not is_destroy}
        if is_destroy:
            return
        for refresh in (False, True):
            assert not (again := await self.ws.plan(app, refresh=refresh)), again
        objects = {spec: self.cloud.objects[checks.key_of_record(state.resources[spec.urn])] for spec in self.specs}
        for spec, found in objects.items():
            assert state.outputs[spec.stack][spec.id] == found[spec.handle]
            # What another resource wrote over an object whose attributes cannot be read is beyond any engine.
            if {*WITHOUT_ID}.isdisjoint(self.types) or not self.has_shared_a_name():
                assert found == found | expected_object(self.specs, spec, objects), spec

    def has_shared_a_name(self):
        """Whether two URNs have written to one object, which to the first of them is a change from outside."""
        return any(len(urns) > 1 for urns in self.cloud.writers.values())

    def untangle(self, is_destroy):
        """A program can be reached only if no two of its resources are one object, and its secrets can be stored."""
        taken = set()
        for spec in self.specs:
            if not taken.isdisjoint({spec.key, spec.import_id} - {None}):
                spec.name, spec.import_id = self.fresh(), None
            taken |= {spec.key, spec.import_id}
            spec.token = spec.token if self.encryption else None
            spec.guards = frozenset() if is_destroy else spec.guards

    async def go_forward(self, error):
        self.seen["a way forward"] += 1
        text = str(error)
        if re.search("create_before_delete too|as that is deferred", text):
            for spec in self.specs:
                spec.create_first = True
        elif "finds none of its" in text:
            # Records of one object that cannot be read may stay, but of the others none has an object.
            ledger = await self.ledger()
            readable = [it for it in ledger.current.values() if it.kind == "resource" and it.type != "blind"]
            gone = [it.urn for it in readable if not (it.tainted or it.instance in ledger.intents)]
            assert self.cloud.objects.keys().isdisjoint(checks.key_of_record(ledger.current[urn]) for urn in gone)
            await self.forget(gone)
        elif "would be renamed" in text:
            await self.forget([old for spec in self.specs if spec.urn in error.urns for old in spec.former])
            await self.forget(error.urns)
        elif "as soon as it is imported" in text:
            for spec in self.specs:
                if spec.urn in error.urns:
                    spec.import_id, spec.name = None, self.fresh()
        elif not re.search("Deploy again|Plan again|ResourceNotFound", text):
            assert re.search("is protected|same object", text), text
            ledger = await self.ledger()
            named = [it for it in checks.holders(self.cloud, ledger, self.specs) if it.guards or it.key is None]
            # Objects with ids of their own are told apart, so that only a guard can stand in their way.
            assert named or any(f":{type}:" in urn for urn in error.urns for type in UPSERTS), text
            await self.forget([old for spec in self.specs if spec.urn in error.urns for old in spec.former])
            await self.forget(error.urns)

    # Checks

    async def ledger(self):
        return await engine_of(self.ws).load("model")

    def take_away(self, known):
        """Whoever is given an object takes it away. No engine can know of what an upsert finds outside its state."""
        imports = {spec.import_id for spec in self.specs}
        for key in self.cloud.objects.keys() - known - (self.foreign & imports):
            del self.cloud.objects[key]

    async def check(self, let_go=frozenset()):
        cloud, ledger = self.cloud, await self.ledger()
        assert not cloud.violations, cloud.violations
        known = checks.known_objects(cloud, ledger)
        assert not (lost := cloud.objects.keys() - known - let_go - self.foreign), f"invariant 4: {lost}"
        self.take_away(known)
        self.names = {name for name in self.names if not any(key.endswith(f"-{name}") for key in self.foreign)}
        self.names |= {it["name"] for key, it in cloud.objects.items() if key not in self.foreign}
        assert not (leaks := [it for it in self.shown if SECRET in it]), f"invariant 5: {leaks}"
        assert not (leaks := [it for it in self.backend.written if SECRET.encode() in it]), f"invariant 5: {leaks}"
        self.shown.clear()
        self.backend.written.clear()
        # A listing may be behind a state that has finished, but never hides an object or an unfinished run.
        listed = await self.ws.apps()
        assert ledger.is_empty() or listed == ["model"]
        assert not (ledger.unfinished and listed) or listed[0].unfinished
        edges = ledger.barriers | {instance: record.edges for instance, record in ledger.objects.items()}
        graphlib.TopologicalSorter(edges).prepare()

    async def check_deployed(self, targets):
        current = (await self.ledger()).current
        for spec in self.specs:
            if targets is None or spec.urn.startswith((*targets,)):
                assert checks.key_of_record(current[spec.urn]) in self.cloud.objects, f"invariant 1: {spec}"

    def check_explained(self, error, whole, is_injected=False, is_partial=False):
        """A step fails only for a fault that the test caused, or to keep one of the invariants."""
        assert isinstance(error, ReactiformError)
        text = str(error)
        reasons = {
            INJECTED: is_injected,
            "is not deployed and is outside": is_partial,
            "not rolled back|same object|as soon as it is imported": True,
            "Plan again": self.has_shared_a_name(),
            "update failed: ResourceNotFound": "went with" in whole or "created again if it is gone" in whole,
            r"needs Workspace\(encryption": not self.encryption,
        }
        assert any(re.search(pattern, text) for pattern, holds in reasons.items() if holds), text


async def without_thread(work, *arguments, **options):
    """It still suspends, and leaves the order of events to the seed and not to the scheduler."""
    await anyio.lowlevel.checkpoint()
    return work(*arguments)


async def live(seed, folder, seen=None):
    """Raises `AssertionError`, with the history that led to it as a note."""
    world = World(seed, folder, collections.Counter() if seen is None else seen)
    logger = logging.getLogger("reactiform")
    logger.addHandler(world)
    try:
        with (
            mock.patch("anyio.to_thread.run_sync", without_thread),
            # Whether the journal takes its commits to be slow, and waits to fill them, is left to the seed too.
            mock.patch("reactiform.storage.journal._SLOW", -1 if seed % 8 in (0, 1) else math.inf),
            mock.patch.object(Journal, "_fill", lambda journal, longest: FILL(journal, math.inf)),
        ):
            await world.live()
    except Exception as error:
        story = re.sub(r"urn:app:\{model\}:stack:|:group|:resource:\w+:\{it\}", "", "\n".join(world.story))
        error.add_note(f"{story}\nSeed {seed}")
        raise
    finally:
        logger.removeHandler(world)
        for file in folder.iterdir():
            file.unlink()
