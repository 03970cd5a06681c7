"""What explains a fit that is flagged."""

from dataclasses import replace

import numpy as np

from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.statistics.cut_off import TOO_FEW_BELOW, chance_of_enough_levels
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit
from ketfit.statistics.intervals import Intervals
from ketfit.statistics.outliers import find_outlier
from ketfit.statistics.suspects import suspects

_CLEAR = 0.75  # the chance above which a cause is named,
_POSSIBLE = 0.1  # and above which its size is given
_CLEAR_GAIN = 3  # times less deviance, with which loss is named
_MOST_LEFT_OUT = 3  # more faulty settings than this are a fault of the whole


def explained(plain: Intervals) -> tuple[GoodnessOfFit, Intervals]:
    """The goodness of fit with its causes, and the intervals that follow: without any setting that was faulty."""
    goodness = plain.goodness
    data = plain.experiment.data
    chance = chance_of_enough_levels(data, plain.experiment.rho) if data.space.modes else 1
    if chance < TOO_FEW_BELOW:
        return replace(goodness, p_value=min(chance, goodness.p_value or chance), causes=("levels",)), plain
    if goodness.dispersion == 1:
        return goodness, plain
    if not goodness.of_repeats and _loss_fits_better(plain.experiment, goodness):
        return replace(goodness, causes=("loss" if plain.experiment.data.leaked is None else "leakage",)), plain
    if not goodness.of_repeats:
        goodness = replace(goodness, suspects=suspects(plain.experiment, goodness))
    intervals = plain
    while len(goodness.left_out) < _MOST_LEFT_OUT and intervals.goodness.dispersion > 1 and not goodness.of_repeats:
        outlier = find_outlier(intervals.experiment, intervals.goodness)
        if outlier is None:
            break
        goodness = replace(goodness, causes=("setting",), left_out=(*goodness.left_out, outlier.label))
        intervals = Intervals(outlier.without)
    return _with_sizes(goodness, intervals), intervals


def _with_sizes(goodness: GoodnessOfFit, intervals: Intervals) -> GoodnessOfFit:
    if intervals.misfit is None:
        return goodness
    chances, sizes = intervals.misfit.chances, intervals.misfit.if_so
    shares_a_source = intervals.causes.shares_a_source
    names = ("analysers", "source" if shares_a_source else "detectors", "other")
    can_tell = intervals.experiment.spare_rows > 0
    named = (name for name, chance in zip(names, chances, strict=True) if chance > _CLEAR and can_tell)
    rate = float(np.sqrt(sizes.rate)) if chances.rate > _POSSIBLE else None
    return replace(
        goodness,
        causes=(*goodness.causes, *named),
        # A polariser turns by half the angle on the Bloch sphere.
        angle_error=float(np.degrees(np.sqrt(sizes.axis))) / 2 if chances.axis > _POSSIBLE else None,
        rate_error=rate if shares_a_source else None,
        efficiency_error=None if shares_a_source else rate,
    )


def _loss_fits_better(experiment: Experiment, goodness: GoodnessOfFit) -> bool:
    """Whether a channel that loses some inputs more than others explains what one that loses nothing cannot."""
    if not experiment.data.space.preserves_trace:
        return False
    method = ChannelMLE(lossy=True)
    solution = method.solve(experiment.data, experiment.seed, None)
    lossy = goodness_of_fit(Experiment(method.as_fitted(experiment.data), solution.state.matrix, experiment.seed))
    excess, left = ((each.deviance or 0) - (each.expected or 0) for each in (goodness, lossy))
    # Totals that were fixed give the lossy fit rows that match by themselves, so its deviance must fall too.
    return left < excess / _CLEAR_GAIN and (lossy.deviance or 0) < (goodness.deviance or 0) - excess / 2
