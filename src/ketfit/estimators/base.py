"""What every estimator takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.limits import require_memory

Progress = Callable[[float, str], None]
"""Told, now and then, the share of the work that is done and a few words on it."""


@dataclass(frozen=True, eq=False)
class Solution:
    """`gap` and `tolerance` are in nats, and None for a method without a certificate."""

    rho: Array
    converged: bool = True
    iterations: int = 0
    gap: float | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class Method(ABC):
    """An estimator together with its options."""

    name: ClassVar[str]

    @abstractmethod
    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution: ...


def require_dense_memory(data: Counts, matrices: int, tables: int) -> None:
    """Refuse a fit that has no room for so many d × d matrices and sweeps over the rows."""
    measurement = data.measurement
    size = f"{data.qubits} qubits" if data.qubits else f"dimension {measurement.dimension:,}"
    require_memory(16 * matrices * measurement.dimension**2 + tables * measurement.workspace, f"a dense fit of {size}")
