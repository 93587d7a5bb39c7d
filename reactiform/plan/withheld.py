"""Write-only inputs, which go to a provider and into no plan or record."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from reactiform.plan.attributes import Answer, marked_by
from reactiform.secrecy.masking import mark_containing, spellings
from reactiform.values.compare import identical
from reactiform.values.marks import Secret, Values
from reactiform.values.paths import Pattern, expand, take_over, value_at, without


class Withheld(Struct, frozen=True):
    """The parts of `declared` that `patterns` select. They count as secrets wherever they turn up."""

    patterns: tuple[Pattern, ...]
    declared: Values

    def __bool__(self) -> bool:
        return bool(self.parts())

    def __repr__(self) -> str:
        return "Withheld(...)"

    def left_out_of(self, values: Values) -> Values:
        for pattern in self.patterns:
            values = without(pattern, values)
        return values

    def added_to(self, inputs: Values) -> Values:
        for pattern in self.patterns:
            inputs = take_over(pattern, Secret(self.declared), inputs)
        return inputs

    def kept_from(self, answer: Answer) -> Answer:
        """What can be recorded of the answer of a provider that was sent these parts."""
        # A password that is also the name of the engine gives nothing away in an id, and must not fail the call.
        recorded = self.left_out_of(self.declared)
        telling = [
            it for it in self.parts() if identical(mark_containing(recorded, spellings([it.reveal()])), recorded)
        ]
        return marked_by(Answer(self.left_out_of(answer.outputs), answer.private), telling)

    def parts(self) -> list[Secret[Any]]:
        paths = [path for pattern in self.patterns for path in expand(pattern, self.declared)]
        return [Secret(part) for path in paths if (part := value_at(self.declared, path)) is not None]
