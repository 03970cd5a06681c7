"""Every Pauli string of a few qubits, for each group of shots."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.product import row_places
from ketfit.measurement.sight import ALONG
from ketfit.statistics.direct.groups import GROUPS, Jackknife
from ketfit.statistics.direct.snapshots import Snapshots
from ketfit.statistics.streams import Stream

MOST_QUBITS = 8
"""A table has 4^k entries for each group."""

_LEAST_GROUPS = 3  # behind a string: a pair must be left when one is left out


class Tables(NamedTuple):
    """⟨P⟩ is Σ sums / Σ weights over the groups. Both have shape (groups, 4^k), or the weights (groups, 1)."""

    sums: Array
    weights: Array

    @property
    def covered(self) -> Array:
        """Which strings have an estimate and an error."""
        return np.broadcast_to((self.weights > 0).sum(axis=0) >= _LEAST_GROUPS, self.sums.shape[1])

    def mean_of(self, coefficients: Array) -> Jackknife | None:
        """Σ c_P ⟨P⟩."""
        used = np.abs(coefficients) > 1e-9 * np.abs(coefficients).max()
        if not self.covered[used].all():
            return None
        sums = self.sums[:, used]
        weights = np.broadcast_to(self.weights, self.sums.shape)[:, used]
        left_out = (sums.sum(axis=0) - sums) / (weights.sum(axis=0) - weights)
        return Jackknife(
            float(sums.sum(axis=0) / weights.sum(axis=0) @ coefficients[used]), left_out @ coefficients[used]
        )

    def overlap(self, other: Tables) -> Jackknife | None:
        """Tr ρσ = Σ ⟨P⟩⟨P⟩ / 2^k. Only different groups are multiplied, so that shared noise adds no bias."""
        if not (self.covered.all() and other.covered.all()):
            return None
        sums, sums_left = _over_pairs(self.sums, other.sums)
        weights, weights_left = _over_pairs(self.weights, other.weights)
        size = self.sums.shape[1] ** 0.5
        return Jackknife(float((sums / weights).sum() / size), (sums_left / weights_left).sum(axis=1) / size)


def measured_tables(snapshots: Snapshots, qubits: Sequence[int], groups: Array | None) -> Tables:
    """Each string from the shots that measured it. `groups` are those of the settings; with none, shots are dealt."""
    covers, values = zip(*(snapshots.sights[q].of_operators(np.eye(4)) for q in qubits), strict=True)
    if groups is None:
        parts = list(_dealt_shots(snapshots, qubits))
    else:
        parts = list(_by_settings(snapshots, qubits, groups, snapshots.counts))
    return Tables(_summed(snapshots, qubits, values, parts), _summed(snapshots, qubits, covers, parts).round())


def has_pauli_settings(snapshots: Snapshots, qubits: Sequence[int]) -> bool:
    """Whether each of the qubits was at times measured along X, Y or Z."""
    return all(snapshots.sights[q].of_operators(np.eye(4))[0][:, 1:].any() for q in qubits)


def shadow_tables(snapshots: Snapshots, qubits: Sequence[int], groups: Array) -> Tables | None:
    """Classical shadows. None unless the axes are independent, and span all directions."""
    means = [snapshots.mean_projector(q) for q in qubits]
    if np.linalg.eigvalsh(means).min() < ALONG or not snapshots.are_independent(qubits):
        return None
    # With nominal duals the jackknife sees all of the noise, so that it can be cancelled against other estimates.
    means = [np.eye(3) / 3 if snapshots.is_even(q) else mean for q, mean in zip(qubits, means, strict=True)]
    duals = [snapshots.sights[q].vectors @ np.linalg.inv(mean) for q, mean in zip(qubits, means, strict=True)]
    factors = [np.column_stack([np.ones(len(dual)), dual]) for dual in duals]
    shares = snapshots.counts / snapshots.shots[snapshots.setting]  # settings count alike
    sums = _summed(snapshots, qubits, factors, list(_by_settings(snapshots, qubits, groups, shares)))
    return Tables(sums, sums[:, :1])


type _Part = tuple[Array, Array]
"""A group's rows, as a table (rows, k) of effects, and their weights."""


def _by_settings(snapshots: Snapshots, qubits: Sequence[int], groups: Array, weights: Array) -> Iterator[_Part]:
    table = snapshots.columns[qubits].T
    of_rows = groups[snapshots.setting]
    for group in range(GROUPS):
        rows = np.flatnonzero(of_rows == group)
        yield table[rows], weights[rows]


def _dealt_shots(snapshots: Snapshots, qubits: Sequence[int]) -> Iterator[_Part]:
    rng = Stream.GROUPS.of(snapshots.seed)
    product, place = row_places([snapshots.sights[q].qubit for q in qubits], snapshots.columns[qubits].T)
    counts = np.bincount(place, snapshots.counts).round().astype(np.int64)
    table = product.index(np.flatnonzero(counts))
    left = counts[counts > 0]
    for group in range(GROUPS):
        taken = rng.binomial(left, 1 / (GROUPS - group))
        left = left - taken
        yield table[taken > 0], taken[taken > 0]


def _summed(snapshots: Snapshots, qubits: Sequence[int], factors: Sequence[Array], parts: list[_Part]) -> Array:
    """For each part, Σ weight × ⊗_q factors[q][effect] over its rows."""
    operators = [snapshots.sights[q].qubit.with_born(1.0 * factor) for q, factor in zip(qubits, factors, strict=True)]
    sums = np.zeros((len(parts), 4 ** len(qubits)))
    for group, (table, weights) in enumerate(parts):
        if len(table):
            product, place = row_places(operators, table)
            sums[group] = product.transpose(np.bincount(place, weights, product.rows))
    return sums


def _over_pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Σ first_g second_h over groups g ≠ h, and the same with each group left out."""
    own = first * second
    whole = first.sum(axis=0) * second.sum(axis=0) - own.sum(axis=0)
    return whole, whole - first * second.sum(axis=0) - second * first.sum(axis=0) + 2 * own
