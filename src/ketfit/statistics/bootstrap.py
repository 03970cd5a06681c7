"""The error of an estimate, from refits of simulated repeats. They come from each state that the data could hide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.metrics import entropy, expectation
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.interval import POSITIVITY, Quantity, Spread, Z
from ketfit.statistics.newton import damped_steps
from ketfit.statistics.refits import Refits
from ketfit.statistics.source import PSEUDO_EVENTS
from ketfit.statistics.spectra import Hidden
from ketfit.statistics.streams import Stream

_DEVIATIONS = 2  # about those of a 95% interval
_STUDENT = 3  # over the degrees of freedom: what Student's quantile has above the normal one
_AS_FITTED, _PURER, _WHITE, _LOCAL = range(1, 5)  # the places of these sources among the batches
_OVERFITTED = 3  # deviations, by which a source is held to be off where there is other evidence against it
_LEAST_SAY = 0.2  # of the usual squared bias, added to each source's, so that an unlikely one cannot rule alone
BIAS_LEFT = 0.7  # of a correction from a few refits, which is about how wrong that can be
_FURTHEST = 1  # times its own distance, by which such a rival may be carried on
_MOST_OF_IT = 0.45  # of a value's height above its range's end: an interval that leaves less reaches that end
_LEANING = 2  # an interval leans on positivity if it would be so many times wider without
_CHANCE = 2  # deviations of a variance, at which half of a difference is believed
_ROUNDING = 1e-12
_SHOWN_BIAS = 0.5  # of a linear estimate's bias is taken off, since the sources show it only roughly


class Found(NamedTuple):
    """An estimate, with its mean squared error. `doubt` is the square of the bias that it may have left."""

    spread: Spread
    risk: float
    doubt: float = 0.0


@dataclass(frozen=True, eq=False)
class Bootstrap:
    experiment: Experiment

    @cached_property
    def batches(self) -> list[Refits]:
        """From the experiment's own source. If eigenvalues are hidden, also from the fit itself and from its rivals."""
        experiment = self.experiment
        first = experiment.refits
        hidden = Hidden(experiment)
        if not hidden.marks.any():
            return [first]
        rivals = hidden.rivals(float(expectation(first.states, hidden.projector).std(ddof=1)))
        sources = [experiment.noisier(experiment.rho, PSEUDO_EVENTS), *rivals]
        return [first, *experiment.refit_each(sources, experiment.rival_count, Stream.RIVAL_REFITS.of(experiment.seed))]

    def linear(self, observable: Array, low: float, high: float) -> Found:
        """Tr(Oρ) after the Newton step whose damping gives the least error and width together."""
        own, *others = (expectation_along(path, observable) for path in self._paths)
        errors = [
            values - expectation(batch.source, observable) for values, batch in zip(others, self.batches, strict=True)
        ]
        means, margins = self._means_and_margins(errors)
        risks = self.risk(others, observable, low, high)
        bottoms = own[0] - (means + margins).max(axis=0)
        tops = own[0] - (means - margins).min(axis=0)
        best = int((risks + ((tops - bottoms) / (2 * _DEVIATIONS)) ** 2).argmin())
        value = own[0, best] - _SHOWN_BIAS * np.concatenate(errors)[:, best].mean()
        # The sources share the fit's noise, so some of the bias that they show is not there.
        reach = Z * np.sqrt(risks[best])
        spread = Spread(value, min(bottoms[best], value - reach), max(tops[best], value + reach))
        leans = tops[0] - bottoms[0] > _LEANING * spread.width
        return Found(spread.leaning_on(POSITIVITY) if leans else spread, float(risks[best]))

    def risk(self, estimates: list[Array], observable: Array, low: float, high: float) -> Array:
        """The mean squared error of estimates of Tr(Oρ), shape (refits, ...) for each batch, once held in range."""
        pairs = zip(estimates, self.batches, strict=True)
        errors = [values.clip(low, high) - expectation(batch.source, observable) for values, batch in pairs]
        return (np.concatenate(errors) ** 2).mean(axis=0)

    def nonlinear(self, quantity: Quantity) -> Found:
        """The fitted value less its bias. The interval holds the errors that it would have for any of the sources."""
        fitted = float(quantity.of(self.experiment.rho))
        errors = [quantity.of(batch.states) - quantity.of(batch.source) for batch in self.batches]
        means, margins = self._means_and_margins(errors)
        extremes = np.array([means, quantity.largest_bias(means)])
        bottom = fitted - (extremes + margins).max()
        top = fitted - (extremes - margins).min()
        if quantity.kinks and bottom - quantity.low < max(margins[0], _MOST_OF_IT * (fitted - quantity.low)):
            bottom = quantity.low  # so near a kink at the end of the range, refits say little of the bias
        bias = self._safe_bias(errors)
        left = float(self._chances @ (np.array([each.mean() for each in errors]) - bias) ** 2)
        risk = float(self._chances @ _deviations(errors) ** 2) + left
        chance = float(self._chances @ (_deviations(errors) ** 2 / [len(each) for each in errors]))
        return Found(Spread(fitted - bias, bottom, top), risk, max(0.0, left - chance) + (BIAS_LEFT * bias) ** 2)

    def _safe_bias(self, errors: list[Array]) -> float:
        """The correction that does most for the error relative to the fit's, over the plausible sources.

        So where the fit could well be right as it is, it is left nearly alone.
        """
        means = np.array([each.mean() for each in errors])
        variances = _deviations(errors) ** 2
        weights = self._chances / (means**2 + variances + _LEAST_SAY * self._chances @ means**2)
        bias = float(weights @ means / weights.sum())
        noise = weights**2 @ (variances / [len(each) for each in errors]) / weights.sum() ** 2
        return float(bias**3 / (bias**2 + noise))  # few refits may show a bias that is only their own noise

    def _means_and_margins(self, errors: list[Array]) -> tuple[Array, Array]:
        """For each source. A rival that the data do not yet rule out is carried on to where they would."""
        means = np.array([each.mean(axis=0) for each in errors])
        deviations = _deviations(errors)
        for rival in range(_PURER, len(errors)):
            start, reached = self._surprises[[_AS_FITTED, rival]] * (-1 if rival == _PURER else 1)
            further = np.clip((_DEVIATIONS - reached) / max(reached - start, 1), 0, _FURTHEST)
            means[rival] += further * (means[rival] - means[_AS_FITTED])
            deviations[rival] += further * (deviations[rival] - deviations[_AS_FITTED]).clip(min=0)
        freedom = sum(len(each) - 1 for each in errors)
        return means, (Z + _STUDENT / freedom) * deviations

    @cached_property
    def _chances(self) -> Array:
        """Of each source, by how well its refits match the fit's spectrum.

        The fit itself was shaped by the noise, so as a source it counts only where the simple ones fail. So
        does the kind of noise that the counts do not favour.
        """
        squares = self._surprises**2 + self._surprises_in(Hidden(self.experiment).concentration) ** 2
        places = np.arange(len(self.batches))
        squares += _OVERFITTED**2 * (places == _AS_FITTED)
        if _LOCAL in places:
            share = self.experiment.local_share
            squares += _OVERFITTED**2 * (share * (places == _WHITE) + (1 - share) * (places == _LOCAL))
        chances = np.exp((squares.min() - squares) / 2)
        return chances / chances.sum()

    @cached_property
    def _surprises(self) -> Array:
        return self._surprises_in(entropy)

    def _surprises_in(self, statistic: Callable[[Array], Array]) -> Array:
        """By how many deviations the refits of each source lie above the fit."""
        values = [statistic(batch.states) for batch in self.batches]
        return (np.array([each.mean() for each in values]) - statistic(self.experiment.rho)) / _deviations(values)

    @cached_property
    def _paths(self) -> list[Array]:
        """The damped steps from the fit itself, and then from each batch."""
        experiment = self.experiment
        counts = [experiment.data.counts[None], *(batch.counts for batch in self.batches)]
        states = [experiment.rho[None], *(batch.states for batch in self.batches)]
        paths = damped_steps(experiment.data, np.concatenate(counts), np.concatenate(states))
        return np.split(paths, np.cumsum([len(each) for each in counts[:-1]]))


def _deviations(errors: list[Array]) -> Array:
    """Of each batch. One that differs from the rest by no more than chance is drawn towards their common value.

    Otherwise the widest of several would be too wide by chance alone.
    """
    variances = np.array([each.var(axis=0, ddof=1) for each in errors]) + _ROUNDING**2
    counts = np.array([len(each) for each in errors]).reshape(-1, *[1] * (variances.ndim - 1))
    common = (counts * variances).sum(axis=0) / counts.sum()
    surprise = np.log(variances / common) ** 2 * counts / 2
    return np.sqrt(common + (variances - common) * surprise / (surprise + _CHANCE**2))


def expectation_along(path: Array, observable: Array) -> Array:
    """`expectation` as one matrix product, for the many matrices of a path."""
    return (path.reshape(*path.shape[:-2], -1) @ observable.conj().ravel()).real
