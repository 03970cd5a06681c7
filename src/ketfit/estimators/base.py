"""What every estimator takes and gives."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import number_between, option_name, whole_number
from ketfit.formats.saved_counts import pack_counts
from ketfit.limits import DENSE_QUBITS, require_memory
from ketfit.measurement.factor_cost import Cost, FactorCost, amplitudes_are_faster
from ketfit.models.state import State
from ketfit.training.trainer import Progress
from ketfit.version import __version__


@dataclass(frozen=True, eq=False)
class Solution:
    """`gap` and `tolerance` are in nats. `gap` is None for a method without a certificate.

    A trained model also leaves its `weights`, the `sizes` that it chose, and a `history` of rows (step, loss).
    `determined` says whether the model's assumptions fix what the settings leave open; None leaves that to
    the settings alone. `held_out` has each row's counts that training did not use.
    """

    state: State
    converged: bool = True
    iterations: int = 0
    gap: float | None = None
    tolerance: float | None = None
    history: Array | None = None
    weights: dict[str, Array] = field(default_factory=dict)
    sizes: dict[str, int | str] = field(default_factory=dict)
    determined: bool | None = None
    notes: tuple[str, ...] = ()
    held_out: Array | None = None
    method: Method | None = None
    """The one that made it, where it was chosen among several."""


@dataclass(frozen=True)
class Method(ABC):
    """An estimator together with its options."""

    name: ClassVar[str]
    usual_qubits: ClassVar[range] = range(DENSE_QUBITS + 1)
    """The sizes at which `compare` runs it unasked. A system that is not made of qubits counts as 0."""

    @abstractmethod
    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        """For data against which it has no `refusal`."""

    def refusal(self, data: Counts) -> str | None:
        """Why the method cannot take these data, if it cannot."""
        return None

    def as_fitted(self, data: Counts) -> Counts:
        """The data under the method's own assumptions about the source."""
        return data

    @property
    def finds_the_likeliest(self) -> bool:
        """Whether a converged solution is the maximum-likelihood fit on which statistics rest."""
        return False

    @property
    def restricts_the_state(self) -> bool:
        """Whether it assumes more than quantum mechanics, so that its own misfit needs a test."""
        return False

    def batch_key(self, data: Counts) -> Hashable | None:
        """Equal for data sets that `solve_batch` can take together; None for those that are fitted alone."""
        return None

    def solve_batch(self, batch: Sequence[Counts], seed: int) -> list[Solution]:
        return [self.solve(data, seed, None) for data in batch]

    @property
    def options(self) -> dict[str, Any]:
        """The options as plain values. A user's code is not among them."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata.get("saved", True)}

    def fingerprint(self, data: Counts, seed: int) -> str:
        """A name for everything that decides a fit."""
        description, arrays = pack_counts(data)
        digest = hashlib.sha256(json.dumps([__version__, self.name, self.options, seed, description]).encode())
        for name, array in arrays.items():
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()[:32]

    def _check_whole(self, least: int, *names: str) -> None:
        """A field may be None only if that is its default."""
        defaults = {each.name: each.default for each in fields(self)}
        for name in names:
            value = getattr(self, name)
            if value is not None or defaults[name] is not None:
                object.__setattr__(self, name, whole_number(option_name(name) if "_" in name else name, value, least))

    def _check_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(self, name, number_between(name, value, 1e-300, 1e300))


def factor_cost(data: Counts, rank: int) -> Cost:
    """The cost of a factor with `rank` columns, by whichever route is faster."""
    if data.noise.fixes_totals and amplitudes_are_faster(data.measurement, int(np.count_nonzero(data.counts)), rank):
        return FactorCost(data.measurement, data.counts, None, by_amplitudes=True)
    require_dense_memory(data, matrices=32, tables=2)
    return data.state_likelihood.factor_cost()


def require_dense_memory(data: Counts, matrices: int, tables: int) -> None:
    """Refuse a fit that has no room for so many d × d matrices and sweeps over the rows."""
    measurement = data.measurement
    require_memory(
        16 * matrices * measurement.dimension**2 + tables * measurement.workspace,
        f"a dense fit of {data.space}",
        "The method purified-mps takes many qubits",
    )
