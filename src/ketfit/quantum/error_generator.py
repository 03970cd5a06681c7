"""A gate's error as a Lindbladian L, with E = exp(L) ∘ U, and the named terms of L.

With L(ρ) = Σ χ_mn P_m ρ P_n over Pauli strings, the angle about P is -2 Im χ_PI, and χ_PP is the rate of the error P.
Damping of a qubit at the rate Γ has χ_XX = χ_YY = Γ/4 and χ_XY = -iΓ/4.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import expm1, isqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum import channels
from ketfit.quantum.conventions import pauli_name
from ketfit.quantum.metrics import hermitian_part

_LEAST_EIGENVALUE = 0.05  # of the error's transfer matrix. Nearer 0, or near -1, noise decides its logarithm
_WIDEST_TURN = 0.9 * np.pi
_SAME_EIGENVALUE = 1e-7
_WORST_CONDITION = 1e10


class Term(NamedTuple):
    """The term is Re Σ w χ_mn over `weights` {(m, n): w}. `shown` turns it into the figure that users quote."""

    name: str
    weights: dict[tuple[int, int], complex]
    is_rotation: bool = False
    infidelity_per_rate: float = 1.0
    shown: Callable[[float], float] = float


@dataclass(frozen=True, eq=False)
class ErrorGenerator:
    """`state` is the channel's Choi matrix over its trace, and `unitary` the target, on qubits."""

    state: Array
    unitary: Array

    @property
    def exists(self) -> bool:
        """False for a channel so far from the target that no logarithm describes it."""
        values, vectors = self._spectrum
        is_near = np.abs(values).min() > _LEAST_EIGENVALUE and np.abs(np.angle(values)).max() < _WIDEST_TURN
        return bool(is_near and np.linalg.cond(vectors) < _WORST_CONDITION)

    @cached_property
    def terms(self) -> list[Term]:
        qubits = self._size.bit_length() - 1
        strings = [pauli_name(index, qubits) for index in range(len(self.state))]
        terms = [Term(f"rotation about {strings[k]}", {(k, 0): 2j}, is_rotation=True) for k in range(1, len(strings))]
        for qubit in range(qubits):
            x, y, z = (letter * 4 ** (qubits - 1 - qubit) for letter in (1, 2, 3))
            sign = 1 if self._chi[x, y].imag <= 0 else -1
            quarter = {(x, y): -1j * sign}  # less a quarter of the damping's rate
            terms += [
                Term(f"damping of qubit {qubit}", {(x, y): 4j}, False, 0.5, _decayed),
                Term(f"heating of qubit {qubit}", {(x, y): -4j}, False, 0.5, _decayed),
                Term(f"dephasing of qubit {qubit}", {(z, z): 2}, False, 0.5, _decayed),
                Term(f"X errors of qubit {qubit}", {(x, x): 1} | quarter),
                Term(f"Y errors of qubit {qubit}", {(y, y): 1} | quarter),
            ]
        joint = (k for k, string in enumerate(strings) if len(string.replace("I", "")) > 1)
        return terms + [Term(f"{strings[k]} errors", {(k, k): 1}) for k in joint]

    def value(self, term: Term) -> float:
        return float(sum(weight * self._chi[place] for place, weight in term.weights.items()).real)

    def infidelity(self, term: Term) -> float:
        """What the term would cost alone."""
        value = self.value(term)
        return float(np.sin(value / 2) ** 2) if term.is_rotation else term.infidelity_per_rate * value

    def slope(self, term: Term) -> Array:
        """O for which a small change δ in `state` changes the term by Tr(Oδ)."""
        kets = channels.pauli_kets(len(self.state))
        of_chi = sum(weight * np.outer(kets[n], kets[m].conj()) for (m, n), weight in term.weights.items())
        of_generator = channels.pauli_transfer(hermitian_part(np.asarray(of_chi)), self._size)

        values, vectors = self._spectrum
        inverse = np.linalg.inv(vectors)
        apart = values[:, None] - values
        is_apart = np.abs(apart) > _SAME_EIGENVALUE
        divided = np.where(is_apart, np.log(values)[:, None] - np.log(values), 1) / np.where(is_apart, apart, values)
        of_error = (inverse.T @ (vectors.T @ of_generator @ inverse.T * divided) @ vectors.T).real

        return self._size * channels.choi_of_pauli_transfer(of_error @ self._target_transfer)

    @property
    def _size(self) -> int:
        return isqrt(len(self.state))

    @cached_property
    def _target_transfer(self) -> Array:
        return channels.pauli_transfer(channels.choi_of_kraus(self.unitary[None]), self._size)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eig(
            channels.pauli_transfer(self.state * self._size, self._size) @ self._target_transfer.T
        )
        return values.astype(complex), vectors

    @cached_property
    def _chi(self) -> Array:
        values, vectors = self._spectrum
        generator = ((vectors * np.log(values)) @ np.linalg.inv(vectors)).real
        return channels.chi_matrix(channels.choi_of_pauli_transfer(generator))


def _decayed(rate: float) -> float:
    """The share of a population, or of a coherence, that is lost."""
    return -expm1(-rate)
