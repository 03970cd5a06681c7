"""What a fit holds: something that predicts probabilities. Here, the kinds small enough to write down."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from ketfit.arrays import Array, complex_log, dagger, frozen, gram
from ketfit.errors import DataError
from ketfit.limits import DENSE_QUBITS, require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.factor_cost import amplitude_map, amplitudes_are_faster
from ketfit.measurement.product import Grid
from ketfit.measurement.qubit import BASIS_LETTERS, basis_effects
from ketfit.quantum import metrics
from ketfit.quantum.conventions import PAULI_LETTERS, PAULIS, pauli_matrix
from ketfit.quantum.mps import MPS


class Reading(NamedTuple):
    """A quantity of a state, with its standard error if it was found by sampling."""

    value: float
    error: float | None = None


class Unavailable(DataError):
    """This kind of state cannot give what was asked."""


class State(ABC):
    kind: str
    dims: tuple[int, ...]
    draws: ClassVar[float] = np.inf
    """How many samples its quantities rest on."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Everything that a saved fit needs in order to build the state again."""

    @abstractmethod
    def fidelity(self, target: Array | MPS) -> Reading: ...

    @abstractmethod
    def purity(self) -> Reading: ...

    @abstractmethod
    def expect(self, paulis: str) -> Reading: ...

    @abstractmethod
    def reduced(self, qubits: Sequence[int]) -> Array: ...

    @abstractmethod
    def probabilities(self, measurement: Measurement) -> Array:
        """Tr(E_k ρ), shape (rows,)."""

    @abstractmethod
    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        """One outcome for each row of `bases`, shape (shots, n), which indexes BASIS_LETTERS."""

    @property
    def has_matrix(self) -> bool:
        """Whether the whole matrix is at hand, or cheap to form."""
        return prod(self.dims) <= 2**DENSE_QUBITS

    def log_amplitudes(self, bits: Array) -> Array:
        """ln ψ up to a constant, from shape (rows, n) to (rows,)."""
        raise Unavailable("only a pure model has amplitudes, such as those of wavefunction, rbm-complex and mps")

    def purity_of(self, qubits: Sequence[int]) -> Reading:
        return Reading(float(metrics.purity(self.reduced(qubits))))

    def pair_expectations(self, letter: str) -> Array:
        """⟨P_i P_j⟩ off the diagonal and ⟨P_i⟩ on it, shape (n, n), for the Pauli `letter`."""
        qubits = range(len(self.dims))
        found = np.zeros((len(qubits), len(qubits)))
        for pair in combinations_with_replacement(qubits, 2):
            found[pair] = found[pair[::-1]] = self.expect("".join(letter if q in pair else "I" for q in qubits)).value
        return found

    @cached_property
    def matrix(self) -> Array:
        """The density matrix."""
        require_memory(
            48 * prod(self.dims) ** 2, "the whole density matrix", "Ask for the reduced state of a few qubits"
        )
        return frozen(metrics.hermitian_part(self.reduced(range(len(self.dims)))))

    @cached_property
    def spectrum(self) -> Array:
        """The eigenvalues, largest first."""
        return frozen(np.linalg.eigvalsh(self.matrix)[::-1])


class _Enumerated(State):
    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        outcomes = np.empty_like(bases)
        distinct, which = np.unique(bases, axis=0, return_inverse=True)
        order = np.argsort(which, kind="stable")
        for basis, shots in zip(distinct, np.split(order, np.bincount(which).cumsum()[:-1]), strict=True):
            grid = Grid([basis_effects(BASIS_LETTERS[code]) for code in basis])
            weights = self.probabilities(grid).clip(min=0)  # an unphysical estimate may go below zero
            outcomes[shots] = grid.index(rng.choice(grid.rows, len(shots), p=weights / weights.sum()))
        return outcomes


class MatrixState(_Enumerated):
    """A Hermitian matrix of unit trace. It need not be positive."""

    kind = "matrix"

    def __init__(self, dims: tuple[int, ...], rho: Array) -> None:
        self.dims = dims
        self.matrix = frozen(rho.reshape(prod(dims), prod(dims)))

    def arrays(self) -> dict[str, Array]:
        return {"rho": self.matrix}

    @property
    def has_matrix(self) -> bool:
        return True

    def fidelity(self, target: Array | MPS) -> Reading:
        return Reading(float(metrics.fidelity(self.matrix, as_array(target))))

    def purity(self) -> Reading:
        return Reading(float(metrics.purity(self.matrix)))

    def expect(self, paulis: str) -> Reading:
        return Reading(float(metrics.expectation(self.matrix, pauli_matrix(paulis))))

    def reduced(self, qubits: Sequence[int]) -> Array:
        return np.array(metrics.reduced(self.matrix, self.dims, qubits))

    def probabilities(self, measurement: Measurement) -> Array:
        return measurement.forward(self.matrix)


class FactorState(_Enumerated):
    """ρ = A A†, for A of shape (d, rank) and unit norm. The d × d matrix is formed only on request."""

    kind = "factor"

    def __init__(self, dims: tuple[int, ...], factor: Array) -> None:
        self.dims = dims
        self.factor = frozen(factor.reshape(prod(dims), -1).astype(complex))

    def arrays(self) -> dict[str, Array]:
        return {"factor": self.factor}

    def fidelity(self, target: Array | MPS) -> Reading:
        state = as_array(target)
        other = state[:, None] if state.ndim == 1 else metrics.square_root_factor(state)
        return Reading(float(np.linalg.norm(dagger(other) @ self.factor, "nuc") ** 2))

    def log_amplitudes(self, bits: Array) -> Array:
        if self.factor.shape[1] > 1:
            return super().log_amplitudes(bits)
        return complex_log(self.factor[np.ravel_multi_index(tuple(bits.T), self.dims), 0])

    def purity(self) -> Reading:
        return Reading(float(metrics.purity(dagger(self.factor) @ self.factor)))

    def expect(self, paulis: str) -> Reading:
        image = self.factor
        for qubit, letter in enumerate(paulis):
            image = PAULIS[PAULI_LETTERS.index(letter)] @ image.reshape(2**qubit, 2, -1)
        return Reading(float(np.vdot(self.factor, image).real))

    def reduced(self, qubits: Sequence[int]) -> Array:
        size = prod(self.dims[qubit] for qubit in qubits)
        require_memory(32 * size**2, "this density matrix")
        wide = np.moveaxis(self.factor.reshape(*self.dims, -1), qubits, range(len(qubits))).reshape(size, -1)
        return gram(wide)

    def probabilities(self, measurement: Measurement) -> Array:
        if not amplitudes_are_faster(measurement, measurement.rows, self.factor.shape[1]):
            return measurement.forward(self.matrix)
        rows = amplitude_map(measurement, np.arange(measurement.rows))
        return (np.abs(rows.apply(self.factor.T)) ** 2).sum(axis=0)

    @cached_property
    def spectrum(self) -> Array:
        values = np.linalg.svd(self.factor, compute_uv=False) ** 2
        return frozen(np.pad(values, (0, len(self.factor) - len(values))))


def as_array(target: Array | MPS) -> Array:
    return target.ket() if isinstance(target, MPS) else target
