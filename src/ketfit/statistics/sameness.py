"""Do two data sets come from one state, or one channel? A likelihood-ratio test, set against a bootstrap."""

from collections.abc import Sequence
from math import erfc, hypot, sqrt
from typing import NamedTuple, Self

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.counts import Counts
from ketfit.measurement.channel_likelihood import ChannelLikelihood
from ketfit.measurement.likelihood import ROUNDING, Likelihood, StateLikelihood
from ketfit.quantum.metrics import trace_distance
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import deviance_terms, upper_tail
from ketfit.statistics.interval import Z
from ketfit.statistics.intervals import Intervals
from ketfit.statistics.refits import climbed
from ketfit.statistics.streams import Stream
from ketfit.statistics.survival import survival

_LARGE_REPEATS = 2  # of a large pair, which give the mean. The variance is then taken as that of χ², with a margin
_VARIANCE_MARGIN = 1.5
_LEAST_SPARE = 3  # a misfit that positivity alone shows rests on about so many residuals


class Ratio(NamedTuple):
    """Twice the log-likelihood that two states gain over one, what one state would give, and the chance of so much.

    `usual_distance` is the mean trace distance between the two fits in repeats from one state.
    """

    deviance: float
    expected: float
    p_value: float
    usual_distance: float


class _Together(StateLikelihood):
    """The sum of the likelihoods of several experiments on one matrix. Each keeps its own source rates."""

    def __init__(self, parts: Sequence[StateLikelihood]) -> None:
        self._parts = parts
        self.measurement = parts[0].measurement
        self.counts = np.concatenate([part.counts for part in parts], axis=1)
        self.total = self.counts.sum(axis=1, dtype=float)
        self.coverage = self.whitening = None
        self.has_single_precision = False
        self.dimension = self.measurement.dimension

    def with_counts(self, counts: Array) -> Self:
        pieces = np.split(counts, np.cumsum([part.counts.shape[1] for part in self._parts])[:-1], axis=1)
        return type(self)([part.with_counts(piece) for part, piece in zip(self._parts, pieces, strict=True)])

    def pull(self, rho: Array) -> Array:
        """With the multiple of the identity that makes it blind to the scale of ρ."""
        pull = sum((part.total / self.total)[:, None, None] * part.pull(rho) for part in self._parts)
        along = np.vecdot(rho, pull).real.sum(axis=1) / trace(rho)
        return pull - along[:, None, None] * np.eye(self.dimension)

    def gradient(self, sigma: Array) -> Array:
        return -self.pull(sigma)

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """To first order, which is no proof where rates are unknown."""
        return self.total * (-least_slope * trace(sigma)).clip(min=ROUNDING)


def likelihood_ratio(both: Sequence[Intervals], seed: int) -> Ratio:
    """Repeats are drawn from the one state that fits both best, each with its own misfit and calibration errors."""
    experiments = [each.measured.weighted for each in both]
    counts = [each.data.counts[None] for each in experiments]
    total = sum(each.data.total for each in experiments)
    mean = sum(each.rho * (each.data.total / total) for each in experiments)
    shared = climbed(_joint(experiments, counts), np.array([mean]))
    deviance = max(0.0, float(_gain(experiments, counts, [each.rho[None] for each in experiments], shared)[0]))

    richest = max(experiments, key=lambda each: each.data.total)
    source = Experiment(richest.data, shared[0], seed).source
    are_small = all(each.is_small for each in experiments)
    count = min(each.refit_count for each in experiments) if are_small else _LARGE_REPEATS
    rng = Stream.SAMENESS.of(seed)
    counts = [each.draw(source, count, rng) for each in experiments]
    near = np.tile(source, (count, 1, 1))
    own = [each.fitted_to(drawn, near) for each, drawn in zip(experiments, counts, strict=True)]
    start = sum(states * (each.data.total / total) for each, states in zip(experiments, own, strict=True))
    gains = _gain(experiments, counts, own, climbed(_joint(experiments, counts), np.asarray(start)))
    variance = max(2 * gains.mean() * (1 if are_small else _VARIANCE_MARGIN), gains.var(ddof=1)) * (1 + 1 / count)
    # The size of a misfit is itself known only from its set's spare rows.
    spare = [max(_LEAST_SPARE, each.experiment.spare_rows) for each in both if each.misfit is not None]
    variance += 2 * gains.mean() ** 2 / sum(spare) if spare else 0
    # Scatter that is too slight to be flagged would still pass for a difference.
    sound = [each.goodness for each in both if each.misfit is None and each.goodness.expected]
    scale = max(
        1, sum(each.deviance or 0 for each in sound) / max(_LEAST_SPARE, sum(each.expected or 0 for each in sound))
    )
    p_value = upper_tail(deviance / scale, gains.mean(), variance)
    return Ratio(deviance, float(gains.mean()), p_value, float(trace_distance(*own).mean()))


def leakage_p_value(first: Counts, second: Counts) -> float | None:
    """For the shares of their shots that leaked; None unless both are known."""
    if any(data.leaked is None or not data.noise.fixes_totals for data in (first, second)):
        return None
    one, other = survival(first.tabulated), survival(second.tabulated)
    deviation = hypot(one.width, other.width) / (2 * Z)
    return erfc(abs((one.value or 0) - (other.value or 0)) / deviation / sqrt(2))


def _joint(experiments: Sequence[Experiment], counts: list[Array]) -> Likelihood:
    pairs = zip(experiments, counts, strict=True)
    together = _Together([each.data.state_likelihood.with_counts(drawn) for each, drawn in pairs])
    first = experiments[0]
    if not first.data.space.preserves_trace:
        return together
    return ChannelLikelihood(together, first.data.space.input_size, first.exposure)


def _gain(experiments: Sequence[Experiment], counts: list[Array], own: list[Array], shared: Array) -> Array:
    gains = np.zeros(len(shared))
    for experiment, drawn, states in zip(experiments, counts, own, strict=True):
        data = experiment.data
        apart, together = (deviance_terms(drawn, data.means(each, drawn)).sum(axis=1) for each in (states, shared))
        gains += together - apart
    return gains
