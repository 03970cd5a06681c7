"""95% intervals for the true state's quantities. They rest on the data alone, whichever method made the fit."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.errors import for_user
from ketfit.quantum import metrics
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit, with_repeats
from ketfit.statistics.interval import UNDETERMINED, Interval, Quantity, Spread
from ketfit.statistics.measured import Measured
from ketfit.statistics.misalignment import systematic_part
from ketfit.statistics.misfit import Causes, Misfit, allowing_for, find_misfit
from ketfit.statistics.unmeasured import Allowed, Unmeasured

_LEAST_FREEDOM = 3  # with fewer, Student's distribution has no variance
_DOUBT_MARGIN = 0.25  # of an interval's width, added at each end where refits are not trusted at all
_VAGUE = 0.25  # of a quantity's range: so wide an interval has a centre of little worth
_DIGITS = 13  # so that rounding does not show in a value such as 0 or 1
_FEW_FOR_THE_RATE = "the counts are too few to fix the source rate"


@dataclass(frozen=True, eq=False)
class Intervals:
    """`experiment` is the plain maximum-likelihood fit, on which the goodness of fit is judged."""

    experiment: Experiment

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        return with_repeats(self._of_fit, self.experiment.data)

    @cached_property
    def causes(self) -> Causes:
        return Causes(self.experiment)

    @cached_property
    def misfit(self) -> Misfit | None:
        """The errors that explain counts which scatter too much; None if they do not."""
        if self.goodness.dispersion == 1:
            return None
        of_fit = self._of_fit.dispersion
        found = find_misfit(self.causes) if of_fit > 1 else None
        if found is not None and self.experiment.data.space.modes:
            found = replace(found, trust=0.0)  # a wrong scale or loss is no noise, and so has no bias to take off
        if found is not None and self.goodness.dispersion == of_fit:
            return found
        return (found or Misfit()).at_least(self.goodness.dispersion - 1)

    @cached_property
    def measured(self) -> Measured:
        if self.misfit is None:
            return Measured(self.experiment, self.experiment)
        return Measured(*allowing_for(self.causes, self.misfit))

    def linear(self, observable: Array, low: float, high: float) -> Interval:
        """For Tr(Oρ), which lies between `low` and `high`."""
        key = (sha256(np.ascontiguousarray(observable, complex).data).digest(), low, high)
        if key not in self._known:
            self._known[key] = self._linear(observable, low, high)
        return self._known[key]

    @cached_property
    def _known(self) -> dict[Hashable, Interval]:
        """A summary asks for some twice: the fidelity for the Schmidt number, and S for its maximum."""
        return {}

    def _linear(self, observable: Array, low: float, high: float) -> Interval:
        quantity = Quantity.mean_of(observable, low, high)
        if not self.experiment.data.determines(observable):
            return self._partly_measured(observable, quantity)
        return self._refusal(quantity) or self._finished(self.measured.linear(observable, low, high), quantity)

    def purity(self) -> Interval:
        quantity = Quantity(metrics.purity, 1 / len(self.experiment.rho), 1)
        if not self.experiment.data.frame.is_complete:
            return self.nonlinear(quantity)
        return self._refusal(quantity) or self._finished(self.measured.purity(quantity), quantity)

    def nonlinear(self, quantity: Quantity) -> Interval:
        data = self.experiment.data
        if not data.frame.is_complete and not self._unmeasured.open.is_in_reach:
            return _undetermined(quantity)
        if not data.shot_noise:
            value = float(np.clip(quantity.of(self.experiment.rho), quantity.low, quantity.high))
            return Interval(value, reason=f"the values are not counts{self._shots_advice}")
        refusal = self._refusal(quantity)
        if refusal or data.frame.is_complete:
            return refusal or self._finished(self.measured.nonlinear(quantity), quantity)
        allowed = self._unmeasured.nonlinear(quantity)
        return self._finished(allowed.spread, quantity) if allowed.has_value else _undetermined(quantity)

    def error_draws(self) -> tuple[Array, Array]:
        """An estimate of the matrix, and draws of its error, of shape (draws, d, d)."""
        plain = self.measured.plain
        if plain.data.shot_noise and plain.refit_count > 1:
            return plain.rho, plain.refits.states - plain.refits.source
        errors = self.measured.errors
        return errors.matrix / trace(errors.matrix), errors.probes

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

    def _partly_measured(self, observable: Array, quantity: Quantity) -> Interval:
        """The narrower of what positivity leaves, and of what a fair sample of the settings gives."""
        if not self.experiment.data.shot_noise or self._refusal(quantity):
            return _undetermined(quantity)
        allowed = self._as_allowed(self._unmeasured.by_positivity(observable, quantity.low, quantity.high), quantity)
        spread = self._unmeasured.by_fair_sample(observable, quantity.low, quantity.high)
        sampled = None if spread is None else self._finished(spread, quantity)
        if sampled is None or not sampled.overlaps(allowed):
            return allowed
        return sampled if allowed.value is None or sampled.width < allowed.width else allowed

    def _as_allowed(self, allowed: Allowed | None, quantity: Quantity) -> Interval:
        if allowed is None:
            return _undetermined(quantity)
        found = self._finished(allowed.spread, quantity)
        return found if allowed.has_value else found._replace(value=None, reason=UNDETERMINED)

    def _refusal(self, quantity: Quantity) -> Interval | None:
        """Why the closed forms fail, where they are needed."""
        if self.measured.is_refitted:
            return None
        if not self.experiment.data.shot_noise and self.experiment.spare_rows < _LEAST_FREEDOM:
            return Interval(reason=f"the values are not counts, and too few to show their scatter{self._shots_advice}")
        if not self.measured.errors.is_usable:
            return Interval(None, quantity.low, quantity.high, _FEW_FOR_THE_RATE)
        return None

    def _finished(self, spread: Spread, quantity: Quantity) -> Interval:
        low, high = quantity.low, quantity.high
        spread = spread.within(low, high)
        if self.experiment.data.shot_noise:
            spread = self._tempered(spread, quantity).within(low, high)
        value = float(np.clip(round(spread.value, _DIGITS), low, high))
        degrees = self.experiment.data.setup.angle_error
        systematic = systematic_part(self.experiment, quantity.of, degrees) if degrees else None
        spread = spread._replace(value=value).with_error(systematic or 0)
        bottom, top = float(max(low, spread.bottom)), float(min(high, spread.top))
        return Interval(value, bottom, top, None, systematic, spread.leans_on)

    def _tempered(self, spread: Spread, quantity: Quantity) -> Spread:
        """With a handful of counts, or a misfit of unknown size, corrections do more harm than good.

        The value then goes back towards the fit's. With few counts, refits also understate the error.
        """
        doubt = 1 - self.measured.weighted.refits.trust
        trust = (1 - doubt) * (1 if self.misfit is None else self.misfit.trust)
        fitted = float(quantity.of(self.experiment.rho))
        margin = doubt * _DOUBT_MARGIN * spread.width
        return spread._replace(value=fitted + trust * (spread.value - fitted)).extended(margin, margin)

    @property
    def _shots_advice(self) -> str:
        whole_bases = self.experiment.data.noise.fixes_totals
        return f"; give the shots behind each basis, with {for_user('--shots', 'Counts.with_shots')}" * whole_bases

    @cached_property
    def _of_fit(self) -> GoodnessOfFit:
        return goodness_of_fit(self.experiment)

    @cached_property
    def _unmeasured(self) -> Unmeasured:
        return Unmeasured(self.measured)


def _undetermined(quantity: Quantity) -> Interval:
    return Interval(None, quantity.low, quantity.high, UNDETERMINED)
