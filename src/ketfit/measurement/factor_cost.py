"""The likelihood of a state that is given as a factor, ρ ∝ A A†, which may be far smaller than ρ."""

from collections.abc import Callable
from math import prod

import numpy as np

from ketfit.arrays import Array, gram
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product
from ketfit.measurement.split_rows import SplitRows

Cost = Callable[[Array], tuple[Array, Array]]
_FLOOR = 1e-100  # keeps the logarithm finite at a model's exact zeros
# Rough costs, which decide between two routes to the same number.
_CALL_OVERHEAD = 3000  # of the calls to NumPy
_ROW_OVERHEAD = 8  # of gathering a row
_PRODUCT_SPEED = 16  # how much faster a matrix product runs than a gather
_MATRIX_PASSES = 5  # over the d × d matrix


class FactorCost:
    """ln Tr(H A A†) - Σ f_k ln Tr(E_k A A†), which is -L/N up to a constant; see `StateLikelihood`.

    Calling it with factors (batch, d, rank) gives the costs, and gradients ∂/∂Re A + i ∂/∂Im A.
    """

    def __init__(
        self, measurement: Measurement, counts: Array, coverage: Array | None, by_amplitudes: bool = False
    ) -> None:
        self._measurement = measurement
        self._coverage = coverage
        self._frequencies = counts / counts.sum(dtype=float)
        self._amplitudes = None
        if by_amplitudes:
            seen = np.flatnonzero(counts)
            self._amplitudes = amplitude_map(measurement, seen)
            self._frequencies = self._frequencies[seen]

    def __call__(self, factor: Array) -> tuple[Array, Array]:
        norm = np.linalg.norm(factor, axis=(1, 2), keepdims=True)
        unit = factor / norm
        logs = np.zeros(len(factor))

        def ratios(probabilities: Array, rows: slice) -> Array:
            probabilities.clip(_FLOOR, np.inf, out=probabilities)
            logs[:] += np.log(probabilities) @ self._frequencies[rows]
            return np.divide(self._frequencies[rows], probabilities, out=probabilities)

        if self._amplitudes is not None:
            amplitudes = self._amplitudes.apply(unit.mT)
            weights = ratios((np.abs(amplitudes) ** 2).sum(axis=1), slice(None))
            pull = self._amplitudes.adjoint(weights[:, None] * amplitudes).mT
        else:
            rho = gram(unit)
            pull = self._measurement.sweep(rho, ratios) @ unit
            if self._coverage is not None:
                rate = np.vecdot(self._coverage, rho).real.sum(axis=1)
                logs -= np.log(rate)
                pull -= self._coverage @ unit / rate[:, None, None]
        along = np.vecdot(unit, pull).real.sum(axis=1)[:, None, None]
        return -logs, 2 * (along * unit - pull) / norm


def amplitude_map(measurement: Measurement, rows: Array) -> SplitRows:
    """From a ket to its amplitude in each of `rows`, for a measurement that has `bras`."""
    assert isinstance(measurement, Product) and measurement.bras is not None
    return SplitRows(measurement.bras, measurement.index(rows))


def amplitudes_are_faster(measurement: Measurement, seen: int, rank: int) -> bool:
    """Whether to work out the amplitude of each of `seen` rows, and never form the d × d matrix.

    Both costs are in units of one row of a grid.
    """
    bras = measurement.bras
    if bras is None:
        return False
    dimension = measurement.dimension
    left_halves = min(seen, 6 ** ((len(bras) + 1) // 2))
    each_row = _ROW_OVERHEAD + 2 ** (len(bras) // 2)
    by_amplitudes = rank * (_CALL_OVERHEAD + seen * each_row + left_halves * dimension // _PRODUCT_SPEED)
    by_matrix = min(prod(map(len, bras)), seen * dimension) + _MATRIX_PASSES * dimension**2
    return by_amplitudes < by_matrix
