"""Which stack outputs may not work, because a run did not finish.

Only an output that a run changes, or whose resource it makes anew, comes into doubt. From the run's first write all of
those are, since a process that dies cannot say how far it got. When the run ends, the doubt stays on an output that is:

- *stale*: a resource that it shows has changed or gone, and its new value is not recorded.
- *ahead*: a resource that it shows has changed, and one that uses that has not followed. A new password is such an
  output, until its account is updated. A secret is ahead also if it was passed on through other resources.
- *loose*, while any resource of its stack is pending. It changed with no resource, as a literal does.

Each later run judges the doubts again, by what is still pending after it. So a failure elsewhere keeps none.
"""

from __future__ import annotations

from collections.abc import Iterator, Set

from msgspec import Struct
from msgspec.structs import replace

from reactiform.plan.diff import CALLING, MAKING
from reactiform.plan.result import PlanResult
from reactiform.state.ledger import Ledger
from reactiform.state.unfinished import Doubt, Outcome, Unfinished
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.graphs import reachable
from reactiform.values.marks import has_secret

Key = tuple[str, str]


class Ending(Struct, frozen=True):
    """How far a run got. With no `outcome`, it did all that it had planned."""

    outcome: Outcome | None = None
    undone: Set[str] = frozenset()
    """The URNs whose planned changes were not made, or were taken back."""
    unpublished: Set[Key] = frozenset()
    """The outputs that were to be set or removed, and were not."""
    lost: Set[str] = frozenset()
    """The URNs whose objects went with another record's."""


def at_start(plan: PlanResult, earlier: Unfinished | None) -> Unfinished:
    doubts = {key: replace(doubt, stale=True) for key, doubt in _doubts_of(earlier).items()}
    return Unfinished("interrupted", tuple((dict(_at_risk(plan)) | doubts).values()))


def at_end(plan: PlanResult, earlier: Unfinished | None, ledger: Ledger, ending: Ending) -> Unfinished | None:
    """`earlier` is what the state had before the run, and `ledger` the state after it."""
    if not (outcome := ending.outcome or (earlier and earlier.outcome)):
        return None
    pending, changed = _carried(plan, earlier)
    pending |= ending.undone | ending.lost
    touched = _touched(plan, ledger) | ending.lost
    ahead = _ahead(plan, pending, changed | touched)
    doubts = tuple(_Review(plan, ledger, ending, pending, touched, ahead).remaining(_doubts_of(earlier)))
    if not (ending.outcome or pending or doubts):
        return None
    # A destroy has no graph to tell which of the earlier changes still matter.
    return Unfinished(outcome, doubts, tuple(sorted(pending)), tuple(sorted(changed if plan.scope.destroy else ahead)))


def _doubts_of(unfinished: Unfinished | None) -> dict[Key, Doubt]:
    return {(it.stack, it.name): it for it in unfinished.doubts} if unfinished else {}


def _action(plan: PlanResult, index: int) -> str | None:
    if (decision := plan.decisions[index]) is None:
        return None
    record = plan.ledger.current.get(plan.graph.nodes[index].urn) if plan.replays else None
    return "create" if record and record.instance in plan.replays else decision.action


def _at_risk(plan: PlanResult) -> Iterator[tuple[Key, Doubt]]:
    for number, (stack, name, _, needs) in enumerate(plan.graph.outputs):
        actions = {_action(plan, need) for need in needs}
        if number in plan.publishing or not actions.isdisjoint(MAKING):
            is_loose = actions.isdisjoint(CALLING) and (not needs or has_secret(plan.publishing[number]))
            yield (stack, name), Doubt(stack, name, True, is_loose)
    yield from ((key, Doubt(*key, True)) for key in plan.unpublishing)


def _carried(plan: PlanResult, earlier: Unfinished | None) -> tuple[set[str], set[str]]:
    """What earlier runs left pending and this one leaves out, and what they changed."""
    if earlier is None:
        return set(), set()
    everything = [node.urn for node in plan.program.declarations()]
    lists = (everything, everything) if earlier.pending is None else (earlier.pending, earlier.changed)
    pending, changed = ({plan.moves.get(urn, urn) for urn in listed} for listed in lists)
    return {urn for urn in pending if not plan.includes(urn)}, changed


