"""The fidelity of many qubits, from the likeliest mixture of the target and the target after errors.

A fitted model's own fidelity falls with every parameter that it learns. This mixture has a handful, and its likelihood
is concave in them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.shots import Shots
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.metrics import expectation, purity
from ketfit.quantum.mps import MPS, Chain
from ketfit.quantum.states import noise_operators
from ketfit.statistics.interval import FEW_ERRORS, Spread

_MEAN_ERRORS = (0.5, 1.5)  # in a shot, for the parts in which every qubit may err
_LARGEST_NOISY_BOND = 4  # those parts cost bond⁴ a shot. A larger bond comes with few qubits, where white noise serves
_CHUNK_ENTRIES = 2**20  # of the amplitudes that are held at once
_NATS = 2.5  # below the maximum, for a 95% interval. It is above 1.92, since parts that are absent gain a little
_MISFIT = 0.025
"""How far off the fidelity was seen to be under errors of other kinds, such as coherent ones."""
_FULL_MISFIT_FROM = 0.08  # the infidelity up to which that grows in proportion
_FIRST_STEP = 0.02  # towards an end of the interval. A whole one would leave shots with no probability
_LEAST_RATIO = 1e-12  # of a shot's probability to its best part's, so that its logarithm stays finite


@dataclass(frozen=True, eq=False)
class NoisyTarget:
    """The parts are the target; an X, a Y or a Z on one qubit; two neighbours scrambled; white noise; and local noise.

    Errors fall on every qubit alike. The effects of `shots` must have rank one.
    """

    target: MPS
    shots: Shots

    @cached_property
    def weights(self) -> Array:
        """Of the parts, at the greatest likelihood."""
        total = self.shots.total
        start = np.full(len(self._fidelities), 1 / len(self._fidelities))
        return _minimised(lambda w: -self._nats(w) / total, lambda w: -self._slope(w) / total, start, [])

    def fidelity(self) -> Spread:
        """With the range of all mixtures that are nearly as likely, and a margin for errors of other kinds."""
        floor = self._nats(self.weights) - _NATS
        likely = {"type": "ineq", "fun": lambda w: self._nats(w) - floor, "jac": self._slope}

        def extreme(sign: int) -> float:
            slope = -sign * _FIRST_STEP * self._fidelities
            return float(
                _minimised(lambda w: float(w @ slope), lambda _: slope, self.weights, [likely]) @ self._fidelities
            )

        value = float(self.weights @ self._fidelities)
        margin = _MISFIT * min(1, (1 - value) / _FULL_MISFIT_FROM)
        return Spread(value, extreme(-1), extreme(1), (FEW_ERRORS,)).with_error(margin)

    def log_probabilities(self, shots: Shots) -> Array:
        """Of other shots, under the likeliest mixture."""
        sizes = sum(
            np.log(qubit.born[column, 0]) for qubit, column in zip(shots.product.qubits, shots.table.T, strict=True)
        )
        return np.log(self._over_white(shots) @ self.weights.clip(min=_LEAST_RATIO)) + sizes

    def _nats(self, weights: Array) -> float:
        return float(self.shots.counts @ np.log(self._ratios @ weights.clip(min=0) + _LEAST_RATIO))

    def _slope(self, weights: Array) -> Array:
        return (self.shots.counts / (self._ratios @ weights.clip(min=0) + _LEAST_RATIO)) @ self._ratios

    @cached_property
    def _ratios(self) -> Array:
        ratios = self._over_white(self.shots)
        return ratios / ratios.max(axis=1, keepdims=True)

    @cached_property
    def _locally_noisy(self) -> list[Chain]:
        if max(tensor.shape[-1] for tensor in self.target.tensors) > _LARGEST_NOISY_BOND:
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


def _minimised(
    cost: Callable[[Array], float], slope: Callable[[Array], Array], start: Array, constraints: list[dict[str, Any]]
) -> Array:
    """Over weights that are not negative and sum to 1."""
    from scipy.optimize import minimize

    whole = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    options = {"ftol": 1e-10, "maxiter": 300}
    found = minimize(
        cost,
        start,
        jac=slope,
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints=[whole, *constraints],
        options=options,
    )
    return found.x.clip(min=0)
