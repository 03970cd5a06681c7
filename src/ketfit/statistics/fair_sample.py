"""A fidelity from some of the settings, taken as a fair sample of them all.

The measured part of the state is regressed on that of the target, and the slope carries over to the part that was
not measured. Noise on single qubits damps long Pauli strings more than short ones, so each length has its own slope.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.measurement.inversion import Frame
from ketfit.quantum.metrics import expectation, purity
from ketfit.quantum.pauli_basis import from_pauli, to_pauli
from ketfit.statistics.linear_errors import LinearErrors

_LEAST_SETTINGS = 4  # that carry the extrapolation, for their scatter to say how good it is
_HALF_WEIGHT = 7  # settings, with which the sample is as good as the fit
_UNLIKELY = (1e-2, 1e-4)  # for one letter, and for two: those go missing together
_LEAST_MEASURED = 1e-4  # of a part's squared norm, below which it has no slope of its own
_NEGLIGIBLE = 1e-3  # a squared norm, and so about the most that such a part adds to a fidelity


class FairSample(NamedTuple):
    """The `observable` was measured, and stands in for the target's projector to within `half_width`.

    `weight` rises towards 1 with the number of terms behind that.
    """

    observable: Array
    half_width: float
    weight: float


def fair_sample(errors: LinearErrors, projector: Array) -> FairSample | None:
    """None if too few settings see the target, or if they were plainly not drawn at random."""
    from scipy.special import stdtrit

    experiment = errors.experiment
    frame, measurement = experiment.frame, experiment.data.measurement
    are_qubits = set(measurement.dims) == {2}
    if are_qubits and not _look_random(frame):
        return None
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
    if are_qubits:  # settings that see the same string say no more than one of them
        settings = min(settings, _effective_number(to_pauli(extrapolation) * to_pauli(projector)))
    if settings < _LEAST_SETTINGS:
        return None
    linear = errors.matrix / trace(errors.matrix)
    white = np.eye(len(linear)) / len(linear)
    residual = linear - white - np.tensordot(inverse_gram @ expectation(seen, linear), seen, 1)
    # The variance of a ratio estimator in a finite population, with the settings as its units.
    variance = abs(by_setting(extrapolation, residual) @ by_setting(observable - white, residual))
    deviation = np.sqrt(variance * settings / (settings - 1))
    half_width = float(stdtrit(settings - 1, 0.975) * deviation) + unexplained
    if are_qubits:  # one string may be unlike all that were sampled, as ZZZZ is under dephasing
        heaviest = (to_pauli(missing) ** 2).max() / len(missing)
        half_width = float(np.hypot(half_width, heaviest * (1 - np.clip(expectation(linear, observable), 0, 1))))
    return FairSample(observable, half_width, settings**2 / (settings**2 + _HALF_WEIGHT**2))


def _look_random(frame: Frame) -> bool:
    """Whether no more short Pauli strings are missing than so many random bases would miss."""
    from scipy.special import bdtrc

    lengths = _lengths(len(frame.measurement.dims))
    strings = np.bincount(lengths)
    missing = np.bincount(lengths[frame.open_paulis()], minlength=len(strings))
    bases = strings[-1] - missing[-1]
    chances = (1 - 3.0 ** -np.arange(len(strings))) ** bases
    return bool((bdtrc(missing - 1, strings, chances)[1:3] > _UNLIKELY).all())


def _lengths(qubits: int) -> Array:
    """The number of letters other than I in each Pauli string."""
    return reduce(np.add.outer, [np.array([0, 1, 1, 1], np.int8)] * qubits).ravel()


def _effective_number(terms: Array) -> float:
    """How many equal terms would share out a sum as evenly."""
    return float(terms.sum() ** 2 / max(terms @ terms, np.finfo(float).tiny))


def _by_length(operator: Array, dims: tuple[int, ...]) -> Array:
    """Its parts on the Pauli strings of 1, 2, ... letters, or else its whole traceless part; shape (parts, d, d)."""
    if set(dims) != {2}:
        return (operator - trace(operator) / len(operator) * np.eye(len(operator)))[None]
    return from_pauli(
        to_pauli(operator) / len(operator) * (_lengths(len(dims)) == np.arange(1, len(dims) + 1)[:, None])
    )
