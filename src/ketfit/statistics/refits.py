"""Fits to simulated repeats of an experiment: how many, and how exact."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.dense.ascent import maximise
from ketfit.measurement.likelihood import Likelihood
from ketfit.quantum.metrics import square_root_factor

_REFIT_ENTRIES = 2**16  # numbers in a batch of refits, which then costs about as much as one fit
_MOST_REFITS = 64  # give a standard deviation to 9%
ENOUGH_REFITS = 32  # give it to an eighth
_ALWAYS_REFITTED = 16  # the dimension up to which that many take a tenth of a second
_MOST_REFITTED = 36  # and up to which they are worth a second or two, where the linear estimate is poor
_REFITTED_ROWS = 512  # of all refits of a larger matrix together: 16 at five qubits, and 4 at seven
_LARGEST_REFITTED = 128  # beyond it there is one
_DEAR_SWEEP = 2 * 10**7  # multiplications: 5,000 kets of six qubits

_WILD_ERROR = 0.22  # of a fit, in the operator norm. Some fifty counts on two qubits leave so much
_AVERAGING = 0.4  # the power of the dimension by which a larger matrix, with its many entries, bears more error

# How near their maximum refits must be proved to be, in nats. The proof is looser the larger the matrix is: at these
# gaps the deviance is within a hundredth of its spread, and the small eigenvalues have settled.
_SMALL_GAP = 0.3  # times d, which rules up to d = 12
_MIDDLE_GAP = 0.002  # times d³, up to d = 50
_LARGE_GAP = 0.1  # times d²
_LEAST_GAP = 1e-9  # nats a count, as for a fit
_REFIT_STEPS = 2000  # twenty times what a refit usually takes
_START_NOISE = 0.002  # leaves no outcome impossible


@dataclass(frozen=True, eq=False)
class Refits:
    """`counts`, shape (refits, rows), drawn from `source`, and the state fitted to each."""

    source: Array
    counts: Array
    states: Array

    @cached_property
    def error(self) -> float:
        """The mean operator norm of their errors."""
        return float(np.abs(np.linalg.eigvalsh(self.states - self.source)).max(axis=1).mean())

    @property
    def trust(self) -> float:
        """From 1 down to 0, as the counts become so few that the source may have little to do with the truth."""
        averaging = max(1, len(self.source) / 4) ** _AVERAGING
        return 1 / (1 + (self.error / (_WILD_ERROR * averaging)) ** 4)


def affordable_refits(data: Counts) -> int:
    """As many as take about a second at most, with those of the rival states."""
    size = data.measurement.dimension
    has_linear_estimate = not data.space.modes  # that of a mode is drowned in noise
    if has_linear_estimate and size > _ALWAYS_REFITTED and (size > _MOST_REFITTED or _is_even(data)):
        return 1 if size > _LARGEST_REFITTED or _is_dear(data) else _REFITTED_ROWS // size
    matrices = 16 * size**2  # about what the solver holds for each
    return int(np.clip(_REFIT_ENTRIES // (data.measurement.rows + matrices), ENOUGH_REFITS, _MOST_REFITS))


def _is_dear(data: Counts) -> bool:
    """Whether a refit takes a tenth of a second, while the linear estimate is at hand to give the scatter instead."""
    measurement = data.measurement
    is_large = measurement.rows * measurement.dimension**2 > _DEAR_SWEEP
    return is_large and measurement.has_dear_rows and data.frame.is_well_conditioned


def _is_even(data: Counts) -> bool:
    """Whether these are whole bases of qubits that determine the state, for which the linear estimate is good."""
    return data.noise.fixes_totals and data.measurement.bases != "" and data.frame.is_complete


def climbed(likelihood: Likelihood, near: Array, starts: Array | None = None) -> Array:
    """The likeliest states, as exactly as statistics need them: from factors `starts`, or else from `near`."""
    size = near.shape[-1]
    if starts is None:
        starts = likelihood.factor_of(square_root_factor(near + _START_NOISE / size * np.eye(size)))
    gap = max(_SMALL_GAP * size, min(_MIDDLE_GAP * size**3, _LARGE_GAP * size**2))
    tolerance = np.maximum(gap, _LEAST_GAP * likelihood.total)
    return maximise(likelihood, starts, tolerance, _REFIT_STEPS).rho
