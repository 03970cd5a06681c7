"""The other qubits of a process that is reduced to some. They start maximally mixed, and are then ignored."""

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.errors import DataError
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects

_ROUNDING = 1e-6
_UNEVEN = 0.05  # the share by which a spectator's input may have more or fewer shots than the mean


def with_mixed_spectators(measurement: Measurement, counts: Array, inputs: int, chosen: list[int]) -> tuple[Array, str]:
    """`counts` without the rows whose inputs would bias the spectators, and a note that says so."""
    if not isinstance(measurement, Product) or len(measurement.qubits) != 2 * inputs:
        raise DataError("their inputs and effects are not products of single qubits")
    others = [qubit for qubit in range(inputs) if qubit not in chosen]
    if not others:
        return counts, ""
    table = measurement.index(np.arange(measurement.rows))
    is_kept = np.all([_balanced(measurement.qubits[q])[table[:, q]] for q in others], axis=0)

    settings = measurement.settings_and_outcomes(np.flatnonzero(is_kept))[0]
    own = unique_rows(settings[:, [*chosen, *(inputs + q for q in chosen)]])[1]
    theirs = unique_rows(settings[:, others])[1]
    shots = np.zeros((own.max() + 1, theirs.max() + 1))
    np.add.at(shots, (own, theirs), counts[is_kept])
    mean = shots.mean(axis=1, keepdims=True)
    if (np.abs(shots - mean) > _UNEVEN * mean).any():
        raise DataError("each of their settings needs every input of the other qubits, with equal shots")
    note = "The other qubits are taken to start maximally mixed."
    left_out = 1 - counts[is_kept].sum() / counts.sum()
    return counts * is_kept, note + f" Their other inputs, {left_out:.0%} of the counts, are left out." * bool(left_out)


def _balanced(inputs: QubitEffects) -> Array:
    """Which inputs to keep: all if their mean is I/2, and otherwise those that come with their opposite."""
    vectors = inputs.born[:, 1:]
    if np.abs(vectors.mean(axis=0)).max() < _ROUNDING:
        return np.ones(len(vectors), bool)
    has_opposite = (np.abs(vectors[:, None] + vectors).max(axis=2) < _ROUNDING).any(axis=1)
    if not has_opposite.any():
        raise DataError("the other qubits need two orthogonal inputs, such as H and V")
    return has_opposite
