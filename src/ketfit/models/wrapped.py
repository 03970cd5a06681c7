"""States made from another: mixed with white noise, or with its qubits in another order."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ketfit.arrays import Array
from ketfit.formats.saved_counts import prefixed
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product, row_places
from ketfit.measurement.qubit import POVM_TABLE
from ketfit.models.state import Reading, State
from ketfit.quantum import metrics
from ketfit.quantum.mps import MPS, white_chain


class Whitened(State):
    """(1 - w) σ + w I/d, for the state σ in `inner`."""

    def __init__(self, inner: State, white: float) -> None:
        self.inner = inner
        self.white = white
        self.dims = inner.dims
        self.kind = inner.kind

    def arrays(self) -> dict[str, Array]:
        return self.inner.arrays() | {"white": np.array(self.white)}

    def fidelity(self, target: Array | MPS) -> Reading:
        if isinstance(target, np.ndarray) and target.ndim == 2:
            return Reading(float(metrics.fidelity(self.matrix, target)))
        own = self.inner.fidelity(target)
        return own._replace(value=self._mixed(own.value, 1 / prod(self.dims)))

    def purity(self) -> Reading:
        return self._purity(self.inner.purity(), len(self.dims))

    def purity_of(self, qubits: Sequence[int]) -> Reading:
        return self._purity(self.inner.purity_of(qubits), len(qubits))

    def expect(self, paulis: str) -> Reading:
        return Reading(self._mixed(self.inner.expect(paulis).value, float(not paulis.strip("I"))))

    def pair_expectations(self, letter: str) -> Array:
        return (1 - self.white) * self.inner.pair_expectations(letter)

    def reduced(self, qubits: Sequence[int]) -> Array:
        own = self.inner.reduced(qubits)
        return self._mixed(own, np.eye(len(own)) / len(own))

    def probabilities(self, measurement: Measurement) -> Array:
        if not isinstance(measurement, Product):
            return measurement.forward(self.matrix)
        white = np.exp(measurement.log_white(measurement.index(np.arange(measurement.rows))))
        return self._mixed(self.inner.probabilities(measurement), white)

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        outcomes = self.inner.sample(bases, rng)
        lost = rng.random(len(bases)) < self.white
        outcomes[lost] = white_chain(len(self.dims)).sample(POVM_TABLE, bases[lost], rng)
        return outcomes

    def _mixed[T: (float, Array)](self, own: T, of_noise: T) -> T:
        return (1 - self.white) * own + self.white * of_noise

    def _purity(self, own: Reading, qubits: int) -> Reading:
        kept = (1 - self.white) ** 2
        return Reading(kept * own.value + (1 - kept) * 0.5**qubits)


class Reordered(State):
    """Place k of `inner` holds the qubit `order[k]`."""

    def __init__(self, inner: State, order: Array) -> None:
        self.inner = inner
        self.order = order
        self.dims = inner.dims
        self.kind = inner.kind
        self._place = np.argsort(order)

    def arrays(self) -> dict[str, Array]:
        """Under other names, so that the file is not taken for a chain of the qubits as they are numbered."""
        return prefixed("ordered", self.inner.arrays()) | {"order": self.order}

    def fidelity(self, target: Array | MPS) -> Reading:
        if isinstance(target, np.ndarray) and target.ndim == 2:
            return Reading(float(metrics.fidelity(self.matrix, target)))
        return self.inner.fidelity((target if isinstance(target, MPS) else MPS.from_ket(target)).reordered(self.order))

    def purity(self) -> Reading:
        return self.inner.purity()

    def purity_of(self, qubits: Sequence[int]) -> Reading:
        return self.inner.purity_of(self._place[list(qubits)].tolist())

    def expect(self, paulis: str) -> Reading:
        return self.inner.expect("".join(paulis[qubit] for qubit in self.order))

    def pair_expectations(self, letter: str) -> Array:
        return self.inner.pair_expectations(letter)[np.ix_(self._place, self._place)]

    def reduced(self, qubits: Sequence[int]) -> Array:
        return self.inner.reduced(self._place[list(qubits)].tolist())

    def probabilities(self, measurement: Measurement) -> Array:
        if not isinstance(measurement, Product):
            return measurement.forward(self.matrix)
        own, place = row_places(
            [measurement.qubits[q] for q in self.order], measurement.index(np.arange(measurement.rows))[:, self.order]
        )
        return self.inner.probabilities(own)[place]

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        return self.inner.sample(bases[:, self.order], rng)[:, self._place]


def order_of(state: State) -> Array:
    """The qubits, in the order in which the model has them."""
    return state.order if isinstance(state, Reordered) else np.arange(len(state.dims))
