"""A few long kets, followed by noise."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.amplitudes import Amplitudes
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Grid, Product
from ketfit.models.state import FactorState, Reading, State
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import MPS


class LowRankState(State):
    """ρ = (1 - ε) A A† + ε (the same with one random qubit depolarised), where ε is `local`."""

    kind = "low-rank"

    def __init__(self, dims: tuple[int, ...], factor: Array, local: float) -> None:
        self.dims = dims
        self.local = local
        self._clean = FactorState(dims, factor)
        self.factor = self._clean.factor

    def arrays(self) -> dict[str, Array]:
        return {"factor": self.factor, "local": np.array(self.local)}

    def fidelity(self, target: Array | MPS) -> Reading:
        return self._noisy.fidelity(target)

    def purity(self) -> Reading:
        return self._noisy.purity()

    def purity_of(self, qubits: Sequence[int]) -> Reading:
        return self.purity() if len(qubits) == len(self.dims) else super().purity_of(qubits)

    def expect(self, paulis: str) -> Reading:
        struck = 1 - paulis.count("I") / len(paulis)
        return Reading((1 - self.local * struck) * self._clean.expect(paulis).value)

    def reduced(self, qubits: Sequence[int]) -> Array:
        clean = self._clean.reduced(qubits)
        rho = clean.copy()
        for place in range(len(qubits)):
            tensor = clean.reshape((2**place, 2, len(clean) >> place + 1) * 2)
            struck = np.einsum("iajkal,bc->ibjkcl", tensor, np.eye(2) / 2).reshape(clean.shape)
            rho += self.local / len(self.dims) * (struck - clean)
        return rho

    def probabilities(self, measurement: Measurement) -> Array:
        """Above ten qubits, a shot with two errors, of which one is in the readout, counts as white noise."""
        by_matrix = self.has_matrix and (isinstance(measurement, Grid) or measurement.bras is None)
        if by_matrix or not isinstance(measurement, Product):
            return measurement.forward(self.matrix)
        table = measurement.index(np.arange(measurement.rows))
        clean, struck = parts(Amplitudes(measurement, table), self.factor)
        return ((1 - self.local) * clean + self.local * struck) * np.exp(measurement.log_white(table))

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        return self._noisy.sample(bases, rng)

    @cached_property
    def _noisy(self) -> FactorState:
        """With a column for each Pauli error. A depolarised qubit has each of I, X, Y and Z alike."""
        qubits = len(self.dims)
        columns = [np.sqrt(1 - 0.75 * self.local) * self.factor]
        for q in range(qubits if self.local else 0):
            errors = PAULIS[1:, None] @ self.factor.reshape(2**q, 2, -1)
            columns += list(np.sqrt(self.local / (4 * qubits)) * errors.reshape(3, *self.factor.shape))
        return FactorState(self.dims, np.hstack(columns))


def parts(amplitudes: Amplitudes, factor: Array, rows: slice = slice(None)) -> Array:
    """The rows' probabilities over white noise's: for A A†, and with one random qubit depolarised. Shape (2, rows)."""
    plain, flipped = amplitudes.with_flips(factor, rows)
    chances = amplitudes.flip_chances(rows)
    no_flip = (1 - chances).prod(axis=0)
    one_flip = no_flip * chances / (1 - chances)
    clean = no_flip * plain + (one_flip * flipped).sum(axis=0) + (1 - no_flip - one_flip.sum(axis=0)).clip(min=0)
    struck = no_flip * (plain + flipped.mean(axis=0)) / 2 + (1 - no_flip)
    return np.array([clean, struck])
