"""The numbers in a table: counts, rates or intensities, and what the apparatus added to them."""

from dataclasses import replace

import numpy as np

from ketfit.arrays import Array
from ketfit.data.analysers import accidentals
from ketfit.errors import DataError, expected, listed, number_between, option, option_name, quoted
from ketfit.formats.assembly import Amounts
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.columns import VALUES, column_of, columns_of, every_column_of, has_role, outcome_headings
from ketfit.formats.tables.headings import STATED, UNRELATED, all_words
from ketfit.formats.tables.numbers import NUMBER, numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.times import counting_times, is_of_rank
from ketfit.formats.tables.units import Unit, unit_of
from ketfit.limits import MAX_COUNT

_ROUNDED_RATE = 0.1  # a rate times its time this near to a whole number was worked out from that number
_LOUDEST = 300  # decibels
_CORRECTED = {"net", "corrected", "corr", "subtracted", "sub", "true", "real", "minus", "without"}
_ALSO_OF_VALUES = {"voltage", "current", "no", "nr"}  # as from a photodiode, or in "no. of events"
_NUMBERED_ROWS = 8  # so many counts do not rise one by one by chance
_STEADIER = 2  # a monitor that varies this much less once it is divided by the time was counted for that time


def value_column(sheet: Sheet) -> tuple[int, str]:
    """The column of counts, else of rates, else of intensities; and which of those it is."""
    for role in VALUES:
        column = column_of(sheet, role)
        if column is not None:
            return column, role
    spare = _could_hold_values(sheet)
    likely = [column for column in spare if "coinc" in sheet.headings[column].name] or spare
    if len(likely) != 1:
        names = [sheet.header[column] for column in likely]
        raise DataError(
            f"expected a column of counts, got {f'one of {listed(names)}' if names else 'none'}. Name it, as with "
            f"{option('columns', {'counts': 'HEADING'})}",
            line=sheet.header_line,
        )
    meanings = sheet.headings[likely[0]].meanings
    return likely[0], next((role for role in ("rate", "intensity") if role in meanings), "counts")


def single_shots(sheet: Sheet, outcomes: Array, settings: Array) -> Amounts | None:
    """One count for each row, in a table of outcomes that has no values."""
    if has_role(sheet.roles, *VALUES) or _could_hold_values(sheet):
        return None
    first_setting = (settings == settings[0]).reshape(len(settings), -1).all(axis=1)
    if first_setting.sum() == len(np.unique(outcomes[first_setting], axis=0)) == 2 ** outcomes.shape[1]:
        return None  # every outcome just once: it is the counts that are missing
    return Amounts(np.ones(len(sheet)), notes=("There is no column of counts, so each row is taken as one shot.",))


def _could_hold_values(sheet: Sheet) -> list[int]:
    free = [c for c in sheet.spare() if sheet.roles[c] is None or has_role([sheet.roles[c]], *VALUES)]
    not_values = UNRELATED - _ALSO_OF_VALUES
    numeric = [c for c in free if sheet.looks_like(c, NUMBER) and not not_values & set(sheet.headings[c].words)]
    return [column for column in numeric if not _numbers_the_rows(sheet, column)]


def _numbers_the_rows(sheet: Sheet, column: int) -> bool:
    cells = sheet.peek(column).to_list()
    runs_from = [[str(first + row) for row in range(len(cells))] for first in (0, 1)]
    return len(cells) >= _NUMBERED_ROWS and cells in runs_from


