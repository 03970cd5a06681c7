"""The order, sizes and noise of a matrix product state, chosen on held-out shots."""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.devices import runs_on_host
from ketfit.estimators.iterative.minibatches import ShotModel, Trainer
from ketfit.estimators.iterative.options import Resumable, tolerance_in_nats
from ketfit.limits import has_memory, require_memory
from ketfit.models.chain import exact_log_probabilities
from ketfit.models.chain_on_host import MOST_ENTRIES, HostChain, entries_of
from ketfit.models.chain_weights import ChainWeights
from ketfit.training.mixtures import Mixture
from ketfit.training.trainer import Progress

# The sizes that the search tries. Their steps grow, since each try is a training.
_BONDS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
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

_HOPELESS = 10
"""Margins by which a smaller chain is behind for good. Finer steps at the end of a training gain up to half of that."""

_CHANCE_DEVIATIONS = 2
"""The standard deviations by which the general chain must beat local noise, as usual for significance."""

# The tolerance of the last training, in nats. Shot noise alone is worth half a nat for each parameter.
_NATS_PER_ENTRY = 0.005  # a hundredth of that
_LEAST_NATS = 0.5  # and one parameter's worth, so that a tiny chain does not chase the jitter of its steps

_FIRST_WHITE = 0.1  # the share of white noise that a wide chain starts with
_WHITE_NATS = 5  # white noise is tried if it would gain so many, which is three standard deviations,
_LEAST_WHITE = 0.01  # and have such a share
_WHITE_SHOTS = 20_000  # enough to show it
_SHOTS_PER_PARAMETER = 8  # a wide bond with fewer learns about as much noise as state
_FEW_SHOTS = 25_000  # their own noise then outweighs that of a smaller batch

# The memory to ask for, for each qubit.
_TRANSFER_BYTES = 512  # by entry of a transfer matrix: four Pauli terms, with their gradients and temporaries
_HEAD_BYTES = 2**15  # by entry of a bond's state: 32 for each of 1,024 shots


class _Schedule(NamedTuple):
    """Adam's settings. A high rate and a small batch travel fast; a low rate and a large batch jitter less."""

    rate: float
    batch: int
    window: int  # steps whose points are averaged for one look at the loss
    patience: int  # windows without a gain that make a plateau
    refinements: int  # plateaus at which the rate falls


# From a random start there are plateaus to cross, and that takes many steps. Later only the number of shots matters,
# and large batches spend less of the time on the tensors.
_FROM_RANDOM = _Schedule(rate=0.02, batch=256, window=100, patience=3, refinements=1)
_FROM_PARENT = _Schedule(rate=0.0075, batch=1024, window=50, patience=2, refinements=1)  # keeps what was learned
_FROM_SAME_STATE = _FROM_PARENT._replace(rate=0.00225, refinements=0)  # goes on as its parent ended
_FINAL = _Schedule(rate=0.0045, batch=2048, window=50, patience=2, refinements=2)
_FINAL_FOR_FEW_SHOTS = _FINAL._replace(rate=0.003, batch=1024)

_Axis = Literal["bond", "kraus"]


class _Candidate(NamedTuple):
    bond: int
    kraus: int
    weights: ChainWeights
    loss: float

    def size(self, axis: _Axis) -> int:
        return self.bond if axis == "bond" else self.kraus


def parameter_count(qubits: int, bond: int, kraus: int = 1) -> int:
    """The real ones of a chain, less those that only change the basis of a bond."""
    bonds = [min(bond, (2 * kraus) ** min(cut, qubits - cut)) for cut in range(qubits + 1)]
    return 2 * sum(2 * kraus * left * right - right**2 for left, right in pairwise(bonds))


