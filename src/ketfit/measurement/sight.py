"""What one qubit's outcomes say about its Bloch vector, with readout error undone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.qubit import QubitEffects

ALONG = 1e-5
"""An axis lies along a direction if it is nearer than this. Single precision leaves less."""


@dataclass(frozen=True, eq=False)
class Sight:
    """What one qubit's settings see of its Bloch vector r.

    A setting sees Π r, for a projector Π. Each of its effects has a vector whose mean over the outcomes is Π r.
    """

    qubit: QubitEffects

    @cached_property
    def vectors(self) -> Array:
        """Shape (effects, 3)."""
        born = self.qubit.born
        if self.has_axes:
            signed = born[:, 1:]  # ± half the contrast times the axis
            other_weight = 1 - born[:, :1]
            return signed * other_weight / np.vecdot(signed, signed)[:, None]
        parts = np.split(born, self.qubit.first[1:].astype(int))
        return np.concatenate([np.linalg.pinv(part.T, rtol=1e-9)[:, 1:] for part in parts])

    @cached_property
    def projectors(self) -> Array:
        """Π for each effect's setting, shape (effects, 3, 3)."""
        return self.qubit.per_setting(self.vectors[:, :, None] * self.qubit.born[:, None, 1:])[self.qubit.setting]

    @cached_property
    def has_axes(self) -> bool:
        """Whether every setting has two outcomes."""
        return set(self.qubit.sizes) == {2}

    @cached_property
    def axes(self) -> Array:
        """If it `has_axes`: the unit vector of the outcome 0 in each effect's setting, shape (effects, 3)."""
        firsts = self.vectors[self.qubit.first][self.qubit.setting]
        return firsts / np.linalg.norm(firsts, axis=1, keepdims=True)

    @cached_property
    def spins(self) -> Array:
        """Each effect's vector along its axis: ±1 with no readout error."""
        return np.vecdot(self.vectors, self.axes)

    def of_operators(self, operators: Array) -> tuple[Array, Array]:
        """For Pauli coefficients (4, k): whether each effect's setting measures each operator, and its value."""
        covers = np.abs(self.projectors @ operators[1:] - operators[1:]).max(axis=1) < ALONG
        return covers, covers * (operators[0] + self.vectors @ operators[1:])
