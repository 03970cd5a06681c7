"""An experiment before it has counts: a space, nominal settings, and the apparatus that they pass through."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from ketfit.arrays import Array
from ketfit.measurement.base import Relaid
from ketfit.measurement.detection import Detection, Part
from ketfit.measurement.noise.base import Noise
from ketfit.quantum.space import Space


@dataclass(frozen=True, eq=False)
class Setup:
    """`nominal` holds the settings as they were meant, and how their outcomes were counted.

    `angle_error` is the stated uncertainty of the analysers, in degrees. It moves no mean, and widens intervals.
    """

    space: Space
    nominal: Noise
    parts: tuple[Part, ...] = ()
    angle_error: float = 0.0

    @cached_property
    def detection(self) -> Detection:
        nominal = self.nominal
        start = Detection(
            nominal.measurement,
            self.space.inputs,
            time=nominal.stated_times,
            own_rates=nominal.fixes_totals or nominal.has_hidden_rates,
            background=nominal.background_counts,
        )
        return reduce(lambda detection, part: part.applied(detection), self.parts, start)

    @cached_property
    def noise(self) -> Noise:
        """What the counts really follow. Its measurement has the same rows as the nominal one."""
        return self.detection.noise(self.nominal) if self.parts else self.nominal

    @property
    def error_count(self) -> int:
        """In how many independent directions its calibrated parts may err."""
        return max((part.error_count for part in self.parts), default=0)

    def recalibrated(self, size: float) -> Iterator[Setup]:
        """Moved by `size` standard errors in each of those directions."""
        for direction in range(self.error_count):
            yield replace(self, parts=tuple(part.shifted(direction, size) for part in self.parts))

    def with_part(self, part: Part) -> Setup:
        return replace(self, parts=tuple(sorted((*self.parts, part), key=lambda each: each.stage)))

    def moved(self, rows: Array | slice, to: Relaid) -> Setup:
        parts = tuple(part.moved(rows, to) for part in self.parts)
        return replace(self, nominal=self.nominal.moved(rows, to), parts=parts)
