"""The angle by which a gate turns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.channels import ascended_unitary

_SAME_PHASE = 1e-6


@dataclass(frozen=True, eq=False)
class RotationAngle:
    """The arc that the eigenvalues of a channel's nearest unitary span: θ for exp(-iθP/2).

    Eigenvalues that are equal in `ideal` count by their mean, so that noise does not widen the arc.
    """

    ideal: Array

    def __call__(self, chois: Array) -> Array:
        """For shape (..., d², d²)."""
        values = np.linalg.eigvals(ascended_unitary(chois, self.ideal))
        centre, ideal = self._arc
        phases = np.sort(np.angle(values / centre), axis=-1)
        if self.is_idle:
            return np.ptp(phases, axis=-1)
        lowest, highest = (np.abs(ideal - end) < _SAME_PHASE for end in (ideal[0], ideal[-1]))
        arc = phases[..., highest].mean(axis=-1) - phases[..., lowest].mean(axis=-1)
        return np.minimum(arc, 2 * np.pi - arc) if self.is_half_turn else arc

    @property
    def is_idle(self) -> bool:
        return bool(np.ptp(self._arc[1]) < _SAME_PHASE)

    @property
    def is_half_turn(self) -> bool:
        """Turns by π + δ and by π - δ then differ only in the sign of their axis."""
        return bool(np.abs(np.abs(self._arc[1]) - np.pi / 2).max() < _SAME_PHASE)

    @cached_property
    def _arc(self) -> tuple[complex, Array]:
        """The middle of the ideal's arc, on the unit circle, and its phases from there."""
        values = np.linalg.eigvals(self.ideal)
        phases = np.sort(np.angle(values))
        gaps = np.diff(phases, append=phases[0] + 2 * np.pi)
        centre = -np.exp(1j * (phases + gaps / 2)[gaps.argmax()])
        return complex(centre), np.sort(np.angle(values / centre))
