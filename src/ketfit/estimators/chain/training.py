"""Fitting a matrix product state, with its sizes chosen on held-out shots."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.estimators.base import Solution
from ketfit.estimators.chain.visibility import why_open
from ketfit.estimators.iterative.exact import tolerance_in_nats
from ketfit.estimators.iterative.minibatches import Trainer
from ketfit.estimators.iterative.options import PURE_NOTE, Resumable
from ketfit.limits import require_memory
from ketfit.measurement.product import Product
from ketfit.models.chain import ChainState
from ketfit.models.chain_likelihood import ChainWeights, log_probabilities
from ketfit.training.trainer import Progress

_BONDS = (1, 2, 3, 4, 6, 8, 12, 16)
_KRAUS = (2, 4, 8)
_FIRST_SIZE = 4
_LARGEST_MIXED_BOND = 8
_FEW_SHOTS = 25_000  # their own noise then outweighs that of a smaller batch
_SEARCH_GAIN = 1e-5  # nats for each shot and qubit


class _Candidate(NamedTuple):
    bond: int
    kraus: int
    weights: ChainWeights
    loss: float


def train_chain(
    data: Counts, method: Resumable, bond: int | None, kraus: int | None, seed: int, progress: Progress | None
) -> Solution:
    """Start with room to spare, which avoids local optima; change each size while that pays; then converge."""
    product = data.measurement
    if not isinstance(product, Product) or data.exposure is not None:
        raise DataError(
            f"{method.name} needs whole bases of single qubits, with no apparatus but readout error on each. "
            "The method mle takes any data"
        )
    search = _Search(data, product, method, seed, progress)
    qubits = len(data.dims)
    largest = _BONDS[-1] if kraus == 1 and search.bras is not None else _LARGEST_MIXED_BOND
    bonds = [size for size in _BONDS if size <= min(largest, (2 if kraus == 1 else 4) ** (qubits // 2))]
    # Even a pure chain starts mixed: the zeros of a pure likelihood are walls between its optima.
    first = (max(bond or 1, min(_FIRST_SIZE, bonds[-1])), max(kraus or 1, _FIRST_SIZE))
    best = search.fit(None, min(first[0], _LARGEST_MIXED_BOND), first[1])
    sizes = (bond or best.bond, kraus or best.kraus)
    if sizes != best[:2]:
        best = search.fit(best, *sizes)
    if bond is None:
        best = search.along(best, 0, bonds)
    if kraus is None:
        # One Kraus operator is never chosen: shared noise holds that case, and faint noise would pass for none.
        local = search.local_noise(best)
        trainer = search.trainer
        chance = 2 * np.sqrt(2 * local.weights.tensors.size / trainer.kept.total / trainer.held.total)
        # Local noise stands unless it loses by more than two fits of that size differ by chance.
        best = local if local.loss < best.loss + search.margin + chance else search.along(best, 1, list(_KRAUS))
    weights, converged, tolerance = search.converge(best)
    chain = weights.chain()
    reason = why_open(chain, data, search.trainer.kept)
    notes = [reason, PURE_NOTE if kraus == 1 else None]
    if bond is None and best.bond == largest:
        notes.append(f"The bond reached its limit of {largest}, so the state may be too entangled for this model.")
    return Solution(
        ChainState(chain),
        converged,
        search.trainer.steps,
        tolerance=tolerance,
        history=search.trainer.history,
        sizes={"bond": best.bond, "kraus": best.kraus, **_noise_form(weights)},
        determined=None if reason else True,
        notes=tuple(filter(None, notes)),
        held_out=search.trainer.held_out.counts,
    )


class _Search:
    def __init__(self, data: Counts, product: Product, method: Resumable, seed: int, progress: Progress | None) -> None:
        self.trainer = Trainer(data, method, seed, progress)
        self._rng = np.random.default_rng(seed)
        self._data = data
        self._method = method
        self._qubits = len(data.dims)
        self.margin = self.trainer.margin + 2 * _SEARCH_GAIN * self._qubits  # with what the search leaves unconverged
        self.paulis = _stacked([qubit.born for qubit in product.qubits])
        bras = [qubit.bras for qubit in product.qubits if qubit.bras is not None]
        self.bras = _stacked(bras) if len(bras) == self._qubits else None

    def fit(self, parent: _Candidate | None, bond: int, kraus: int) -> _Candidate:
        entries = bond**2 if kraus == 1 and self.bras is not None else bond**4
        require_memory(self._qubits * (512 * entries + 2**15 * int(entries**0.5)), f"a chain of bond {bond}")
        if parent is None:
            return self._trained(ChainWeights.random(self._qubits, bond, kraus, self._rng), kraus, fresh=True)
        return self._trained(ChainWeights.resized(parent.weights.chain(), bond, kraus, self._rng), kraus)

    def local_noise(self, parent: _Candidate) -> _Candidate:
        """A pure chain and one-qubit channels. With fewer parameters, they bias the fidelity less."""
        pure = ChainWeights.resized(parent.weights.chain(), parent.bond, 1, self._rng)
        shared = self._trained(pure.with_shared_noise(), 4)
        own = self._trained(shared.weights.unshared(), 4)
        return own if own.loss < shared.loss - self.trainer.margin else shared

    def _trained(self, start: ChainWeights, kraus: int, fresh: bool = False) -> _Candidate:
        weights, training = self.trainer.run(
            log_probabilities,
            start,
            self._effects(kraus),
            judge=self.trainer.held,
            rate=0.02 if fresh else 0.005,
            batch=256 if fresh else 512,
            tolerance=_SEARCH_GAIN * self._qubits,
            patience=3 if fresh else 2,
            refinements=1,
        )
        return _Candidate(start.tensors.shape[1], kraus, weights, training.loss)

    def along(self, best: _Candidate, axis: int, ladder: list[int]) -> _Candidate:
        """The best size on `ladder`, for the bond (axis 0) or the Kraus index (1). Smaller ones come first."""
        # Too few Kraus operators overstate the noise, so they must do as well outright.
        allowed = self.trainer.margin if axis else self.margin
        first = (best.bond, best.kraus)[axis]

        def tried(size: int) -> _Candidate:
            return self.fit(best, *((best.bond, size) if axis else (size, best.kraus)))

        below = [size for size in ladder if size < first]
        while below:
            size = below[len(below) // 2]
            smaller = tried(size)
            if smaller.loss < best.loss + allowed:
                best = smaller
                below = [each for each in below if each < size]
            else:
                below = [each for each in below if each > size]
        for size in [size for size in ladder if size > first == best[axis]]:
            larger = tried(size)
            if larger.loss > best.loss - self.margin:
                break
            # The room may only have freed a local optimum, so the size before gets another chance.
            before = (best.bond, best.kraus)[axis]
            best = larger
            again = tried(before)
            if again.loss < best.loss + allowed:
                return again
        return best

    def converge(self, best: _Candidate) -> tuple[ChainWeights, bool, float]:
        """To the maximum of the likelihood. The steps end up tiny, or their jitter would be fitted as noise."""
        tolerance = tolerance_in_nats(self._data, self._method, 0.005 * best.weights.tensors.size + 0.5)
        weights, training = self.trainer.run(
            log_probabilities,
            best.weights,
            self._effects(best.kraus),
            judge=self.trainer.kept,
            rate=0.001,
            batch=1024 if self._data.total > _FEW_SHOTS else 512,
            tolerance=tolerance / self._data.total,
            patience=2,
            refinements=2,
        )
        return weights, training.converged, tolerance

    def _effects(self, kraus: int) -> tuple[Array]:
        return (self.bras if kraus == 1 and self.bras is not None else self.paulis,)


def _noise_form(weights: ChainWeights) -> dict[str, str]:
    return {} if weights.noise is None else {"noise": "shared" if len(weights.noise) == 1 else "per qubit"}


def _stacked(parts: list[Array]) -> Array:
    """From each qubit's (effects, terms) to (n, terms, effects), padded with zeros."""
    most = max(map(len, parts))
    return np.array([np.pad(part, ((0, most - len(part)), (0, 0))).T for part in parts])
