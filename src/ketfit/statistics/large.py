"""Estimates for a matrix too large to refit often. One refit shows its bias, and closed forms give the scatter."""

from ketfit.quantum.states import add_noise
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, from_spectrum
from ketfit.quantum.metrics import expectation, purity
from ketfit.statistics.bootstrap import KINK_BIAS
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.interval import Quantity, Spread
from ketfit.statistics.linear_errors import LinearErrors
from ketfit.statistics.spectra import Rivals, rival_states

_QUANTILE = 2.8  # Student's, for a deviation from four probes
_BIAS_LEFT = 0.7  # of a correction from one refit, which is about how wrong that can be
_INSIDE = 1e-4  # the white noise that leaves room for a step either way


@dataclass(frozen=True, eq=False)
class OneRefit:
    experiment: Experiment
    errors: LinearErrors

    def blended(self, closed: Spread, variance: float, quantity: Quantity, slope: Array) -> Spread:
        """The linear estimate and the fit less its bias, each weighted by the other's mean squared error.

        `slope` is the quantity's gradient. Near a pure state the fit is the better for most observables.
        """
        refits = self.experiment.refits
        size = len(slope)
        likely, bias = self._likely(quantity)
        # The refit's error along a direction of this length, taken at random.
        scatter = float(purity(slope - slope.trace() / size * np.eye(size)) * purity(refits.states[0] - refits.source)) / size**2
        fitted = likely - bias * (abs(bias) > _QUANTILE * np.sqrt(scatter))  # a smaller one is only that refit's noise
        correction = fitted - float(quantity.of(self.experiment.rho))
        risk = max(scatter + (_BIAS_LEFT * correction) ** 2, (fitted - closed.value) ** 2 - _QUANTILE * variance)
        share = risk / (risk + variance) if variance else 1.0
        return closed._replace(value=fitted + share * (closed.value - fitted))

    def nonlinear(self, quantity: Quantity) -> Spread:
        """The value for the likely state, less its bias. The interval also spans the rival states."""
        likely, bias = self._likely(quantity)
        ends = [likely, *(float(quantity.of(state)) for state in (self._rivals or ())[1:])]
        largest = max(bias, KINK_BIAS * bias) if quantity.has_kinks else bias
        spread = Spread(likely - bias, min(ends) - max(0, largest), max(ends) - min(0, bias))
        return spread.with_error(_QUANTILE * self._deviation(quantity) + abs(bias))

    def _likely(self, quantity: Quantity) -> tuple[float, float]:
        """The quantity for the likely state, and the bias that is left in it: that of the eigenvectors.

        Where no eigenvalue is hidden that state is the fit itself, with all the bias of the refit.
        """
        experiment = self.experiment
        if self._rivals is None:
            state, refit = experiment.rho, experiment.refits.states[0]
        else:
            state, refit = self._rivals.likely, self._turned_source
        return float(quantity.of(state)), float(quantity.of(refit) - quantity.of(experiment.source))

    def _deviation(self, quantity: Quantity) -> float:
        """That of the quantity for the linear estimate, to first order."""
        inside = add_noise(self.experiment.source, "white", _INSIDE)
        probes = self.errors.probes
        step = _INSIDE / len(inside) / np.sqrt(purity(probes).max() + _INSIDE**4)
        slopes = (quantity.of(inside + step * probes) - quantity.of(inside - step * probes)) / (2 * step)
        return float(np.sqrt(np.mean(slopes**2)))

    @cached_property
    def _rivals(self) -> Rivals | None:
        return rival_states(self.experiment, lambda observable: self.errors.expectation(observable).variance ** 0.5)

    @cached_property
    def _turned_source(self) -> Array:
        """The source's eigenvalues on the refit's eigenvectors."""
        refits = self.experiment.refits
        return from_spectrum(np.linalg.eigvalsh(refits.source), np.linalg.eigh(refits.states[0])[1])
