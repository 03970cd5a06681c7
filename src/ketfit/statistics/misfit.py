"""Why counts scatter beyond shot noise: random errors of each setting, with sizes found from the residuals.

There are three causes. Each setting's analysers may be turned by their own small error. Rates may differ: the source's
from setting to setting, or in whole bases the detectors' from outcome to outcome. Anything else multiplies the variance
of every count alike.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.estimators.dense.mle import MLE
from ketfit.measurement.noise.counting import Counting
from ketfit.measurement.noise.poisson import Poisson
from ketfit.quantum import metrics
from ketfit.quantum.transfer import gell_mann
from ketfit.statistics.contrasts import Contrasts, error_contrasts
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.refits import ENOUGH_REFITS, climbed
from ketfit.statistics.scatter import Scatter
from ketfit.statistics.source import PSEUDO_EVENTS

_LARGEST_ANALYSER = 16  # levels, whose errors have 255 directions
_LARGEST_TURN = np.radians(20) ** 2  # a variance beyond which an analyser could be taken for another
_LARGEST_RATE_ERROR = 1.0  # a relative variance
_USUAL = (np.radians(5) ** 2, 0.1**2)  # the variances of turns and of rates above which the prior falls as 1/variance
_SHARES = (0, 1 / 30, 1 / 5, 1)  # of a cause in the scatter, relative to the leading one
_FURTHER_CAUSE = 0.1  # the prior odds of each mixture, against one with a cause fewer
_ODDS = (1, 0.5, 0.2)  # of the causes. Analysers are the usual one, and the last is only a catch-all
_UNSEEN = 1e-9  # a cause whose scatter is this far below another's shows only by rounding
_SCALES = np.geomspace(1e-2, 1e2, 93)  # of the scatter, around its first guess; a step is 5% in the deviation
_UPPER_SHARE = 0.9  # of the posterior: where few residuals leave it a long tail, a size is taken no further out
_UPPER_DEVIATIONS = 1.5  # that this share counts as
_WELL_KNOWN = 2  # that upper size over the median, for about ten residuals


class Sizes(NamedTuple):
    """Variances: of each angle of an analyser's turn, in radians on the Bloch sphere; of a relative rate;
    and of what else there is, in units of shot noise."""

    axis: float = 0.0
    rate: float = 0.0
    other: float = 0.0


@dataclass(frozen=True)
class Misfit:
    """The sizes that intervals allow for; the `chances` of each cause being at work; and its likely size `if_so`.

    `blur` is the variance of the turns whose mean effect is taken off, and `doubt` the deviation of that. `trust` falls
    from 1 as the residuals become too few to give the size of the scatter.
    """

    allowed: Sizes = field(default_factory=Sizes)
    chances: Sizes = field(default_factory=Sizes)
    if_so: Sizes = field(default_factory=Sizes)
    blur: float = 0.0
    doubt: float = 0.0
    trust: float = 1.0

    def at_least(self, other: float) -> Misfit:
        return replace(self, allowed=self.allowed._replace(other=max(other, self.allowed.other)))


@dataclass(frozen=True, eq=False)
class Causes:
    """What each cause does to the means of an `experiment`, for a variance of 1."""

    experiment: Experiment

    @cached_property
    def present(self) -> Array:
        """Which of the three can show in these data."""
        data = self.experiment.data
        has_analysers = not data.space.modes and max(data.space.outputs) <= _LARGEST_ANALYSER
        return np.array([has_analysers, self.shares_a_source or data.measurement.bases != "", True])

    @property
    def shares_a_source(self) -> bool:
        """Whether one source rate serves all settings. If each has its own, only the detectors' rates can show."""
        return self.experiment.groups < self.experiment.data.settings

    @cached_property
    def variances(self) -> Array:
        """Of the shot noise. A fit that misses may have ruled out what was seen."""
        experiment = self.experiment
        means = experiment.data.means(experiment.noisier(experiment.rho, PSEUDO_EVENTS))
        return np.maximum(means, (means + experiment.data.counts) / 2)

    def scatter(self, sizes: Sizes) -> tuple[list[Scatter], list[Scatter], list[Scatter]]:
        """For each cause. Turns also scatter the means at second order, by about as much as they shift them."""
        measurement = self.experiment.data.measurement
        setting = measurement.setting
        rows = np.arange(len(setting))
        axis = [Scatter(self._turns, setting, sizes.axis), Scatter(lambda: [self._shift], setting, sizes.axis**2)]
        sharing = setting if self.shares_a_source else measurement.outcome
        rate = [Scatter(lambda: [self._gains * self._probabilities], sharing, sizes.rate)]
        other = [Scatter(lambda: [np.sqrt(self.variances)], rows, sizes.other)]
        return axis * (sizes.axis > 0), rate * (sizes.rate > 0), other * (sizes.other > 0)

    def blur(self, axis: float) -> list[float]:
        """On average, turns of this variance add such shares of white noise to the subsystems."""
        space = self.experiment.data.space
        return [0.0] * space.inputs + [-np.expm1(-size * axis / 2) for size in space.outputs]

    def doubt_of_blur(self, misfit: Misfit) -> list[Scatter]:
        """All means shift together if the turns are not of the likely size."""
        return [Scatter(lambda: [self._shift], np.zeros(len(self._gains), np.intp), misfit.doubt**2)] * (
            misfit.doubt > 0
        )

    def _turns(self) -> Iterable[Array]:
        return self._kept_turns if self.experiment.is_small else self._each_turn()

    @cached_property
    def _kept_turns(self) -> list[Array]:
        return list(self._each_turn())

    def _each_turn(self) -> Iterator[Array]:
        experiment = self.experiment
        space = experiment.data.space
        for part in range(space.inputs, len(space.factors)):
            for generator in gell_mann(space.factors[part]):
                turned = 0.5j * metrics.embedded(generator, space.factors, [part]) @ experiment.rho
                yield self._gains * experiment.data.measurement.forward(turned + dagger(turned))

    @cached_property
    def _shift(self) -> Array:
        """Of the means by the blur, for each unit of a small variance."""
        experiment = self.experiment
        small = 1e-6
        blurred = metrics.depolarised(experiment.rho, experiment.data.factors, self.blur(small))
        return self._gains * experiment.data.measurement.forward(blurred - experiment.rho) / small

    @cached_property
    def _probabilities(self) -> Array:
        return self.experiment.data.measurement.forward(self.experiment.rho)

    @cached_property
    def _gains(self) -> Array:
        data = self.experiment.data
        return data.noise.gains(self._probabilities, data.counts)


