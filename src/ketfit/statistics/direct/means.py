"""Means over shots, with errors that take the settings as the random sample."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.statistics.direct.snapshots import Snapshots
from ketfit.statistics.interval import Spread, Z

LEAST_SHOTS = 20
"""Behind a mean, for its normal tail to hold."""

_LEAST_CLUSTERS = 5  # settings, for their scatter to say anything


class Mean(NamedTuple):
    """A `value`, and by how much each shot in `rows` pulls it: the pulls of all shots sum to zero.

    `settings` is how many it rests on, in effect. `unseen` is how far off it could be through outcomes that are too
    rare to have come up, which no scatter shows.
    """

    value: float
    rows: Array
    pulls: Array
    settings: float
    unseen: float

    @classmethod
    def ratio(cls, snapshots: Snapshots, rows: Array, values: Array, weights: Array, span: float) -> Mean:
        """Σ values / Σ weights over the shots. One rare shot could differ from the rest by `span` times its weight."""
        counts = snapshots.counts[rows]
        total = counts @ weights
        value = float(counts @ values / total)
        of_settings = np.bincount(snapshots.setting[rows], counts * weights)
        unseen = Z**2 * span * (counts @ weights**2) / total**2  # as in Wilson's interval for no failure at all
        return cls(value, rows, (values - value * weights) / total, total**2 / (of_settings @ of_settings), unseen)

    @classmethod
    def of_sum(cls, snapshots: Snapshots, coefficients: Sequence[float], terms: Sequence[Mean]) -> Mean:
        """Terms that share shots have correlated errors, which their pulls carry."""
        pulls = np.zeros(len(snapshots.counts))
        for coefficient, term in zip(coefficients, terms, strict=True):
            pulls[term.rows] += coefficient * term.pulls
        rows = np.flatnonzero(pulls != 0)
        value = float(np.dot(coefficients, [term.value for term in terms]))
        unseen = float(np.linalg.norm(np.multiply(coefficients, [term.unseen for term in terms])))
        return cls(value, rows, pulls[rows], min(term.settings for term in terms), unseen)

    def spread(self, snapshots: Snapshots) -> Spread:
        """From the scatter between settings, or from shot noise where that is larger."""
        counts = snapshots.counts[self.rows]
        squares = counts * self.pulls**2
        variance = squares.sum()
        half = max(Z * sqrt(variance), self.unseen)
        if self.settings >= _LEAST_CLUSTERS:
            of_settings = np.bincount(snapshots.setting[self.rows], counts * self.pulls)
            half = max(half, from_scatter(of_settings, self.settings))
        lean = Z**2 / 2 * (squares @ self.pulls) / (variance or 1)  # towards the rarer outcomes, as Wilson's does
        centre = self.value + float(np.clip(lean, -half / 2, half / 2))
        return Spread(self.value, centre - half, centre + half)


def from_scatter(pulls: Array, units: float) -> float:
    """The half-width of a 95% interval, from the `pulls` of independent units that in effect number `units`."""
    freedom = units - 1
    student = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)  # Fisher's series
    return student * sqrt(pulls @ pulls * units / freedom)
