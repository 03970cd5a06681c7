"""The columns of a table that say what was measured: labels, pre-rotations or angles."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.outcomes import DIGITS, basis_letters, outcome_digits
from ketfit.data.projectors import projector_letters
from ketfit.data.tally import letter_codes
from ketfit.errors import DataError, expected, number_between, one_of
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.bell import are_bloch_angles
from ketfit.formats.tables.columns import arms_of, columns_of, in_arm_order
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.measurement.optics import RETARDANCES, analysed_ket, linear_ket
from ketfit.measurement.qubit import BASIS_LETTERS
from ketfit.quantum.conventions import KET_LETTERS, KETS, PAULIS

KET_LABEL = r"(?i)[|⟨<]?(?:[HVDARLPM] ?)+[>⟩|]?"
BASIS_LABEL = r"(?i)(?:[XYZT] ?)+"
_ROTATION = r"(?:id?|([-+m]?)r?([xy])([-m]?)(90|180|/2|)([pm]?))"
ROTATION_LABEL = rf"(?i)(?:{_ROTATION}[ _,:⊗]*)+"
_OTHER_HAND = (
    "The angles select L where the labels say R. The fit follows the angles. If it is the plates that retard the other "
    "way, use --handedness minus."
)
_STATED_PLATES = re.compile(r"(?im)^\W*plates\s*[:=]\s*((?:[hq]wp\W*){1,2})")


def label_columns(sheet: Sheet) -> list[int]:
    """The columns headed projector or basis; or else, under any heading, those whose cells are such labels."""
    named = columns_of(sheet, "projector") or columns_of(sheet, "basis")
    if named:
        return named
    for pattern in (KET_LABEL, BASIS_LABEL, ROTATION_LABEL):
        found = [c for c in sheet.spare(with_index=True) if sheet.looks_like(c, pattern, varied=True)]
        whole = [c for c in found if pattern != ROTATION_LABEL and not sheet.looks_like(c, r"\W*\w\W*")]
        if len(whole) > 1:
            raise DataError(
                f"expected one column of labels, got {' and '.join(sheet.header[c] for c in whole[:2])}. Name it with "
                "--column projector=HEADING or --column basis=HEADING",
                line=sheet.header_line,
            )
        if found:
            return whole or in_arm_order(sheet, found)
    return []


def kind_of_labels(sheet: Sheet, columns: list[int]) -> str:
    """ "rotations", "bases" or "kets", by the first row unless some row has a pre-rotation."""
    if any(sheet.peek(c).str.contains(r"(?i)[xy][-m]?(90|180|/2)").any() for c in columns):
        return "rotations"
    first = "".join(sheet.peek(c)[0] for c in columns).upper()
    named_basis = bool(columns_of(sheet, "basis")) and bool(first.strip(KET_LETTERS + "PM |<>"))
    return "bases" if named_basis or (not columns_of(sheet, "projector") and set(first) & set("XYZT")) else "kets"


def label_codes(sheet: Sheet, columns: list[int], kind: str) -> Array:
    """Shape (rows, n): indices into BASIS_LETTERS for "bases", and into KET_LETTERS for "kets"."""
    parse, alphabet = (basis_letters, BASIS_LETTERS) if kind == "bases" else (projector_letters, KET_LETTERS)
    return _side_by_side([_codes(sheet, column, parse, alphabet) for column in columns])


def outcome_codes(sheet: Sheet, columns: list[int], qubits: int) -> Array:
    """Shape (rows, n), from one column of outcomes or one for each qubit."""
    if len(columns) not in (1, qubits):
        raise DataError(f"expected one column of outcomes, or {qubits}, got {len(columns)}", line=sheet.header_line)
    width = qubits // len(columns)
    parts = []
    for column in columns:
        cells = sheet.distinct(column)[0]
        restored = dict(zip(cells, with_leading_zeros(cells, width), strict=True))
        digits, place = sheet.labels(column, lambda cell, known=restored: outcome_digits(known[cell], width))  # type: ignore[misc]
        parts.append(letter_codes(digits, DIGITS).take(place, axis=0))
    return _side_by_side(parts)


def with_leading_zeros(cells: list[str], qubits: int) -> list[str]:
    """Outcomes as they were before a spreadsheet took them for numbers and made 01 into 1.

    That has happened only if none kept a leading zero; otherwise a short outcome is a mistake.
    """
    cells = [re.sub(r"^0b|(?<=\d)[.,]0+$", "", cell) for cell in cells]
    stripped = not any(re.match(r"0\d", cell) for cell in cells) and qubits in map(len, cells)
    return [cell.zfill(qubits) if stripped and cell.isdigit() else cell for cell in cells]


def rotation_kets(sheet: Sheet, columns: list[int]) -> Array:
    """Shape (rows, n, 2): U†|0⟩ for the gate U before each readout, where X90 is exp(-iπX/4)."""
    parts = []
    for column in columns:
        with sheet.at(0, column):
            qubits = len(_rotated(sheet.column(column)[0]))
        kets, which = sheet.labels(column, lambda cell, size=qubits: _rotated(cell, size))  # type: ignore[misc]
        parts.append(np.array(kets)[which])
    return _side_by_side(parts)


def plate_order(sheet: Sheet, options: ReadOptions) -> list[str] | None:
    """The plates in the order that the light meets them, if the user or a line above the header says."""
    stated = _STATED_PLATES.search(sheet.preamble)
    given, own = (_plate_names(order) if order else None for order in (options.use("plates"), stated and stated[1]))
    if given and own and given != own:
        raise DataError(f"--plates says {','.join(given)}, but the file says {','.join(own)}; correct one of the two")
    return given or own


def _plate_names(order: Any) -> list[str]:
    names = re.findall(r"\w+", order) if isinstance(order, str) else np.ravel(order).tolist()
    return [one_of("each of plates", name, tuple(RETARDANCES)) for name in names]


def check_labels(sheet: Sheet, columns: list[int], order: list[str] | None, options: ReadOptions) -> list[str]:
    """Angles decide what was measured. Ket labels beside them must agree, but for the lab's handedness."""
    sheet.used.update(columns)
    if not columns or not all(sheet.column(c).str.contains(f"^(?:{KET_LABEL})$").all() for c in columns):
        return []
    named = KETS[label_codes(sheet, columns, "kets")]
    nominal = replace(options, given={**options.given, "retardance": None})
    selected = angle_kets(sheet, order, nominal)
    if named.shape != selected.shape:
        return []
    agree, flipped = ((np.abs(np.vecdot(kets, selected)) ** 2 > 0.9).all(axis=1) for kets in (named, named.conj()))
    if flipped.sum() > agree.sum():
        agree = flipped
        remarks = [_OTHER_HAND] * (not options.conventions.conjugates)
    else:
        remarks = []
    sheet.require(
        agree, columns[0], "the projector that this row's angles select (check them, and the order of the plates)"
    )
    return remarks


