"""A fitted wave function. A small one is listed, and a large one is known by draws from |ψ|²."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.data.turned import MOST_TOGETHER
from ketfit.limits import LISTED_QUBITS
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Grid
from ketfit.measurement.qubit import BASIS_LETTERS, basis_effects
from ketfit.models.sampled import GROUPS, SampledKet
from ketfit.models.state import FactorState, State, Unavailable
from ketfit.models.wavefunction.network import Polynomial, bits_of, spins_of
from ketfit.models.wavefunction.sampling import advance
from ketfit.quantum.amplitudes import patterns

_Z_BASIS = BASIS_LETTERS.index("Z")


class WavefunctionState(State):
    kind = "wavefunction"
    network: Polynomial

    def log_amplitudes(self, bits: Array) -> Array:
        return self.network.log_amplitudes(bits)


def wavefunction_state(network: Polynomial, draws: Array | None) -> WavefunctionState:
    """`draws`, shape (DRAWS, n), are needed only if there are too many qubits to list."""
    if network.qubits <= LISTED_QUBITS:
        return _Listed(network)
    if draws is None:
        raise ValueError("in the draws of the wave function")
    return _Drawn(network, draws)


class _Listed(WavefunctionState, FactorState):
    def __init__(self, network: Polynomial) -> None:
        FactorState.__init__(self, (2,) * network.qubits, network.ket())
        self.network = network

    def arrays(self) -> dict[str, Array]:
        return {"factor": self.factor}

    def probabilities(self, measurement: Measurement) -> Array:
        is_one_basis = isinstance(measurement, Grid) and measurement.rows == measurement.dimension
        if not self.has_matrix and not is_one_basis:
            raise Unavailable("at this size a wave function predicts only a few qubits, given the others")
        return super().probabilities(measurement)


class _Drawn(WavefunctionState, SampledKet):
    def __init__(self, network: Polynomial, draws: Array) -> None:
        self.dims = (2,) * network.qubits
        self.network = network
        self._population = frozen(draws), np.ones(GROUPS)

    def arrays(self) -> dict[str, Array]:
        return {"draws": self._population[0]}

    def probabilities(self, measurement: Measurement) -> Array:
        raise Unavailable("at this size a wave function predicts only a few qubits, given the others")

    def pair_expectations(self, letter: str) -> Array:
        if letter != "Z":
            return super().pair_expectations(letter)
        spins = self._spins.astype(np.float32)
        moments = (spins @ spins.T / spins.shape[1]).astype(float)
        return moments[:-1, :-1] + np.diag(moments[-1, :-1] - 1)

    def sample(self, bases: Array, rng: np.random.Generator) -> Array:
        """Turning some qubits leaves the others' distribution alone. So all are drawn in Z, and those again."""
        turned = np.flatnonzero(bases[0] != _Z_BASIS)
        if (bases != bases[0]).any() or len(turned) > MOST_TOGETHER or bases.max() > _Z_BASIS:
            raise Unavailable(f"at this size a wave function is sampled with at most {MOST_TOGETHER} qubits in X or Y")
        spins = self._spins.take(rng.permutation(len(bases) + self.draws)[: len(bases)] % self.draws, axis=1)
        advance(self.network, spins, rng)
        bits = bits_of(spins)
        kets = self._given_the_rest(bits, turned.tolist())
        for place, qubit in enumerate(turned):
            bras = basis_effects(BASIS_LETTERS[bases[0, qubit]]).bras
            assert bras is not None
            kets = bras @ kets.reshape(2**place, 2, -1)
        sums = (np.abs(kets.reshape(-1, len(bits))) ** 2).cumsum(axis=0)
        bits[:, turned] = patterns(len(turned))[(sums < rng.random(len(bits)) * sums[-1]).sum(axis=0)]
        return bits

    @cached_property
    def _spins(self) -> Array:
        return spins_of(self._population[0])

    def _change(self, flipped: Sequence[int]) -> Array:
        return self.network.change(self._spins, list(flipped))
