"""The method `low-rank`."""

from dataclasses import dataclass

import numpy as np

from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.options import Iterative
from ketfit.estimators.low_rank.search import fit_low_rank
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.product import Product
from ketfit.training.trainer import Progress

USUAL_QUBITS = 16
"""Beyond, a fit needs over a million shots, and each shot costs 2ⁿ."""

_MOST_QUBITS = 20
_MOST_FLIPS = 0.7  # that the effects blur into a shot, on average. Shots with two of them count as white noise


@dataclass(frozen=True, kw_only=True)
class LowRank(Iterative):
    """ρ = A A† for a few columns of length 2ⁿ, followed by local and white noise. It holds any entanglement.

    Args:
        rank: The columns of A. By default held-out shots choose it.
        tolerance: Training ends when two steps gain fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps in each stage of training.

    >>> import ketfit as kf
    >>> data = kf.simulate("haar", 6, bases=60, shots=200)
    >>> kf.fit_state(data, kf.LowRank(rank=1)).factor.shape
    (64, 1)
    """

    name = "low-rank"
    usual_qubits = range(DENSE_QUBITS + 1, USUAL_QUBITS + 1)
    rank: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "rank")

    def refusal(self, data: Counts) -> str | None:
        product = data.measurement
        if not isinstance(product, Product) or not data.noise.fixes_totals or _mean_flips(product) > _MOST_FLIPS:
            return (
                f"{self.name} needs whole bases of single qubits, with no apparatus but a small readout error on each. "
                "The method mle takes any data"
            )
        if len(product.qubits) > _MOST_QUBITS:
            return f"{self.name} takes up to {_MOST_QUBITS} qubits. The method purified-mps takes more"
        if (self.rank or 1) > product.dimension:
            return f"the rank can be at most the dimension, {product.dimension}"
        return self.why_none_to_hold_out(data)

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        return fit_low_rank(data, self, self.rank, seed, progress)


def _mean_flips(product: Product) -> float:
    spectra = (np.linalg.eigvalsh(qubit.effects) for qubit in product.qubits)
    return float(sum(values[:, 0].sum() / values.sum() for values in spectra))
