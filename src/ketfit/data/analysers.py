"""Rows whose settings are given as kets: wave plates, polarisers, pre-rotations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.data.projectors import distinct_effects, projector_tally, refuse_reversed_outcomes
from ketfit.data.repeats import Pooling
from ketfit.data.tally import Columns, Tally, checked_counts, tally_rows
from ketfit.errors import DataError, expected
from ketfit.measurement.optics import PlateAngles
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.conventions import Conventions, projector

_TYPED = 0.02  # a unit vector with two decimals may be so far from 1


@dataclass(frozen=True, eq=False)
class Analysers:
    """`kets`, shape (rows, n, 2), are what each analyser transmits; `plates` has their angles, if any."""

    kets: Array
    plates: PlateAngles | None = None

    @classmethod
    def along(cls, vectors: Array) -> Analysers:
        """From unit Bloch vectors, shape (rows, n, 3)."""
        lengths = np.linalg.norm(vectors, axis=2)
        if np.abs(lengths - 1).max() > _TYPED:
            row = int(np.abs(lengths - 1).max(axis=1).argmax())
            length = lengths[row, np.abs(lengths[row] - 1).argmax()]
            raise DataError(f"expected Bloch vectors of length 1, got {length:.3g} in row {row + 1}")
        x, y, z = np.moveaxis(vectors / lengths[..., None], 2, 0).clip(-1, 1)
        return cls(np.stack([np.sqrt((1 + z) / 2), np.sqrt((1 - z) / 2) * np.exp(1j * np.arctan2(y, x))], axis=2))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.kets.shape[:2]

    def __getitem__(self, index: Any) -> Analysers:
        return Analysers(self.kets[index], None if self.plates is None else self.plates[index])


def analyser_columns(analysers: Analysers, ports: Array | None, conventions: Conventions) -> Columns:
    """`ports`, shape (rows, n), is 0 where the transmitted light was counted and 1 for the orthogonal output.

    It is None if each analyser has one detector.
    """
    analysers = analysers[:, ::-1] if conventions.reverses_bases else analysers
    lengths = np.linalg.norm(analysers.kets, axis=2, keepdims=True)
    if not (lengths > 0).all():
        row = int((lengths == 0).any(axis=(1, 2)).argmax()) + 1
        raise DataError(f"expected a ket for every qubit, got zeros in row {row}")
    effects = projector(analysers.kets / lengths).swapaxes(0, 1)
    qubits, table = distinct_effects(list(effects.conj() if conventions.conjugates else effects))
    if analysers.plates is not None:
        plates = replace(analysers.plates, mirrored=conventions.conjugates)
        by_angles = [_by_angles(qubit, table[:, q], plates[:, q]) for q, qubit in enumerate(qubits)]
        qubits = [qubit for qubit, _ in by_angles]
        table = np.stack([column for _, column in by_angles], axis=1)
    if ports is None:
        refuse_reversed_outcomes(conventions)
        return qubits, table
    return list(map(with_both_ports, qubits)), 2 * table + (ports[:, ::-1] if conventions.reverses_outcomes else ports)


def bloch_tally(vectors: object, counts: object, time: object) -> Tally:
    axes = numeric("vectors", vectors, real=True)
    values = numeric("counts", counts, real=True)
    if axes.ndim not in (2, 3) or axes.shape[-1] != 3 or not axes.size:
        raise expected("Bloch vectors of shape (rows, qubits, 3)", axes.shape)
    analysers = Analysers.along(axes.reshape(len(axes), -1, 3))
    rows, qubits = analysers.shape
    if values.shape == (rows,):
        return projector_tally(analysers.kets, values, time, None, Conventions(), Pooling(True, False))
    if values.shape != (rows, 2**qubits) or time is not None:
        raise expected(f"counts of shape ({rows},); or ({rows}, {2**qubits}), which need no time", values.shape)
    setting, ports = every_port(rows, qubits)
    return tally_rows(*analyser_columns(analysers[setting], ports, Conventions()), checked_counts(values.ravel()), None)


def with_both_ports(qubit: QubitEffects) -> QubitEffects:
    """Each effect E as the outcome 0 of a setting, whose outcome 1 is I - E."""
    effects = np.stack([qubit.effects, np.eye(2) - qubit.effects], axis=1).reshape(-1, 2, 2)
    plates = None if qubit.plates is None else qubit.plates.with_other_port()
    return QubitEffects(effects, qubit.names, (2,) * len(qubit), plates)


def _by_angles(qubit: QubitEffects, column: Array, plates: PlateAngles) -> tuple[QubitEffects, Array]:
    """Angles that select the same ket with ideal plates may not with real ones, so each keeps its own effect."""
    keys = np.column_stack([column, plates.angles.round(9) % 180])
    _, first, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    names = tuple(qubit.names[effect] for effect in column[first])
    return QubitEffects(qubit.effects[column[first]], names, (1,) * len(first), plates[first]), place


def accidentals(singles: Array, window: Array | float, time: Array) -> Array:
    """Π singles × (window / time)ⁿ⁻¹ for singles of shape (rows, n), the window in ns and the time in s."""
    return singles.prod(axis=1) * (window * 1e-9 / time) ** (singles.shape[1] - 1)


def every_port(settings: int, qubits: int) -> tuple[Array, Array]:
    """For a table with a column for each of TT, TR, RT, RR: each cell's row, and its ports."""
    ports = np.indices((2,) * qubits).reshape(qubits, -1).T
    return np.repeat(np.arange(settings), len(ports)), np.tile(ports, (settings, 1))
