"""The chain methods. JAX is imported only when one is trained."""

from dataclasses import dataclass

from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.chain.order import promising_orders
from ketfit.estimators.iterative.options import MANY_QUBITS, Resumable
from ketfit.measurement.product import Product
from ketfit.quantum.layout import Layout, checked_layout
from ketfit.training.trainer import Progress


@dataclass(frozen=True, kw_only=True)
class PureMPS(Resumable):
    """A pure matrix product state. Held-out shots choose the `bond` dimension, unless it is given.

    Args:
        bond: The size of the links between qubits. By default it is searched for, up to 64.
        layout: Which qubits are neighbours: (rows, columns) of a grid, or a list of edges. By default the order of the
            chain comes from the correlations in the shots.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps in each stage of training.
        checkpoint: A file that keeps the training's state. Run again, a fit goes on from there to the same result.

    >>> import ketfit as kf
    >>> method = kf.PureMPS(bond=4)  # for kf.fit_state(data, method)
    >>> method.name, method.bond
    ('mps', 4)
    """

    name = "mps"
    usual_qubits = MANY_QUBITS
    bond: int | None = None
    layout: Layout | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "bond")
        if self.layout is not None:
            object.__setattr__(self, "layout", checked_layout(self.layout))

    def refusal(self, data: Counts) -> str | None:
        if isinstance(data.measurement, Product) and data.noise.fixes_totals:
            return self.why_none_to_hold_out(data)
        return (
            f"{self.name} needs whole bases of single qubits, with no apparatus but readout error on each. "
            "The method mle takes any data"
        )

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        from ketfit.estimators.chain.training import train_chain

        kraus = getattr(self, "kraus", 1)  # only the purified chain has the option
        return train_chain(data, self, promising_orders(data, self.layout), self.bond, kraus, seed, progress)


@dataclass(frozen=True, kw_only=True)
class PurifiedMPS(PureMPS):
    """A mixed state, positive by construction: each qubit has an ancilla of dimension `kraus`, which is traced out.

    Args:
        bond: The size of the links between qubits. By default held-out shots choose it, up to 64.
        kraus: The size of each ancilla. By default held-out shots choose it, or a pure chain with local noise.
        layout: Which qubits are neighbours: (rows, columns) of a grid, or a list of edges. By default the order of the
            chain comes from the correlations in the shots.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps in each stage of training.
        checkpoint: A file that keeps the training's state. Run again, a fit goes on from there to the same result.

    >>> import ketfit as kf
    >>> method = kf.PurifiedMPS(bond=2, kraus=2)  # for kf.fit_state(data, method)
    >>> method.name, method.kraus
    ('purified-mps', 2)
    """

    name = "purified-mps"
    kraus: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "kraus")
