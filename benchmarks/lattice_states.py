"""States with known amplitudes, and exact shots of them in bases that are mostly Z. Nothing here uses ketfit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh, expm_multiply
from scipy.stats import unitary_group

type Array = np.ndarray
type Random = np.random.Generator
type Term = tuple[int, ...]
type State = Listed | Products | OneExcitation

BRAS = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], [[2**0.5, 0], [0, 2**0.5]]]) / 2**0.5  # X, Y and Z
NOTHING = -300.0  # the logarithm of an amplitude that is zero


def strings(qubits: int) -> Array:
    return (np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1).astype(np.uint8)


def edges(rows: int, columns: int) -> list[Term]:
    sites = list(product(range(rows), range(columns)))
    pairs = combinations(enumerate(sites), 2)
    return [(i, j) for (i, a), (j, b) in pairs if abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1]


def corners(rows: int, columns: int) -> list[Term]:
    """The four triples in each square."""
    tops = [row * columns + column for row in range(rows - 1) for column in range(columns - 1)]
    return [each for q in tops for each in combinations((q, q + 1, q + columns, q + columns + 1), 3)]


@dataclass
class Listed:
    ket: Array

    @property
    def qubits(self) -> int:
        return len(self.ket).bit_length() - 1

    def logs(self, bits: Array) -> Array:
        return np.log(self.ket[bits @ 2 ** np.arange(self.qubits)[::-1]] + np.exp(NOTHING) + 0j)

    def draw(self, shots: int, rng: Random) -> Array:
        return strings(self.qubits)[rng.choice(len(self.ket), shots, p=np.abs(self.ket) ** 2)]


@dataclass
class Products:
    """ln ψ = Σ weight Π bits, for weak real parts."""

    qubits: int
    weights: dict[Term, complex]

    def logs(self, bits: Array, touching: set[int] | None = None) -> Array:
        columns = np.ascontiguousarray(bits.T)
        total = np.zeros(len(bits), complex)
        for term, weight in self.weights.items():
            if touching is None or not touching.isdisjoint(term):
                total += weight * np.bitwise_and.reduce(columns[list(term)])
        return total

    def draw(self, shots: int, rng: Random) -> Array:
        columns = rng.integers(2, size=(self.qubits, shots), dtype=np.uint8)
        real = {term: weight.real for term, weight in self.weights.items() if weight.real}
        for _, qubit in product(range(12), range(self.qubits)):
            columns[qubit] = 1
            pull = sum(weight * np.bitwise_and.reduce(columns[list(t)]) for t, weight in real.items() if qubit in t)
            columns[qubit] = rng.logistic(size=shots) < 2 * pull
        return columns.T.copy()


@dataclass
class OneExcitation:
    amplitudes: Array

    @property
    def qubits(self) -> int:
        return len(self.amplitudes)

    def logs(self, bits: Array) -> Array:
        return np.where(bits.sum(axis=1) == 1, bits @ np.log(self.amplitudes), NOTHING)

    def draw(self, shots: int, rng: Random) -> Array:
        return np.eye(self.qubits, dtype=np.uint8)[rng.choice(self.qubits, shots, p=np.abs(self.amplitudes) ** 2)]


def w_state(qubits: int, rng: Random) -> OneExcitation:
    return OneExcitation(np.exp(2j * np.pi * rng.random(qubits)) / np.sqrt(qubits))


def phased(
    qubits: int, terms: Sequence[Term], rng: Random, largest: float = 2 * np.pi, pairs: Sequence[Term] = ()
) -> Products:
    """A random phase of up to `largest` on each of `terms`. Single qubits and `pairs` also change the moduli."""
    weights = {(q,): rng.uniform(-0.2, 0.2) + 2j * np.pi * rng.random() for q in range(qubits)}
    weights |= {pair: rng.uniform(-0.3, 0.3) + 1j * np.pi * rng.random() for pair in pairs}
    return Products(qubits, weights | {tuple(term): 1j * largest * rng.random() for term in terms})


def ising(rows: int, columns: int, field: float) -> sparse.sparray:
    """-Σ ZZ - field Σ X."""
    qubits = rows * columns
    spins = 1 - 2.0 * strings(qubits)
    codes = np.arange(2**qubits)
    flips = [sparse.csr_array((np.ones(len(codes)), (codes, codes ^ 1 << q))) for q in range(qubits)]
    return -sparse.diags_array(sum(spins[:, i] * spins[:, j] for i, j in edges(rows, columns))) - field * sum(flips)


def quenched(rows: int, columns: int, before: float = 3.0, after: float = 1.5, time: float = 0.2) -> Listed:
    ground = np.abs(eigsh(ising(rows, columns, before), 1, which="SA")[1][:, 0])
    return Listed(expm_multiply(-1j * time * ising(rows, columns, after), ground.astype(complex)))


def deep(qubits: int, layers: int, rng: Random) -> Array:
    """The ket after a brick wall of random gates."""
    ket = np.eye(1, 2**qubits, dtype=complex)
    for layer in range(layers):
        for first in range(layer % 2, qubits - 1, 2):
            ket = unitary_group.rvs(4, random_state=rng) @ ket.reshape(2**first, 4, -1)
    return ket.ravel()


def random_bases(qubits: int, settings: int, rng: Random, turned: int = 4) -> Array:
    bases = np.full((settings, qubits), 2, np.uint8)
    for basis in bases:
        basis[rng.choice(qubits, turned, replace=False)] = rng.integers(2, size=turned)
    return bases


def pair_bases(qubits: int) -> Array:
    """Z, and XX and XY on each pair of neighbours in a line."""
    bases = np.full((2 * qubits - 1, qubits), 2, np.uint8)
    for basis, (first, letter) in zip(bases[1:], product(range(qubits - 1), range(2)), strict=True):
        basis[first : first + 2] = 0, letter
    return bases


def measured(state: State, bases: Array, shots: int, rng: Random, noise: float = 0.0) -> tuple[Array, Array]:
    """Bases and outcomes, a shot in each row. With the chance `noise`, a qubit is depolarised."""
    outcomes = state.draw(len(bases) * shots, rng).reshape(len(bases), shots, -1)
    for basis, bits in zip(bases, outcomes, strict=True):
        sites = np.flatnonzero(basis != 2)
        patterns = strings(len(sites))
        every = np.repeat(bits[None], len(patterns), axis=0)
        every[:, :, sites] = patterns[:, None]
        near = {"touching": set(sites.tolist())} if isinstance(state, Products) else {}
        logs = state.logs(every.reshape(-1, state.qubits), **near).reshape(len(patterns), shots)
        turn = BRAS[basis[sites], patterns[:, None], patterns[None]].prod(axis=-1)
        sums = (np.abs(turn @ np.exp(logs - logs.real.max(axis=0))) ** 2).cumsum(axis=0)
        bits[:, sites] = patterns[(sums < rng.random(shots) * sums[-1]).sum(axis=0)]
    outcomes ^= rng.random(outcomes.shape, np.float32) < noise / 2
    return np.repeat(bases, shots, axis=0), outcomes.reshape(-1, state.qubits)


def fidelity(state: State, log_amplitudes: Callable[[Array], Array], rng: Random) -> float:
    """Exact for a listed state, and for W but for what the model has beyond two excitations. Otherwise sampled."""
    if isinstance(state, Products):
        bits = state.draw(20_000, rng)
        logs = log_amplitudes(bits) - state.logs(bits)
        ratios = np.exp(logs - logs.real.mean())
        return np.abs(ratios.mean()) ** 2 / np.mean(np.abs(ratios) ** 2)
    if isinstance(state, Listed):
        bits = strings(state.qubits)
    else:
        ones = np.eye(state.qubits + 1, state.qubits, dtype=np.uint8)
        bits = np.unique((ones[:, None] | ones).reshape(-1, state.qubits), axis=0)
    logs = log_amplitudes(bits)
    ket = np.exp(logs - logs.real.max())
    return np.abs(np.vdot(np.exp(state.logs(bits)), ket)) ** 2 / np.vdot(ket, ket).real
