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


def highest_fidelity(of_model: float, error: float, overlap: Overlap) -> float:
    """Of the true state to a target, from the model's, which has a sampling `error`. It assumes nothing.

    The fidelity to the model is at most ω, and the angles arccos √F between three states obey the triangle inequality.
    """
    return cos(max(0, _angle(overlap.value + Z * overlap.error) - _angle(of_model - Z * error))) ** 2


def fidelity_bounds(of_model: float, error: float, overlap: Overlap, qubits: int) -> Interval:
    """The same from both sides. If each qubit errs by itself, the fidelity to the model is at least ωⁿ."""
    farthest = _angle(max(0.0, min(overlap.value, 1.0) - Z * overlap.error) ** qubits)
    bottom = cos(min(pi / 2, _angle(of_model - Z * error) + farthest)) ** 2
    top = min(highest_fidelity(of_model, error, overlap), cos(max(0, _angle(of_model + Z * error) - farthest)) ** 2)
    return Interval(min(max(of_model, bottom), top), bottom, top, leans_on=(FEW_ERRORS,))


def _angle(fidelity: float) -> float:
    return acos(sqrt(min(max(fidelity, 0), 1)))
