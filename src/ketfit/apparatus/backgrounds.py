"""Counts that do not come from the source. They are stated as they are recorded, so no other part changes them."""

from dataclasses import dataclass
from typing import Any, Self

from ketfit.apparatus.base import OptionalPart, Usage
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import number_between
from ketfit.limits import MAX_COUNT
from ketfit.measurement.base import Relaid
from ketfit.measurement.detection import Detection, Part, Stage
from ketfit.measurement.noise.base import placed


@dataclass(frozen=True, eq=False)
class Dark(OptionalPart):
    """`rate` counts a second in every row."""

    name = "dark"
    stage = Stage.RECORD
    usage = Usage(float, "RATE", "Dark counts in each row, per second; or in all, if the rows have no time.")
    rate: float

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        return data.with_part(cls(number_between("dark", value, 0, MAX_COUNT)))

    def applied(self, detection: Detection) -> Detection:
        return detection.with_background(self._counts(detection))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return [_share_of("dark counts", self._counts(detection), total)]

    def _counts(self, detection: Detection) -> Array:
        assert detection.time is not None
        return self.rate * detection.time


@dataclass(frozen=True, eq=False)
class Accidentals(Part):
    """The mean accidental `counts` of each row."""

    name = "accidentals"
    stage = Stage.RECORD
    suits_any_rows = False
    counts: Array

    def applied(self, detection: Detection) -> Detection:
        return detection.with_background(self.counts)

    def describe(self, detection: Detection, total: float) -> list[str]:
        return [_share_of("accidentals", self.counts, total)]

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        return type(self)(placed(self.counts, rows, to))


def _share_of(what: str, counts: Array, total: float) -> str:
    return f"{what} ({counts.sum() / total:.2%} of the counts)"
