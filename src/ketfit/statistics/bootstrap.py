"""The error of an estimate, from refits of simulated repeats. They come from each state that the data could hide."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.metrics import expectation, shannon_entropy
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


class _Summary(NamedTuple):
    """Of some value over the refits of each source, shape (sources, ...)."""

    means: Array
    deviations: Array


@dataclass(frozen=True, eq=False)
class Bootstrap:
    experiment: Experiment

    @cached_property
    def batches(self) -> list[Refits]:
        """From the experiment's own source. If eigenvalues are hidden, also from the fit itself and from its rivals."""
        experiment = self.experiment
        first = experiment.refits
        hidden = self._hidden
        if not hidden.marks.any():
            return [first]
        rivals = hidden.rivals(float(expectation(first.states, hidden.projector).std(ddof=1)))
        sources = [experiment.noisier(experiment.rho, PSEUDO_EVENTS), *rivals]
        return [first, *experiment.refit_each(sources, experiment.rival_count, Stream.RIVAL_REFITS.of(experiment.seed))]

    def linear(self, observable: Array, low: float, high: float) -> Found:
        """Tr(Oρ) after the Newton step whose damping gives the least error and width together."""
        own, others = np.split(expectation_along(self._paths, observable), [1])
        errors = others - self._truths(observable)[:, None]
        means, margins = self._means_and_margins(self._summary(errors))
        risks = self.risk(others, observable, low, high)
        bottoms = own[0] - (means + margins).max(axis=0)
        tops = own[0] - (means - margins).min(axis=0)
        best = int((risks + ((tops - bottoms) / (2 * _DEVIATIONS)) ** 2).argmin())
        value = own[0, best] - _SHOWN_BIAS * errors[:, best].mean()
        # The sources share the fit's noise, so some of the bias that they show is not there.
        reach = Z * np.sqrt(risks[best])
        spread = Spread(value, min(bottoms[best], value - reach), max(tops[best], value + reach))
        leans = tops[0] - bottoms[0] > _LEANING * spread.width
        return Found(spread.leaning_on(POSITIVITY) if leans else spread, float(risks[best]))

    def risk(self, estimates: Array, observable: Array, low: float, high: float) -> Array:
        """The mean squared error of estimates of Tr(Oρ), shape (refits, ...), once held in range."""
        return ((estimates.clip(low, high).T - self._truths(observable)) ** 2).mean(axis=-1)

    def _truths(self, observable: Array) -> Array:
        """Tr(Oρ) of each refit's source."""
        return np.repeat(expectation(self._matrices[1 : 1 + len(self.batches)], observable), self._sizes)

    def nonlinear(self, quantity: Quantity) -> Found:
        """The fitted value less its bias. The interval holds the errors that it would have for any of the sources."""
        fitted, of_sources, of_refits = self._apart(quantity.of(self._matrices))
        errors = self._summary(of_refits - np.repeat(of_sources, self._sizes))
        means, margins = self._means_and_margins(errors)
        extremes = np.array([means, quantity.largest_bias(means)])
        bottom = fitted - (extremes + margins).max()
        top = fitted - (extremes - margins).min()
        if quantity.kinks and bottom - quantity.low < max(margins[0], _MOST_OF_IT * (fitted - quantity.low)):
            bottom = quantity.low  # so near a kink at the end of the range, refits say little of the bias
        bias = self._safe_bias(errors)
        left = float(self._chances @ (errors.means - bias) ** 2)
        risk = float(self._chances @ errors.deviations**2) + left
        chance = float(self._chances @ (errors.deviations**2 / self._sizes))
        return Found(Spread(fitted - bias, bottom, top), risk, max(0.0, left - chance) + (BIAS_LEFT * bias) ** 2)

    def _safe_bias(self, errors: _Summary) -> float:
        """The correction that does most for the error relative to the fit's, over the plausible sources.

        So where the fit could well be right as it is, it is left nearly alone.
        """
        means = errors.means
        variances = errors.deviations**2
        weights = self._chances / (means**2 + variances + _LEAST_SAY * self._chances @ means**2)
        bias = float(weights @ means / weights.sum())
        noise = weights**2 @ (variances / self._sizes) / weights.sum() ** 2
        return float(bias**3 / (bias**2 + noise))  # few refits may show a bias that is only their own noise

    def _means_and_margins(self, errors: _Summary) -> tuple[Array, Array]:
        """For each source. A rival that the data do not yet rule out is carried on to where they would."""
        means, deviations = errors
        if len(means) > _PURER:
            further = self._further.reshape(-1, *[1] * (means.ndim - 1))
            means = means + further * (means - means[_AS_FITTED])
            deviations = deviations + further * np.maximum(deviations - deviations[_AS_FITTED], 0)
        freedom = int(self._sizes.sum()) - len(self._sizes)
        return means, (Z + _STUDENT / freedom) * deviations

    @cached_property
    def _further(self) -> Array:
        """By how many times its own distance from the fit each source is carried on."""
        further = np.zeros(len(self.batches))
        for rival in range(_PURER, len(further)):
            start, reached = self._surprises[[_AS_FITTED, rival]] * (-1 if rival == _PURER else 1)
            further[rival] = np.clip((_DEVIATIONS - reached) / max(reached - start, 1), 0, _FURTHEST)
        return further

    @cached_property
    def _chances(self) -> Array:
        """Of each source, by how well its refits match the fit's spectrum.

        The fit itself was shaped by the noise, so as a source it counts only where the simple ones fail. So
        does the kind of noise that the counts do not favour.
        """
        squares = self._surprises**2 + self._surprises_in(self._hidden.concentration(self._spectra)) ** 2
        places = np.arange(len(self.batches))
        squares += _OVERFITTED**2 * (places == _AS_FITTED)
        if _LOCAL in places:
            share = self.experiment.local_share
            squares += _OVERFITTED**2 * (share * (places == _WHITE) + (1 - share) * (places == _LOCAL))
        chances = np.exp((squares.min() - squares) / 2)
        return chances / chances.sum()

    @cached_property
    def _surprises(self) -> Array:
        return self._surprises_in(shannon_entropy(self._spectra))

    def _surprises_in(self, statistic: Array) -> Array:
        """By how many deviations the refits of each source lie above the fit, in a `statistic` of all `_matrices`."""
        fitted, _, of_refits = self._apart(statistic)
        means, deviations = self._summary(of_refits)
        return (means - fitted) / deviations

    @cached_property
    def _matrices(self) -> Array:
        """The fit, each source, and every refit. One call on them all is far faster than one for each batch."""
        sources = [batch.source for batch in self.batches]
        return np.concatenate([[self.experiment.rho], sources, *(batch.states for batch in self.batches)])

    def _apart(self, values: Array) -> tuple[float, Array, Array]:
        """Those of the fit, of the sources, and of the refits."""
        end = 1 + len(self.batches)
        return float(values[0]), values[1:end], values[end:]

    @cached_property
    def _spectra(self) -> Array:
        return np.linalg.eigvalsh(self._matrices)

    @cached_property
    def _hidden(self) -> Hidden:
        return Hidden(self.experiment)

    @cached_property
    def _sizes(self) -> Array:
        """Of the refits in each batch."""
        return np.array([len(batch.states) for batch in self.batches])

    @cached_property
    def counts(self) -> Array:
        """Those of every refit, shape (refits, rows)."""
        return np.concatenate([batch.counts for batch in self.batches])

    def _summary(self, values: Array) -> _Summary:
        """From (refits, ...). A deviation that differs from the rest by no more than chance is drawn towards theirs.

        Otherwise the widest of several would be too wide by chance alone.
        """
        starts = self._sizes.cumsum() - self._sizes
        counts = self._sizes.reshape(-1, *[1] * (values.ndim - 1))
        means = np.add.reduceat(values, starts) / counts
        squares = np.add.reduceat((values - np.repeat(means, self._sizes, axis=0)) ** 2, starts)
        variances = squares / (counts - 1) + _ROUNDING**2
        common = (counts * variances).sum(axis=0) / len(values)
        surprise = np.log(variances / common) ** 2 * counts / 2
        return _Summary(means, np.sqrt(common + (variances - common) * surprise / (surprise + _CHANCE**2)))

    @cached_property
    def _paths(self) -> Array:
        """The damped steps from the fit itself, and then from each refit."""
        experiment = self.experiment
        counts = np.concatenate([[experiment.data.counts], self.counts])
        states = np.concatenate([[experiment.rho], *(batch.states for batch in self.batches)])
        return damped_steps(experiment.data, counts, states)


def expectation_along(path: Array, observable: Array) -> Array:
    """`expectation` as one matrix product, for the many matrices of a path."""
    return (path.reshape(*path.shape[:-2], -1) @ observable.conj().ravel()).real
