"""States known only through a distribution over outcomes, too large to list. Quantities come with sampling errors."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from ketfit.arrays import Array, complex_log
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import BASIS_LETTERS, basis_effects
from ketfit.models.state import Reading, State, Unavailable
from ketfit.quantum.amplitudes import NOTHING, LogAmplitudes, draws_of, normalised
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

_PARTNERS = 4
"""Each draw is swapped with so many others. More lower the sampling error of a purity, at a linear cost."""

_THINNING = 4
"""A target's function is called for each flip, so its chains are fewer than the model's by this factor."""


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
    draws: ClassVar[int] = DRAWS

    _population: tuple[Array, Array]
    """The draws, shape (DRAWS, n), and the weight of each group of them."""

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


class _OfOutcomes(_Sampled):
    """`effects`, shape (n, outcomes, 2, 2), are those of the one measurement that `distribution` describes."""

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
    def _population(self) -> tuple[Array, Array]:  # type: ignore[override]
        draws, weights = self.distribution.population()
        return draws.reshape(-1, len(self.dims)), weights

    def _is_own(self, effects: Sequence[Array]) -> bool:
        return all(a.shape == b.shape and np.allclose(a, b) for a, b in zip(effects, self.effects, strict=True))


class SampledKet(_Sampled):
    """A ket with `log_amplitudes`, and draws from |ψ|².

    A ratio ψ'/ψ = e^L is averaged over both strings of its pair, as e^(i Im L) / cosh Re L, which stays bounded.
    """

    def fidelity(self, target: Array | MPS) -> Reading:
        chain = _as_chain(target)
        bits = chain.z_shots(DRAWS, np.random.default_rng(0))
        return self._fidelity(lambda strings: complex_log(chain.amplitudes(strings)), bits)

    def fidelity_to_function(self, target: LogAmplitudes) -> Reading:
        """The target's draws come from Markov chains that begin at those of the model's which it favours."""
        rng = np.random.default_rng(0)
        draws, _ = self._population
        logs = target(draws)
        if logs.real.max() == NOTHING:
            return Reading(0.0, 1 / DRAWS)
        chances = np.abs(normalised(logs - self.log_amplitudes(draws))) ** 2
        starts = rng.choice(draws, DRAWS // _THINNING, p=chances / chances.sum())
        return self._fidelity(target, draws_of(target, starts, rng))

    def _fidelity(self, target: LogAmplitudes, drawn: Array) -> Reading:
        """The mean of ψ/t over the strings `drawn` from |t|², times that of t/ψ over the model's. Both norms cancel."""
        forward = self.log_amplitudes(drawn) - target(drawn)
        backward = target(self._population[0]) - self.log_amplitudes(self._population[0])
        ratios = np.exp(forward - forward.real.max())
        scale = np.exp(min(forward.real.max() + backward.real.max(), _LARGEST_EXPONENT))
        inverses = scale * np.exp(backward - backward.real.max())
        value, error = self._mean(lambda _: (ratios.mean() * inverses).real)
        spread = (ratios * inverses.mean()).real.std() / np.sqrt(len(ratios))
        return Reading(value, float(np.hypot(error or 0, spread)))

    def purity(self) -> Reading:
        return Reading(1.0)

    def purity_of(self, qubits: Sequence[int]) -> Reading:
        """The mean of the swap of those qubits between two copies."""
        draws, _ = self._population
        groups = draws.reshape(GROUPS, GROUP_SIZE, -1)
        own = self.log_amplitudes(draws).reshape(GROUPS, -1)
        swaps = np.zeros(own.shape)
        for shift in range(1, _PARTNERS + 1):
            first, second = groups.copy(), np.roll(groups, shift, axis=1)
            first[..., qubits], second[..., qubits] = second[..., qubits], first[..., qubits]
            swapped = sum(self.log_amplitudes(each.reshape(draws.shape)).reshape(own.shape) for each in (first, second))
            swaps += _bounded(swapped - own - np.roll(own, shift, axis=1)).real / _PARTNERS
        return self._mean(lambda _: swaps)

    def expect(self, paulis: str) -> Reading:
        flipped = [qubit for qubit, letter in enumerate(paulis) if letter in "XY"]
        signed = [qubit for qubit, letter in enumerate(paulis) if letter in "YZ"]
        ratios = 1j ** paulis.count("Y") * _bounded(self._change(flipped)).conj()
        return self._mean(lambda bits: ratios.real * (-1.0) ** bits[:, signed].sum(axis=1))

    def reduced(self, qubits: Sequence[int]) -> Array:
        shares = self._shares(qubits)
        kets = self._given_the_rest(self._population[0], qubits)
        return (kets * shares) @ kets.conj().T

    def _given_the_rest(self, strings: Array, qubits: Sequence[int]) -> Array:
        """The ket of `qubits` in each of `strings`, given its other bits: shape (2^qubits, strings)."""
        bits = strings.copy()
        logs = np.empty((2 ** len(qubits), len(bits)), complex)
        for row, values in zip(logs, np.ndindex((2,) * len(qubits)), strict=True):
            bits[:, qubits] = values
            row[:] = self.log_amplitudes(bits)
        kets = np.exp(logs - logs.real.max(axis=0))
        return kets / np.linalg.norm(kets, axis=0)

    def _change(self, flipped: Sequence[int]) -> Array:
        """What flipping some qubits adds to ln ψ of each draw."""
        bits = self._population[0].copy()
        bits[:, flipped] ^= 1
        return self.log_amplitudes(bits) - self.log_amplitudes(self._population[0])


class PositiveState(_OfOutcomes, SampledKet):
    """The ket ψ(v) = √Q(v), for a distribution Q over bit strings."""

    kind = "positive"

    def log_amplitudes(self, bits: Array) -> Array:
        return self.distribution.log_probability(bits) / 2 + 0j


class POVMState(_OfOutcomes):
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


def _bounded(logs: Array) -> Array:
    return np.exp(1j * logs.imag) / np.cosh(logs.real.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT))


def _as_chain(target: Array | MPS) -> MPS:
    if isinstance(target, MPS):
        return target
    if target.ndim != 1:
        raise Unavailable("at this size the target must be pure")
    require_memory(_TARGET_BYTES * len(target), "this target")
    return MPS.from_ket(target)