def amounts(
    sheet: Sheet, columns: list[int], role: str, qubits: int, ports: Array | None, options: ReadOptions
) -> Amounts:
    """One entry for each cell of `columns`, row by row. `ports`, (cells, n), picks the singles of each."""
    rows = np.repeat(np.arange(len(sheet)), len(columns)) if len(columns) > 1 else slice(None)
    kinds = {_kind(sheet, column, role) for column in columns}
    if len(kinds) > 1:
        raise DataError(
            f"expected all outcomes in like units, got {' and '.join(sorted(kinds))}", line=sheet.header_line
        )
    (kind,) = kinds
    window = options.use("window")
    backgrounds = [
        c for c in every_column_of(sheet, "accidentals") if window is None or "dark" in sheet.headings[c].words
    ]
    of_outcomes = _one_for_each_outcome(sheet, backgrounds, columns)
    for column in backgrounds:
        _require_background_of_rows(sheet, column, columns[0], qubits, is_placed=bool(of_outcomes))
    # A power does not grow with the time for which it is read. If the user says that these values do, they do.
    is_timed = kind != "intensity" or any(is_of_rank(sheet, c, STATED) for c in every_column_of(sheet, "time"))
    needs_seconds = kind == "rate" or window is not None or bool(backgrounds) or "dark" in options.given
    time = counting_times(sheet, options, needs_seconds) if is_timed else None
    time = None if time is None else time[rows]
    is_counted = kind == "counts" or (kind == "rate" and time is not None)

    def like_the_values(column: int) -> Array:
        """A column of singles or accidentals. One that does not say is taken to be of the values' kind."""
        meanings = sheet.headings[column].meanings
        own = _kind(sheet, column, "rate" if "rate" in meanings else "counts" if "counts" in meanings else kind)
        if time is None and (own == "rate") != (kind == "rate"):
            with sheet.at(None, column):
                raise DataError(f"to set a rate beside counts, give the counting time, as with {option('time', 1)}")
        amount = _in_units(sheet, [column], options, any_scale=False)[rows, 0]
        return amount * time if own == "rate" and time is not None else amount

    stands_alone = not backgrounds and window is None and "dark" not in options.given
    values = _in_units(sheet, columns, options, any_scale=stands_alone and not is_counted).ravel()
    if kind == "rate" and time is not None:
        values = values * time
        values = values.round() if np.allclose(values, values.round(), rtol=0, atol=_ROUNDED_RATE) else values
    # The outcomes on one line share their source, and a whole basis has its own rate.
    gains = _drift(sheet, rows, time, options) if ports is None or len(columns) == 1 else ()
    found = Amounts(values, time, is_counted, gains)
    chance = [like_the_values(column) for column in of_outcomes or backgrounds]
    if of_outcomes:
        chance = [np.column_stack([each[:: len(columns)] for each in chance]).ravel()]
    if window is not None:
        singles = [like_the_values(column) for column in columns_of(sheet, "singles")]
        chance.append(
            _from_singles(singles, ports, window, np.ones(len(values)) if kind == "rate" and time is None else time)
        )
    if (chance or "dark" in options.given) and is_corrected(sheet, columns[0]):
        raise DataError(
            f"{quoted(sheet.header[columns[0]])} seems to have its background taken off already. Name the raw counts "
            f"with {option('columns', ...)}, or leave the background out"
        )
    return replace(found, accidentals=np.sum(chance, axis=0)) if chance else found


def _kind(sheet: Sheet, column: int, role: str) -> str:
    """Which of VALUES a column holds. Its unit says more than its name."""
    unit = unit_of(sheet.headings[column].unit)
    if unit is None or unit.kind == "events":
        return role
    if unit.kind in ("time", "angle"):
        with sheet.at(None, column):
            raise expected("a unit of counts, of a rate or of a power", sheet.headings[column].unit)
    return "rate" if unit.kind == "rate" else "intensity"


def _in_units(sheet: Sheet, columns: list[int], options: ReadOptions, any_scale: bool) -> Array:
    """Shape (rows, columns), in events, hertz or watts."""
    units = [unit_of(sheet.headings[column].unit) or Unit("events", 1) for column in columns]
    in_decibels = any(unit.kind == "decibels" for unit in units)
    values = numbers(sheet, columns, options, any_scale=any_scale, small=in_decibels)
    if all(unit.size == 1 for unit in units) and not in_decibels:
        scaled = values
    else:
        scaled = np.column_stack([in_plain_units(entries, unit) for entries, unit in zip(values.T, units, strict=True)])
    for column, entries in zip(columns, scaled.T, strict=True):
        sheet.require(entries >= 0, column, "a count of zero or more")
    return scaled


def in_plain_units(values: Array, unit: Unit) -> Array:
    return unit.size * (10 ** (values.clip(max=_LOUDEST) / 10) if unit.kind == "decibels" else values)


