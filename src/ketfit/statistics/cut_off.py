"""How many levels a mode needs: as many as raise the likelihood by more than chance would."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.modes import MOST_CHOSEN, too_bright
from ketfit.errors import DataError
from ketfit.limits import MODE_INTERVAL_DIMENSION
from ketfit.quantum.fock import MOST_LEVELS
from ketfit.quantum.mode_states import within_levels
from ketfit.quantum.space import CutOff
from ketfit.statistics.goodness import deviance_terms, mean_deviances, upper_tail
from ketfit.statistics.refits import climbed

_LEAST_STEP = 2  # levels, since a cat or a squeezed state has only every other one
_WORTH_LEVELS = 0.02  # a chance below which a step is taken to have gained
TOO_FEW_BELOW = 1e-3  # and below which a cut-off is flagged
_VARIANCE = 3  # of a deviance, over its mean: 2, and more where positivity takes a part
_OCCUPIED = 1e-4  # an eigenvalue that has parameters to spend on further levels
_START_NOISE = 0.01  # gives the further levels something to grow from
_LEAST_SCATTER = 1e-10  # of values that are not counts, in the deviance of each row


class Fitted(NamedTuple):
    """Data of modes, with their likeliest state."""

    data: Counts
    rho: Array

    @classmethod
    def near(cls, data: Counts, rho: Array) -> Fitted:
        size = data.measurement.dimension
        start = within_levels(rho, data.factors) + _START_NOISE / size * np.eye(size)
        return cls(data, climbed(data.likelihood, start[None])[0])

    @property
    def levels(self) -> int:
        return self.data.factors[0]

    @property
    def deviance(self) -> float:
        return float(deviance_terms(self.data.counts, self.data.means(self.rho)).sum())

    def with_levels(self, levels: int) -> Fitted:
        return Fitted.near(self.data.with_levels(levels), self.rho)

    @property
    def rank(self) -> int:
        return int((np.linalg.eigvalsh(self.rho) > _OCCUPIED).sum())

    @property
    def parameters(self) -> int:
        return self.rank * (2 * len(self.rho) - self.rank)

    def chance_of_gain(self, larger: Fitted) -> float:
        """That of so much less deviance, if this cut-off were enough. Each new amplitude has two parameters."""
        return chance_of_gain(self.deviance - larger.deviance, 2 * larger.rank * (len(larger.rho) - len(self.rho)))

    @property
    def misfits(self) -> bool:
        expected = float(mean_deviances(self.data.means(self.rho)).sum()) - self.data.settings
        return upper_tail(self.deviance, expected, _VARIANCE * expected) < _WORTH_LEVELS


def chance_of_gain(deviance: float, parameters: int) -> float:
    """That so many needless parameters take so much off a deviance."""
    return upper_tail(max(0.0, deviance), parameters, _VARIANCE * parameters)


def with_chosen_levels(data: Counts) -> Counts:
    """Up from the first guess while a step gains. The last step is kept too, for what lies just within the noise."""
    if data.space.cut_off is not CutOff.OPEN:
        return data
    modes = data.space.modes
    most = MOST_CHOSEN[modes]
    fit = Fitted.near(as_counts(data), np.zeros((2**modes,) * 2))
    while fit.levels < most:
        larger = fit.with_levels(min(most, _next_levels(fit.data)))
        if fit.chance_of_gain(larger) > _WORTH_LEVELS:
            # A part of the state may lie far out, with nothing between.
            further = larger.with_levels(min(most, 2 * larger.levels)) if larger.misfits else None
            if further is None or larger.chance_of_gain(further) > _WORTH_LEVELS:
                with_intervals = round(MODE_INTERVAL_DIMENSION ** (1 / modes))
                return data.with_levels(
                    min(larger.levels, with_intervals) if fit.levels <= with_intervals else larger.levels
                )
            larger = further
        fit = larger
    if fit.misfits and chance_of_enough_levels(data.with_levels(most), fit.rho) < TOO_FEW_BELOW:
        raise DataError(too_bright(most))
    return data.with_levels(most)


def chance_of_enough_levels(data: Counts, rho: Array) -> float:
    """For the likeliest state `rho`. It is 1 where the data have chosen, and the choice had room."""
    levels = data.factors[0]
    is_settled = data.space.cut_off is CutOff.CHOSEN and levels < MOST_CHOSEN[data.space.modes]
    if is_settled or levels >= MOST_LEVELS:
        return 1.0
    fit = Fitted(as_counts(data), rho)
    return fit.chance_of_gain(fit.with_levels(min(MOST_LEVELS, _next_levels(data))))


def _next_levels(data: Counts) -> int:
    """The photon number of a coherent state has the deviation √n."""
    levels = data.factors[0]
    return levels + (max(_LEAST_STEP, round(levels**0.5)) if data.space.modes == 1 else _LEAST_STEP)


def as_counts(data: Counts) -> Counts:
    """Values that are not counts, scaled up until they scatter as counts would about a fit with levels to spare."""
    if data.shot_noise:
        return data
    modes = data.space.modes
    exact = data.with_counts(data.counts * (data.settings / data.total / _LEAST_SCATTER))
    roomy = exact.with_levels(min(MOST_CHOSEN[modes], 2 * _next_levels(data)))
    deviance = Fitted.near(roomy, np.zeros((2**modes,) * 2)).deviance
    return exact.with_counts(exact.counts * min(1, (len(data.counts) - data.settings) / deviance))
