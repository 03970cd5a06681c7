"""The columns that a table's layout did not use. None that would change the answer is passed over."""

from contextlib import suppress
from dataclasses import replace

from ketfit.data.counts import Counts
from ketfit.data.repeats import Contradiction
from ketfit.errors import DataError, for_user, listed, option, quoted
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables import settings
from ketfit.formats.tables.amounts import holds_rates
from ketfit.formats.tables.columns import has_role
from ketfit.formats.tables.finding import split_table
from ketfit.formats.tables.headings import UNRELATED
from ketfit.formats.tables.layouts import ANGLES, read_layout
from ketfit.formats.tables.numbers import NUMBER
from ketfit.formats.tables.rivals import (
    MATTERS,
    as_exposure,
    exposure_like,
    numbers_in,
    rival_readings,
    varying,
)
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.times import time_columns
from ketfit.formats.tables.units import unit_of

_MOST_TRIED = 5  # columns, for one that tells contradicting repeats apart
_STARTS = {"start", "begin", "from"}
_STOPS = {"stop", "end", "to"}


def read_sheet(whole: Sheet, options: ReadOptions) -> Counts:
    sheet = whole.with_rows(slice(None))
    try:
        data = read_layout(sheet, options)
    except Contradiction as found:
        _refuse_lost_settings(sheet, is_pooled=False)
        raise _explained(found, whole, sheet, options) from None
    if data.noise.background_counts is not None:
        _refuse_time_of_background(sheet)
    if not data.noise.fixes_totals:
        _refuse_units_in_cells(sheet)
        _refuse_unequal_spans(sheet, options)
    if "pool" not in options.given:
        _refuse_lost_settings(sheet, is_pooled=data.repeats is not None)
    options.rivals += rival_readings(whole, sheet, data, options)
    unused = sheet.unused()
    if not unused:
        return data
    note = f"Columns that were not used: {listed(unused)}."
    by = None if data.repeats is None else _separating(whole, sheet, options)
    if by is not None:
        each = for_user(option("by", by), f"ketfit.read_groups(path, {by!r})")
        note += f" Rows that repeat were added; for a fit to each value of {quoted(by)}, use {each}."
    return data.with_notes(note)


def _refuse_lost_settings(sheet: Sheet, is_pooled: bool) -> None:
    """A further angle beside those that were read, or further labels on rows that were taken for repeats."""
    used_roles = [sheet.roles[column] for column in sheet.used if column < len(sheet.roles)]
    for column in varying(sheet):
        own = sheet.headings[column]
        unit = unit_of(own.unit)
        is_angle = bool(own.meanings & {*ANGLES, "angle", "plate"}) or (unit is not None and unit.kind == "angle")
        if is_angle and has_role(used_roles, *ANGLES, "angle") and sheet.looks_like(column, NUMBER):
            roles = ", ".join(ANGLES)
        elif is_pooled and any(sheet.looks_like(column, each) for each in (settings.KET_LABEL, settings.BASIS_LABEL)):
            roles = "projector, basis, input"
        else:
            continue
        name = sheet.header[column]
        with sheet.at(None, column):
            raise DataError(
                f"{quoted(name)} looks like a part of the setting, and has no role. Give it one of {roles}, as with "
                f"{option('columns', {'ROLE': 'FIRST,SECOND'})} for two qubits; split the table by it; "
                f"or leave it out with {option('ignore', name)}"
            )


def _refuse_time_of_background(sheet: Sheet) -> None:
    for column in sheet.spare():
        meanings = sheet.headings[column].meanings
        if "accidentals" in meanings and meanings & {"time", "exposure"}:
            raise DataError(
                f"expected backgrounds for each row's own time, got {quoted(sheet.name(column))} too. Give them as "
                f"rates or, if they need no scaling, use {option('ignore', sheet.name(column))}",
                line=sheet.header_line,
            )


def _refuse_units_in_cells(sheet: Sheet) -> None:
    for column in varying(sheet):
        units = [unit_of(cell.lstrip("0123456789., ")) for cell in sheet.peek(column).unique()]
        kinds = {unit and unit.kind for unit in units}
        if len(kinds) == 1 and kinds <= {"time", "rate", "level"} and not UNRELATED & set(sheet.headings[column].words):
            with sheet.at(None, column):
                raise DataError(
                    "expected each unit in a heading, and not in the cells. Convert the numbers that these belong to, "
                    f"or if they do not matter use {option('ignore', sheet.name(column))}"
                )


def _refuse_unequal_spans(sheet: Sheet, options: ReadOptions) -> None:
    """Counting times that stand only as their two ends."""
    ends = [c for words in (_STARTS, _STOPS) for c in varying(sheet) if words & set(sheet.headings[c].words)]
    clocks = [numbers_in(sheet.with_rows(slice(None)), column, options) for column in ends]
    if len(ends) != 2 or clocks[0] is None or clocks[1] is None or time_columns(sheet) or holds_rates(sheet):
        return
    spans = clocks[1] - clocks[0]
    if spans.max() > MATTERS * spans.min() > 0:
        first, second = map(sheet.name, ends)
        raise DataError(
            f"{quoted(first)} and {quoted(second)} lie unequally far apart. If that is the counting time, add it as a "
            f"column headed time; if not, use {option('ignore', first)}",
            line=sheet.header_line,
        )


def _explained(found: Contradiction, whole: Sheet, sheet: Sheet, options: ReadOptions) -> DataError:
    """With the column that resolves the contradiction, if there is one."""
    for column, _ in exposure_like(sheet, options):
        with suppress(DataError):
            rival = as_exposure(whole, sheet, options, column)
            rival.read()
            return DataError(f"rows that repeat agree only if {rival.question}")
    return Contradiction(found.finding, by=_separating(whole, sheet, options))


def _separating(whole: Sheet, sheet: Sheet, options: ReadOptions) -> str | None:
    """The heading of an unused column each of whose values has a data set of its own."""
    few_values = [c for c in varying(sheet) if sheet.header[c] and 2 * sheet.peek(c).n_unique() <= len(sheet.peek(c))]
    for column in sorted(few_values, key=lambda c: sheet.peek(c).n_unique())[:_MOST_TRIED]:
        with suppress(DataError):
            pieces = split_table(whole, sheet.header[column], options).values()
            if all(read_layout(piece, replace(options, rivals=[])).repeats is None for piece in pieces):
                return sheet.header[column]
    return None
