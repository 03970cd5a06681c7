"""Which one parameter of the apparatus would explain a flagged fit."""

from collections.abc import Iterable, Sequence

import numpy as np

from ketfit.apparatus.adjustable import Parameter
from ketfit.apparatus.calibrated import ADJUSTABLE, is_described, parts_of, possible_parameters, with_parts
from ketfit.estimators.calibration.batches import batched
from ketfit.estimators.calibration.gauge import least_information, settled
from ketfit.estimators.calibration.joint import Joint, Point, reduced
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import FLAG_BELOW, GoodnessOfFit, Suspect, deviance_terms, upper_tail
from ketfit.statistics.refits import climbed

_LARGEST_DIMENSION = 16  # up to here the search costs about as much as the intervals
_MOST_PARAMETERS = 80
_MOST_TRIED = 8  # single parameters, by the gain that their slopes promise
_PROMISING = 0.4  # of the excess deviance: a parameter that promises less is not tried
_CLEAR_GAIN = 15  # in deviance. Chance gives one of fifty parameters so much in 0.5% of runs
_LEAST_SPARE = 1.5  # rows that must be left to test an explanation with: two, as far as refits tell
_VARIANCE = 3  # of a deviance, over its mean: 2, and more where positivity takes a part
_NOTHING = np.zeros(0, int)


def suspects(experiment: Experiment, goodness: GoodnessOfFit) -> tuple[Suspect, ...]:
    """Single parameters come first, and then whole kinds. Each must leave no more than shot noise."""
    data = experiment.data
    expected = goodness.expected or 0
    if len(experiment.rho) > _LARGEST_DIMENSION or data.space.lossy or expected < 1 + _LEAST_SPARE:
        return ()
    parameters = [each for each in possible_parameters([data]) if not is_described(data, ADJUSTABLE[each.kind])]
    if not 0 < len(parameters) <= _MOST_PARAMETERS:
        return ()
    search = _Search(experiment, goodness, parameters, pure=False)
    if search.excess < _CLEAR_GAIN and data.space.input_size in (1, data.space.output_size):
        # Only positivity is strained, so the state is nearly pure, or the gate nearly unitary.
        search = _Search(experiment, goodness, parameters, pure=True)
    return search.singles() or search.kinds()


class _Search:
    def __init__(
        self, experiment: Experiment, goodness: GoodnessOfFit, parameters: Sequence[Parameter], pure: bool
    ) -> None:
        self._experiment = experiment
        self._goodness = goodness
        self._parameters = parameters
        self._pure = pure
        self._batches, probes = batched([experiment.data], [None], pure, len(parameters))
        nominal = Joint([], self._batches).fitted(Point(np.zeros(0), probes), _NOTHING)
        self._probes = nominal.point.probes
        self.excess = 2 * nominal.cost - (goodness.expected or 0)
        self._excess_as_fitted = (goodness.deviance or 0) - (goodness.expected or 0)

        joint = Joint(parameters, self._batches)
        slopes = joint.slopes(Point(np.zeros(len(parameters)), self._probes), np.arange(len(parameters)))
        self._system = reduced(slopes[0], joint.terms(self._batches[0], slopes[0].means))
        self._least = least_information(slopes, self._system.curvature)

    def singles(self) -> tuple[Suspect, ...]:
        ranked = sorted(range(len(self._parameters)), key=lambda number: -self._promise([number]))
        return _best_first(self._tried([number]) for number in ranked[:_MOST_TRIED])

    def kinds(self) -> tuple[Suspect, ...]:
        groups = ([k for k, each in enumerate(self._parameters) if each.kind == kind] for kind in ADJUSTABLE)
        return _best_first(self._tried(group) for group in groups if len(group) > 1)

    def _promise(self, numbers: list[int]) -> float:
        """The score test's deviance, over the combinations that the data fix."""
        values, vectors = np.linalg.eigh(self._system.curvature[np.ix_(numbers, numbers)])
        gains = (self._system.slope[numbers] @ vectors) ** 2 / values.clip(min=self._least)
        return float(gains @ np.greater(values, self._least))

    def _tried(self, numbers: list[int]) -> tuple[float, Suspect] | None:
        """With the deviance that it leaves."""
        if self._promise(numbers) < _PROMISING * max(_CLEAR_GAIN, self._excess_as_fitted):
            return None
        own = [self._parameters[number] for number in numbers]
        joint = Joint(own, self._batches)
        fit = settled(joint, Point(np.zeros(len(own)), self._probes), np.arange(len(own)))
        values = joint.values(fit.point.offsets)
        data = with_parts(self._experiment.data, parts_of(own, values))
        rho = climbed(data.likelihood, self._experiment.rho[None])[0]
        deviance = float(deviance_terms(data.counts, data.means(rho)).sum())

        spare = (self._goodness.expected or 0) - len(fit.free)
        is_clear = (self._goodness.deviance or 0) - deviance > _CLEAR_GAIN + 2 * (len(fit.free) - 1)
        if spare < _LEAST_SPARE or not is_clear or upper_tail(deviance, spare, _VARIANCE * spare) < FLAG_BELOW:
            return None
        if len(own) > 1:
            return deviance, Suspect(own[0].kind, None, "", self._pure)
        unit = ADJUSTABLE[own[0].kind].scale.unit
        return deviance, Suspect(own[0].label(len(data.space.outputs)), float(values[0]), unit, self._pure)


def _best_first(tried: Iterable[tuple[float, Suspect] | None]) -> tuple[Suspect, ...]:
    return tuple(suspect for _, suspect in sorted(filter(None, tried), key=lambda each: each[0]))
