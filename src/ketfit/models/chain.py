"""A fitted matrix product state. Its quantities are exact, at a cost linear in the number of qubits."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from ketfit.arrays import Array, complex_log
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Grid, Product
from ketfit.measurement.qubit import POVM_TABLE
from ketfit.models.state import Reading, State
from ketfit.quantum import metrics
from ketfit.quantum.conventions import PAULI_LETTERS, PAULIS
from ketfit.quantum.mps import MPS, Chain
from ketfit.quantum.stabilisers import StabiliserState

_LARGEST_TARGET_BOND = 64  # beyond it, a stabiliser target's fidelity is a mean over
_STABILISERS = 300  # so many random stabilisers


class ChainState(State):
    kind = "chain"

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.dims = (2,) * len(chain)

    def arrays(self) -> dict[str, Array]:
        return self.chain.arrays()

    def fidelity(self, target: Array | MPS) -> Reading:
        if isinstance(target, StabiliserState) and target.bond > _LARGEST_TARGET_BOND:
            drawn = target.random_stabilisers(_STABILISERS, np.random.default_rng(0))
            values = np.array([sign * self.expect(letters).value for sign, letters in drawn])
            return Reading(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))
        if isinstance(target, MPS):
            return Reading(self.chain.overlap(target))
        if target.ndim == 1 and len(self.dims) > DENSE_QUBITS:
            return Reading(self.chain.overlap(MPS.from_ket(target)))
        return Reading(float(metrics.fidelity(self.matrix, target)))

    def log_amplitudes(self, bits: Array) -> Array:
        is_pure = isinstance(self.chain, MPS)
        return complex_log(cast(MPS, self.chain).amplitudes(bits)) if is_pure else super().log_amplitudes(bits)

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
        if not isinstance(measurement, Product) or (self.has_matrix and isinstance(measurement, Grid)):
            return measurement.forward(self.matrix)
        return np.exp(exact_log_probabilities(self.chain, measurement, measurement.index(np.arange(measurement.rows))))

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        return self.chain.sample(POVM_TABLE, bases, rng)


def exact_log_probabilities(chain: Chain, product: Product, table: Array) -> Array:
    """Of the rows in `table`, whose entries pick each qubit's effect."""
    if isinstance(chain, MPS) and product.bras is not None:
        return chain.log_probabilities_of_bras(product.bras, table)
    return chain.log_probabilities([qubit.effects for qubit in product.qubits], table).real
