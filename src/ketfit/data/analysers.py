"""Rows whose settings are given as kets: wave plates, polarisers, pre-rotations."""

from dataclasses import replace

import numpy as np

from ketfit.arrays import Array
from ketfit.data.projectors import distinct_effects, refuse_reversed_outcomes
from ketfit.data.tally import Columns
from ketfit.errors import DataError
from ketfit.quantum.conventions import Conventions, projector


def analyser_columns(kets: Array, ports: Array | None, conventions: Conventions) -> Columns:
    """`kets`, shape (rows, n, 2), are what each analyser transmits.

    `ports`, shape (rows, n), is 0 where that output was counted and 1 for the orthogonal one; None if
    each analyser has one detector.
    """
    lengths = np.linalg.norm(kets, axis=2, keepdims=True)
    if not (lengths > 0).all():
        raise DataError(
            f"expected a ket for every qubit, got zeros in row {int((lengths == 0).any(axis=(1, 2)).argmax()) + 1}"
        )
    kets = kets.conj() if conventions.conjugates else kets
    kets = (kets / lengths)[:, :: -1 if conventions.reverses_bases else 1]
    qubits, table = distinct_effects(list(projector(kets).swapaxes(0, 1)))
    if ports is None:
        refuse_reversed_outcomes(conventions)
        return qubits, table
    paired = [
        replace(q, effects=np.stack([q.effects, np.eye(2) - q.effects], axis=1).reshape(-1, 2, 2), sizes=(2,) * len(q))
        for q in qubits
    ]
    return paired, 2 * table + ports[:, :: -1 if conventions.reverses_outcomes else 1]


def accidentals(singles: Array, window: Array | float, time: Array) -> Array:
    """Π singles × (window / time)ⁿ⁻¹ for singles of shape (rows, n), the window in ns and the time in s."""
    return singles.prod(axis=1) * (window * 1e-9 / time) ** (singles.shape[1] - 1)


def every_port(settings: int, qubits: int) -> tuple[Array, Array]:
    """For a table with a column for each of TT, TR, RT, RR: each cell's row, and its ports."""
    ports = np.indices((2,) * qubits).reshape(qubits, -1).T
    return np.repeat(np.arange(settings), len(ports)), np.tile(ports, (settings, 1))
