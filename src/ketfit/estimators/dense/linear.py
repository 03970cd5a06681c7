"""Linear inversion, plain and projected."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.estimators.base import Method, Solution, require_dense_memory
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import hermitian_part, nearest_state
from ketfit.training.trainer import Progress


@dataclass(frozen=True)
class Linear(Method):
    """The least-squares solution of Tr(E_k ρ) ∝ frequency_k, scaled to unit trace.

    Every measured row has the same weight. Negative eigenvalues are kept.
    """

    name = "linear"

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        return Solution(MatrixState(data.dims, invert(data)))


@dataclass(frozen=True)
class Projected(Method):
    """The density matrix nearest to the linear estimate, in the Frobenius norm."""

    name = "projected"

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        return Solution(MatrixState(data.dims, nearest_state(invert(data))))


def invert(data: Counts) -> Array:
    require_dense_memory(data, matrices=10, tables=2)
    if not data.own_rates:
        return _invert(data)
    rho = np.eye(data.measurement.dimension) / data.measurement.dimension
    for _ in range(200):  # each setting's rate follows from the state, and the state from the rates
        previous = rho
        rho = _invert(data.at_rates_of(rho))
        if np.abs(rho - previous).max() < 1e-11:
            break
    return rho


def _invert(data: Counts) -> Array:
    matrix = hermitian_part(data.frame.dual.adjoint(data.tabulated.frequencies()))
    if not trace(matrix) > 1e-9 * abs(matrix).max():
        raise DataError("linear inversion finds no positive source rate in these counts; use the method mle")
    return matrix / trace(matrix)
