"""The jackknife: an estimate, and what it becomes when each group of settings is left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.statistics.direct.means import from_scatter
from ketfit.statistics.direct.snapshots import Snapshots
from ketfit.statistics.interval import Spread, Z
from ketfit.statistics.streams import Stream

GROUPS = 48
"""More give the variance more closely, and each costs a table of 4^k numbers."""

_DIGITS = 10**4  # two axes are the same if they agree to so many parts


class Jackknife(NamedTuple):
    value: float
    left_out: Array

    @classmethod
    def of_ratio(cls, values: Array, weights: Array) -> Jackknife:
        """Σ values / Σ weights, with an entry for each group."""
        return cls(float(values.sum() / weights.sum()), (values.sum() - values) / (weights.sum() - weights))

    @property
    def pulls(self) -> Array:
        groups = len(self.left_out)
        return (self.left_out.mean() - self.left_out) * (groups - 1) / groups

    def blended(self, other: Jackknife) -> Jackknife:
        """The blend of two unbiased estimates that scatters least. A share below zero cancels their common noise."""
        apart = self.pulls - other.pulls
        share = float(np.clip(self.pulls @ apart / (apart @ apart or 1), -1, 1))
        return Jackknife(
            self.value + share * (other.value - self.value), self.left_out + share * (other.left_out - self.left_out)
        )

    def spread(self) -> Spread:
        """It reaches further on the side of a long tail, by Cornish and Fisher's first term."""
        pulls = self.pulls
        half = from_scatter(pulls, len(pulls))
        lean = (2 * Z**2 + 1) / 6 * (pulls**3).sum() / (pulls @ pulls or 1)
        return Spread(self.value, self.value - half + min(lean, 0), self.value + half + max(lean, 0))


def shared_numbers(sets: Sequence[Snapshots], qubits: Sequence[int]) -> list[Array]:
    """A number for each setting of each data set. It is the same where two sets have the same axes on `qubits`."""
    if len(sets) == 1:
        return [np.arange(len(sets[0].shots))]
    sizes = np.cumsum([len(each.shots) for each in sets])
    if not all(each.has_axes for each in sets):
        return np.split(np.arange(sizes[-1]), sizes[:-1])
    axes = np.concatenate([each.axes(qubits).reshape(len(each.shots), -1) for each in sets])
    return np.split(unique_rows(np.rint(_DIGITS * (1 + axes)).astype(int))[1], sizes[:-1])


def dealt(numbers: Sequence[Array], seed: int) -> list[Array]:
    """A group for each of some `shared_numbers`, at random."""
    count = max(each.max() for each in numbers) + 1
    groups = Stream.GROUPS.of(seed).permutation(count) % GROUPS
    return [groups[each] for each in numbers]
