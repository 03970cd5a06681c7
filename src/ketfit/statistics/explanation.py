"""What explains a fit that is flagged."""

from dataclasses import replace

import numpy as np

from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit
from ketfit.statistics.misfit import Misfit

_CLEAR_GAIN = 4  # times less dispersion, with which loss is named although something else remains


def explained(goodness: GoodnessOfFit, experiment: Experiment, misfit: Misfit | None) -> GoodnessOfFit:
    if misfit is None:
        return goodness
    if not goodness.of_repeats and _loss_fits_better(experiment, goodness.dispersion):
        return replace(goodness, causes=("loss" if experiment.data.leaked is None else "leakage",))
    if not misfit.is_clear:
        return goodness
    likely = misfit.likely
    return replace(
        goodness,
        causes=tuple(name for name, size in zip(("analysers", "source", "other"), likely, strict=True) if size),
        angle_error=float(np.degrees(np.sqrt(likely.axis))) / 2 or None,  # a polariser turns by half the Bloch angle
        rate_error=float(np.sqrt(likely.rate)) or None,
    )


def _loss_fits_better(experiment: Experiment, dispersion: float) -> bool:
    """Whether a channel that loses some inputs more than others explains what one that loses nothing cannot."""
    if not experiment.data.space.preserves_trace:
        return False
    method = ChannelMLE(lossy=True)
    solution = method.solve(experiment.data, experiment.seed, None)
    lossy = goodness_of_fit(Experiment(method.as_fitted(experiment.data), solution.state.matrix, experiment.seed))
    return lossy.dispersion <= max(1, dispersion / _CLEAR_GAIN)
