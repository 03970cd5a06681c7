"""Random changes to the mean counts, which make the counts scatter beyond shot noise."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.statistics.streams import Stream

_SMALL_STEP = 1e-3  # of a standard error, over which the means change linearly
_KEPT_ENTRIES = 2**24  # of all directions together, up to which they are made only once


@dataclass(frozen=True, eq=False)
class Scatter:
    """The means change by Σ z u over the `directions` u, of shape (rows,), with Gaussian z of this `variance`.

    Rows with the same number in `sharing` have the same z. Directions are made anew for each use, since those of a
    large table would not fit in memory together.
    """

    directions: Callable[[], Iterable[Array]]
    sharing: Array
    variance: float = 1.0

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Shape (count, rows)."""
        changes = np.zeros((count, len(self.sharing)))
        for direction in self.directions():
            sizes = rng.standard_normal((count, self.sharing.max() + 1))
            changes += (sizes if self._is_common else sizes[:, self.sharing]) * direction
        return changes * np.sqrt(self.variance)

    def of_rows(self) -> Array:
        """The variance of each row's mean."""
        return self.variance * sum((direction**2 for direction in self.directions()), np.zeros(len(self.sharing)))

    def of_sum(self, weights: Array) -> float:
        """The variance of Σ weights × means."""
        if self._is_common:
            return self.variance * sum(float(weights @ direction) ** 2 for direction in self.directions())
        shifts = (np.bincount(self.sharing, weights * direction) for direction in self.directions())
        return self.variance * sum(float(shift @ shift) for shift in shifts)

    def covariance(self, rows: Array) -> Array:
        """Between the means of each block of `rows`: shape (blocks, m) to (blocks, m, m)."""
        directions = np.stack([direction[rows] for direction in self.directions()], axis=-1)
        sharing = self.sharing[rows]
        return self.variance * (directions @ directions.mT) * (sharing[:, :, None] == sharing[:, None])

    @cached_property
    def _is_common(self) -> bool:
        return not self.sharing.any()


def calibration_scatter(data: Counts, rho: Array, seed: int) -> tuple[Scatter, ...]:
    """What the errors of calibrations leave unknown of the means. They are the same for all rows."""
    setup = data.setup
    measurement = data.measurement

    def of_readout() -> Iterator[Array]:
        probabilities = measurement.forward(rho)
        gains = data.noise.gains(probabilities, data.counts)
        table = measurement.to_table(probabilities)
        for change in setup.detection.calibration_errors(table, Stream.CALIBRATION.of(seed)):
            yield gains * measurement.from_table(change)

    def of_parts() -> Iterator[Array]:
        here = data.noise.smooth_means(measurement.forward(rho), data.counts)
        for other in setup.recalibrated(_SMALL_STEP):
            there = other.noise.smooth_means(other.noise.measurement.forward(rho), data.counts)
            yield (there - here) / _SMALL_STEP

    sources: list[Callable[[], Iterable[Array]]] = [of_readout] if setup.detection.is_calibrated else []
    if setup.error_count:
        is_small = setup.error_count * measurement.rows <= _KEPT_ENTRIES
        sources.append(cache(lambda: list(of_parts())) if is_small else of_parts)
    return tuple(Scatter(directions, np.zeros(measurement.rows, np.intp)) for directions in sources)
