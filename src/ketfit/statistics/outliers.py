"""One faulty setting, such as a blocked beam, which would otherwise pass for an error of them all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.dense.mle import MLE
from ketfit.measurement.base import Relaid
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, deviance_terms
from ketfit.statistics.newton import damped_steps
from ketfit.statistics.refits import climbed

_LEAST_SHARE = 0.2  # of the excess deviance. The fit bends towards a faulty setting, and hands the rest to others
_LEAST_SPARE = 8  # rows, with fewer of which any setting could be blamed
_OUTLYING = 29
"""Over the root of its rows: by so much more than the others a setting must miss. For one row, 5.5 deviations."""


class Outlier(NamedTuple):
    label: str
    without: Experiment


def find_outlier(experiment: Experiment, goodness: GoodnessOfFit) -> Outlier | None:
    """For a fit whose deviance is too high."""
    data = experiment.data
    setting = data.measurement.setting
    terms = data.measurement.per_setting(deviance_terms(data.counts, experiment.means))
    deviance, expected = terms.sum(), goodness.expected or 0
    worst = int(terms.argmax())
    if data.settings < 2 or expected < _LEAST_SPARE or terms[worst] < _LEAST_SHARE * (deviance - expected):
        return None
    rest = _without(data, np.flatnonzero(setting != worst))
    without = replace(experiment, data=rest, rho=climbed(rest.likelihood, experiment.rho[None])[0])
    rows = max(1, experiment.independent_rows - without.independent_rows)
    left = deviance_terms(rest.counts, without.means).sum()
    dispersion = max(1, left / max(1, expected - rows))
    if (deviance - left) / rows < (1 + _OUTLYING / np.sqrt(rows)) * dispersion:
        return None
    if _linear_misfit(experiment) < _LEAST_SHARE * (deviance - expected):
        return None  # only positivity is broken, and leaving out almost any setting would mend that
    # From a fresh start, so that nothing of the faulty setting stays in what the others leave open.
    without = replace(without, rho=MLE().climb(rest, rest.likelihood, None).state.matrix)
    return Outlier(data.row_label(int(np.argmax(setting == worst)))[0], without)


def _linear_misfit(experiment: Experiment) -> float:
    """By how much χ² exceeds its mean for a matrix that need not be positive."""
    data = experiment.data
    free = damped_steps(data, data.counts[None], experiment.rho[None])[0, 0]
    gains = data.noise.gains(data.measurement.forward(experiment.rho), data.counts)
    means = experiment.means + gains * data.measurement.forward(free - experiment.rho)
    variances = np.maximum(experiment.means, data.counts).clip(min=1)
    return float(((data.counts - means) ** 2 / variances).sum()) - max(0, experiment.spare_rows)


def _without(data: Counts, kept: Array) -> Counts:
    """The same rows, of which only those `kept` count as measured."""
    return data.moved(kept, Relaid(data.setup.nominal.measurement, kept))
