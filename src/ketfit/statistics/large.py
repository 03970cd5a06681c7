"""Estimates for a matrix too large to refit often. One refit shows its bias, and closed forms give the scatter."""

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
_SMALL_STEP = 1e-3  # of a probe, along which a quantity is still linear


@dataclass(frozen=True, eq=False)
class OneRefit:
    experiment: Experiment
    errors: LinearErrors

    def blended(self, closed: Spread, variance: float, quantity: Quantity, slope: Array) -> Spread:
        """The linear estimate and the fit, each weighted by the other's mean squared error.

        `slope` is the quantity's gradient. Near a pure state the fit is the better for most observables but the fidelity.
        """
        refits = self.experiment.refits
        size = len(slope)
        shown = float(quantity.of(refits.states[0]) - quantity.of(refits.source)) ** 2
        typical = float(purity(slope - slope.trace() / size * np.eye(size)) * purity(refits.states[0] - refits.source))
        fitted = float(quantity.of(self.experiment.rho))
        risk = max(shown + typical / size**2, (fitted - closed.value) ** 2 - _QUANTILE * variance)
        share = risk / (risk + variance) if variance else 1.0
        return closed._replace(value=fitted + share * (closed.value - fitted))

    def nonlinear(self, quantity: Quantity) -> Spread:
        """The value for the likely state. The interval spans its rivals, and the error of the eigenvectors."""
        source = self.experiment.source
        values = [float(quantity.of(state)) for state in self._rivals]
        centre = float(quantity.of(source))
        bias = float(quantity.of(self._turned_source)) - centre
        slopes = (quantity.of(source + _SMALL_STEP * self.errors.probes) - centre) / _SMALL_STEP
        largest = max(bias, KINK_BIAS * bias) if quantity.has_kinks else bias
        spread = Spread(values[0] - bias, min(values) - max(0, largest), max(values) - min(0, bias))
        return spread.with_error(_QUANTILE * float(np.sqrt(np.mean(slopes**2))) + abs(bias))

    @cached_property
    def _rivals(self) -> Rivals | tuple[Array]:
        rivals = rival_states(self.experiment, lambda observable: self.errors.expectation(observable).variance ** 0.5)
        return rivals or (self.experiment.rho,)

    @cached_property
    def _turned_source(self) -> Array:
        """The source's eigenvalues on the refit's eigenvectors."""
        refits = self.experiment.refits
        return from_spectrum(np.linalg.eigvalsh(refits.source), np.linalg.eigh(refits.states[0])[1])
