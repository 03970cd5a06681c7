"""Linear inversion of a channel, plain and projected."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, from_spectrum
from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.dense.linear import Linear, invert
from ketfit.estimators.gates.channel import ChannelMethod
from ketfit.models.state import MatrixState
from ketfit.quantum.channels import keeping_trace, trace_output
from ketfit.quantum.metrics import nearest_state
from ketfit.training.trainer import Progress

_MOST_STEPS = 2000  # some tens do
_SETTLED = 1e-10  # what Tr_out may lack of I / d


@dataclass(frozen=True)
class ChannelLinear(ChannelMethod):
    """The least-squares Choi matrix, with Tr_out J = I unless it is `lossy`. Negative eigenvalues are kept."""

    name = "linear"

    def refusal(self, data: Counts) -> str | None:
        return Linear().refusal(self.as_fitted(data))

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        return Solution(MatrixState(data.factors, self._inverted(data)))

    def _inverted(self, data: Counts) -> Array:
        state = invert(self.as_fitted(data))
        white = np.eye(len(state)) / len(state)
        return state if self.lossy else white + keeping_trace(state - white, data.space.input_size)


@dataclass(frozen=True)
class ChannelProjected(ChannelLinear):
    """The channel nearest to the linear estimate, in the Frobenius norm of their Choi matrices."""

    name = "projected"

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        linear = self._inverted(data)
        if self.lossy:
            return Solution(MatrixState(data.factors, nearest_state(linear)))
        nearest = _nearest_channel(linear, data.space.input_size)
        return Solution(MatrixState(data.factors, data.likelihood.state(nearest[None])[0]))


def _nearest_channel(state: Array, size: int) -> Array:
    """The positive part of state + Λ ⊗ I, for the Λ that gives Tr_out = I / d. Λ is found by Barzilai-Borwein steps."""
    outputs = len(state) // size
    multiplier = np.zeros((size, size), complex)
    step = before = multiplier
    for _ in range(_MOST_STEPS):
        values, vectors = np.linalg.eigh(state + np.kron(multiplier, np.eye(outputs)))
        positive = from_spectrum(values.clip(min=0), vectors)
        lacking = np.eye(size) / size - trace_output(positive, size)
        if np.abs(lacking).max() < _SETTLED:
            break
        change = before - lacking
        curvature = np.vdot(step, change).real
        length = curvature / np.vdot(change, change).real if curvature > 0 else 1 / outputs
        step = length * lacking
        multiplier = multiplier + step
        before = lacking
    return positive
