"""95% intervals for the true state's quantities. They rest on the data alone, whichever method made the fit."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import for_user
from ketfit.quantum import metrics
from ketfit.statistics.bootstrap import Bootstrap
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.fair_sample import fair_sample
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit, with_repeats
from ketfit.statistics.interval import FAIR_SAMPLE, POSITIVITY, UNDETERMINED, Interval, Quantity, Spread, Z
from ketfit.statistics.large import OneRefit
from ketfit.statistics.linear_errors import LinearErrors, Moments
from ketfit.statistics.misalignment import systematic_part
from ketfit.statistics.misfit import Causes, Misfit, allowing_for, find_misfit
from ketfit.statistics.open_range import OpenRange

_LEAST_FREEDOM = 3  # with fewer, Student's distribution has no variance
_EFFICIENT = 1.25  # a closed form is kept while its mean squared error is within this factor of the best
_LITTLE_OPEN = (
    0.08  # of a quantity's range: what is left open by less than this, or by less than its noise, has a value
)
_LITTLE_OPEN_NONLINEAR = 0.25  # the same for a range that was doubled for safety, and is often a square's
_PINNED = 0.98  # the fidelity at which the settings count as fixing a pure state
_DOUBT_MARGIN = 0.25  # of an interval's width, added at each end where refits are not trusted at all
_VAGUE = 0.25  # of a quantity's range: so wide an interval has a centre of little worth
_APART = 3  # variances of the linear estimate, beyond which its distance from the fit is put down to the fit
_SURE_SAMPLE = 0.9  # a weight at which a large state's sample stands alone
_MOST_UNDERSTATED = 9  # but only up to so many times the squared error that refits show
_PURE = 1e-9
_FEW_FOR_THE_RATE = "the counts are too few to fix the source rate"


@dataclass(frozen=True, eq=False)
class Intervals:
    """`experiment` is the plain maximum-likelihood fit, on which the goodness of fit is judged."""

    experiment: Experiment

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        return with_repeats(self._of_fit, self.experiment.data)

    @cached_property
    def misfit(self) -> Misfit | None:
        """The errors that explain counts which scatter too much; None if they do not."""
        if self.goodness.dispersion == 1:
            return None
        of_fit = self._of_fit.dispersion
        found = find_misfit(self.causes) if of_fit > 1 else None
        if found is not None and self.goodness.dispersion == of_fit:
            return found
        return (found or Misfit()).at_least(self.goodness.dispersion - 1)

    def linear(self, observable: Array, low: float, high: float) -> Interval:
        """For Tr(Oρ), which lies between `low` and `high`."""
        quantity = _expectation(observable, low, high)
        if not self.experiment.data.determines(observable):
            return self._partly_measured(observable, quantity)
        return self._refusal(quantity) or self._finished(self._measured(observable, quantity), quantity)

    def purity(self) -> Interval:
        quantity = Quantity(metrics.purity, 1 / len(self.experiment.rho), 1)
        if not self.experiment.data.frame.is_complete or (self._is_refitted and not self._errors.is_usable):
            return self.nonlinear(quantity)
        refusal = self._refusal(quantity)
        if refusal:
            return refusal
        moments = self._errors.purity()
        if not self._is_refitted:
            # The likely state takes off more of the purity's large bias than a few refits do.
            corrected = self._large.corrected(quantity, 2 * self._plain.rho) if self._has_counts else None
            return self._finished(self._closed_form(moments, quantity, corrected), quantity)
        found = self._bootstrap.nonlinear(quantity)
        is_efficient = self.misfit is None and moments.variance <= _EFFICIENT * found.risk
        spread = moments.spread(Z, quantity.low, quantity.high) if is_efficient else found.spread
        return self._finished(spread, quantity)

    def nonlinear(self, quantity: Quantity) -> Interval:
        data = self.experiment.data
        if not data.frame.is_complete and not self._open.is_in_reach:
            return _undetermined(quantity)
        if not data.shot_noise:
            value = float(np.clip(quantity.of(self.experiment.rho), quantity.low, quantity.high))
            return Interval(value, reason=f"the values are not counts{self._shots_advice}")
        refusal = self._refusal(quantity)
        if refusal:
            return refusal
        spread = self._around_the_fit(quantity)
        if data.frame.is_complete:
            return self._finished(spread, quantity)
        found = self._with_open_range(spread, self._open.of_nonlinear(quantity), quantity, _LITTLE_OPEN_NONLINEAR)
        return _undetermined(quantity) if found.value is None else found

    def best_for_part(self, own: Interval, quantity: Quantity, subsystems: int) -> Interval:
        """For a `quantity` of a reduced state, whose `own` interval came from that part's counts alone.

        Those are nearly all there is to know of one subsystem. Of more, or from few counts, the whole fit knows more.
        """
        if subsystems > 1 and self.experiment.refit_count > 1:
            whole = self.nonlinear(quantity)
            if whole.value is not None and whole.width < own.width:
                return whole
        if own.value is None or own.width < _VAGUE * (quantity.high - quantity.low):
            return own
        return own._replace(value=float(np.clip(quantity.of(self.experiment.rho), own.low, own.high)))

    def _measured(self, observable: Array, quantity: Quantity) -> Spread:
        """For a combination of the effects: the linear estimate where that is efficient, or else the damped step."""
        limits = quantity.low, quantity.high
        if not self._is_refitted:
            corrected = self._corrected(observable, quantity) if self._has_counts else None
            return self._closed_form(self._errors.expectation(observable), quantity, corrected)
        found = self._bootstrap.linear(observable, *limits)
        if not self._errors.is_usable:
            return found.spread
        draws = [self.weighted.unweighted(batch.counts) for batch in self._bootstrap.batches]
        linear = [self._errors.expectations_for(counts, observable) for counts in draws]
        closed = self._errors.expectation(observable).spread(Z, *limits)
        if self._bootstrap.risk(linear, observable, *limits) <= _EFFICIENT * found.risk:
            return closed
        is_narrower = closed.width < found.spread.width and closed.bottom < found.spread.value < closed.top
        return closed._replace(value=found.spread.value) if is_narrower else found.spread

    def _around_the_fit(self, quantity: Quantity) -> Spread:
        return (self._bootstrap if self.experiment.refit_count > 1 else self._large).nonlinear(quantity).spread

    def _corrected(self, observable: Array, quantity: Quantity) -> tuple[float, float]:
        """The fitted Tr(Oρ) less its bias, and the mean squared error of that."""
        if self.experiment.refit_count == 1:
            return self._large.corrected(quantity, observable)
        found = self._bootstrap.nonlinear(quantity)
        return found.spread.value, found.risk

    def _closed_form(self, moments: Moments, quantity: Quantity, corrected: tuple[float, float] | None) -> Spread:
        """The linear estimate's interval. Its value is mixed with the `corrected` fit's, by their mean squared errors.

        Near a pure state the fit is the better for most observables. Values that are not counts have no correction.
        """
        quantile = Z
        if corrected is None:
            from scipy.special import stdtrit

            quantile = float(stdtrit(self.experiment.spare_rows, 0.975))  # the noise is known only from the scatter
        fitted, risk = corrected or (float(quantity.of(self.experiment.rho)), 0.0)
        closed = moments.spread(quantile, quantity.low, quantity.high)
        apart = (fitted - closed.value) ** 2 - _APART * moments.variance
        risk = float(np.clip(apart, risk, _MOST_UNDERSTATED * risk if corrected else np.inf))
        share = risk / (risk + moments.variance) if moments.variance else 1.0
        return closed._replace(value=fitted + share * (closed.value - fitted))

    def _partly_measured(self, observable: Array, quantity: Quantity) -> Interval:
        """The narrower of what positivity leaves, and of what a fair sample of the settings gives."""
        if not self._has_counts or self._refusal(quantity):
            return _undetermined(quantity)
        allowed = self._by_positivity(observable, quantity)
        sampled = self._by_fair_sample(observable, quantity)
        if sampled is None or not sampled.overlaps(allowed):
            return allowed
        return sampled if allowed.value is None or sampled.width < allowed.width else allowed

    def _by_positivity(self, observable: Array, quantity: Quantity) -> Interval:
        if self._is_refitted:
            if not self._open.is_in_reach:
                return _undetermined(quantity)
            spread = self._bootstrap.linear(observable, quantity.low, quantity.high).spread
            return self._with_open_range(spread, self._open.of_linear(observable), quantity)
        unseen = self.experiment.data.frame.unmeasured_part(observable)
        fitted = float(metrics.expectation(self._plain.rho, unseen))
        stand_in = observable - unseen + fitted * np.eye(len(unseen))
        spread = self._measured(stand_in, _expectation(stand_in, quantity.low, quantity.high))
        least, most = np.linalg.eigvalsh(unseen)[[0, -1]]
        if most - least > spread.width and self._open.is_in_reach:
            return self._with_open_range(spread, self._open.of_linear(observable), quantity)
        return self._with_open_range(spread, (fitted - least, most - fitted), quantity)

    def _by_fair_sample(self, observable: Array, quantity: Quantity) -> Interval | None:
        """Only for a pure target that these settings would pin down. Otherwise they miss something of it by design.

        A sample can be unlucky, so the interval also holds that of the fit, which fills the gaps by positivity.
        """
        is_projector = abs(metrics.purity(observable) - 1) + abs(observable.trace() - 1) < _PURE
        sample = fair_sample(self._errors, observable) if is_projector and self._errors.is_usable else None
        if sample is None or not self._open.would_pin(observable, _PINNED):
            return None
        measured = self._measured(sample.observable, _expectation(sample.observable, quantity.low, quantity.high))
        sampled = measured.with_error(sample.half_width)
        limits = quantity.low, quantity.high
        fitted = (
            self._bootstrap.linear(observable, *limits).spread if self._is_refitted else self._around_the_fit(quantity)
        )
        value = fitted.value + sample.weight * (sampled.value - fitted.value)
        both = Spread(value, min(sampled.bottom, fitted.bottom), max(sampled.top, fitted.top), (FAIR_SAMPLE,))
        return self._finished(
            both if self._is_refitted or sample.weight < _SURE_SAMPLE else sampled.leaning_on(FAIR_SAMPLE), quantity
        )

    def _with_open_range(
        self, spread: Spread, reach: tuple[float, float], quantity: Quantity, little: float = _LITTLE_OPEN
    ) -> Interval:
        found = self._finished(spread.extended(*reach).leaning_on(POSITIVITY), quantity)
        whole = quantity.high - quantity.low
        has_value = sum(reach) <= max(little * whole, min(spread.width, whole / 4))
        return found if has_value else found._replace(value=None, reason=UNDETERMINED)

    def _refusal(self, quantity: Quantity) -> Interval | None:
        """Why the closed forms fail, where they are needed."""
        if self._is_refitted:
            return None
        if not self._has_counts and self.experiment.spare_rows < _LEAST_FREEDOM:
            return Interval(reason=f"the values are not counts, and too few to show their scatter{self._shots_advice}")
        return None if self._errors.is_usable else Interval(None, quantity.low, quantity.high, _FEW_FOR_THE_RATE)

    def _finished(self, spread: Spread, quantity: Quantity) -> Interval:
        low, high = quantity.low, quantity.high
        spread = spread.within(low, high)
        if self._has_counts:
            spread = self._tempered(spread, quantity).within(low, high)
        value = float(min(max(round(spread.value, 13), low), high))
        spread = spread._replace(value=value)
        degrees = self.experiment.data.setup.angle_error
        systematic = systematic_part(self.experiment, quantity.of, degrees) if degrees else None
        spread = spread.with_error(systematic or 0)
        return Interval(
            value, float(max(low, spread.bottom)), float(min(high, spread.top)), None, systematic, spread.leans_on
        )

    def _tempered(self, spread: Spread, quantity: Quantity) -> Spread:
        """With a handful of counts, or a misfit of unknown size, corrections do more harm than good.

        The value then goes back towards the fit's. With few counts, refits also understate the error.
        """
        doubt = 1 - self.weighted.refits.trust
        trust = (1 - doubt) * (1 if self.misfit is None else self.misfit.trust)
        fitted = float(quantity.of(self.experiment.rho))
        margin = doubt * _DOUBT_MARGIN * spread.width
        return spread._replace(value=fitted + trust * (spread.value - fitted)).extended(margin, margin)

    @property
    def _shots_advice(self) -> str:
        whole_bases = self.experiment.data.noise.fixes_totals
        return f"; give the shots behind each basis, with {for_user('--shots', 'Counts.with_shots')}" * whole_bases

    @property
    def _has_counts(self) -> bool:
        return self.experiment.data.shot_noise

    @property
    def _is_refitted(self) -> bool:
        return self.experiment.is_small and self._has_counts

    @cached_property
    def _of_fit(self) -> GoodnessOfFit:
        return goodness_of_fit(self.experiment)

    @cached_property
    def causes(self) -> Causes:
        return Causes(self.experiment)

    @cached_property
    def _with_misfit(self) -> tuple[Experiment, Experiment]:
        return (self.experiment,) * 2 if self.misfit is None else allowing_for(self.causes, self.misfit)

    @property
    def _plain(self) -> Experiment:
        """With any misfit in its draws."""
        return self._with_misfit[0]

    @property
    def weighted(self) -> Experiment:
        """With any misfit in its draws, and its rows weighted by that where it is small."""
        return self._with_misfit[1]

    @cached_property
    def _errors(self) -> LinearErrors:
        return LinearErrors.of(self._plain)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.weighted)

    @cached_property
    def _large(self) -> OneRefit:
        return OneRefit(self._plain, self._errors)

    @cached_property
    def _open(self) -> OpenRange:
        return OpenRange(self._plain)


def _expectation(observable: Array, low: float, high: float) -> Quantity:
    return Quantity(partial(metrics.expectation, observable=observable), low, high)


def _undetermined(quantity: Quantity) -> Interval:
    return Interval(None, quantity.low, quantity.high, UNDETERMINED)
