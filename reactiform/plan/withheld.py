"""Write-only inputs, which go to a provider and into no plan or record."""

from __future__ import annotations

from msgspec import Struct

from reactiform.plan.attributes import Answer, marked
from reactiform.values.marks import Secret, Values
from reactiform.values.paths import Pattern, expand, take_over, value_at, without


class Withheld(Struct, frozen=True):
    """The parts of `declared` that `patterns` select. They count as secrets wherever they turn up."""

    patterns: tuple[Pattern, ...]
    declared: Values

    def __bool__(self) -> bool:
        return bool(self._parts())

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
        return Answer(marked(self.left_out_of(answer.outputs), {}, {"": self._parts()}, (), None), answer.private)

    def _parts(self) -> list[object]:
        paths = [path for pattern in self.patterns for path in expand(pattern, self.declared)]
        return [Secret(part) for path in paths if (part := value_at(self.declared, path)) is not None]
