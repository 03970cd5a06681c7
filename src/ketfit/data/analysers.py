"""Rows whose settings are given as kets: wave plates, polarisers, pre-rotations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.projectors import distinct_effects, refuse_reversed_outcomes
from ketfit.data.tally import Columns
from ketfit.errors import DataError
from ketfit.measurement.optics import PlateAngles
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.conventions import Conventions, projector


@dataclass(frozen=True, eq=False)
class Analysers:
    """`kets`, shape (rows, n, 2), are what each analyser transmits; `plates` has their angles, if any."""

    kets: Array
    plates: PlateAngles | None = None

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