def _drift(
    sheet: Sheet, rows: Array | slice, time: Array | None, options: ReadOptions
) -> tuple[tuple[str, Array], ...]:
    stated = [column for column in every_column_of(sheet, "drift") if is_of_rank(sheet, column, STATED)]
    found = column_of(sheet, "drift")
    gains = []
    for column in stated or ([] if found is None else [found]):
        drift = _in_units(sheet, [column], options, any_scale=True)[:, 0]
        sheet.require(drift > 1 / MAX_COUNT, column, "a relative source intensity above zero")
        drift = drift[rows]
        gains.append(
            ("source drift", drift / time if time is not None and _adds_up(sheet, column, drift, time) else drift)
        )
    return tuple(gains)


def _from_singles(singles: list[Array], ports: Array | None, window: object, time: Array | None) -> Array:
    qubits = len(singles) if ports is None else ports.shape[1]
    if qubits < 2 or len(singles) != qubits * (1 if ports is None else 2) or time is None:
        raise DataError(
            f"{option_name('window')} needs a time, and singles for each detector. Head those singles_a and singles_b, "
            f"or name them, as with {option('columns', {'singles': 'FIRST,SECOND'})}"
        )
    each = np.transpose(singles)
    each = each if ports is None else np.take_along_axis(each, 2 * np.arange(qubits) + ports, axis=1)
    return accidentals(each, number_between("window", window, 0, MAX_COUNT), time)


def holds_rates(sheet: Sheet) -> bool:
    """Whether the values that were read are rates. Those have their counting time divided out already."""
    roles = {column: role for column, (_, role) in outcome_headings(sheet.headings).items()}
    roles |= {column: role for role in VALUES for column in every_column_of(sheet, role)}
    return any(column in sheet.used and _kind(sheet, column, role) == "rate" for column, role in roles.items())


def is_corrected(sheet: Sheet, column: int) -> bool:
    """Whether the heading says that a background has been taken off."""
    return bool(_CORRECTED & all_words(sheet.header[column]))


def _adds_up(sheet: Sheet, column: int, monitor: Array, time: Array) -> bool:
    """Whether a monitor of the source grows with the counting time, as its heading or else its numbers say."""
    unit = unit_of(sheet.headings[column].unit)
    meanings = sheet.headings[column].meanings
    if unit is not None:
        return unit.kind == "events"
    if meanings & set(VALUES):
        return not meanings & {"rate", "intensity"}
    return bool(_STEADIER * np.log(monitor / time).std() < np.log(monitor).std())


def _one_for_each_outcome(sheet: Sheet, backgrounds: list[int], columns: list[int]) -> list[int]:
    """The backgrounds in the order of the outcomes that head `columns`, if they name just those, as bg_01 does."""
    outcomes = outcome_headings(sheet.headings)
    if len(backgrounds) != len(columns) or not set(columns) <= outcomes.keys():
        return []
    named = {tuple(filter(str.isdigit, sheet.headings[column].words)): column for column in backgrounds}
    wanted = [(outcomes[column][0],) for column in columns]
    return [named[outcome] for outcome in wanted] if set(wanted) == named.keys() else []


def _require_background_of_rows(sheet: Sheet, column: int, values: int, qubits: int, is_placed: bool) -> None:
    """One detector's dark counts are not the background of coincidences, and a share is not an amount."""
    own = sheet.headings[column]
    unit = unit_of(own.unit)
    name = sheet.name(column)
    is_amount = unit is not None and (unit.kind in ("events", "rate") or _kind(sheet, values, "counts") == "intensity")
    is_share = own.unit in ("%", "percent")
    if own.unit not in ("", sheet.headings[values].unit) and (is_share or not is_amount):
        with sheet.at(None, column):
            raise DataError(
                f"expected a background as counts, as a rate or in the values' unit, got {quoted(own.unit)}. Convert "
                f"it, or leave it out with {option('ignore', name)}"
            )
    names_a_detector = own.role is not None and own.role.arm != ""
    is_of_singles = (
        qubits > 1 and "dark" in own.words and not any(word.startswith(("coinc", "cc")) for word in own.words)
    )
    if (names_a_detector or is_of_singles) and not is_placed and not is_of_rank(sheet, column, STATED):
        with sheet.at(None, column):
            raise DataError(
                f"{quoted(name)} may be the dark counts of one detector. If it is the background of each row's counts, "
                f"use {option('columns', {'accidentals': name})}; if not, {option('ignore', name)}"
            )