def angle_kets(sheet: Sheet, order: list[str] | None, options: ReadOptions) -> Array:
    """Shape (rows, n, 2): what passes the plates and then the polariser, which is at H unless it has a column."""
    columns = {part: arms_of(sheet, part) for part in (*RETARDANCES, "polariser")}
    plates = [plate for plate in RETARDANCES if columns[plate]]
    if order is None and len(plates) > 1:
        raise DataError(
            "the file does not say which plate the light meets first. Use --plates hwp,qwp or --plates qwp,hwp, or put "
            "a line such as '# plates: qwp, hwp' above the header",
            line=sheet.header_line,
        )
    arms = sorted({arm for found in columns.values() for arm in found})
    if sorted(order or plates) != sorted(plates) or any(found and sorted(found) != arms for found in columns.values()):
        raise DataError(
            f"expected an angle of each of {', '.join(order or plates)} in every arm", line=sheet.header_line
        )
    angles = {part: _degrees(sheet, [found[arm] for arm in arms], options) for part, found in columns.items() if found}
    polariser = angles.get("polariser", np.zeros((len(sheet), len(arms))))
    retardances = _retardances(options.use("retardance") or {}, plates)
    return analysed_ket(polariser, [(angles[plate], retardances[plate]) for plate in order or plates])


def bell_kets(sheet: Sheet, rates: Array, options: ReadOptions) -> Array:
    columns = columns_of(sheet, "angle")
    units = " ".join(sheet.units[column] for column in columns).lower()
    degrees = _degrees(sheet, columns, options)
    bloch = "bloch" in units or ("pol" not in units and are_bloch_angles(degrees, rates))
    return linear_ket(degrees / 2 if bloch else degrees)


def _codes(sheet: Sheet, column: int, parse: Callable[..., str], alphabet: str) -> Array:
    with sheet.at(0, column):
        qubits = len(parse(sheet.column(column)[0]))
    labels, which = sheet.labels(column, lambda cell: parse(cell, qubits))
    return letter_codes(labels, alphabet).take(which, axis=0)


def _side_by_side(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _rotated(cell: str, qubits: int | None = None) -> list[Array]:
    text = re.sub("[ _,:⊗]+", " ", cell.lower()).strip()
    kets = []
    for before, axis, between, size, after in re.findall(_ROTATION, text):
        sign = -1 if {before, between, after} & {"-", "m"} else 1
        half = sign * (np.pi / 4 if size in ("90", "/2") else np.pi / 2) * bool(axis)
        kets.append((np.cos(half) * PAULIS[0] + 1j * np.sin(half) * PAULIS[2 if axis == "y" else 1])[:, 0])
    if re.sub(_ROTATION, "", text).strip() or len(kets) != (qubits or max(1, len(kets))):
        raise expected("a pre-rotation for each qubit, such as I, X90, -Y90 or X180", cell)
    return kets


def _degrees(sheet: Sheet, columns: list[int], options: ReadOptions) -> Array:
    values = numbers(sheet, columns, options, small=True)
    units = [sheet.units[column].lower() for column in columns]
    if not any("deg" in unit or "rad" in unit or "°" in unit for unit in units) and 0.3 < np.abs(values).max() < 6.3:
        with sheet.at(None, columns[0]):
            raise DataError("expected angles in degrees; say which unit these have in the heading, as (rad) or (deg)")
    return values * [180 / np.pi if "rad" in unit else 1 for unit in units]


def _retardances(given: object, plates: list[str]) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise expected("retardance in degrees by plate, as {'qwp': 88}", given)
    stated = {one_of("a plate with a retardance", name, plates): value for name, value in given.items()}
    return RETARDANCES | {name: number_between(f"the retardance of {name}", v, 1, 360) for name, v in stated.items()}
