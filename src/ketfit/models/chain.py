"""A fitted matrix product state. Its quantities are exact, at a cost linear in the number of qubits."""

from collections.abc import Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import POVM_TABLE
from ketfit.models.state import Reading, State
from ketfit.quantum import metrics
from ketfit.quantum.conventions import PAULI_LETTERS, PAULIS
from ketfit.quantum.mps import MPS, Chain


class ChainState(State):
    kind = "chain"

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.dims = (2,) * len(chain)

    def arrays(self) -> dict[str, Array]:
        return self.chain.arrays()

    def fidelity(self, target: Array | MPS) -> Reading:
        if isinstance(target, MPS):
            return Reading(self.chain.overlap(target))
        if target.ndim == 1 and len(self.dims) > DENSE_QUBITS:
            return Reading(self.chain.overlap(MPS.from_ket(target)))
        return Reading(float(metrics.fidelity(self.matrix, target)))

    def purity(self) -> Reading:
        return Reading(self.chain.overlap(self.chain))

    def purity_of(self, qubits: Sequence[int]) -> Reading:
        return Reading(self.chain.overlap(self.chain, qubits))

    def expect(self, paulis: str) -> Reading:
        operators = [PAULIS[PAULI_LETTERS.index(letter)] for letter in paulis]
        return Reading(self.chain.expectation(operators).real)

    def pair_expectations(self, letter: str) -> Array:
        return self.chain.pair_expectations(PAULIS[PAULI_LETTERS.index(letter)])

    def reduced(self, qubits: Sequence[int]) -> Array:
        return self.chain.reduced(qubits)

    def probabilities(self, measurement: Measurement) -> Array:
        if not isinstance(measurement, Product) or len(self.dims) <= DENSE_QUBITS:
            return measurement.forward(self.matrix)
        effects = [qubit.effects for qubit in measurement.qubits]
        table = measurement.index(np.arange(measurement.rows))
        return np.exp(self.chain.log_probabilities(effects, table).real)

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        return self.chain.sample(POVM_TABLE, bases, rng)
