"""Effects of rank one, kept as their kets."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.devices import compiled, on_host
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement, Weigh
from ketfit.measurement.matrices import FAINT, Matrices, numbered_label
from ketfit.quantum.conventions import projector

_BLOCK_ENTRIES = 2**16  # of the kets: a block stays in the processor's cache, and is worth more than one thread


class Kets(Measurement):
    """Row k has the effect |v⟩⟨v| for v = `kets[k]`. Without `setting`, each row is a setting of its own."""

    def __init__(self, kets: Array, dims: tuple[int, ...], setting: Array | None = None) -> None:
        self.kets = frozen(np.ascontiguousarray(kets, complex))
        self.dims = dims
        self.rows = len(kets)
        self._setting = setting

    @cached_property
    def setting(self) -> Array:
        return np.arange(self.rows) if self._setting is None else self._setting

    @property
    def has_single_precision(self) -> bool:
        return True

    @property
    def has_dear_rows(self) -> bool:
        return True

    @property
    def workspace(self) -> int:
        return 32 * self.rows

    def matrices(self) -> Array:
        require_memory(32 * self.rows * self.dimension**2, f"{self.rows:,} projectors as whole matrices")
        return projector(self.kets)

    def label(self, row: int, inputs: int, together: bool) -> tuple[str, str]:
        return numbered_label(self.setting, row, together)

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, {"kets": self.kets} | ({} if self._setting is None else {"settings": self._setting})

    def blurred(self, shares: Sequence[float]) -> Measurement:
        return Matrices(self.matrices(), self.dims, self._setting).blurred(shares) if any(shares) else self

    def rescaled(self) -> Measurement:
        lengths = np.linalg.norm(self.kets, axis=1, keepdims=True)
        return Kets(self.kets / lengths, self.dims) if lengths.min() ** 2 < FAINT else self

    def forward(self, rho: Array) -> Array:
        kets = self._like(rho)
        if not on_host(rho):
            return _forward(rho, kets)
        rho = rho.astype(kets.dtype, copy=False)
        return np.concatenate([_forward(rho, kets[rows]) for rows in self._blocks], axis=-1)

    def adjoint(self, weights: Array) -> Array:
        kets = self._like(weights)
        if not on_host(weights):
            return _adjoint(weights, kets)
        return np.sum([_adjoint(weights[..., rows], kets[rows]) for rows in self._blocks], axis=0)

    def sweep(self, rho: Array, weigh: Weigh) -> Array:
        if not on_host(rho):
            return super().sweep(rho, weigh)
        kets = self._like(rho)
        total = np.zeros(rho.shape, kets.dtype)
        for rows in self._blocks:
            total += _adjoint(weigh(_forward(rho, kets[rows]), rows), kets[rows])
        return total

    def _like(self, values: Array) -> Array:
        """The kets, in the precision of `values`."""
        return self._single if values.dtype in (np.float32, np.complex64) else self.kets

    @cached_property
    def _single(self) -> Array:
        return frozen(self.kets.astype(np.complex64))

    @cached_property
    def _blocks(self) -> list[slice]:
        size = max(self.dimension, _BLOCK_ENTRIES // self.dimension)
        return [slice(start, start + size) for start in range(0, self.rows, size)]


@compiled
def _forward(rho: Array, kets: Array) -> Array:
    """Re ⟨v|ρ|v⟩, as the real dot product of v and ρv as they lie in memory."""
    real = kets.real.dtype
    return rho.__array_namespace__().vecdot(kets.view(real), (kets @ rho.mT).view(real))


@compiled
def _adjoint(weights: Array, kets: Array) -> Array:
    """Σ w |v⟩⟨v|, from real products of the interleaved real and imaginary parts."""
    parts = kets.view(kets.real.dtype)
    products = parts.T @ (weights[..., None] * parts)
    real = products[..., ::2, ::2] + products[..., 1::2, 1::2]
    imaginary = products[..., 1::2, ::2] - products[..., ::2, 1::2]
    return real + 1j * imaginary