def _touched(plan: PlanResult, ledger: Ledger) -> set[str]:
    """The URNs whose objects are not as the run found them, or may not be."""
    called = (node.urn for index, node in enumerate(plan.graph.nodes) if _action(plan, index) in CALLING)
    touched = {intent.record.urn for intent in ledger.intents.values()}
    for urn in (*called, *(it.record.urn for it in plan.deletions.values())):
        old, new = plan.ledger.current.get(urn), ledger.current.get(urn)
        if old and new and (old.instance == new.instance or old.kind == "data"):
            if (
                differs(old.outputs, new.outputs)
                or new.dirty not in (None, old.dirty)
                or not plan.observed.get(urn, True)
            ):
                touched.add(urn)
        elif old or new:
            touched.add(urn)
    return touched


def _ahead(plan: PlanResult, pending: Set[str], changed: Set[str]) -> set[str]:
    """Those of `changed` that are pending themselves, or whose change has yet to reach a pending resource."""
    graph = plan.graph

    def causes(index: int) -> Iterator[int]:
        for need in graph.needs[index]:
            if _action(plan, need) in CALLING or graph.nodes[need].urn in changed or need in graph.bundles:
                yield need

    above = reachable((graph.by_urn[urn] for urn in pending if urn in graph.by_urn), causes)
    return {graph.nodes[index].urn for index in above} & changed


class _Review:
    def __init__(
        self, plan: PlanResult, ledger: Ledger, ending: Ending, pending: Set[str], touched: Set[str], ahead: Set[str]
    ) -> None:
        self._plan, self._ledger, self._ending, self._touched, self._ahead = plan, ledger, ending, touched, ahead
        self._pending_stacks, self._touched_stacks = (
            {urns.parse(it).stack for it in part} for part in (pending, touched)
        )
        self._numbers = {output[:2]: number for number, output in enumerate(plan.graph.outputs)}
        graph, current = plan.graph, ledger.current
        secrets = [graph.by_urn[urn] for urn in ahead if urn in current and has_secret(current[urn].outputs)]
        passing = {*range(graph.declared), *graph.bundles} if secrets else ()
        self._below_secrets = set(reachable(secrets, lambda it: graph.needed_by[it] if it in passing else ()))

    def remaining(self, earlier: dict[Key, Doubt]) -> Iterator[Doubt]:
        lost = self._ending.lost
        showing_lost = {key: Doubt(*key) for key, it in self._ledger.outputs.items() if not lost.isdisjoint(it.uses)}
        for key, doubt in (showing_lost | dict(_at_risk(self._plan)) | earlier).items():
            if self._is_stale(key, doubt, earlier.get(key)):
                yield replace(doubt, stale=True)
            elif key in self._numbers and self._is_ahead(key, doubt, key in earlier):
                yield replace(doubt, stale=False)

    def _is_stale(self, key: Key, doubt: Doubt, earlier: Doubt | None) -> bool:
        number, output = self._numbers.get(key), self._ledger.outputs.get(key)
        if output is None:
            return False
        if number is None and earlier:
            return True  # Nothing declares it, so nothing can vouch for it.
        is_unpublished = key in self._ending.unpublished
        if earlier and earlier.stale and number is not None and (is_unpublished or not self._plan.publishes(number)):
            return True
        is_touched = not self._touched.isdisjoint(output.uses) or (doubt.loose and key[0] in self._touched_stacks)
        return is_unpublished and is_touched

    def _is_ahead(self, key: Key, doubt: Doubt, was_doubted: bool) -> bool:
        graph, old, new = self._plan.graph, self._plan.ledger.outputs.get(key), self._ledger.outputs.get(key)
        needs = graph.outputs[self._numbers[key]].needs
        is_new = not (old and new) or differs(old.value, new.value)
        if doubt.loose and new and (is_new or was_doubted) and key[0] in self._pending_stacks:
            return True
        # An update that leaves an output as it was gives no reason to doubt it.
        is_settled = not (is_new or was_doubted or key in self._ending.unpublished)
        for need in needs:
            urn = graph.nodes[need].urn
            if is_settled and _action(self._plan, need) not in MAKING and urn not in self._ending.lost:
                continue
            if urn in self._ahead or (need in self._below_secrets and (new is None or has_secret(new.value))):
                return True
        return False
