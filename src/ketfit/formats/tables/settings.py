"""The columns of a table that say what was measured: labels, pre-rotations or angles."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.analysers import Analysers
from ketfit.data.outcomes import DIGITS, basis_letters, outcome_digits
from ketfit.data.projectors import projector_letters
from ketfit.data.tally import letter_codes
from ketfit.errors import DataError, expected, one_of, option, option_name
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.bell import are_bloch_angles
from ketfit.formats.tables.columns import arms_of, columns_of, in_arm_order
from ketfit.formats.tables.headings import all_words
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.units import unit_of
from ketfit.measurement.optics import RETARDANCES, PlateAngles, linear_ket
from ketfit.measurement.qubit import BASIS_LETTERS
from ketfit.quantum.conventions import KET_LETTERS, KETS, PAULIS

KET_LABEL = r"(?i)[|⟨<]?(?:[HVDARLPM] ?)+[>⟩|]?"
BASIS_LABEL = r"(?i)(?:[XYZT] ?)+"
_ROTATION = r"(?:id?|([-+m]?)r?([xy])([-m]?)(90|180|/2|)([pm]?))"
ROTATION_LABEL = rf"(?i)(?:{_ROTATION}[ _,:⊗]*)+"
_OTHER_HAND = (
    "The angles select L where the labels say R. The fit follows the angles. If it is the plates that retard the other "
    "way, use {}."
)
_SAME_KET = 0.9  # in fidelity: a label names what its angles select to within 18°
# Angles whose largest lies in such a range may be in radians or in degrees.
_DOUBTFUL_ANGLES = (0.3, 6.3)  # from a motor's jitter to 2π
_DOUBTFUL_PHASES = (0.0, 12.7)  # a parity scan may be very narrow, or run over two turns
_NOT_DEGREES = {"step", "steps", "counts", "cts", "ticks", "pulses", "encoder", "units", "au", "mm", "v", "grad", "gon"}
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
                f"expected one column of labels, got {' and '.join(sheet.header[c] for c in whole[:2])}. Name it, as "
                f"with {option('columns', {'projector' if pattern == KET_LABEL else 'basis': sheet.header[whole[0]]})}",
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
        raise DataError(
            f"{option_name('plates')} says {','.join(given)}, but the file says {','.join(own)}; correct one of the two"
        )
    return given or own


def _plate_names(order: Any) -> list[str]:
    names = re.findall(r"\w+", order) if isinstance(order, str) else np.ravel(order).tolist()
    return [one_of("each of plates", name, tuple(RETARDANCES)) for name in names]


def check_labels(sheet: Sheet, columns: list[int], selected: Array, options: ReadOptions) -> list[str]:
    """Angles decide what was measured. Ket labels beside them must agree, but for the lab's handedness."""
    sheet.used.update(columns)
    if not columns or not all(sheet.column(c).str.contains(f"^(?:{KET_LABEL})$").all() for c in columns):
        return []
    named = KETS[label_codes(sheet, columns, "kets")]
    if named.shape != selected.shape:
        return []
    agree, flipped = ((np.abs(np.vecdot(x, selected)) ** 2 > _SAME_KET).all(axis=1) for x in (named, named.conj()))
    is_flipped = flipped.sum() > agree.sum()
    what = "the projector that this row's angles select (check them, and the order of the plates)"
    sheet.require(flipped if is_flipped else agree, columns[0], what)
    if is_flipped and not options.conventions.conjugates:
        return [_OTHER_HAND.format(option("handedness", "minus"))]
    return []


