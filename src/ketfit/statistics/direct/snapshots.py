"""The shots, sorted by setting, with what each says about each qubit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.measurement.product import Product
from ketfit.measurement.sight import ALONG, Sight
from ketfit.statistics.streams import Stream

LEAST_SETTINGS = 20
"""Fewer cannot be told from a chosen few, nor show their own scatter."""

_TESTED_SETTINGS = 4000  # enough to show any dependence between axes that matters
_BY_CHANCE = 1e-6  # for each pair of qubits: the share of random designs that are taken for dependent
_UNEVEN = 4  # standard deviations from an even spread, beyond which the axes get weights
_ENTRY_SPREAD = 0.47  # the most by which an entry of a random projector varies


@dataclass(frozen=True, eq=False)
class Snapshots:
    """The rows of `data` that were seen. `columns`, shape (n, rows), has each qubit's effect.

    `setting` numbers the rows' settings from 0, without gaps.
    """

    data: Counts
    columns: Array
    counts: Array
    setting: Array
    seed: int
    _dependent: dict[tuple[int, ...], bool] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Counts, seed: int = 0, counts: Array | None = None) -> Snapshots:
        """For data that `has_snapshots`. With `counts`, those stand for the data's own."""
        nominal = data.setup.nominal.measurement
        assert isinstance(nominal, Product)
        counts = data.counts if counts is None else counts
        seen = np.flatnonzero(counts)
        setting = nominal.setting[seen]
        number = (np.bincount(setting) > 0).cumsum() - 1
        return cls(data, np.ascontiguousarray(nominal.index(seen).T), counts[seen].astype(float), number[setting], seed)

    @cached_property
    def sights(self) -> tuple[Sight, ...]:
        assert isinstance(self.data.measurement, Product)
        shared = {qubit: Sight(qubit) for qubit in self.data.measurement.qubits}
        return tuple(shared[qubit] for qubit in self.data.measurement.qubits)

    @cached_property
    def shots(self) -> Array:
        """In each setting."""
        return np.bincount(self.setting, self.counts)

    @cached_property
    def rows_of(self) -> list[Array]:
        """For each setting, its rows."""
        return np.split(np.argsort(self.setting, kind="stable"), np.bincount(self.setting).cumsum()[:-1])

    @cached_property
    def setting_columns(self) -> Array:
        """For each qubit, the first effect of each setting; shape (n, settings)."""
        any_row = np.empty(len(self.shots), int)
        any_row[self.setting] = np.arange(len(self.setting))
        pairs = zip(self.sights, self.columns[:, any_row], strict=True)
        return np.array([sight.qubit.first.take(sight.qubit.setting.take(column)) for sight, column in pairs])

    @property
    def has_axes(self) -> bool:
        return all(sight.has_axes for sight in self.sights)

    def axes(self, qubits: Sequence[int] | None = None) -> Array:
        """Shape (settings, qubits, 3), if it `has_axes`."""
        chosen = range(len(self.sights)) if qubits is None else qubits
        return np.stack([self.sights[q].axes.take(self.setting_columns[q], axis=0) for q in chosen], axis=1)

    def spins(self, rows: Array) -> Array:
        """Shape (rows, n), if it `has_axes`."""
        return self._spins[self._first_spins + self.columns[:, rows].T]

    @cached_property
    def directions(self) -> Array:
        """For axes along X, Y or Z: -1 where one points the other way, and 1 otherwise. Shape (settings, n)."""
        pairs = zip(self.sights, self.setting_columns, strict=True)
        return np.transpose([np.sign(sight.axes.sum(axis=1)).astype(np.int8)[column] for sight, column in pairs])

    def mean_projector(self, qubit: int) -> Array:
        """Π over the settings; I/3 for axes that are spread evenly."""
        sight = self.sights[qubit]
        shares = np.bincount(self.setting_columns[qubit], minlength=len(sight.qubit)) / len(self.shots)
        return np.tensordot(shares, sight.projectors, 1)

    def is_even(self, qubit: int) -> bool:
        """Whether its axes could have been drawn evenly from the sphere, or from X, Y and Z."""
        unevenness = np.abs(self.mean_projector(qubit) - np.eye(3) / 3).max()
        has_enough = self.sights[qubit].has_axes and len(self.shots) >= LEAST_SETTINGS
        return has_enough and bool(unevenness < _UNEVEN * _ENTRY_SPREAD / sqrt(len(self.shots)))

    def are_independent(self, qubits: Sequence[int]) -> bool:
        """Whether each qubit's axis could have been drawn regardless of each other's."""
        key = tuple(qubits)
        if key not in self._dependent:
            self._dependent[key] = self._show_dependence(qubits)
        return not self._dependent[key]

    @cached_property
    def _spins(self) -> Array:
        return np.concatenate([sight.spins for sight in self.sights])

    @cached_property
    def _first_spins(self) -> Array:
        return np.cumsum([0, *(len(sight.qubit) for sight in self.sights[:-1])])

    def _show_dependence(self, qubits: Sequence[int]) -> bool:
        """A χ² test on the covariance of each two qubits' projectors."""
        from scipy.special import chdtrc

        settings = Stream.SETTINGS.of(self.seed).permutation(len(self.shots))[:_TESTED_SETTINGS]
        features: list[Array] = []
        for q in qubits:
            projectors = self.sights[q].projectors[self.setting_columns[q, settings]].reshape(-1, 9)
            directions, sizes, _ = np.linalg.svd(projectors - projectors.mean(axis=0), full_matrices=False)
            rank = int(np.count_nonzero(sizes > ALONG))
            features += [directions[:, :rank]] if rank else []
        if len(features) < 2:
            return False
        if len(settings) < LEAST_SETTINGS:
            return True
        ranks = np.array([each.shape[1] for each in features])
        starts = ranks.cumsum() - ranks
        joined = np.hstack(features)
        squares = np.add.reduceat(np.add.reduceat((joined.T @ joined) ** 2, starts, axis=0), starts, axis=1)
        chances = chdtrc(np.outer(ranks, ranks), len(settings) * squares)
        return bool(chances[np.triu_indices(len(ranks), 1)].min() < _BY_CHANCE)


def has_snapshots(data: Counts) -> bool:
    """Whether they are counts in whole settings of single qubits."""
    counted = data.shot_noise and data.noise.fixes_totals
    return counted and isinstance(data.measurement, Product) and not data.inputs


def has_unknown_errors(data: Counts) -> bool:
    """Whether the apparatus has an error that these estimates cannot allow for."""
    return bool(data.setup.angle_error) or any(each.shots is not None for each in data.setup.detection.settled)
