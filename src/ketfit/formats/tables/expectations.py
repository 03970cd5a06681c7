"""A table of Pauli expectation values, each measured with shots of its own."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.projectors import refuse_reversed_outcomes
from ketfit.data.repeats import Pooling, compared
from ketfit.errors import DataError
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.columns import columns_of
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.units import unit_of
from ketfit.limits import require_memory
from ketfit.measurement.product import Grid
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.conventions import pauli_letters, pauli_matrix

_OWN_SHOTS = "Each expectation value is taken to have shots of its own. If several share shots, give the counts."


def read_expectations(sheet: Sheet, options: ReadOptions) -> Counts:
    """Each row is a measurement with the two effects (I ± P)/2."""
    refuse_reversed_outcomes(options.conventions)
    (names, *_), (column, *_), shots = (columns_of(sheet, role) for role in ("pauli", "expectation", "shots"))
    qubits = max(1, len(sheet.column(names)[0]))
    labels, which = sheet.labels(names, lambda cell: pauli_letters(cell, qubits))
    require_memory(128 * len(sheet) * 4**qubits, f"a table of Pauli strings of {qubits} qubits")
    unit = unit_of(sheet.headings[column].unit)
    values = numbers(sheet, [column], options, small=True)[:, 0] * (1 if unit is None else unit.size)
    sheet.require(np.abs(values) <= 1 + 1e-9, column, "an expectation value from -1 to 1")
    totals = numbers(sheet, shots[:1], options)[:, 0] if shots else np.ones(len(sheet))
    if shots:
        sheet.require((totals >= 1) & (totals == totals.round()), shots[0], "a whole number of shots")
    rows = np.flatnonzero(np.array([bool(label.strip("I")) for label in labels])[which])
    if not rows.size:
        raise DataError("expected some Pauli string other than the identity")
    paulis = np.array([pauli_matrix(x[::-1] if options.conventions.reverses_bases else x) for x in labels])[which[rows]]
    signs = np.array([1, -1])
    effects = (
        np.eye(2**qubits)
        + signs[:, None, None] * (paulis.conj() if options.conventions.conjugates else paulis)[:, None]
    ) / 2
    counts = (totals[rows, None] * (1 + signs * values[rows, None]) / 2).clip(min=0)
    # Only the comparison of repeats is wanted here: the rows stay apart, and so the verdict sees their scatter.
    _compare_repeats([labels[k] for k in which[rows]], counts, bool(shots), options)
    data = Counts.from_effects(
        effects.reshape(-1, 2**qubits, 2**qubits), counts.ravel(), np.repeat(rows, 2), dims=(2,) * qubits
    )
    # Values that were rounded for the table still stand for counts.
    notes = (_OWN_SHOTS,) if qubits > 1 else ()
    return data.with_shot_noise(bool(shots)).with_provenance(conventions=options.conventions, notes=notes)


def _compare_repeats(labels: list[str], counts: Array, shot_noise: bool, options: ReadOptions) -> None:
    """As the two outcomes of one analyser whose settings are the Pauli strings."""
    names, setting = np.unique(labels, return_inverse=True)
    signs = Grid([QubitEffects(np.zeros((2 * len(names), 2, 2)), tuple(names.tolist()), (2,) * len(names))])
    rows = (2 * setting[:, None] + [0, 1]).ravel()
    compared(signs, rows, counts.ravel(), None, Pooling(shot_noise, bool(options.use("pool"))))
