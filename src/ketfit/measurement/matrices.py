"""Effects given as whole matrices: joint measurements and qudits."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ketfit.arrays import Array, frozen, trace
from ketfit.devices import compiled
from ketfit.measurement.base import Measurement
from ketfit.quantum.metrics import depolarised

FAINT = 1e-4  # the trace below which the likelihood's floor on probabilities would start to matter


class Matrices(Measurement):
    """`effects` has shape (rows, d, d). Without `setting`, each row is a setting of its own."""

    def __init__(self, effects: Array, dims: tuple[int, ...], setting: Array | None = None) -> None:
        self.effects = np.ascontiguousarray(effects, complex)
        self.dims = dims
        self.rows = len(effects)
        self._setting = np.arange(self.rows) if setting is None else setting
        # For Hermitian matrices Tr(Eρ) is the real dot product of the two arrays as they lie in memory.
        self._design = frozen(self.effects.reshape(self.rows, -1).view(float))

    @property
    def setting(self) -> Array:
        return self._setting

    @property
    def has_dear_rows(self) -> bool:
        return True

    @property
    def workspace(self) -> int:
        return 32 * self.rows

    def matrices(self) -> Array:
        return self.effects

    def label(self, row: int, inputs: int, together: bool) -> tuple[str, str]:
        return numbered_label(self.setting, row, together)

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, {"effects": self.effects, "settings": self.setting}

    @property
    def batch_key(self) -> Hashable:
        return self.effects.tobytes(), self.setting.tobytes()

    def blurred(self, shares: Sequence[float]) -> Measurement:
        return Matrices(depolarised(self.effects, self.dims, shares), self.dims, self.setting)

    def rescaled(self) -> Measurement:
        sizes = trace(self.effects)
        return Matrices(self.effects / sizes[:, None, None], self.dims) if sizes.min() < FAINT else self

    def forward(self, rho: Array) -> Array:
        return _forward(rho, self._design)

    def adjoint(self, weights: Array) -> Array:
        return _adjoint(weights, self._design, self.effects.shape[1])


def numbered_label(setting: Array, row: int, together: bool) -> tuple[str, str]:
    return (f"group {setting[row]}", f"row {row}") if together else (f"row {row}", "")


@compiled
def _forward(rho: Array, design: Array) -> Array:
    return rho.astype(complex, copy=False).ravel().view(float).reshape(*rho.shape[:-2], -1) @ design.T


@compiled
def _adjoint(weights: Array, design: Array, size: int) -> Array:
    return (weights @ design).view(complex).reshape(*weights.shape[:-1], size, size)
