"""Fitting a matrix product state, with its sizes chosen on held-out shots."""

from typing import Literal, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.chain.visibility import why_open
from ketfit.estimators.iterative.exact import tolerance_in_nats
from ketfit.estimators.iterative.minibatches import Trainer
from ketfit.estimators.iterative.options import PURE_NOTE, Resumable
from ketfit.limits import require_memory
from ketfit.measurement.product import Product
from ketfit.models.chain import ChainState
from ketfit.models.chain_likelihood import ChainWeights, log_probabilities
from ketfit.quantum.mps import Chain
from ketfit.training.trainer import Progress

# The sizes that the search tries. Their steps grow, since each try is a training.
_BONDS = (1, 2, 3, 4, 6, 8, 12, 16)
_KRAUS = (2, 4, 8)

_FIRST_SIZE = 4
"""The bond and Kraus size to start from. Spare room avoids local optima, and 4 operators hold any qubit channel."""

_CHANNEL_KRAUS = 4
"""The Kraus operators of a general channel on one qubit."""

_LARGEST_MIXED_BOND = 8
"""A bond that carries a matrix costs bond⁴ for each shot and qubit, where one that carries a ket costs bond²."""

_SEARCH_GAIN = 1e-5
"""In nats for each shot and qubit: a training of the search ends at smaller gains. Less ranks the sizes more finely,
and takes longer."""

_CHANCE_DEVIATIONS = 2
"""The standard deviations by which the general chain must beat local noise, as usual for significance."""

# The tolerance of the last training, in nats. Shot noise alone is worth half a nat for each parameter.
_NATS_PER_ENTRY = 0.005  # a hundredth of that
_LEAST_NATS = 0.5  # and one parameter's worth, so that a tiny chain does not chase the jitter of its steps

_MOST_ENTROPY = 0.25  # in bits a qubit, above which nothing global is claimed. Local noise of 12% gives so much
_FEW_SHOTS = 25_000  # their own noise then outweighs that of a smaller batch

# The memory to ask for, for each qubit.
_TRANSFER_BYTES = 512  # by entry of a transfer matrix: four Pauli terms, with their gradients and temporaries
_HEAD_BYTES = 2**15  # by entry of a bond's state: 32 for each of 1,024 shots


class _Schedule(NamedTuple):
    """Adam's settings. A high rate and a small batch travel fast; a low rate and a large batch jitter less."""

    rate: float
    batch: int
    patience: int  # windows without a gain that make a plateau
    refinements: int  # plateaus at which the rate falls


_FROM_RANDOM = _Schedule(rate=0.02, batch=256, patience=3, refinements=1)  # far to go, across plateaus
_FROM_PARENT = _Schedule(rate=0.005, batch=512, patience=2, refinements=1)  # gentle, to keep what was learned
_FINAL = _Schedule(rate=0.001, batch=1024, patience=2, refinements=2)  # only the jitter is left to remove
_FINAL_FOR_FEW_SHOTS = _FINAL._replace(batch=512)

_Axis = Literal["bond", "kraus"]


class _Candidate(NamedTuple):
    bond: int
    kraus: int
    weights: ChainWeights
    loss: float

    def size(self, axis: _Axis) -> int:
        return self.bond if axis == "bond" else self.kraus


