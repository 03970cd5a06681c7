"""The error of an estimate, from refits of simulated repeats. They come from each state that the data could hide."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.metrics import entropy, expectation
from ketfit.statistics.experiment import Experiment, Refits
from ketfit.statistics.interval import POSITIVITY, Quantity, Spread
from ketfit.statistics.newton import damped_steps
from ketfit.statistics.spectra import rival_states
from ketfit.statistics.streams import Stream

_DEVIATIONS = 2.0  # above 1.96, since the refits give their spread only to a tenth
_RIVAL_SHARE = 3  # the three rivals together get as many refits as the first source,
_LEAST_RIVAL_REFITS = 16  # but no fewer than this each
KINK_BIAS = 1 / (2**0.5 - 1)
"""Noise of size D makes a distance of 0 come out as D. Refits from there give √2 D, and so show only (√2 - 1) D."""
_NEAR_THE_FLOOR = 2  # deviations
_LEANING = 2  # an interval leans on positivity if it would be so many times wider without
_CHANCE = 2  # deviations of a variance, at which half of a difference is believed
_ROUNDING = 1e-12
_SHOWN_BIAS = 0.5  # of a linear estimate's bias is taken off, since the sources show it only roughly


class Found(NamedTuple):
    """An estimate, with its mean squared error."""

    spread: Spread
    risk: float


@dataclass(frozen=True, eq=False)
class Bootstrap:
    experiment: Experiment

    @cached_property
    def batches(self) -> list[Refits]:
        """From the experiment's own source, and then from any rivals, the likely one first."""
        experiment = self.experiment
        first = experiment.refits
        rivals = rival_states(experiment, lambda observable: float(expectation(first.states, observable).std()))
        if rivals is None:
            return [first]
        count = max(_LEAST_RIVAL_REFITS, len(first.states) // _RIVAL_SHARE)
        return [first, *experiment.refit_each(list(rivals), count, Stream.RIVAL_REFITS.of(experiment.seed))]

    def linear(self, observable: Array, low: float, high: float) -> Found:
        """Tr(Oρ) after the Newton step whose damping gives the least error and width together."""
        own, *others = (expectation_along(path, observable) for path in self._paths)
        errors = [
            values - expectation(batch.source, observable) for values, batch in zip(others, self.batches, strict=True)
        ]
        means = np.array([each.mean(axis=0) for each in errors])
        margins = _DEVIATIONS * _deviations(errors)
        risks = self.risk(others, observable, low, high)
        bottoms = own[0] - (means + margins).max(axis=0)
        tops = own[0] - (means - margins).min(axis=0)
        best = int((risks + ((tops - bottoms) / (2 * _DEVIATIONS)) ** 2).argmin())
        value = own[0, best] - _SHOWN_BIAS * np.concatenate(errors)[:, best].mean()
        spread = Spread(value, bottoms[best], tops[best])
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
        means = np.array([each.mean() for each in errors])
        deviations = _deviations(errors)
        bias = self._safe_bias(means, deviations)
        largest = np.maximum(means, KINK_BIAS * means) if quantity.has_kinks else means
        bottom = fitted - (largest + _DEVIATIONS * deviations).max()
        top = fitted - (means - _DEVIATIONS * deviations).min()
        if quantity.has_kinks and bottom - _NEAR_THE_FLOOR * deviations[0] < quantity.low:
            bottom = quantity.low
        risk = deviations[0] ** 2 + np.mean((means - bias) ** 2)
        return Found(Spread(fitted - bias, bottom, top), float(risk))

    def _safe_bias(self, means: Array, deviations: Array) -> float:
        """The correction that does most for the error relative to the fit's, on average over the plausible sources.

        So where the fit could well be right as it is, it is left nearly alone.
        """
        weights = self._plausibility / (means**2 + deviations**2 + _ROUNDING**2)
        return float(weights @ means / weights.sum())

    @cached_property
    def _plausibility(self) -> Array:
        """Of each source, by how well its refits match the fit in their entropy."""
        entropies = [entropy(batch.states) for batch in self.batches]
        own = entropy(self.experiment.rho)
        squares = np.array([(own - each.mean()) ** 2 / (each.var(ddof=1) + _ROUNDING**2) for each in entropies])
        return np.exp((squares.min() - squares) / 2)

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
