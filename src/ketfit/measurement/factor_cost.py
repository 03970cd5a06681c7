"""The likelihood of a state that is given as a factor, ρ ∝ A A†, which may be far smaller than ρ."""

from collections.abc import Callable
from math import prod

import numpy as np

from ketfit.arrays import Array, gram
from ketfit.measurement.base import Measurement
from ketfit.measurement.likelihood import Likelihood
from ketfit.measurement.product import Product
from ketfit.measurement.split_rows import SplitRows

Cost = Callable[[Array], tuple[Array, Array]]
_FLOOR = 1e-100


class FactorCost:
    """ln Tr(H A A†) - Σ f_k ln Tr(E_k A A†), which is -L/N up to a constant; see `Likelihood`.

    Calling it with factors (batch, d, rank) gives the costs, and gradients ∂/∂Re A + i ∂/∂Im A.
    """

    def __init__(self, measurement: Measurement, counts: Array, coverage: Array | None, by_amplitudes: bool) -> None:
        self._measurement = measurement
        self._coverage = coverage
        self._amplitudes = None
        self._frequencies = counts / counts.sum(dtype=float)
        if by_amplitudes:
            assert isinstance(measurement, Product)
            seen = np.flatnonzero(counts)
            bras = [np.asarray(qubit.bras) for qubit in measurement.qubits]
            table = measurement.index(seen)
            self._amplitudes = SplitRows(bras, table)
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


def cost_by_matrices(likelihood: Likelihood) -> Cost:
    """The cost of factors by way of their d × d matrices, for any likelihood of a state."""
    if likelihood.counting is None:
        return FactorCost(likelihood.measurement, likelihood.counts[0], likelihood.coverage, by_amplitudes=False)

    def cost(factor: Array) -> tuple[Array, Array]:
        rho = gram(factor)
        return -likelihood.log_likelihood(rho) / likelihood.total, -2 * likelihood.counted_pull(rho) @ factor

    return cost


def amplitudes_are_faster(measurement: Measurement, seen: int, rank: int) -> bool:
    """Whether to work out the amplitude of each of `seen` rows, and never form the d × d matrix."""
    if not isinstance(measurement, Product) or any(qubit.bras is None for qubit in measurement.qubits):
        return False
    qubits = len(measurement.dims)
    dimension = measurement.dimension
    by_rows = rank * (3000 + seen * (8 + 2 ** (qubits // 2)) + min(seen, 6 ** ((qubits + 1) // 2)) * dimension // 16)
    return by_rows < min(prod(measurement.shape), seen * dimension) + 5 * dimension**2
