"""IQ points with their calibration shots, as graded outcomes.

Each qubit's points are projected on the line that best separates its two calibration clouds, and sorted into four
grades by their odds. The calibration shots are sorted alike. So no shape is assumed for the clouds.
"""

import numpy as np

from ketfit.apparatus.levels import GradedReadout, Levels
from ketfit.arrays import Array, numeric
from ketfit.data.counts import Counts
from ketfit.data.outcomes import checked_shots
from ketfit.errors import DataError, expected
from ketfit.formats.assembly import Amounts, graded
from ketfit.formats.options import ReadOptions
from ketfit.measurement.qubit import OUTCOMES_OF_BASIS

_EDGES = (-2, 0, 2)  # in the log-odds of 1 against 0: sure of 0, likely 0, likely 1, sure of 1
_LEAST_SHOTS = 20  # of each level
_LEAST_SEPARATION = 5  # standard errors between the two clouds' centres
_THIN = 1e-9  # of the clouds' variance: what a direction is given in which they have none


def read_points(bases: object, points: object, zeros: object, ones: object, options: ReadOptions) -> Counts:
    """`points`, `zeros` and `ones` hold I + iQ in the shape (shots, n), or are real in the shape (shots, n, 2)."""
    seen, of_zero, of_one = (_checked(*pair) for pair in (("iq", points), ("iq_0", zeros), ("iq_1", ones)))
    qubits = seen.shape[1]
    if {of_zero.shape[1], of_one.shape[1]} != {qubits} or min(len(of_zero), len(of_one)) < _LEAST_SHOTS:
        raise DataError(
            f"expected at least {_LEAST_SHOTS} calibration shots of each level, for each of {qubits} qubits"
        )
    codes, _ = checked_shots(bases, np.zeros(seen.shape[:2], np.uint8))
    if OUTCOMES_OF_BASIS[codes].max() > 2:
        raise DataError("IQ points need the bases X, Y and Z")
    direction, middle = _discriminant(of_zero, of_one)

    def grades(cloud: Array) -> Array:
        return np.digitize(np.vecdot(cloud - middle, direction), _EDGES).astype(np.uint8)

    calibration = grades(np.concatenate([of_zero, of_one]))
    calibration = calibration[:, ::-1] if options.conventions.reverses_outcomes else calibration
    prepared = np.repeat([[0] * qubits, [1] * qubits], [len(of_zero), len(of_one)], axis=0)
    levels = Levels.counted(prepared, calibration, np.ones(len(prepared)), outcomes=len(_EDGES) + 1)
    if options.given.get("readout") is not None:
        raise DataError("IQ points have their calibration shots, so a readout would be corrected twice")
    return graded(codes, grades(seen), GradedReadout.of(levels), Amounts(np.ones(len(seen))), options)


def _checked(name: str, values: object) -> Array:
    """Of shape (shots, n, 2)."""
    array = numeric(name, values)
    if np.iscomplexobj(array) and array.ndim in (1, 2) and array.size:
        return np.stack([array.real, array.imag], axis=-1).reshape(len(array), -1, 2)
    if array.ndim != 3 or array.shape[2] != 2 or np.iscomplexobj(array) or not array.size:
        raise expected(
            f"{name} as complex numbers of shape (shots, n), or real ones of shape (shots, n, 2)", array.shape
        )
    return array.astype(float)


def _discriminant(of_zero: Array, of_one: Array) -> tuple[Array, Array]:
    """Fisher's: for Gaussian clouds of one shape, direction · (point - middle) is the log-odds. Both are (n, 2)."""
    centres = np.array([of_zero.mean(axis=0), of_one.mean(axis=0)])
    about = np.concatenate([of_zero - centres[0], of_one - centres[1]])
    covariance = np.einsum("sqa,sqb->qab", about, about) / len(about)
    apart = centres[1] - centres[0]
    scale = np.vecdot(apart, apart) + covariance.trace(axis1=1, axis2=2)
    direction = np.matvec(np.linalg.pinv(covariance + _THIN * scale[:, None, None] * np.eye(2)), apart)
    separation = np.sqrt(np.vecdot(direction, apart) / (1 / len(of_zero) + 1 / len(of_one)))
    if separation.min() < _LEAST_SEPARATION:
        raise DataError(f"the calibration shots of 0 and 1 do not differ in column {separation.argmin()}")
    return direction, centres.mean(axis=0)
