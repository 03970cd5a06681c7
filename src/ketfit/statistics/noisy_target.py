"""The fidelity of many qubits, from the likeliest mixture of the target and the target after errors.

A fitted model's own fidelity falls with every parameter that it learns. This mixture has a handful, and its likelihood
is concave in them.
"""

from dataclasses import dataclass
from functools import cached_property
from math import hypot

import numpy as np

from ketfit.arrays import Array
from ketfit.data.shots import Shots
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.metrics import expectation, purity
from ketfit.quantum.mps import MPS, Chain
from ketfit.quantum.states import noise_operators
from ketfit.statistics import coherent_errors
from ketfit.statistics.interval import FEW_ERRORS, Spread
from ketfit.training.mixtures import Mixture

_MEAN_ERRORS = (0.5, 1.5)  # in a shot, for the parts in which every qubit may err
_LARGEST_NOISY_BOND = 4  # those parts cost bond⁴ a shot. A larger bond comes with few qubits, where white noise serves
_CHUNK_ENTRIES = 2**20  # of the amplitudes that are held at once
_NATS = 3.5  # below the maximum, for a 95% interval. It is above 1.92, since each part that is absent gains a little
_MISFIT = 0.025
"""How far off the fidelity was seen to be under errors of other kinds."""
_FULL_MISFIT_FROM = 0.08  # the infidelity up to which that grows in proportion
_SECOND_ORDER = 0.3  # of a coherent error, which is fitted to first order: how far off that was seen to be
_LEAST_WEIGHT = 1e-12  # so that the logarithm of any shot stays finite


@dataclass(frozen=True, eq=False)
class NoisyTarget:
    """The parts are the target; an X, a Y or a Z on one qubit; two neighbours scrambled; white noise; and local noise.

    Errors fall on every qubit alike. The effects of `shots` must have rank one.
    """

    target: MPS
    shots: Shots
    coherence: float = 1.0
    """The fidelity of `target` to the real one, where it has been given coherent errors."""

    @property
    def weights(self) -> Array:
        """Of the parts, at the greatest likelihood."""
        return self._mixture.weights

    def fidelity(self) -> Spread:
        """With the range of all mixtures that are nearly as likely, and a margin for errors of other kinds."""
        fidelities = self.coherence * self._fidelities
        value = float(self.weights @ fidelities)
        bottom, top = self._mixture.range_of(fidelities, _NATS)
        margin = max(_MISFIT * min(1, (1 - value) / _FULL_MISFIT_FROM), _SECOND_ORDER * (1 - self.coherence))
        # A wide range comes from the choice among kinds of error, and so holds much of the margin already.
        below, above = (max(side, hypot(margin, side / 2)) for side in (value - bottom, top - value))
        return Spread(value, value - below, value + above, (FEW_ERRORS,))

    def with_coherent_errors(self) -> NoisyTarget:
        """Around the target with any small coherent errors that the shots show."""
        if not 1 < len(self.target) <= coherent_errors.MOST_QUBITS:
            return self
        ket = self.target.ket()
        # What this mixture takes for noise may be coherent, so the ket gets back half of it.
        noise = self.weights[1:] / 2
        found = coherent_errors.with_coherent_errors(ket, self.shots, 1 - noise.sum(), self._parts[:, 1:] @ noise)
        if found is None:
            return self
        moved = NoisyTarget(MPS.from_ket(found.ket), self.shots, abs(np.vdot(ket, found.ket)) ** 2)
        return moved if moved._nats > self._nats + found.chance_gain else self

    def log_probabilities(self, shots: Shots) -> Array:
        """Of other shots, under the likeliest mixture."""
        return np.log(self._over_white(shots) @ self.weights.clip(min=_LEAST_WEIGHT)) + shots.product.log_white(
            shots.table
        )

    @property
    def _nats(self) -> float:
        return float(self.shots.counts @ np.log(self._parts @ self.weights + _LEAST_WEIGHT))

    @cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self._parts, self.shots.counts)

    @cached_property
    def _parts(self) -> Array:
        return self._over_white(self.shots)

    @cached_property
    def _locally_noisy(self) -> list[Chain]:
        if self.target.bond > _LARGEST_NOISY_BOND:
            return []
        strengths = (errors / (0.75 * len(self.target)) for errors in _MEAN_ERRORS)  # a quarter of them do nothing
        return [self.target.with_noise(noise_operators("depolarising", strength)) for strength in strengths]

    @cached_property
    def _fidelities(self) -> Array:
        """Of each part to the target."""
        qubits = len(self.target)
        singles = np.array([self.target.reduced([q]) for q in range(qubits)])
        pairs = np.array([self.target.reduced([q, q + 1]) for q in range(qubits - 1)])
        after_paulis = (expectation(singles[:, None], PAULIS[1:]) ** 2).mean(axis=0)
        local = [chain.overlap(self.target) for chain in self._locally_noisy]
        return np.array([1, *after_paulis, purity(pairs).mean() / 4, 0.5**qubits, *local])

    def _over_white(self, shots: Shots) -> Array:
        """Each part's probability of each row, over that under white noise; shape (rows, parts)."""
        qubits = shots.product.qubits
        bras = [qubit.bras / np.sqrt(qubit.born[:, :1]) for qubit in qubits]
        step = max(1, _CHUNK_ENTRIES // sum(tensor[0].size for tensor in self.target.tensors))
        tables = (shots.table[start : start + step] for start in range(0, len(shots.table), step))
        few = np.concatenate([_after_few_errors(self.target.tensors, bras, table) for table in tables])
        effects = [qubit.effects / qubit.born[:, 0, None, None] for qubit in qubits]
        local = [np.exp(chain.log_probabilities(effects, shots.table).real) for chain in self._locally_noisy]
        return np.column_stack([few, np.ones(len(few)), *local])


def _after_few_errors(tensors: list[Array], bras: list[Array], table: Array) -> Array:
    """The probabilities with no error, with X, Y or Z on a qubit, and with two neighbours scrambled; (rows, 5).

    One pass from each end gives the amplitudes with any qubit, or pair, left open.
    """
    seen = [bra[column] for bra, column in zip(bras, table.T, strict=True)]
    rows = len(table)
    opened = []  # for each qubit: its two levels by its left bond, with all qubits to its right measured
    tail = np.ones((rows, 1), complex)
    for tensor, bra in zip(tensors[::-1], seen[::-1], strict=True):
        opened.append((tail @ tensor.transpose(2, 1, 0).reshape(tensor.shape[2], -1)).reshape(rows, 2, -1))
        tail = bra[:, :1] * opened[-1][:, 0] + bra[:, 1:] * opened[-1][:, 1]
    opened.reverse()
    found = np.zeros((rows, 5))
    found[:, 0] = np.abs(tail[:, 0]) ** 2
    head = np.ones((rows, 1), complex)
    for q, (tensor, bra) in enumerate(zip(tensors, seen, strict=True)):
        levels = np.einsum("rsa,ra->rs", opened[q], head)
        products = (bra[:, :, None] * levels[:, None]).reshape(rows, 4)
        found[:, 1:4] += np.abs(products @ PAULIS[1:].reshape(3, 4).T) ** 2 / len(tensors)
        onward = (head @ tensor.reshape(len(tensor), -1)).reshape(rows, 2, -1)
        if q + 1 < len(tensors):
            found[:, 4] += (np.abs(np.einsum("rsa,rta->rst", onward, opened[q + 1])) ** 2).sum(axis=(1, 2)) / (
                len(tensors) - 1
            )
        head = bra[:, :1] * onward[:, 0] + bra[:, 1:] * onward[:, 1]
    return found
