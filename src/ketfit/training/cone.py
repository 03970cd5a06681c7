"""Interior-point steps that keep Hermitian matrices positive (primal-dual, in the direction of Helmberg et al.).

The cost gets the barrier -μ ln det X, and μ falls towards zero. Each X has a dual matrix Z, which tends to μ X⁻¹.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.quantum.hermitian import packed, packed_sandwich
from ketfit.quantum.metrics import expectation, hermitian_part

_TO_THE_EDGE = 0.95  # the share of the way to a zero eigenvalue that one step may go


@dataclass(frozen=True, eq=False)
class Cone:
    """Positive matrices X and their duals Z, each of shape (..., m, m)."""

    matrices: Array
    duals: Array

    @classmethod
    def centred(cls, matrices: Array, barrier: Array | float) -> Cone:
        return cls(matrices, barrier * hermitian_part(np.linalg.inv(matrices)))

    @cached_property
    def inverses(self) -> Array:
        return hermitian_part(np.linalg.inv(self.matrices))

    @property
    def gaps(self) -> Array:
        """Tr(XZ): about how much of the cost each barrier holds back."""
        return expectation(self.matrices, self.duals)

    @property
    def slope(self) -> Array:
        """That of -ln det X, in packed coordinates."""
        return -packed(self.inverses)

    @property
    def curvature(self) -> Array:
        """That of the barrier, with Z in place of one μ X⁻¹, shape (..., m², m²)."""
        return packed_sandwich(self.duals, self.inverses)

    def dual_step(self, step: Array, barrier: Array | float) -> Array:
        """The change in Z that goes with a `step` in X."""
        return barrier * self.inverses - self.duals - hermitian_part(self.duals @ step @ self.inverses)

    def moved(self, step: Array, share: float, barrier: float) -> Cone:
        """By a `share` of `step`. Each dual goes as far as it can."""
        dual_step = self.dual_step(step, barrier)
        duals = self.duals + safe_share(self.duals, dual_step)[..., None, None] * dual_step
        return Cone(self.matrices + share * step, duals)


def safe_share(matrices: Array, step: Array) -> Array:
    """How much of `step` each of the positive `matrices` can take, up to 1."""
    whitening = np.linalg.inv(np.linalg.cholesky(matrices))
    steepest = -np.linalg.eigvalsh(whitening @ step @ dagger(whitening))[..., 0]
    return _TO_THE_EDGE / np.maximum(steepest, _TO_THE_EDGE)
