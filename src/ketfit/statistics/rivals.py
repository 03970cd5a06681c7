"""Which of two readings of the same counts explains them."""

from enum import Enum, auto

import numpy as np

from ketfit.data.counts import Counts
from ketfit.estimators.dense.mle import MLE
from ketfit.statistics.goodness import deviance_terms

_CLEAR_DEVIANCE = 20  # a likelihood ratio of e¹⁰, which chance does not give to one column in a thousand
_CLEAR_RATIO = 2  # real counts scatter beyond shot noise, and then any reading may gain a part of that
_NOMINAL_COUNTS = 10_000  # for each row: values that are not counts are taken to be good to 1%
_FITTED_DIMENSION = 32  # up to here a certified fit takes milliseconds; above, least squares stands in for it
_LARGEST_DIMENSION = 1024
_TOLERANCE = 0.5  # nats
_MOST_STEPS = 500  # a reading that is wrong can be slow to certify, and its misfit shows long before
_CIRCULAR = 0.05  # of deviance for each row, where shot noise gives about 1
_FEW_COUNTS = 10  # keeps the weight of an empty row finite


class Finding(Enum):
    RIVAL_WINS = auto()
    UNDECIDED = auto()
    RIVAL_LOSES = auto()


def misfit(data: Counts) -> float | None:
    """The deviance of the best state; None if that is out of reach."""
    if data.measurement.dimension > _LARGEST_DIMENSION:
        return None
    data = data.tabulated
    scale = 1 if data.shot_noise else _NOMINAL_COUNTS * np.count_nonzero(data.counts) / data.total
    if data.measurement.dimension <= _FITTED_DIMENSION:
        rho = MLE(_TOLERANCE / scale, _MOST_STEPS).solve(data, 0, None).state.matrix
        return scale * float(deviance_terms(data.counts, data.means(rho)).sum())
    means = data.means(data.frame.dual.adjoint(data.frequencies()))
    return scale * float(((data.counts - means) ** 2 / (data.counts + means + _FEW_COUNTS / scale)).sum() * 2)


def is_circular(data: Counts) -> bool:
    """Whether the counts lie far closer to those of I/d than noise allows. Their exposure was then made from them."""
    data = data.tabulated
    size = data.measurement.dimension
    scatter = deviance_terms(data.counts, data.means(np.eye(size) / size)).sum()
    return bool(data.shot_noise and scatter < _CIRCULAR * np.count_nonzero(data.counts))


def weighed(own: float, rival: float) -> Finding:
    """For the two readings' misfits."""
    if own > max(rival + _CLEAR_DEVIANCE, rival * _CLEAR_RATIO):
        return Finding.RIVAL_WINS
    return Finding.RIVAL_LOSES if rival > own + _CLEAR_DEVIANCE else Finding.UNDECIDED