def plate_analysers(sheet: Sheet, order: list[str] | None, options: ReadOptions) -> Analysers:
    """What passes the plates and then the polariser, which is at H unless it has a column."""
    columns = {part: arms_of(sheet, part) for part in (*RETARDANCES, "polariser")}
    plates = [plate for plate in RETARDANCES if columns[plate]]
    if order is None and len(plates) > 1:
        raise DataError(
            f"the file does not say which plate the light meets first. Use {option('plates', 'hwp,qwp')} or "
            f"{option('plates', 'qwp,hwp')}, or put a line such as '# plates: qwp, hwp' above the header",
            line=sheet.header_line,
        )
    order = order or plates
    arms = sorted({arm for found in columns.values() for arm in found})
    if sorted(order) != sorted(plates) or any(found and sorted(found) != arms for found in columns.values()):
        raise DataError(f"expected an angle of each of {', '.join(order)} in every arm", line=sheet.header_line)
    angles = {part: _degrees(sheet, [found[arm] for arm in arms], options) for part, found in columns.items() if found}
    polariser = angles.get("polariser", np.zeros((len(sheet), len(arms))))
    found = PlateAngles(tuple(order), np.stack([*(angles[plate] for plate in order), polariser], axis=-1))
    return Analysers(found.kets(), found if order else None)


def bell_kets(sheet: Sheet, rates: Array, options: ReadOptions) -> Array:
    columns = columns_of(sheet, "angle")
    units = " ".join(sheet.headings[column].unit for column in columns).lower()
    degrees = _degrees(sheet, columns, options)
    bloch = "bloch" in units or ("pol" not in units and are_bloch_angles(degrees, rates))
    return linear_ket(degrees / 2 if bloch else degrees)


def axis_kets(sheet: Sheet, qubits: int, options: ReadOptions) -> Array:
    """Shape (rows, n, 2): cos(θ/2)|0⟩ + e^(iφ) sin(θ/2)|1⟩. With no θ, the axes lie in the XY plane.

    Each angle has a column for every qubit, or one for all.
    """
    polar = columns_of(sheet, "angle")
    phases = columns_of(sheet, "phase")
    if len(phases) not in (1, qubits) or len(polar) not in (0, 1, qubits):
        raise DataError(
            f"expected each angle once, or for each of {qubits} qubits; got {len(polar)} columns of theta and "
            f"{len(phases)} of phi",
            line=sheet.header_line,
        )
    # Neither takes its unit from the other, since a lab may well have one in degrees and one in radians.
    phi = np.radians(_degrees(sheet, phases, options, _DOUBTFUL_PHASES))
    polar_angles = np.radians(_degrees(sheet, polar, options, _DOUBTFUL_PHASES)) if polar else np.pi / 2
    theta = np.broadcast_to(polar_angles, (len(sheet), qubits))
    return np.stack([np.cos(theta / 2), np.exp(1j * phi) * np.sin(theta / 2)], axis=-1)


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


def _degrees(
    sheet: Sheet, columns: list[int], options: ReadOptions, doubtful: tuple[float, float] = _DOUBTFUL_ANGLES
) -> Array:
    """A column that names no unit has that of the others."""
    values = numbers(sheet, columns, options, small=True)
    units = [_angle_unit(sheet.headings[column].unit) for column in columns]
    for column, unit in zip(columns, units, strict=True):
        text = sheet.headings[column].unit
        if unit is None and all_words(text) & _NOT_DEGREES:
            with sheet.at(None, column):
                raise expected("angles in degrees or radians", text)
    stated = {unit for unit in units if unit is not None}
    if None in units and len(stated) != 1:
        largest = np.abs(values[:, [unit is None for unit in units]]).max()
        if doubtful[0] < largest < doubtful[1]:
            with sheet.at(None, columns[units.index(None)]):
                raise DataError(
                    "expected angles in degrees; say which unit these have in the heading, as (rad) or (deg)"
                )
    usual = stated.pop() if len(stated) == 1 and np.abs(values).max() < doubtful[1] else 1.0
    return values * [unit or usual for unit in units]


def _angle_unit(text: str) -> float | None:
    """In degrees. The brackets may say more, as in (bloch, rad)."""
    units = (unit_of(piece) for piece in (text, *re.split(r"[\s,;]+", text)))
    return next((unit.size for unit in units if unit is not None and unit.kind == "angle"), None)
