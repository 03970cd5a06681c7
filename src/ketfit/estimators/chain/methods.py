"""The chain methods. JAX is imported only when one is trained."""

from dataclasses import dataclass

from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.options import Resumable
from ketfit.training.trainer import Progress


@dataclass(frozen=True, kw_only=True)
class PureMPS(Resumable):
    """A pure matrix product state. Held-out shots choose the `bond` dimension, unless it is given."""

    name = "mps"
    bond: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "bond")

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        from ketfit.estimators.chain.training import train_chain

        return train_chain(data, self, self.bond, getattr(self, "kraus", 1), seed, progress)


@dataclass(frozen=True, kw_only=True)
class PurifiedMPS(PureMPS):
    """A mixed state, positive by construction: each qubit has an ancilla of dimension `kraus`, which is traced out."""

    name = "purified-mps"
    kraus: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "kraus")