def find_misfit(causes: Causes) -> Misfit | None:
    """From the restricted likelihood of the sizes, which is that of the residuals that no state could remove.

    None if there are no such residuals.
    """
    experiment = causes.experiment
    contrasts = error_contrasts(experiment, causes.variances)
    if not contrasts.values.size:
        return None
    covariances = [
        contrasts.covariance(each) * present
        for present, cause in zip(causes.present, causes.scatter(Sizes(1, 1, 1)), strict=True)
        for each in cause
    ]
    sizes, chances = _posterior(contrasts, *covariances)
    if_so = [_quantile(each, chances * (each > 0), 0.5) for each in sizes.T]
    middle, upper = (np.array([_quantile(each, chances, share) for each in sizes.T]) for share in (0.5, _UPPER_SHARE))
    allowed = np.clip(chances @ sizes, middle, upper)
    # A size that is hardly known is mostly left in the interval, and not in the value.
    scales = np.tile(_SCALES, len(sizes) // len(_SCALES))
    trust = min(1, _WELL_KNOWN * _quantile(scales, chances, 0.5) / _quantile(scales, chances, _UPPER_SHARE)) ** 2
    blur = trust * float(middle[0])
    doubt = float(upper[0] - blur) / _UPPER_DEVIATIONS
    return Misfit(Sizes(*allowed.tolist()), Sizes(*(chances @ (sizes > 0)).tolist()), Sizes(*if_so), blur, doubt, trust)


def _posterior(
    contrasts: Contrasts, axis: Array, second_order: Array, rate: Array, other: Array
) -> tuple[Array, Array]:
    """A grid of sizes, shape (points, 3), and their chances, for the covariances that each cause gives the contrasts.

    The grid has `_SCALES` times each mixture of causes that would explain the excess. The prior is even in the
    logarithm of small errors.
    """
    covariances = np.array([axis, rate, other])
    strengths = covariances.trace(axis1=-2, axis2=-1).sum(axis=1)
    shows = strengths > _UNSEEN * strengths.max()
    shares = np.array([each for each in product(*(_SHARES if seen else (0,) for seen in shows)) if max(each) == 1])
    alone = np.divide(contrasts.excess, strengths, np.zeros(3), where=shows)
    mixtures = alone * shares / shares.sum(axis=1, keepdims=True)
    second = np.multiply.outer(mixtures[:, 0].clip(max=_USUAL[0]) * mixtures[:, 0], second_order)
    logs = np.array(
        [contrasts.log_likelihoods(each, _SCALES) for each in np.tensordot(mixtures, covariances, 1) + second]
    )
    logs += ((shares > 0) @ np.log(np.multiply(_ODDS, _FURTHER_CAUSE)))[:, None]
    sizes = (mixtures[:, None] * _SCALES[:, None]).reshape(-1, 3)
    rarity = np.log1p((sizes[:, :2] / _USUAL) ** 2).sum(axis=1) / 2
    is_possible = (sizes[:, 0] < _LARGEST_TURN) & (sizes[:, 1] < _LARGEST_RATE_ERROR)
    log_chances = np.where(is_possible, logs.ravel() - rarity, -np.inf)
    chances = np.exp(log_chances - log_chances.max())
    return sizes, chances / chances.sum()


def _quantile(sizes: Array, chances: Array, share: float) -> float:
    order = np.argsort(sizes)
    below = np.cumsum(chances[order])
    return float(sizes[order[np.searchsorted(below, share * below[-1])]])


@dataclass(frozen=True, eq=False, kw_only=True)
class _Weighted(Experiment):
    """The counts and exposures of `plain`, times `weights` that give each row the variance of a Poisson count."""

    plain: Experiment
    weights: Array

    def draw(self, source: Array, count: int, rng: np.random.Generator) -> Array:
        return self.weights * self.plain.draw(source, count, rng)

    @cached_property
    def refit_count(self) -> int:
        """More would gain little, since the size of the misfit is known less well than these give a spread."""
        return ENOUGH_REFITS

    def unweighted(self, counts: Array) -> Array:
        return counts / self.weights

    @cached_property
    def scatter(self) -> tuple[Scatter, ...]:
        """Weights have taken the place of the scatter."""
        return ()


def allowing_for(causes: Causes, misfit: Misfit) -> tuple[Experiment, Experiment]:
    """The experiment with the turns' blur in its effects and the misfit in its draws; and that with weighted rows."""
    experiment = causes.experiment
    data = experiment.data
    own = [each for cause in causes.scatter(misfit.allowed) for each in cause]
    scatter = (*experiment.scatter, *own, *causes.doubt_of_blur(misfit))
    noise = replace(data.noise, measurement=data.measurement.blurred(causes.blur(misfit.blur)))
    blurred = data.with_noise(noise, data.counts)
    if not experiment.is_small:
        likeliest = MLE().climb(blurred, blurred.likelihood, None).state.matrix if misfit.blur else experiment.rho
        plain = Experiment(blurred, likeliest, experiment.seed, scatter)
        return plain, plain
    # An error that many settings share cannot be averaged away, so weights are no use against it.
    apart = [each for each in own if each.sharing is not data.measurement.outcome]
    variances = causes.variances + sum(each.of_rows() for each in apart)
    weights = np.divide(causes.variances, variances, np.ones(len(variances)), where=variances > 0)
    fixed = blurred.at_rates_of(experiment.rho).noise
    exposure = fixed.exposures(data.counts) * weights
    background = fixed.background_counts
    counting = Poisson if background is None else partial(Counting, background=background * weights, own_rates=False)
    weighted = data.with_noise(counting(noise.measurement, exposure), data.counts * weights)
    plain = Experiment(blurred, climbed(weighted.likelihood, experiment.rho[None])[0], experiment.seed, scatter)
    return plain, _Weighted(weighted, plain.rho, experiment.seed, plain=plain, weights=weights)
