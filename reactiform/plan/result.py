"""`PlanResult`: all that planning found out, as applying needs it. Users see it through `Plan`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from reactiform.contracts.provider import Traits
from reactiform.dsl.placement import Placed
from reactiform.plan.baseline import Baseline
from reactiform.plan.decide import Decision
from reactiform.plan.edges import RecordedEdges
from reactiform.plan.objects import Deletion, Refusal
from reactiform.secrecy.marking import Answer
from reactiform.state.description import Description
from reactiform.state.entries import Describe
from reactiform.state.records import Record, Settings
from reactiform.values.graphs import reachable
from reactiform.values.paths import Pattern


@attrs.frozen(slots=False, eq=False, repr=False, kw_only=True)
class PlanResult(Baseline):
    decisions: Sequence[Decision | None]
    """By node, with `None` for one that is not planned."""
    deletions: Mapping[str, Deletion]
    """By instance."""
    postponed: Sequence[Deletion] = ()
    """The removals that wait until nothing is deferred."""
    edges: RecordedEdges
    stale_data: Sequence[Record]
    publishing: Mapping[int, Any]
    """By their number in the graph, the stack outputs to record, with their values."""
    unpublishing: Sequence[tuple[str, str]]
    observed: Mapping[str, Answer | None]
    """What each read gave, by URN."""
    providers: Mapping[str, Settings]
    """By name, the settings of the providers that the declarations use."""
    traits: Mapping[tuple[str, str], Traits]
    """By provider name and type, for all that a provider was asked about."""
    write_only: Mapping[str, Sequence[Pattern]]
    """By URN, the paths of the write-only inputs of the resources that are given any."""
    stores_secret: str | None
    """The URN of something that would put a secret in the state."""
    needs_saving: bool
    """The state must be written whatever the steps are."""
    warnings: Sequence[str] = ()
    refusals: Sequence[Refusal] = ()

    def __bool__(self) -> bool:
        removes = self.deletions or self.deferred or self.stale_data or self.unpublishing
        records = self.needs_saving or self.preparation or self.replays or self.publishing
        # Other apps wait for these outputs, so a pipeline that applies only plans with changes must apply this one.
        if removes or records or self.refusals or (self.ledger.doubtful_outputs() and not self.scope.is_partial):
            return True
        return any(not it.only_learns for it in self.decisions if it and it.action)

    @property
    def has_bookkeeping(self) -> bool:
        """Whether it is worth applying even if it is empty: that records what its reads have found, or ends a run."""
        return bool(self.ledger.unfinished) or any(it.only_learns for it in self.decisions if it)

    @property
    def description(self) -> Description:
        """The app's, once this is applied."""
        return next((it.description for it in self.preparation if type(it) is Describe), self.ledger.description)

    def changing(self) -> Iterator[tuple[Placed, Decision]]:
        """The resources and data sources of which the object or the record changes."""
        return ((node, it) for node, it in zip(self.graph.nodes, self.decisions, strict=True) if it and it.action)

    @functools.cached_property
    def replacements(self) -> dict[str, Deletion]:
        return {instance: it for instance, it in self.deletions.items() if it.node is not None}

    def deletes_later(self, instance: str) -> bool:
        """Whether this round makes a replacement, and leaves the old object, which deferred resources may use."""
        return bool(self.deferred) and instance in self.replacements and not self.replacements[instance].is_first

    def left_to_do(self) -> tuple[str, ...]:
        """The URNs for which applying this plan is not the end."""
        later = (*self.postponed, *(it for key, it in self.replacements.items() if self.deletes_later(key)))
        return tuple(dict.fromkeys((*self.deferred, *(it.record.urn for it in later))))

    def removals(self) -> list[Deletion]:
        """Those that no replacement follows, in this round or a later one."""
        return [*(it for it in self.deletions.values() if it.node is None), *self.postponed]

    def really_deletes(self, instance: str) -> bool:
        """Whether an object goes, or may, as opposed to staying or being let go of."""
        return instance in self.deletions and not self.deletions[instance].policy.retain_on_delete

    def deleted_with(self, root: str, skip: Callable[[str], bool]) -> list[str]:
        """`root` and all that goes anyway and uses it, with the barriers and data sources between. They go first."""

        def goes(instance: str) -> bool:
            return not skip(instance) and (self.edges.is_transparent(instance) or self.really_deletes(instance))

        return reachable(filter(goes, [root]), lambda it: filter(goes, self.edges.users.get(it, ())))

    def claimable_types(self) -> set[str]:
        """Of the objects that are deleted, the types for which other records may matter."""
        kinds = {(it.record.provider.name, it.record.type, it.record.identity) for it in self.deletions.values()}
        exclusive = {kind for kind, traits in self.traits.items() if traits.exclusive}
        return {type for provider, type, identity in kinds if identity or (provider, type) not in exclusive}
