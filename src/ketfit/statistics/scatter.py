"""Random changes to the mean counts, which make the counts scatter beyond shot noise."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.statistics.streams import Stream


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
            changes += rng.standard_normal((count, self.sharing.max() + 1))[:, self.sharing] * direction
        return changes * np.sqrt(self.variance)

    def of_rows(self) -> Array:
        """The variance of each row's mean."""
        return self.variance * sum((direction**2 for direction in self.directions()), np.zeros(len(self.sharing)))

    def of_sum(self, weights: Array) -> float:
        """The variance of Σ weights × means."""
        shifts = (np.bincount(self.sharing, weights * direction) for direction in self.directions())
        return self.variance * sum(float(shift @ shift) for shift in shifts)

    def covariance(self, rows: Array) -> Array:
        """Between the means of each block of `rows`: shape (blocks, m) to (blocks, m, m)."""
        directions = np.stack([direction[rows] for direction in self.directions()], axis=-1)
        sharing = self.sharing[rows]
        return self.variance * (directions @ directions.mT) * (sharing[:, :, None] == sharing[:, None])


def calibration_scatter(data: Counts, rho: Array, seed: int) -> tuple[Scatter, ...]:
    """What the shot noise of a readout calibration leaves unknown of the means. It is the same for all rows."""
    detection = data.setup.detection
    if not detection.is_calibrated:
        return ()
    measurement = data.measurement

    def directions() -> Iterator[Array]:
        probabilities = measurement.forward(rho)
        gains = data.noise.gains(probabilities, data.counts)
        for change in detection.calibration_errors(measurement.to_table(probabilities), Stream.CALIBRATION.of(seed)):
            yield gains * measurement.from_table(change)

    return (Scatter(directions, np.zeros(measurement.rows, np.intp)),)
