"""Setting figures against targets."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Literal

import attrs

from benchmarks.cases import Case
from benchmarks.reporting import spread

Outcome = Literal["met", "missed", "undecided", "not measured", "no target"]


@attrs.frozen
class Target:
    relation: Literal["at most", "at least", "over"]
    limit: float
    unit: str = "\N{MULTIPLICATION SIGN}"

    def holds(self, value: float) -> bool:
        return {"at most": value <= self.limit, "at least": value >= self.limit, "over": value > self.limit}[
            self.relation
        ]

    def __str__(self) -> str:
        return f"{self.relation} {self.limit:g}{self.unit}"


@attrs.frozen
class Verdict:
    """One line of the table of targets."""

    work: str
    measure: str
    target: Target | None
    outcome: Outcome
    values: Sequence[float] = ()
    """One for each turn."""
    remark: str = ""
    """Why there are no values."""

    def without_target(self) -> Verdict:
        return attrs.evolve(self, target=None, outcome="no target" if self.values or self.remark else "not measured")

    @property
    def shown(self) -> str:
        return (
            spread(self.values, ",.3f" if self.target and 1 < self.target.limit < 1.5 else ",.2f")
            if self.values
            else self.remark
        )


@attrs.frozen
class Side:
    """The times of some phases of a case, as one side of a ratio."""

    case: Case | None
    """Nothing if the engine was left out."""
    phases: tuple[str, ...]
    per: float = 1

    @property
    def seconds(self) -> list[float]:
        return [seconds / self.per for seconds in self.case.seconds(*self.phases)] if self.case else []

    @property
    def bound(self) -> float | None:
        """What the time is known to exceed, if the cap ended one of these phases."""
        return (
            self.case.cap / self.per
            if self.case and not self.case.failure and self.case.capped in self.phases
            else None
        )


def fastest(sides: Sequence[Side]) -> Side:
    """A peer's best case: the setting with the lowest median, or else one that was capped in these phases."""
    if timed := [side for side in sides if side.seconds]:
        return min(timed, key=lambda side: statistics.median(side.seconds))
    return max(sides, key=lambda side: (side.bound is not None, side.case is not None))


def judge(work: str, measure: str, target: Target, values: Sequence[float], *cases: Case | None) -> Verdict:
    """Judge the median of `values`, or say what became of the `cases` that should have given them."""
    if values:
        return Verdict(work, measure, target, "met" if target.holds(statistics.median(values)) else "missed", values)
    capped = [f"{case.engine} capped at {case.cap:g} s in {case.capped}" for case in cases if case and case.capped]
    if not capped or not all(cases):
        return Verdict(work, measure, target, "not measured")
    return Verdict(work, measure, target, "undecided", remark="; ".join(dict.fromkeys(capped)))


def ratio(work: str, measure: str, target: Target, above: Side, below: Side) -> Verdict:
    """Judge one time over another, turn by turn. A capped side gives no figure, and decides only what it proves."""
    values = [top / bottom for top, bottom in zip(above.seconds, below.seconds, strict=False)]
    verdict = judge(work, measure, target, values, above.case, below.case)
    if above.bound and below.seconds:
        edge, may_be_higher = above.bound / statistics.median(below.seconds), True
    elif below.bound and above.seconds:
        edge, may_be_higher = statistics.median(above.seconds) / below.bound, False
    else:
        return verdict
    only_gets_better = may_be_higher != (target.relation == "at most")
    if target.holds(edge) != only_gets_better:
        return verdict
    return attrs.evolve(verdict, outcome="met" if only_gets_better else "missed")
