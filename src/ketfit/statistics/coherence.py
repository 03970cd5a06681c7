"""How much of a gate's infidelity a unitary correction would remove, once shot noise is allowed for.

The fitted share is a squared length. Noise adds its own square, which is taken off.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.quantum import channels
from ketfit.quantum.conventions import projector
from ketfit.quantum.metrics import expectation
from ketfit.statistics.goodness import upper_tail
from ketfit.statistics.interval import Interval, Z

_WITHIN = 1e-7  # of a unitary's entries: far less than any noise moves them
_SEEN_BELOW = 0.002  # a nominal chance. The tail is known only roughly, and this lets about 1% of gates through
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Coherence:
    """`state` is a Choi matrix over d, and `errors` are draws of its error. `target` is a unitary's unit Choi ket."""

    state: Array
    target: Array
    errors: Array

    @cached_property
    def unitary(self) -> Array:
        return channels.nearest_unitary(self.state)

    @cached_property
    def best(self) -> Array:
        """The projector on the Choi ket of the nearest unitary."""
        return _choi_state(self.unitary)

    @cached_property
    def observable(self) -> Array:
        return self.best - projector(self.target)

    @cached_property
    def bias(self) -> float:
        """What noise alone lets a unitary gain."""
        drawn = self.state + self.errors
        gains = expectation(drawn, _choi_state(channels.ascended_unitary(drawn, self.unitary, _WITHIN)) - self.best)
        return max(float(gains.mean()), _TINY)

    def interval(self, along: Interval) -> Interval:
        """`along` is that of `observable`, whose width shows the error along the fitted rotation.

        A true share c is fitted as c + bias, with the variance 4 c σ² + 2 bias² / directions.
        """
        seen = max(float(expectation(self.state, self.observable)), _TINY)
        sigma_squared = (along.width / (2 * Z)) ** 2 / (4 * seen)
        directions = self._directions
        floor = 2 * self.bias**2 / directions * (1 + 1 / len(self.errors))
        excess = seen - self.bias
        middle = max(excess, 0) + 2 * Z**2 * sigma_squared
        half = Z * sqrt(4 * max(excess, 0) * sigma_squared + 4 * Z**2 * sigma_squared**2 + floor)
        # In units that make it a χ² variable.
        unit = floor / (2 * self.bias)
        is_seen = upper_tail(seen / unit, self.bias / unit, floor / unit**2) < _SEEN_BELOW and middle > half
        return along._replace(
            value=excess * is_seen, low=(middle - half) * is_seen, high=middle + half, systematic=None
        )

    @cached_property
    def _directions(self) -> float:
        """(Tr Σ)² / Tr Σ² for the covariance Σ of the rotation: its components, if all are known equally well."""
        size = len(self.unitary)
        pulls = (
            dagger(self.unitary) @ np.matvec(self.errors, channels.choi_ket(self.unitary)).reshape(-1, size, size).mT
        )
        turns = (pulls - dagger(pulls)).reshape(len(pulls), -1)
        overlaps = (turns @ turns.conj().T).real
        cross = (overlaps**2).sum() - (overlaps.diagonal() ** 2).sum()
        pairs = len(turns) * (len(turns) - 1)
        return float(np.clip(overlaps.diagonal().mean() ** 2 * pairs / max(cross, _TINY**2), 1, size**2 - 1))


def _choi_state(unitary: Array) -> Array:
    return projector(channels.choi_ket(unitary)) / unitary.shape[-1]
