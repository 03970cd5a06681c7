"""Tables of counts: one projector a row, one outcome a row, or one basis a row."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.outcomes import DIGITS, basis_letters, impossible_outcome, outcome_digits, outcome_tally
from ketfit.data.projectors import label_tally, projector_letters, projector_tally
from ketfit.data.tally import Columns, Tally, checked_counts, letter_codes
from ketfit.errors import DataError, expected, listed, quoted
from ketfit.formats.bell_tables import are_bloch_angles
from ketfit.formats.numbers import numbers
from ketfit.formats.options import ReadOptions
from ketfit.formats.sheet import Sheet, find_sheet
from ketfit.measurement.optics import linear_ket
from ketfit.measurement.qubit import BASIS_LETTERS, OUTCOMES_OF_BASIS
from ketfit.quantum.conventions import KET_LETTERS, Conventions

PROJECTOR = ("projector", "projectors", "projection")
INPUT = ("input", "inputs", "input state", "preparation", "prepared", "prep")
BASIS = ("basis", "bases", "setting", "settings")
OUTCOME = ("outcome", "outcomes", "bitstring", "bits", "result")
ANGLE_A, ANGLE_B = ("angle a", "theta a", "alpha"), ("angle b", "theta b", "beta")
COUNTS = ("counts", "count", "coincidences", "coincidence")
RATE = ("rate", "rates", "count rate")
UNCOUNTED = ("intensity", "intensities", "frequency", "frequencies", "probability", "probabilities", "power")
TIME = ("time", "exposure", "duration", "exposure time", "integration time", "counting time", "seconds")

_OUTCOME_HEADING = re.compile(r"""(?:(n|c|counts?|p) ?)?["'|=]*([0-3]+|[+-]+)[">⟩']*""")
_SECONDS = {"": 1, "s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "min": 60, "h": 3600}
_HERTZ = {"": 1, "hz": 1, "1/s": 1, "/s": 1, "#/s": 1, "cps": 1, "counts/s": 1, "khz": 1e3, "kcps": 1e3}


class Amounts(NamedTuple):
    counts: Array
    time: Array | None
    shot_noise: bool


def read_table(text: str, options: ReadOptions) -> Counts:
    sheet = find_sheet(text, _is_header)
    if sheet is None:
        number, line = next(((n, line) for n, line in enumerate(text.split("\n", 100), 1) if line.strip()), (1, ""))
        wanted = "a header such as projector,counts or basis,outcome,counts or basis,00,01,10,11"
        raise DataError(f"expected {wanted}, got {quoted(line) if line else 'an empty file'}", line=number)
    before = _inputs(sheet, options)
    if sheet.find(PROJECTOR) is not None:
        tally, shot_noise = _projector_table(sheet, options, before)
    elif sheet.find(ANGLE_A) is not None and before is None:
        tally, shot_noise = _bell_table(sheet, options)
    elif sheet.find(OUTCOME) is not None:
        tally, shot_noise = _long_table(sheet, options, before)
    else:
        tally, shot_noise = _wide_table(sheet, options, before)
    inputs = len(before[0]) if before else 0
    if inputs and len(tally.measurement.dims) != 2 * inputs:
        with sheet.at(0, _required(sheet, INPUT)):
            raise expected(f"inputs of {len(tally.measurement.dims) - inputs} qubits, like the outputs", inputs)
    data = Counts.from_tally(tally, options.conventions, shot_noise, inputs)
    if unused := sheet.unused():
        data = replace(data, notes=(*data.notes, f"Columns that were not used: {listed(unused)}."))
    return data


def _is_header(names: list[str]) -> bool:
    def has(*kinds: str) -> bool:
        return any(name in kinds for name in names)

    if has(*COUNTS, *RATE, *UNCOUNTED) and (has(*PROJECTOR, *ANGLE_A) or (has(*BASIS) and has(*OUTCOME))):
        return True
    return has(*BASIS) and sum(bool(_OUTCOME_HEADING.fullmatch(name)) for name in names) >= 2


def _ket_labels(sheet: Sheet, column: int) -> Array:
    """Shape (rows, n), as indices into KET_LETTERS."""
    qubits = _size_of_first(sheet, column, projector_letters)
    labels, which = sheet.labels(column, lambda cell: projector_letters(cell, qubits))
    return letter_codes(labels, KET_LETTERS)[which]


def _inputs(sheet: Sheet, options: ReadOptions) -> Columns | None:
    column = sheet.find(INPUT)
    return None if column is None else input_columns(_ket_labels(sheet, column), options.conventions)


def _projector_table(sheet: Sheet, options: ReadOptions, before: Columns | None) -> tuple[Tally, bool]:
    codes = _ket_labels(sheet, _required(sheet, PROJECTOR))
    counts, time, shot_noise = _amounts(sheet, options)
    exposure = np.ones(len(sheet)) if time is None else time
    return label_tally(codes, counts, exposure, options.conventions, before), shot_noise


def _bell_table(sheet: Sheet, options: ReadOptions) -> tuple[Tally, bool]:
    columns = [_required(sheet, ANGLE_A), _required(sheet, ANGLE_B)]
    units = " ".join(sheet.units[column] for column in columns).lower()
    degrees = numbers(sheet, columns, options.decimal) * (180 / np.pi if "rad" in units else 1)
    if "deg" not in units and "rad" not in units and np.abs(degrees).max() < 6.3:
        raise DataError("expected angles in degrees; for radians, say so in the headings, as angle_a (rad)")
    counts, time, shot_noise = _amounts(sheet, options)
    rates = counts if time is None else counts / time
    bloch = "bloch" in units or ("pol" not in units and are_bloch_angles(degrees, rates))
    kets = linear_ket(degrees / 2 if bloch else degrees)
    kets = kets[:, ::-1] if options.conventions.reverses_bases else kets
    return projector_tally(kets, counts, time, None, Conventions()), shot_noise


def _long_table(sheet: Sheet, options: ReadOptions, before: Columns | None) -> tuple[Tally, bool]:
    labels, which = _bases(sheet)
    bases, column = labels[which], _required(sheet, OUTCOME)
    cells = sheet.column(column).unique().to_list()
    restored = dict(zip(cells, _with_leading_zeros(cells, bases.shape[1]), strict=True))
    digits, place = sheet.labels(column, lambda cell: outcome_digits(restored[cell], bases.shape[1]))
    outcomes = letter_codes(digits, DIGITS)[place]
    if impossible := impossible_outcome(bases, outcomes, options.conventions):
        with sheet.at(impossible[0], column):
            raise DataError(impossible[1])
    counts, time, shot_noise = _amounts(sheet, options)
    if time is not None:
        # Outcomes with times of their own were counted one at a time; a time per basis changes nothing.
        which = which if before is None else unique_rows(np.column_stack([before[1], which]))[1]
        of_basis = np.zeros(which.max() + 1)
        of_basis[which] = time
        time = None if (of_basis[which] == time).all() and (before is None or np.ptp(time) == 0) else time
    return outcome_tally(bases, outcomes, counts, options.conventions, time, before), shot_noise


def _wide_table(sheet: Sheet, options: ReadOptions, before: Columns | None) -> tuple[Tally, bool]:
    labels, which = _bases(sheet)
    qubits = labels.shape[1]
    headings = {c: match for c, name in enumerate(sheet.names) if (match := _OUTCOME_HEADING.fullmatch(name))}
    columns, digits = list(headings), list[str]()
    for column, cell in zip(columns, _with_leading_zeros([m[2] for m in headings.values()], qubits), strict=True):
        with sheet.at(None, column):
            if (outcome := outcome_digits(cell, qubits)) in digits:
                raise expected("each outcome once", f"{outcome} again")
        digits.append(outcome)
    bases = np.repeat(labels[which], len(columns), axis=0)
    outcomes = np.tile(letter_codes(digits, DIGITS), (len(sheet), 1))
    shot_noise = all(match[1] != "p" for match in headings.values())
    counts = _not_negative(sheet, columns, options, any_scale=not shot_noise).ravel()
    wanted = int(OUTCOMES_OF_BASIS[labels].astype(float).prod(axis=1).max())
    if len(columns) < wanted and (unused := sheet.unused()):
        raise DataError(
            f"expected a column for each of {wanted:,} outcomes, got {len(columns)} and also {listed(unused)}. "
            "Correct that heading, or add the missing outcomes with counts of 0",
            line=sheet.header_line,
        )
    # With bases of two and of four outcomes in one table, the cells that cannot occur hold zeros.
    cells = np.flatnonzero(counts)
    if impossible := impossible_outcome(bases[cells], outcomes[cells], options.conventions):
        row, place = divmod(int(cells[impossible[0]]), len(columns))
        with sheet.at(row, columns[place]):
            raise DataError(impossible[1])
    before = before and (before[0], before[1][cells // len(columns)])
    return outcome_tally(bases[cells], outcomes[cells], counts[cells], options.conventions, None, before), shot_noise


def _required(sheet: Sheet, names: tuple[str, ...]) -> int:
    if (column := sheet.find(names)) is None:
        raise DataError(f"expected a column of {names[0]}, got {listed(sheet.header)}", line=sheet.header_line)
    return column


def _size_of_first(sheet: Sheet, column: int, parse: Callable[[str], str]) -> int:
    with sheet.at(0, column):
        return len(parse(sheet.column(column)[0]))


def _bases(sheet: Sheet) -> tuple[Array, Array]:
    """The distinct bases, shape (bases, n), and which of them each row has."""
    column = _required(sheet, BASIS)
    qubits = _size_of_first(sheet, column, basis_letters)
    spellings, which = sheet.labels(column, lambda cell: basis_letters(cell, qubits))
    labels, place = np.unique(spellings, return_inverse=True)
    return letter_codes(labels.tolist(), BASIS_LETTERS), place[which]


def _with_leading_zeros(cells: list[str], qubits: int) -> list[str]:
    """Outcomes as they were before a spreadsheet took them for numbers and made 01 into 1.

    That has happened only if none kept a leading zero; otherwise a short outcome is a mistake.
    """
    cells = [re.sub(r"^0b|(?<=\d)[.,]0+$", "", cell) for cell in cells]
    stripped = not any(re.match(r"0\d", cell) for cell in cells) and qubits in map(len, cells)
    return [cell.zfill(qubits) if stripped and cell.isdigit() else cell for cell in cells]


def _amounts(sheet: Sheet, options: ReadOptions) -> Amounts:
    """Counts where the table has them, else rates, else values that are not counts of anything."""
    if (column := sheet.find(COUNTS)) is not None and not _is_rate(sheet.units[column]):
        return Amounts(_not_negative(sheet, [column], options)[:, 0], _times(sheet, options), True)
    rate = sheet.find(RATE) if column is None else column
    if rate is None or (time := _times(sheet, options)) is None:
        column = _required(sheet, UNCOUNTED) if rate is None else rate
        return Amounts(_not_negative(sheet, [column], options, any_scale=True)[:, 0], None, False)
    scale = _unit(sheet, rate, _HERTZ) * _unit(sheet, _required(sheet, TIME), _SECONDS)
    counts = _not_negative(sheet, [rate], options)[:, 0] * time * scale
    whole = np.allclose(counts, counts.round(), rtol=0, atol=0.1)
    return Amounts(counts.round() if whole else counts, time, True)


def _is_rate(unit: str) -> bool:
    return unit != "" and unit.lower() in _HERTZ


def _unit(sheet: Sheet, column: int, factors: dict[str, float]) -> float:
    if (unit := sheet.units[column].lower()) not in factors:
        with sheet.at(None, column):
            raise expected(f"one of the units {', '.join(filter(None, factors))}", unit)
    return factors[unit]


def _not_negative(sheet: Sheet, columns: list[int], options: ReadOptions, any_scale: bool = False) -> Array:
    values = numbers(sheet, columns, options.decimal, any_scale=any_scale)
    for column, entries in zip(columns, values.T, strict=True):
        sheet.require(entries >= 0, column, "a count of zero or more")
    return checked_counts(values)


def _times(sheet: Sheet, options: ReadOptions) -> Array | None:
    if (column := sheet.find(TIME[1:])) is None and (column := sheet.find(TIME[:1])) is None:
        return None
    time = numbers(sheet, [column], options.decimal, any_scale=sheet.find(RATE) is None)[:, 0]
    if sheet.names[column] == "time" and len(time) >= 6 and (np.diff(time) > 0).all():
        with sheet.at(None, column):
            raise DataError(
                "expected how long each row was counted, got times that rise on every row, like a clock. "
                "Rename the column to exposure if they are counting times, or to timestamp if not"
            )
    sheet.require(time > 1e-100, column, "a counting time above zero")
    return time
