"""The blank table of an experiment that is still to be done."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from ketfit.errors import DataError, one_of
from ketfit.limits import require_memory
from ketfit.measurement.optics import RETARDANCES, analysed_ket
from ketfit.quantum.conventions import ket, words

_CONVENTIONS = "# Qubit 0 is the first letter. Outcome 0 is +1. R is (H + iV)/sqrt(2)."
_ROW_BYTES = 100
_LETTER_BYTES = 40
_LISTED_QUBITS = 10  # of more, most outcomes never come


def basis_table(bases: Sequence[str], inputs: Sequence[str], shots: Sequence[int] | None) -> str:
    """Comments say the `shots` of each basis, since a column of them would be taken for data."""
    qubits = len(bases[0])
    outcomes = words("01", qubits) if qubits <= _LISTED_QUBITS else [""]
    _require_room(qubits, len(bases) * len(outcomes) * max(1, len(inputs)))
    remarks = [f"# Measure {basis} {count} times." for basis, count in zip(bases, shots or (), strict=False)]
    remarks += ["# Repeat each row for each outcome that was seen."] * (qubits > _LISTED_QUBITS)
    rows = [[basis, outcome, ""] for basis in bases for outcome in outcomes]
    return "\n".join([_CONVENTIONS, *_lines(["basis", "outcome", "counts"], rows, inputs), *remarks, ""])


def projector_table(letters: str, qubits: int, process: bool, plates: str | Sequence[str] | None) -> str:
    _require_room(qubits, len(letters) ** (qubits * (1 + process)))
    order = tuple(
        one_of("each of plates", p.strip(), tuple(RETARDANCES))
        for p in (plates.split(",") if isinstance(plates, str) else plates or ())
    )
    if order and sorted(order) != sorted(RETARDANCES):
        raise DataError("expected plates to be hwp,qwp or qwp,hwp")
    angles = [f"{plate}_{arm + 1}" for arm in range(qubits) for plate in order]
    labels = words(letters, qubits)
    rows = [[label, *(angle for letter in label for angle in _angles(letter, order)), ""] for label in labels]
    remarks = [f"# plates: {' '.join(order)} (as the light meets them; fast axes in degrees from H)"] * bool(order)
    lines = _lines(["projector", *angles, "counts"], rows, labels if process else ())
    return "\n".join([_CONVENTIONS, *remarks, *lines, ""])


def _require_room(qubits: int, rows: int) -> None:
    require_memory((_ROW_BYTES + _LETTER_BYTES * qubits) * rows, "this table")


def _lines(header: list[str], rows: list[list[str]], inputs: Sequence[str]) -> list[str]:
    if inputs:
        header = ["input", *header]
        rows = [[state, *row] for state in inputs for row in rows]
    return list(map(",".join, [header, *rows]))


@cache
def _angles(letter: str, order: tuple[str, ...]) -> list[str]:
    """The smallest multiples of 22.5° that select the ket."""
    choices = np.array(sorted(product((0, 22.5, -22.5, 45, -45), repeat=len(order)), key=lambda x: np.abs(x).sum()))
    kets = analysed_ket(np.zeros(len(choices)), [(a, RETARDANCES[p]) for a, p in zip(choices.T, order, strict=True)])
    return [f"{angle:g}" for angle in choices[(np.abs(kets @ ket(letter).conj()) > 1 - 1e-9).argmax()]]
