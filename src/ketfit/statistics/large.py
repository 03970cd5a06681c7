"""Estimates for a matrix too large to refit often. One refit shows its bias, and closed forms give the scatter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, from_spectrum
from ketfit.quantum.metrics import purity
from ketfit.quantum.states import add_noise
from ketfit.statistics.bootstrap import BIAS_LEFT, Found
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.interval import Quantity, Spread
from ketfit.statistics.linear_errors import LinearErrors
from ketfit.statistics.spectra import Hidden

_QUANTILE = 2.8  # Student's, for a deviation from four probes
_INSIDE = 1e-4  # the white noise that leaves room for a step either way


@dataclass(frozen=True, eq=False)
class OneRefit:
    experiment: Experiment
    errors: LinearErrors

    def corrected(self, quantity: Quantity, slope: Array) -> tuple[float, float]:
        """The fitted value less its bias, and the square of what may be left. `slope` is the quantity's gradient."""
        refits = self.experiment.refits
        size = len(slope)
        likely, bias = self._likely(quantity)
        # The refit's error along a direction of this length, taken at random.
        length = purity(slope - slope.trace() / size * np.eye(size))
        scatter = float(length * purity(refits.states[0] - refits.source)) / size**2
        value = likely - bias * (abs(bias) > _QUANTILE * np.sqrt(scatter))  # a smaller one is only that refit's noise
        return value, (BIAS_LEFT * (value - float(quantity.of(self.experiment.rho)))) ** 2

    def nonlinear(self, quantity: Quantity) -> Found:
        """The value for the likely state, less its bias. The interval also spans the rival states."""
        likely, bias = self._likely(quantity)
        ends = [float(quantity.of(state)) for state in self._rivals]
        shifts = [0, float(quantity.largest_bias(np.array(bias)))]
        spread = Spread(likely - bias, min([likely, *ends]) - max(shifts), max([likely, *ends]) - min(shifts))
        deviation = self._deviation(quantity)
        return Found(spread.with_error(_QUANTILE * deviation + abs(bias)), deviation**2 + bias**2)

    def _likely(self, quantity: Quantity) -> tuple[float, float]:
        """The quantity for the likely state, and the bias that is left in it."""
        state, refit = self._likely_states
        return float(quantity.of(state)), float(quantity.of(refit) - quantity.of(self.experiment.source))

    def _deviation(self, quantity: Quantity) -> float:
        """That of the quantity for the linear estimate, to first order."""
        inside = add_noise(self.experiment.source, "white", _INSIDE)
        probes = self.errors.probes
        step = _INSIDE / len(inside) / np.sqrt(purity(probes).max() + _INSIDE**4)
        slopes = (quantity.of(inside + step * probes) - quantity.of(inside - step * probes)) / (2 * step)
        return float(np.sqrt(np.mean(slopes**2)))

    @cached_property
    def _hidden(self) -> Hidden:
        return Hidden(self.experiment)

    @cached_property
    def _rivals(self) -> list[Array]:
        hidden = self._hidden
        return hidden.rivals(self.errors.expectation(hidden.projector).variance ** 0.5) if hidden.marks.any() else []

    @cached_property
    def _likely_states(self) -> tuple[Array, Array]:
        """For the data and for the refit. With its eigenvalues put right, the refit errs only in its eigenvectors."""
        refit = self.experiment.refits.states[0]
        if not self._hidden.marks.any():
            return self.experiment.rho, refit
        return self._hidden.likely, from_spectrum(np.linalg.eigvalsh(self.experiment.source), np.linalg.eigh(refit)[1])
