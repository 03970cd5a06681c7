"""The errors of a gate set, and its goodness of fit at each length.

Both rest on the set that need only preserve the trace. It has no boundary, so its error is Gaussian and unbiased.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.estimators.gate_sets.ascent import TOLERANCE, Climb, Point
from ketfit.estimators.gate_sets.fit import Found, by_length
from ketfit.estimators.gate_sets.gauge import Gauge
from ketfit.measurement.circuits import Circuits
from ketfit.measurement.sequence_likelihood import SequenceLikelihood
from ketfit.quantum.gate_set import GateSet
from ketfit.statistics.goodness import (
    FLAG_BELOW,
    GoodnessOfFit,
    deviance_terms,
    goodness_by_leverage,
    least_likely_of_all,
    upper_tail,
    worst_rows,
)
from ketfit.statistics.streams import Stream
from ketfit.training.damped import FIRST_DAMPING, Descent

_PSEUDO_COUNTS = 0.5  # so that an outcome which was never seen has a variance too
_LEAST_INFORMATION = 4.0  # a direction with less has an error of over 0.5, in entries that lie between -1 and 1
_REPEATS = 64  # of each sequence, for its mean deviance
_ROUGH = 1e-3  # nats for each parameter: the centre then errs by a twentieth of a standard error


class LengthTest(NamedTuple):
    """The `sequences` that have from `shortest` to `longest` gates. `p_value` is None if the fit needs them all."""

    shortest: int
    longest: int
    sequences: int
    deviance: float
    expected: float
    p_value: float | None


@dataclass(frozen=True, eq=False)
class GateSetErrors:
    data: Sequences
    ideal: GateSet
    found: Found
    is_positive: bool
    seed: int

    @cached_property
    def likelihood(self) -> SequenceLikelihood:
        return SequenceLikelihood(Circuits(self.data.circuits, self.ideal), self.data.counts)

    @cached_property
    def deviance(self) -> float:
        """Of the fitted set."""
        return float(deviance_terms(self.data.counts, self.likelihood.means(self.found.model).clip(min=0)).sum())

    @cached_property
    def centre(self) -> GateSet:
        model = self.found.model
        if not self.is_positive or not self.found.converged:
            return model
        start = Descent(Point(model), 0, 0, False, FIRST_DAMPING)
        tolerance = max(TOLERANCE, _ROUGH * len(model.parameters))
        return self._gauge.fixed(Climb(self.likelihood).continued(start, 0, tolerance).point.model)

    @cached_property
    def errors(self) -> Array:
        """Shape (directions, parameters), with errorsᵀ errors the covariance. It is widened by any misfit."""
        return self._directions[0] * np.sqrt(self.goodness.dispersion)

    @property
    def open_directions(self) -> Array:
        """Unit changes to the parameters, as rows, that the sequences do not fix and that are no gauge."""
        return self._directions[1]

    @cached_property
    def lengths(self) -> tuple[LengthTest, ...]:
        tests = []
        for rows in by_length(self.data):
            lengths = self.data.lengths[rows]
            deviance, expected = float(self._terms[rows].sum()), float(self._expected[rows].sum())
            p_value = goodness_by_leverage(deviance, expected).p_value
            tests.append(LengthTest(int(lengths.min()), int(lengths.max()), len(rows), deviance, expected, p_value))
        return tuple(tests)

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        """The least likely of three tests: all sequences together, each length alone, and the cost of positivity."""
        outcomes = OUTCOMES[self.data.dimension]

        def label(row: int) -> tuple[str, str]:
            return self.data.texts[row // len(outcomes)], outcomes[row % len(outcomes)]

        worst = worst_rows(self.data.counts.ravel(), self._means.ravel(), self._terms.ravel(), label)
        whole = goodness_by_leverage(float(self._terms.sum()), float(self._expected.sum()), worst)
        if whole.p_value is None:
            return whole
        lengths = [
            goodness_by_leverage(each.deviance, each.expected) for each in self.lengths if each.p_value is not None
        ]
        p_value = least_likely_of_all(whole, least_likely_of_all(whole, *lengths)).p_value or 0.0
        if p_value < FLAG_BELOW:
            return replace(whole, p_value=p_value, dispersion=max(each.dispersion for each in (whole, *lengths)))
        # Positivity can cost no more than a χ² with one degree of freedom for each parameter.
        parameters = len(self._directions[0])
        cost = max(0, self.deviance - float(self._terms.sum()))
        of_positivity = upper_tail(cost, parameters, 2 * parameters)
        if of_positivity < FLAG_BELOW:
            return replace(whole, p_value=of_positivity, dispersion=cost / parameters, causes=("positivity",))
        return replace(whole, p_value=max(whole.p_value, FLAG_BELOW), dispersion=1.0)

    @cached_property
    def _gauge(self) -> Gauge:
        return Gauge(self.ideal)

    @cached_property
    def _means(self) -> Array:
        return self.likelihood.means(self.centre).clip(min=0)

    @cached_property
    def _terms(self) -> Array:
        return deviance_terms(self.data.counts, self._means)

    @cached_property
    def _weights(self) -> Array:
        return 1 / (self._means + _PSEUDO_COUNTS)

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        """From the Fisher information, among the changes that keep the gauge fixed."""
        information = np.zeros((len(self.ideal.parameters),) * 2)
        for _, derivatives in self.likelihood.whitened(self.centre, self._weights):
            information += derivatives.T @ derivatives
        conditions = self._gauge.whole.conditions
        allowed = np.linalg.qr(conditions.T, mode="complete").Q[:, len(conditions) :]
        values, vectors = np.linalg.eigh(allowed.T @ information @ allowed)
        directions = (allowed @ vectors).T
        is_fixed = np.greater(values, _LEAST_INFORMATION)
        return directions[is_fixed] / np.sqrt(values[is_fixed])[:, None], directions[~is_fixed]

    @cached_property
    def _expected(self) -> Array:
        """Each sequence's mean deviance, less the share of it that the fit takes."""
        shots = self.likelihood.shots
        chances = self._means / self._means.sum(axis=1, keepdims=True)
        drawn = Stream.SPREAD.of(self.seed).multinomial(shots[:, 0].astype(np.int64), chances, (_REPEATS, len(shots)))
        expected = deviance_terms(drawn, shots * chances).sum(axis=2).mean(axis=0)
        for rows, derivatives in self.likelihood.whitened(self.centre, self._weights):
            leverages = ((derivatives @ self._directions[0].T) ** 2).sum(axis=1)
            expected[rows] *= (1 - leverages.reshape(len(rows), -1).mean(axis=1)).clip(min=0)
        return expected
