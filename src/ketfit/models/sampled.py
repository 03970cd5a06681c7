"""States known only through a distribution over outcomes, too large to list. Quantities come with sampling errors."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from ketfit.arrays import Array
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import BASIS_LETTERS, POVM_TABLE, basis_effects
from ketfit.models.state import Reading, State, Unavailable
from ketfit.quantum.conventions import PAULI_LETTERS, PAULIS
from ketfit.quantum.mps import MPS

GROUPS = 16
"""Independent sets of draws. Their spread gives the sampling error, itself good to 1/√(2 × 15), or about a fifth."""

GROUP_SIZE = 512
"""It trades time against the sampling error: with 8,192 draws in all, that of a mean of ±1 is about 0.01."""

DRAWS = GROUPS * GROUP_SIZE

_REDUCED_QUBITS = 6
"""The density matrix of one more qubit would have more entries, 4⁷, than there are draws."""

_LARGEST_EXPONENT = 300
"""cosh overflows near 710, and its inverse is as good as zero long before."""

_TARGET_BYTES = 100
"""For each entry of a ket that becomes a chain: room for about six complex copies, for the SVDs."""

_Z_BASIS = BASIS_LETTERS.index("Z")


class Distribution(Protocol):
    """Over strings of n outcomes."""

    name: ClassVar[str]
    weights: dict[str, Array]

    def log_probability(self, outcomes: Array) -> Array:
        """Shape (rows, n) to (rows,)."""

    def population(self) -> tuple[Array, Array]:
        """GROUPS independent sets of draws, (GROUPS, GROUP_SIZE, n), and each set's weight, with a mean of 1."""

    def draw(self, shots: int, rng: np.random.Generator) -> Array:
        """Shape (shots, n)."""


class _Sampled(State):
    """`effects`, shape (n, outcomes, 2, 2), are those of the one measurement that `distribution` describes."""

    draws = DRAWS

    def __init__(self, dims: tuple[int, ...], distribution: Distribution, effects: Array) -> None:
        self.dims = dims
        self.distribution = distribution
        self.effects = effects

    def arrays(self) -> dict[str, Array]:
        return {"effects": self.effects, "distribution": np.array(self.distribution.name)}

    def probabilities(self, measurement: Measurement) -> Array:
        if not isinstance(measurement, Product) or not self._is_own([q.effects for q in measurement.qubits]):
            raise Unavailable("at this size the model gives probabilities only for the measurement that it learned")
        return np.exp(self.distribution.log_probability(measurement.index(np.arange(measurement.rows))))

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        one_basis = (bases == bases[0]).all()
        if not one_basis or not self._is_own([basis_effects(BASIS_LETTERS[b]).effects for b in bases[0]]):
            raise Unavailable("at this size the model can be sampled only in the basis that it learned")
        return self.distribution.draw(len(bases), rng)

    @cached_property
    def _population(self) -> tuple[Array, Array]:
        draws, weights = self.distribution.population()
        return draws.reshape(-1, len(self.dims)), weights

    def _mean(self, local: Callable[[Array], Array]) -> Reading:
        """The mean of local(outcomes), with the error that the spread between the groups shows."""
        draws, weights = self._population
        means = local(draws).reshape(GROUPS, -1).mean(axis=1)
        mean = weights @ means / GROUPS
        error = np.linalg.norm(weights * (means - mean)) / np.sqrt(GROUPS * (GROUPS - 1))
        return Reading(mean.item(), float(error))

    def _shares(self, qubits: Sequence[int]) -> Array:
        if len(qubits) > _REDUCED_QUBITS:
            raise Unavailable(f"a sampled model gives the density matrix of at most {_REDUCED_QUBITS} qubits")
        _, weights = self._population
        return np.repeat(weights, GROUP_SIZE) / DRAWS

    def _is_own(self, effects: Sequence[Array]) -> bool:
        return all(a.shape == b.shape and np.allclose(a, b) for a, b in zip(effects, self.effects, strict=True))


