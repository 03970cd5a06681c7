"""A fidelity from some of the settings, taken as a fair sample of them all.

The measured part of the state is regressed on that of the target, and the slope carries over to the part that was
not measured. Noise on single qubits damps long Pauli strings more than short ones, so each length has its own slope.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.quantum.metrics import expectation, purity
from ketfit.quantum.pauli_basis import from_pauli, to_pauli
from ketfit.statistics.linear_errors import LinearErrors

_LEAST_SETTINGS = 4  # that carry the extrapolation, for their scatter to say how good it is
_LEAST_MEASURED = 1e-4  # of a part's squared norm, below which it has no slope of its own
_NEGLIGIBLE = 1e-3  # a squared norm, and so about the most that such a part adds to a fidelity


class FairSample(NamedTuple):
    """The `observable` was measured, and stands in for the target's projector to within `half_width`."""

    observable: Array
    half_width: float


def fair_sample(errors: LinearErrors, projector: Array) -> FairSample | None:
    """None if too few settings see the target."""
    from scipy.special import stdtrit

    experiment = errors.experiment
    frame, measurement = experiment.frame, experiment.data.measurement
    parts = _by_length(projector, measurement.dims)
    unseen = frame.unmeasured_part(parts)
    has_slope = purity(parts - unseen) > _LEAST_MEASURED * purity(parts) + np.finfo(float).eps
    unexplained = float(purity(unseen[~has_slope].sum(axis=0)))
    if unexplained > _NEGLIGIBLE or not has_slope.any():
        return None
    seen = (parts - unseen)[has_slope]
    inverse_gram = np.linalg.pinv(expectation(seen[:, None], seen), hermitian=True)
    missing = unseen.sum(axis=0)
    extrapolation = np.tensordot(inverse_gram @ expectation(unseen[has_slope], missing), seen, 1)
    observable = projector - missing + extrapolation

    def by_setting(operator: Array, matrix: Array) -> Array:
        """Each setting's term of Tr(operator matrix)."""
        return measurement.per_setting(frame.masked(frame.dual.forward(operator) * measurement.forward(matrix)))

    settings = _effective_number(by_setting(extrapolation, seen.sum(axis=0)))
    if set(measurement.dims) == {2}:  # settings that see the same string say no more than one of them
        settings = min(settings, _effective_number(to_pauli(extrapolation) * to_pauli(projector)))
    if settings < _LEAST_SETTINGS:
        return None
    linear = errors.matrix / trace(errors.matrix)
    white = np.eye(len(linear)) / len(linear)
    residual = linear - white - np.tensordot(inverse_gram @ expectation(seen, linear), seen, 1)
    # The variance of a ratio estimator in a finite population, with the settings as its units.
    variance = abs(by_setting(extrapolation, residual) @ by_setting(observable - white, residual))
    deviation = np.sqrt(variance * settings / (settings - 1))
    return FairSample(observable, float(stdtrit(settings - 1, 0.975) * deviation) + unexplained)


def _effective_number(terms: Array) -> float:
    """How many equal terms would share out a sum as evenly."""
    return float(terms.sum() ** 2 / max(terms @ terms, np.finfo(float).tiny))


def _by_length(operator: Array, dims: tuple[int, ...]) -> Array:
    """Its parts on the Pauli strings of 1, 2, ... letters, or else its whole traceless part; shape (parts, d, d)."""
    if set(dims) != {2}:
        return (operator - trace(operator) / len(operator) * np.eye(len(operator)))[None]
    lengths = reduce(np.add.outer, [np.array([0, 1, 1, 1], np.int8)] * len(dims)).ravel()
    return from_pauli(to_pauli(operator) / len(operator) * (lengths == np.arange(1, len(dims) + 1)[:, None]))
