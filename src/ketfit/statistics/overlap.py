"""What a shadow overlap says of a wave function, and of its fidelities."""

from math import acos, cos, pi, sqrt

from ketfit.models.wavefunction.overlap import Overlap
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.statistics.interval import FEW_ERRORS, Interval, Z

OVERLAP = "overlap"
"""The cause of a misfit that the overlap shows."""


def overlap_interval(overlap: Overlap) -> Interval:
    value = min(overlap.value, 1.0)
    return Interval(value, max(0.0, value - Z * overlap.error), min(1.0, overlap.value + Z * overlap.error))


def goodness_of_overlap(overlap: Overlap) -> GoodnessOfFit:
    found = GoodnessOfFit(overlap.p_value)
    return GoodnessOfFit(overlap.p_value, causes=(OVERLAP,)) if found.flagged else found


def fidelity_bounds(of_model: float, error: float, overlap: Overlap, qubits: int) -> Interval:
    """The true state's fidelity to a target, from the model's, which has a sampling `error`.

    Its fidelity to the model is at most ω, and at least ωⁿ if each qubit errs by itself. The angles arccos √F between
    the three states obey the triangle inequality.
    """
    _, low, high, *_ = overlap_interval(overlap)
    assert low is not None and high is not None
    nearest, farthest = _angle(high), _angle(low**qubits)
    least, most = _angle(of_model + Z * error), _angle(of_model - Z * error)
    bottom = cos(min(pi / 2, most + farthest)) ** 2
    top = cos(max(0, least - farthest, nearest - most)) ** 2
    return Interval(min(max(of_model, bottom), top), bottom, top, leans_on=(FEW_ERRORS,))


def _angle(fidelity: float) -> float:
    return acos(sqrt(min(max(fidelity, 0), 1)))