class PositiveState(_Sampled):
    """The ket ψ(v) = √Q(v), for a distribution Q over bit strings."""

    kind = "positive"

    def fidelity(self, target: Array | MPS) -> Reading:
        """The mean of ψ/t over draws from |t|², times that of t/ψ over draws from Q. Q's normalisation cancels."""
        chain = _as_chain(target)
        choices = np.zeros((DRAWS, len(self.dims)), np.uint8)
        z_effects = POVM_TABLE[_Z_BASIS, :2]  # without the padding
        bits = chain.sample(z_effects[None], choices, np.random.default_rng(0))

        def ket(strings: Array) -> Array:
            return np.exp(self.distribution.log_probability(strings) / 2)

        ratios = ket(bits) / chain.amplitudes(bits)
        value, error = self._mean(lambda draws: (ratios.mean() * chain.amplitudes(draws) / ket(draws)).real)
        spread = ratios.std() / np.sqrt(len(ratios))
        return Reading(value, float(np.hypot(error or 0, spread * np.sqrt(abs(value)))))

    def purity(self) -> Reading:
        return Reading(1.0)

    def expect(self, paulis: str) -> Reading:
        flips = np.array([letter in "XY" for letter in paulis], np.uint8)
        signs = np.array([letter in "YZ" for letter in paulis], np.uint8)
        phase = (1j ** paulis.count("Y")).real

        def local(bits: Array) -> Array:
            # ψ'/ψ averaged over the pair of strings, 2ψψ'/(ψ² + ψ'²), which stays bounded.
            log_ratio = self.distribution.log_probability(bits ^ flips) - self.distribution.log_probability(bits)
            parity = (-1.0) ** (bits & signs).sum(axis=1)
            exponent = (log_ratio / 2).clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
            return phase * parity / np.cosh(exponent)

        return self._mean(local)

    def reduced(self, qubits: Sequence[int]) -> Array:
        shares = self._shares(qubits)
        draws, _ = self._population
        bits = draws.copy()
        logs = []
        for values in np.ndindex((2,) * len(qubits)):
            bits[:, qubits] = values
            logs.append(self.distribution.log_probability(bits))
        kets = np.exp((logs - np.logaddexp.reduce(logs)) / 2)  # the qubits' state, given all the others
        return ((kets * shares) @ kets.T).astype(complex)


class POVMState(_Sampled):
    """ρ = Σ_a Q(a) ⊗_q D_q(a_q), with D the dual of each qubit's four effects. It need not be positive."""

    kind = "povm"

    @cached_property
    def _duals(self) -> Array:
        overlaps = np.einsum("naij,nbji->nab", self.effects, self.effects).real
        return np.einsum("nab,nbij->naij", np.linalg.inv(overlaps), self.effects)

    def fidelity(self, target: Array | MPS) -> Reading:
        """The variance of this estimate grows exponentially with the number of qubits."""
        chain = _as_chain(target)
        return self._mean(lambda draws: np.exp(chain.log_probabilities(list(self._duals), draws)).real)

    def purity(self) -> Reading:
        raise Unavailable("the purity of a POVM model of this size is out of reach of sampling")

    def expect(self, paulis: str) -> Reading:
        operators = PAULIS[[PAULI_LETTERS.index(letter) for letter in paulis]]
        weights = np.einsum("naij,nji->na", self._duals, operators).real
        return self._mean(lambda draws: weights[np.arange(len(paulis)), draws].prod(axis=1))

    def reduced(self, qubits: Sequence[int]) -> Array:
        shares = self._shares(qubits)
        shape = (4,) * len(qubits)
        draws, _ = self._population
        seen = np.ravel_multi_index(tuple(draws.T[list(qubits)]), shape)
        tensor = np.bincount(seen, shares, 4 ** len(qubits)).reshape(shape)
        for qubit in qubits:
            tensor = np.tensordot(tensor, self._duals[qubit], (0, 0))
        row_axes = range(0, tensor.ndim, 2)
        column_axes = range(1, tensor.ndim, 2)
        return tensor.transpose(*row_axes, *column_axes).reshape(2 ** len(qubits), -1)


def _as_chain(target: Array | MPS) -> MPS:
    if isinstance(target, MPS):
        return target
    if target.ndim != 1:
        raise Unavailable("at this size the target must be pure")
    require_memory(_TARGET_BYTES * len(target), "this target")
    return MPS.from_ket(target)
