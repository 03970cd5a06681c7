"""A measurement is a linear map from matrices to probabilities, with an adjoint."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError

Weigh = Callable[[Array, slice], Array]
"""From the probabilities of some rows, which it may overwrite, to those rows' weights."""


PROBABILITY_FLOOR = {4: 1e-12, 8: 1e-18}
"""By bytes per number: below the rounding error of a probability."""

_TINY = 1e-300  # keeps 0/0 at 0


class Relaid(NamedTuple):
    """Another measurement, and the place in it of each row of this one."""

    measurement: Measurement
    places: Array


class LinearMap(ABC):
    """Hermitian operators E_k, one per row. Every argument may carry leading batch axes."""

    @abstractmethod
    def forward(self, rho: Array) -> Array:
        """Tr(E_k ρ): shape (..., d, d) to (..., rows)."""

    @abstractmethod
    def adjoint(self, weights: Array) -> Array:
        """Σ w_k E_k: shape (..., rows) to (..., d, d)."""

    def sweep(self, rho: Array, weigh: Weigh) -> Array:
        """adjoint(weigh(forward(ρ))), which a subclass may run on a few rows at a time."""
        return self.adjoint(weigh(self.forward(rho), slice(None)))

    def ratio_sweep(self, counts: Array) -> Callable[[Array], Array]:
        """The sweep ρ → Σ n_k E_k / p_k in NumPy's memory, for `counts` of shape (batch, rows)."""
        by_size = {counts.itemsize: counts}

        def divide(probabilities: Array, rows: slice) -> Array:
            size = probabilities.itemsize
            if size not in by_size:
                by_size[size] = counts.astype(probabilities.dtype)
            probabilities.clip(PROBABILITY_FLOOR[size], np.inf, out=probabilities)  # faster than np.maximum
            return np.divide(by_size[size][:, rows], probabilities, out=probabilities)

        return partial(self.sweep, weigh=divide)


class Measurement(LinearMap):
    """Positive effects, sorted into settings: the rows of a setting were counted together."""

    dims: tuple[int, ...]
    rows: int

    @property
    def has_single_precision(self) -> bool:
        """Whether its map takes complex64 as it is, and gains from that."""
        return False

    @property
    def dimension(self) -> int:
        return prod(self.dims)

    @property
    @abstractmethod
    def setting(self) -> Array:
        """The setting of each row, shape (rows,), numbered from 0 without gaps."""

    @property
    @abstractmethod
    def workspace(self) -> int:
        """Roughly the bytes that one sweep allocates, beyond a few d × d matrices."""

    @abstractmethod
    def matrices(self) -> Array:
        """The effects, shape (rows, d, d)."""

    @abstractmethod
    def label(self, row: int, inputs: int, together: bool) -> tuple[str, str]:
        """A row's setting and outcome as a table would have them. `together` is False for rows counted alone."""

    @abstractmethod
    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A description that JSON can hold, and arrays, from which `measurement.unpacking` builds it again."""

    @abstractmethod
    def blurred(self, shares: Sequence[float]) -> Measurement:
        """The same rows, behind white noise of these `shares` on each subsystem."""

    @property
    def bases(self) -> str:
        """The names of the one-qubit bases in use, sorted and joined; empty if there are none."""
        return ""

    @property
    def batch_key(self) -> Hashable | None:
        """Equal for equal measurements, whose data can be fitted together; None if that would gain nothing."""
        return None

    @property
    def exact_dual(self) -> LinearMap | None:
        """The dual frame of all rows, if it has a closed form."""
        return None

    @property
    def bras(self) -> list[Array] | None:
        """Each qubit's `QubitEffects.bras`, if every effect is a product of rank one."""
        return None

    @property
    def dense_cost(self) -> int:
        """The multiplications in one pass over every outcome, where many axes make it far dearer than usual."""
        return 0

    @property
    def has_dear_rows(self) -> bool:
        """Whether its rows share no work, so that each takes about d² multiplications."""
        return False

    @property
    def has_cheap_gram(self) -> bool:
        """Whether Σ w_k |E_k⟫⟪E_k| is had faster through the map than from the effects as whole matrices."""
        return False

    @property
    def stiffness(self) -> float:
        """About the information of one count on a change in ρ of unit norm, where 1 is that of whole bases."""
        return 1.0

    def described(self) -> str:
        """What a summary should say of it, if anything."""
        return ""

    def gram_diagonal(self, weights: Array) -> Array | None:
        """The diagonal of Σ w_k |E_k⟫⟪E_k| in the Pauli basis, if that is cheap."""
        return None

    def rescaled(self) -> Measurement:
        """With each effect scaled to a size of order one, where some are far smaller."""
        return self

    def marginal(self, qubits: Sequence[int], counts: Array) -> tuple[Measurement, Array]:
        """The measurement of some qubits alone, and its counts."""
        raise DataError("their effects are not products of one-qubit effects")

    def with_every_outcome(self) -> Relaid | None:
        """With the outcomes that were never seen listed too; None if none is left out."""
        return None

    def faster(self) -> Relaid | None:
        """A form with more rows whose map costs less, if there is one."""
        return None

    @property
    def pieces(self) -> Sequence[Measurement]:
        """Sets of whole settings, for a table so large that it is best worked through a piece at a time; or none."""
        return []

    def share_of(self, values: Array) -> Array:
        """For a piece: its own rows among `values` (..., rows of the whole), as floats."""
        return values

    def put_share(self, values: Array, own: Array) -> None:
        """The inverse of `share_of`, in place."""
        values[...] = own

    def per_setting(self, values: Array) -> Array:
        """The sum of `values` over each setting: shape (..., rows) to (..., settings)."""
        return self.to_table(values).sum(axis=-1, dtype=float) if values.ndim > 1 else np.bincount(self.setting, values)

    def per_row(self, values: Array) -> Array:
        """Each row's copy of its setting's value: shape (..., settings) to (..., rows)."""
        return values[..., self.setting]

    def largest_in_setting(self, values: Array) -> Array:
        """Each row's copy of the largest of its setting's `values`, which are not negative."""
        largest = np.zeros(self.setting.max() + 1)
        np.maximum.at(largest, self.setting, values)
        return largest[self.setting]

    def to_table(self, values: Array) -> Array:
        """Shape (..., rows) to (..., settings, outcomes), with zeros after a setting's last outcome."""
        table = np.zeros((*values.shape[:-1], self.setting.max() + 1, self.outcome.max() + 1), values.dtype)
        table[..., self.setting, self.outcome] = values
        return table

    def from_table(self, table: Array) -> Array:
        """The inverse of `to_table`."""
        return table[..., self.setting, self.outcome]

    def draw(self, weights: Array, shots: Array, rng: np.random.Generator, batch: tuple[int, ...] = ()) -> Array:
        """Counts of shape (*batch, rows): each setting's whole `shots`, shared out in proportion to `weights`."""
        table = self.to_table(weights)
        table = table / table.sum(axis=-1, keepdims=True).clip(min=_TINY)
        return self.from_table(rng.multinomial(shots.astype(np.int64), table, (*batch, len(shots)))).astype(float)

    @cached_property
    def outcome(self) -> Array:
        """The place of each row among the rows of its setting."""
        order = np.argsort(self.setting, kind="stable")
        outcome = np.empty_like(order)
        outcome[order] = np.arange(self.rows) - np.searchsorted(self.setting[order], self.setting[order])
        return outcome
