"""Linear inversion, plain and projected."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.counts import Counts
from ketfit.data.pieces import linear_estimates
from ketfit.estimators.base import Method, Solution, require_dense_memory
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import hermitian_part, nearest_state
from ketfit.training.trainer import Progress

_MOST_ROUNDS = 200  # each shrinks the error by about the spread of the efficiencies
_SETTLED = 1e-11  # a change in ρ that is rounding
_NO_RATE = 1e-9  # a trace this far below the entries is zero


@dataclass(frozen=True)
class Linear(Method):
    """The least-squares solution of Tr(E_k ρ) ∝ frequency_k, scaled to unit trace.

    Every measured row has the same weight. Negative eigenvalues are kept.

    >>> import ketfit as kf
    >>> kf.fit_state(kf.Counts.from_pauli([[60, 40], [50, 50], [100, 0]]), kf.Linear()).physical
    False
    """

    name = "linear"

    def refusal(self, data: Counts) -> str | None:
        if data.noise.fixes_totals:
            return None
        require_dense_memory(data, matrices=10, tables=2)
        matrix = _unscaled(data)
        if trace(matrix) > _NO_RATE * abs(matrix).max():
            return None
        return "linear inversion finds no positive source rate in these counts; use the method mle"

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        return Solution(MatrixState(data.factors, invert(data)))


@dataclass(frozen=True)
class Projected(Linear):
    """The density matrix nearest to the linear estimate, in the Frobenius norm.

    >>> import ketfit as kf
    >>> kf.fit_state(kf.Counts.from_pauli([[60, 40], [50, 50], [100, 0]]), kf.Projected()).physical
    True
    """

    name = "projected"

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        return Solution(MatrixState(data.factors, nearest_state(invert(data))))


def invert(data: Counts) -> Array:
    require_dense_memory(data, matrices=10, tables=2)
    if not data.noise.has_hidden_rates:
        return _invert(data)
    rho = np.eye(data.measurement.dimension) / data.measurement.dimension
    for _ in range(_MOST_ROUNDS):  # each setting's rate follows from the state, and the state from the rates
        previous = rho
        rho = _invert(data.at_rates_of(rho))
        if np.abs(rho - previous).max() < _SETTLED:
            break
    return rho


def _invert(data: Counts) -> Array:
    matrix = _unscaled(data)
    return matrix / trace(matrix)


def _unscaled(data: Counts) -> Array:
    """Its trace is the source rate."""
    return hermitian_part(linear_estimates(data.tabulated, data.tabulated.counts))
