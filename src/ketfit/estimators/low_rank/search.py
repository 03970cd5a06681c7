"""Fitting a low-rank state, with its rank chosen on held-out shots."""

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative import claims
from ketfit.estimators.iterative.holding import MARGIN_NATS, kept_and_held
from ketfit.estimators.iterative.options import Iterative, tolerance_in_nats
from ketfit.estimators.low_rank.climb import Climbed, Climber, random_factor
from ketfit.limits import DENSE_QUBITS, require_memory
from ketfit.models.low_rank import LowRankState
from ketfit.models.wrapped import Whitened
from ketfit.training.trainer import Progress

_RANKS = (1, 2, 3, 4, 6, 8, 12, 16)
_NATS_PER_ENTRY = 0.004  # the tolerance. Shot noise alone is worth a nat for each
_NEW_WEIGHT = 0.1  # of the random columns that a larger rank starts with
_ENTRY_BYTES = 1000  # for the optimiser's history, and a column for each error

_STARTS = 4  # where each is cheap. They escape local maxima, and show whether the settings fix the state
_CHEAP = 10**7  # rows × dimension
_AS_LIKELY = 5  # nats, within which another start's result fits as well
_SAME_STATE = 0.9  # in fidelity
_SETTINGS_PER_COHERENCE = 3  # a coherence between all qubits shows in one of 1.5ⁿ random settings


def fit_low_rank(data: Counts, method: Iterative, rank: int | None, seed: int, progress: Progress | None) -> Solution:
    """With a given `rank`, no shots are held out."""
    kept, held = (data, None) if rank else kept_and_held(data, seed)
    search = _Search(kept, method, np.random.default_rng(seed), progress)
    best = search.from_scratch(rank or 1)
    noise = best.noise
    is_at_limit = False
    if held is not None:
        judge = Climber(Shots.of(held), np.random.default_rng(seed))
        best, is_at_limit = search.grown(best, judge)
        # The fit's own error passes for noise on the held-out shots, and hides as much of it on the rest.
        noise = (best.noise + judge.noise(best.factor)) / 2
    clean, local, white = (noise / noise.sum()).tolist()
    state = Whitened(LowRankState(data.factors, _weightiest_first(best.factor), local / (clean + local or 1)), white)
    reason = (
        claims.why_too_few_shots(data, 2 * best.factor.size * (1 if rank else 2))
        or search.why_open()
        or (claims.why_like_noise(state) if len(data.factors) > DENSE_QUBITS else None)
        or (
            f"The rank reached its limit of {_RANKS[-1]}, so the state may be too mixed for it."
            if is_at_limit
            else None
        )
    )
    return Solution(
        state,
        best.converged,
        len(search.losses),
        tolerance=search.tolerance(best.factor),
        history=search.history(),
        sizes={
            "rank": best.factor.shape[1],
            "local noise": f"{local:.3f}",
            "white noise": f"{white:.3f}",
            "parameters": 2 * best.factor.size,
        },
        determined=None if reason else True,
        notes=(reason,) if reason else (),
        held_out=None if held is None else held.counts,
    )


class _Search:
    def __init__(self, data: Counts, method: Iterative, rng: np.random.Generator, progress: Progress | None) -> None:
        self.losses: list[float] = []
        self._data = data
        self._shots = Shots.of(data)
        self._method = method
        self._rng = rng
        self._progress = progress
        self._climber = Climber(self._shots, rng)
        self._dimension = data.measurement.dimension
        self._starts = _STARTS if len(self._shots.counts) * self._dimension <= _CHEAP else 1
        self._is_ambiguous = False

    def tolerance(self, factor: Array) -> float:
        return tolerance_in_nats(self._data, self._method, _NATS_PER_ENTRY * factor.size)

    def history(self) -> Array:
        white = self._shots.counts @ self._shots.product.log_white(self._shots.table) / self._shots.total
        return np.column_stack([np.arange(len(self.losses)) + 1, np.array(self.losses) - white])

    def from_scratch(self, rank: int) -> Climbed:
        return self._best_of([self._random(rank) for _ in range(self._starts)])

    def grown(self, best: Climbed, judge: Climber) -> tuple[Climbed, bool]:
        """Raise the rank while the held-out shots gain; and whether they still did at the last."""

        def held_out_loss(fit: Climbed) -> float:
            return judge.loss(fit.factor, judge.noise(fit.factor))

        loss = held_out_loss(best)
        for rank in (size for size in _RANKS[1:] if size <= self._dimension):
            was_ambiguous = self._is_ambiguous
            new = _NEW_WEIGHT**0.5 * self._random(rank - best.factor.shape[1])
            widened = np.hstack([(1 - _NEW_WEIGHT) ** 0.5 * best.factor, new])
            larger = self._best_of([widened, *(self._random(rank) for _ in range(self._starts // 2))])
            if (larger_loss := held_out_loss(larger)) > loss - MARGIN_NATS:
                self._is_ambiguous = was_ambiguous
                return best, False
            best = larger
            loss = larger_loss
        return best, self._dimension > _RANKS[-1]

    def why_open(self) -> str | None:
        needed = _SETTINGS_PER_COHERENCE * 1.5 ** len(self._data.factors)
        if self._is_ambiguous or (self._starts == 1 and self._data.settings < needed):
            return "The settings are too few to single out one state of this rank."
        return claims.why_pairs_are_open(self._data, np.arange(len(self._data.factors)))

    def _random(self, rank: int) -> Array:
        require_memory(_ENTRY_BYTES * self._dimension * rank, f"a factor of rank {rank}")
        return random_factor(self._dimension, rank, self._rng)

    def _best_of(self, starts: list[Array]) -> Climbed:
        steps = self._method.max_iterations
        fits = [self._climber.climbed(self._climber.found(x), self.tolerance(x), steps, self._progress) for x in starts]
        losses = [self._climber.loss(fit.factor, fit.noise) for fit in fits] if len(fits) > 1 else [0.0]
        best = fits[int(np.argmin(losses))]
        rivals = [fit.factor for fit, loss in zip(fits, losses, strict=True) if loss < min(losses) + _AS_LIKELY]
        self._is_ambiguous = any(np.linalg.norm(dagger(best.factor) @ x, "nuc") ** 2 < _SAME_STATE for x in rivals)
        self.losses += best.losses
        return best


def _weightiest_first(factor: Array) -> Array:
    """The same A A†, with orthogonal columns."""
    vectors, sizes, _ = np.linalg.svd(factor, full_matrices=False)
    return vectors * sizes