class Search:
    def __init__(self, data: Counts, method: Resumable, seed: int, progress: Progress | None) -> None:
        self.trainer = Trainer(data, method, seed, progress)
        self._rng = np.random.default_rng(seed)
        self._data = data
        self._method = method
        self._qubits = len(data.factors)
        self.margin = self.trainer.margin + 2 * _SEARCH_GAIN * self._qubits  # with what the search leaves unconverged
        self._as_numbered = (self.trainer.kept, self.trainer.held)
        self._arrange(np.arange(self._qubits))

    def sized(self, orders: list[Array], bond: int | None, kraus: int | None) -> tuple[_Candidate, bool]:
        """The best chain, with any sizes that were given; and whether its bond is the largest that was on offer."""
        # Half of the qubits, with their ancillas if they have any, can fill no larger bond.
        fillable = (2 if kraus == 1 else 4) ** (self._qubits // 2)
        mixed_bonds = [size for size in _BONDS if size <= min(_LARGEST_MIXED_BOND, fillable)]
        bonds = self._pure_bonds() if kraus == 1 and self.bras is not None else mixed_bonds
        first_bond = min(max(bond or 1, min(_FIRST_SIZE, bonds[-1])), _LARGEST_MIXED_BOND)
        # Even a pure chain starts mixed: the zeros of a pure likelihood are walls between its optima.
        best = self.in_best_order(orders, first_bond, max(kraus or 1, _FIRST_SIZE))
        if (bond or best.bond) != best.bond or (kraus or best.kraus) != best.kraus:
            best = self.fit(best, bond or best.bond, kraus or best.kraus)
        may_widen = bond is None and kraus is None and self.bras is not None and self._pure_bonds()[-1] > bonds[-1]
        if bond is None:
            best = self.along(best, "bond", bonds[:-1] if may_widen else bonds)
        if may_widen and best.bond == bonds[-2]:  # the last mixed bond is dear, so a pure chain goes ahead
            wide = self.wide(best)
            if wide.loss < best.loss and wide.bond > bonds[-1]:
                return wide, wide.bond == self._pure_bonds()[-1] < 2 ** (self._qubits // 2)
            if wide.loss < best.loss:
                return self.local_noise(wide, wide.bond), False
        if kraus is None:
            best = self.with_likeliest_noise(best, may_shrink=bond is None)
        return best, bond is None and best.bond == bonds[-1] < fillable

    def in_best_order(self, orders: list[Array], bond: int, kraus: int) -> _Candidate:
        """From a random start. The first order stands unless another does clearly better."""
        fits = []
        for order in orders:
            self._arrange(order)
            fits.append(self.fit(None, bond, kraus))
        best = int(np.argmin([fit.loss + self.margin * (place > 0) for place, fit in enumerate(fits)]))
        self._arrange(orders[best])
        return fits[best]

    def _arrange(self, order: Array) -> None:
        self.order = order
        self.trainer.kept, self.trainer.held = (shots.reordered(order) for shots in self._as_numbered)
        product = self.trainer.kept.product
        self.paulis = _stacked([qubit.born for qubit in product.qubits])
        self.bras = None if product.bras is None else _stacked(product.bras)

    def wide(self, parent: _Candidate) -> _Candidate:
        """A pure chain with white noise, whose bond can grow far beyond a mixed one's."""
        start = ChainWeights.resized(parent.weights.chain(), _LARGEST_MIXED_BOND, 1, self._rng)
        first = self._trained(start.with_white_noise(_FIRST_WHITE), 1, _FROM_PARENT)
        return self.along(first, "bond", [size for size in self._pure_bonds() if size >= first.bond])

    def with_likeliest_noise(self, best: _Candidate, may_shrink: bool) -> _Candidate:
        # One Kraus operator is never chosen: shared noise holds that case, and faint noise would pass for none.
        local = self.local_noise(best, best.bond)
        if may_shrink and local.weights.white is not None and best.bond > 1:  # a bond may have served for white noise
            smaller = self.local_noise(local, _BONDS[_BONDS.index(best.bond) - 1])
            local = smaller if smaller.loss < local.loss + self.margin else local
        parameters = 2 * local.weights.tensors.size  # real ones
        chance = _CHANCE_DEVIATIONS * np.sqrt(parameters / self.trainer.kept.total / self.trainer.held.total)
        # Local noise stands unless it loses by more than two fits of that size differ by chance.
        if local.loss < best.loss + self.margin + chance:
            return local
        return self.with_any_white_noise(self.along(best, "kraus", list(_KRAUS)))

    def with_any_white_noise(self, best: _Candidate) -> _Candidate:
        """A chain holds white noise badly. It also stands for a part of the state that the chain has not learned."""
        kept = self.trainer.kept
        table = kept.spread(0, min(_WHITE_SHOTS, int(kept.total)))
        over_white = exact_log_probabilities(best.weights.chain(), kept.product, table) - kept.product.log_white(table)
        mixture = Mixture(np.column_stack([np.exp(over_white), np.ones(len(table))]), np.ones(len(table)))
        share = mixture.weights[1]
        if share < _LEAST_WHITE or mixture.nats(mixture.weights) < mixture.nats(np.eye(2)[0]) + _WHITE_NATS:
            return best
        whitened = self._trained(best.weights.with_white_noise(min(share, 0.5)), best.kraus, _FROM_PARENT)
        return whitened if whitened.loss < best.loss else best

    def _pure_bonds(self) -> list[int]:
        """Those that the qubits can fill, and the shots and the memory can bear."""

        def is_bearable(bond: int) -> bool:
            has_shots = _SHOTS_PER_PARAMETER * parameter_count(self._qubits, bond) <= self._data.total
            return bond <= _LARGEST_MIXED_BOND or (has_shots and has_memory(self._bytes(bond, kraus=1)))

        return [bond for bond in _BONDS if bond <= 2 ** (self._qubits // 2) and is_bearable(bond)]

    def _bytes(self, bond: int, kraus: int) -> int:
        entries = bond**2 if kraus == 1 and self.bras is not None else bond**4
        return self._qubits * (_TRANSFER_BYTES * entries + _HEAD_BYTES * int(entries**0.5))

    def fit(self, parent: _Candidate | None, bond: int, kraus: int, rival: float = np.inf) -> _Candidate:
        require_memory(self._bytes(bond, kraus), f"a chain of bond {bond}")
        if parent is None:
            start = ChainWeights.random(self._qubits, bond, kraus, self._rng)
            return self._trained(start, kraus, _FROM_RANDOM)
        start = ChainWeights.resized(parent.weights.chain(), bond, kraus, self._rng)
        return self._trained(start._replace(white=parent.weights.white), kraus, _FROM_PARENT, rival)

    def local_noise(self, parent: _Candidate, bond: int) -> _Candidate:
        """A pure chain and one-qubit channels. With fewer parameters, they bias the fidelity less."""
        pure = ChainWeights.resized(parent.weights.chain(), bond, 1, self._rng)
        shared = self.with_any_white_noise(self._trained(pure.with_shared_noise(), _CHANNEL_KRAUS, _FROM_PARENT))
        own = self._trained(shared.weights.unshared(), _CHANNEL_KRAUS, _FROM_SAME_STATE)
        return own if own.loss < shared.loss - self.trainer.margin else shared

    def _trained(self, start: ChainWeights, kraus: int, schedule: _Schedule, rival: float = np.inf) -> _Candidate:
        weights, training = self.trainer.run(
            self._model(start, kraus),
            start,
            judge=self.trainer.held,
            rate=schedule.rate,
            batch=schedule.batch,
            window=schedule.window,
            tolerance=_SEARCH_GAIN * self._qubits,
            rival=rival,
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
            # A smaller size is given up once it is hopeless. A larger one may yet cross a plateau.
            rival = best.loss + _HOPELESS * self.margin if size < best.size(axis) else np.inf
            if axis == "bond":
                return self.fit(best, size, best.kraus, rival)
            return self.fit(best, best.bond, size, rival)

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
            self._model(best.weights, best.kraus),
            best.weights,
            judge=self.trainer.kept,
            rate=schedule.rate,
            batch=schedule.batch,
            window=schedule.window,
            tolerance=tolerance / self._data.total,
            patience=schedule.patience,
            refinements=schedule.refinements,
        )
        return weights, training.converged, tolerance

    def _model(self, weights: ChainWeights, kraus: int) -> ShotModel:
        effects = self.bras if kraus == 1 and self.bras is not None else self.paulis
        bond = weights.tensors.shape[1]
        if runs_on_host() and entries_of(bond, effects) <= MOST_ENTRIES:
            return HostChain(effects, bond)
        from ketfit.estimators.iterative.in_jax import JaxModel
        from ketfit.models.chain_likelihood import log_probabilities

        return JaxModel(log_probabilities, (effects,))


def _stacked(parts: list[Array]) -> Array:
    """From each qubit's (effects, terms) to (n, terms, effects), padded with zeros."""
    most = max(map(len, parts))
    padded = [np.pad(part, ((0, most - len(part)), (0, 0))) for part in parts]
    return np.array([part.T for part in padded])