def train_chain(
    data: Counts, method: Resumable, bond: int | None, kraus: int | None, seed: int, progress: Progress | None
) -> Solution:
    """Start with room to spare, which avoids local optima; change each size while that pays; then converge."""
    product = data.measurement
    assert isinstance(product, Product)
    search = _Search(data, product, method, seed, progress)
    qubits = len(data.factors)
    largest = _BONDS[-1] if kraus == 1 and search.bras is not None else _LARGEST_MIXED_BOND
    # Half of the qubits, with their ancillas if they have any, can fill no larger bond.
    site_size = 2 if kraus == 1 else 4
    fillable = site_size ** (qubits // 2)
    bonds = [size for size in _BONDS if size <= min(largest, fillable)]
    roomy_bond = max(bond or 1, min(_FIRST_SIZE, bonds[-1]))
    first_bond = min(roomy_bond, _LARGEST_MIXED_BOND)
    # Even a pure chain starts mixed: the zeros of a pure likelihood are walls between its optima.
    first_kraus = max(kraus or 1, _FIRST_SIZE)
    best = search.fit(None, first_bond, first_kraus)
    wanted_bond = bond or best.bond
    wanted_kraus = kraus or best.kraus
    if wanted_bond != best.bond or wanted_kraus != best.kraus:
        best = search.fit(best, wanted_bond, wanted_kraus)
    if bond is None:
        best = search.along(best, "bond", bonds)
    if kraus is None:
        # One Kraus operator is never chosen: shared noise holds that case, and faint noise would pass for none.
        local = search.local_noise(best)
        trainer = search.trainer
        parameters = 2 * local.weights.tensors.size  # real ones
        chance = _CHANCE_DEVIATIONS * np.sqrt(parameters / trainer.kept.total / trainer.held.total)
        # Local noise stands unless it loses by more than two fits of that size differ by chance.
        stands = local.loss < best.loss + search.margin + chance
        best = local if stands else search.along(best, "kraus", list(_KRAUS))
    weights, converged, tolerance = search.converge(best)
    chain = weights.chain()
    reason = why_open(chain, data, search.trainer.kept) or _why_like_noise(chain)
    if reason is None and bond is None and best.bond == largest < fillable:
        reason = f"The bond reached its limit of {largest}, so the state may be too entangled for this model."
    notes = [reason, PURE_NOTE if kraus == 1 else None]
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


def _why_like_noise(chain: Chain) -> str | None:
    """A chain takes for noise whatever entanglement it cannot hold."""
    if chain.overlap(chain) > 2 ** (-_MOST_ENTROPY * len(chain)):
        return None
    return "Much of the state looks like noise to this model. It may be mixed, or entangled beyond what a chain holds."


class _Search:
    def __init__(self, data: Counts, product: Product, method: Resumable, seed: int, progress: Progress | None) -> None:
        self.trainer = Trainer(data, method, seed, progress)
        self._rng = np.random.default_rng(seed)
        self._data = data
        self._method = method
        self._qubits = len(data.factors)
        self.margin = self.trainer.margin + 2 * _SEARCH_GAIN * self._qubits  # with what the search leaves unconverged
        self.paulis = _stacked([qubit.born for qubit in product.qubits])
        bras = [qubit.bras for qubit in product.qubits if qubit.bras is not None]
        self.bras = _stacked(bras) if len(bras) == self._qubits else None

    def fit(self, parent: _Candidate | None, bond: int, kraus: int) -> _Candidate:
        entries = bond**2 if kraus == 1 and self.bras is not None else bond**4
        qubit_bytes = _TRANSFER_BYTES * entries + _HEAD_BYTES * int(entries**0.5)
        require_memory(self._qubits * qubit_bytes, f"a chain of bond {bond}")
        if parent is None:
            start = ChainWeights.random(self._qubits, bond, kraus, self._rng)
            return self._trained(start, kraus, _FROM_RANDOM)
        start = ChainWeights.resized(parent.weights.chain(), bond, kraus, self._rng)
        return self._trained(start, kraus, _FROM_PARENT)

    def local_noise(self, parent: _Candidate) -> _Candidate:
        """A pure chain and one-qubit channels. With fewer parameters, they bias the fidelity less."""
        pure = ChainWeights.resized(parent.weights.chain(), parent.bond, 1, self._rng)
        shared = self._trained(pure.with_shared_noise(), _CHANNEL_KRAUS, _FROM_PARENT)
        own = self._trained(shared.weights.unshared(), _CHANNEL_KRAUS, _FROM_PARENT)
        return own if own.loss < shared.loss - self.trainer.margin else shared

    def _trained(self, start: ChainWeights, kraus: int, schedule: _Schedule) -> _Candidate:
        weights, training = self.trainer.run(
            log_probabilities,
            start,
            self._effects(kraus),
            judge=self.trainer.held,
            rate=schedule.rate,
            batch=schedule.batch,
            tolerance=_SEARCH_GAIN * self._qubits,
            patience=schedule.patience,
            refinements=schedule.refinements,
        )
        return _Candidate(start.tensors.shape[1], kraus, weights, training.loss)

    def along(self, best: _Candidate, axis: _Axis, ladder: list[int]) -> _Candidate:
        """The best size on `ladder`, for the bond or the Kraus index. Smaller ones come first."""
        # Too few Kraus operators overstate the noise, so they must do as well outright.
        allowed = self.margin if axis == "bond" else self.trainer.margin
        first = best.size(axis)

        def tried(size: int) -> _Candidate:
            if axis == "bond":
                return self.fit(best, size, best.kraus)
            return self.fit(best, best.bond, size)

        below = [size for size in ladder if size < first]
        while below:
            size = below[len(below) // 2]
            smaller = tried(size)
            if smaller.loss < best.loss + allowed:
                best = smaller
                below = [each for each in below if each < size]
            else:
                below = [each for each in below if each > size]
        if best.size(axis) < first:
            return best
        above = [size for size in ladder if size > first]
        for size in above:
            larger = tried(size)
            if larger.loss > best.loss - self.margin:
                break
            # The room may only have freed a local optimum, so the size before gets another chance.
            before = best.size(axis)
            best = larger
            again = tried(before)
            if again.loss < best.loss + allowed:
                return again
        return best

    def converge(self, best: _Candidate) -> tuple[ChainWeights, bool, float]:
        """To the maximum of the likelihood. The steps end up tiny, or their jitter would be fitted as noise."""
        usual = _NATS_PER_ENTRY * best.weights.tensors.size + _LEAST_NATS
        tolerance = tolerance_in_nats(self._data, self._method, usual)
        schedule = _FINAL if self._data.total > _FEW_SHOTS else _FINAL_FOR_FEW_SHOTS
        weights, training = self.trainer.run(
            log_probabilities,
            best.weights,
            self._effects(best.kraus),
            judge=self.trainer.kept,
            rate=schedule.rate,
            batch=schedule.batch,
            tolerance=tolerance / self._data.total,
            patience=schedule.patience,
            refinements=schedule.refinements,
        )
        return weights, training.converged, tolerance

    def _effects(self, kraus: int) -> tuple[Array]:
        return (self.bras if kraus == 1 and self.bras is not None else self.paulis,)


def _noise_form(weights: ChainWeights) -> dict[str, str]:
    if weights.noise is None:
        return {}
    return {"noise": "shared" if len(weights.noise) == 1 else "per qubit"}


def _stacked(parts: list[Array]) -> Array:
    """From each qubit's (effects, terms) to (n, terms, effects), padded with zeros."""
    most = max(map(len, parts))
    padded = [np.pad(part, ((0, most - len(part)), (0, 0))) for part in parts]
    return np.array([part.T for part in padded])
