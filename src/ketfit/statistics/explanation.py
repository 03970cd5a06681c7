"""What explains a fit that is flagged."""

from dataclasses import replace

import numpy as np

from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit
from ketfit.statistics.misfit import Misfit

_CLEAR = 0.75  # the chance above which a cause is named,
_POSSIBLE = 0.1  # and above which its size is given
_CLEAR_GAIN = 4  # times less dispersion, with which loss is named although something else remains


def explained(goodness: GoodnessOfFit, experiment: Experiment, misfit: Misfit | None) -> GoodnessOfFit:
    if misfit is None:
        return goodness
    if not goodness.of_repeats and _loss_fits_better(experiment, goodness.dispersion):
        return replace(goodness, causes=("loss" if experiment.data.leaked is None else "leakage",))
    chances, sizes = misfit.chances, misfit.if_so
    can_tell = experiment.spare_rows > 0
    named = zip(("analysers", "source", "other"), chances, strict=True)
    return replace(
        goodness,
        causes=tuple(name for name, chance in named if chance > _CLEAR and can_tell),
        # A polariser turns by half the angle on the Bloch sphere.
        angle_error=float(np.degrees(np.sqrt(sizes.axis))) / 2 if chances.axis > _POSSIBLE else None,
        rate_error=float(np.sqrt(sizes.rate)) if chances.rate > _POSSIBLE else None,
    )


def _loss_fits_better(experiment: Experiment, dispersion: float) -> bool:
    """Whether a channel that loses some inputs more than others explains what one that loses nothing cannot."""
    if not experiment.data.space.preserves_trace:
        return False
    method = ChannelMLE(lossy=True)
    solution = method.solve(experiment.data, experiment.seed, None)
    lossy = goodness_of_fit(Experiment(method.as_fitted(experiment.data), solution.state.matrix, experiment.seed))
    return lossy.dispersion <= max(1, dispersion / _CLEAR_GAIN)
