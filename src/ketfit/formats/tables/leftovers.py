"""The columns that a table's layout did not use. None that would change the answer is passed over."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.repeats import Contradiction
from ketfit.errors import DataError, for_user, listed, option, quoted
from ketfit.formats.options import ReadOptions, Rival
from ketfit.formats.tables import settings
from ketfit.formats.tables.columns import VALUES, every_column_of, has_role
from ketfit.formats.tables.finding import split_table
from ketfit.formats.tables.headings import STATED, WEAK, Role
from ketfit.formats.tables.layouts import ANGLES, read_layout
from ketfit.formats.tables.numbers import NUMBER, numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.times import is_of_rank, time_columns
from ketfit.formats.tables.units import unit_of

_MATTERS = 1.05  # the largest entry over the least, from which a column as exposure would move a fidelity by about 0.01
_MOST_TRIED = 5  # columns, for one that tells contradicting repeats apart
_FOLLOWS_THE_COUNTS = 0.999  # a correlation that only a column worked out from the counts reaches
_UNRELATED = frozenset(
    word
    for words in (
        "id idx index line no nr order row run step",
        "clock date stamp timestamp",
        "dev err error errors sd sem sigma std stdev uncertainty",
        "angle bandwidth current delay humidity position pressure temp temperature visibility voltage wavelength",
    )
    for word in words.split()
)
"""Words for what is no exposure. Such a column stops the reading only if it explains the counts far better."""


def read_sheet(whole: Sheet, options: ReadOptions) -> Counts:
    sheet = whole.with_rows(slice(None))
    try:
        data = read_layout(sheet, options)
    except Contradiction as found:
        _refuse_lost_settings(sheet, is_pooled=False)
        raise _explained(found, whole, sheet, options) from None
    if "pool" not in options.given:
        _refuse_lost_settings(sheet, is_pooled=data.repeats is not None)
    options.rivals += _rivals(whole, sheet, data, options)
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
    for column in _varying(sheet):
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


def _explained(found: Contradiction, whole: Sheet, sheet: Sheet, options: ReadOptions) -> DataError:
    """With the column that resolves the contradiction, if there is one."""
    for column, _ in _exposure_like(sheet, options):
        with suppress(DataError):
            _read_with_time(whole, options, [*time_columns(sheet), column])
            return DataError(f"rows that repeat agree only if {_as_time_question(sheet, column)}")
    return Contradiction(found.finding, by=_separating(whole, sheet, options))


def _separating(whole: Sheet, sheet: Sheet, options: ReadOptions) -> str | None:
    """The heading of an unused column each of whose values has a data set of its own."""
    few_values = [c for c in _varying(sheet) if sheet.header[c] and 2 * sheet.peek(c).n_unique() <= len(sheet.peek(c))]
    for column in sorted(few_values, key=lambda c: sheet.peek(c).n_unique())[:_MOST_TRIED]:
        with suppress(DataError):
            pieces = split_table(whole, sheet.header[column], options).values()
            if all(read_layout(piece, replace(options, rivals=[])).repeats is None for piece in pieces):
                return sheet.header[column]
    return None


def _rivals(whole: Sheet, sheet: Sheet, data: Counts, options: ReadOptions) -> Iterator[Rival]:
    timed = [column for column in time_columns(sheet) if column in sheet.used]
    read: Callable[[list[int]], Counts] = partial(_read_with_time, whole, options)
    for column, values in _exposure_like(sheet, options):
        own = sheet.headings[column]
        is_headed_time = column in every_column_of(sheet, "time")
        is_counter = len(set(np.diff(values).round(9))) == 1
        is_unknown = own.role is None and own.unit == "" and not _UNRELATED & set(own.words) and not is_counter
        is_plausible = is_headed_time or (data.shot_noise and (is_unknown or _names_an_exposure(sheet, column)))
        matters = values.max() > _MATTERS * values.min()
        yield Rival(partial(read, [*timed, column]), _as_time_question(sheet, column), is_plausible and matters)
    if len(timed) == 1 and is_of_rank(sheet, timed[0], WEAK) and sheet.peek(timed[0]).is_unique().all():
        name = sheet.header[timed[0]]
        question = (
            f"{quoted(name)} is a clock, and not each row's counting time. If so, use {option('ignore', name)}; "
            f"if not, {option('columns', {'time': name})}"
        )
        yield Rival(partial(read, []), question)


def _names_an_exposure(sheet: Sheet, column: int) -> bool:
    own = sheet.headings[column]
    unit = unit_of(own.unit)
    is_time = bool(own.meanings & {"time", "exposure", "shots"}) or (unit is not None and unit.kind == "time")
    return is_time and not _UNRELATED & set(own.words)


def _as_time_question(sheet: Sheet, column: int) -> str:
    name = sheet.header[column] or f"column {column + 1}"
    factors = [sheet.header[each] for each in time_columns(sheet) if each in sheet.used and each != column]
    return (
        f"the unused column {quoted(name)} is each row's exposure. If it is, use "
        f"{option('columns', {'time': ','.join([*factors, name])})}; if not, {option('ignore', name)}"
    )


def _varying(sheet: Sheet) -> list[int]:
    return [column for column in sheet.spare() if sheet.peek(column).n_unique() > 1]


def _exposure_like(sheet: Sheet, options: ReadOptions) -> Iterator[tuple[int, Array]]:
    """The unused columns of positive numbers that vary, but for those worked out from the counts."""
    probe = sheet.with_rows(slice(None))
    amounts = [c for c in sheet.used if c < len(sheet.roles) and has_role([sheet.roles[c]], *VALUES)]
    amounts = amounts or [c for c in sheet.used if c < len(sheet.roles) and sheet.roles[c] is None]
    for column in _varying(sheet):
        values = _numbers_in(probe, column, options)
        if values is None or values.min() <= 0:
            continue
        others = (_numbers_in(probe, other, options) for other in amounts)
        if not any(other is not None and _follows(values, other) for other in others):
            yield column, values


def _numbers_in(sheet: Sheet, column: int, options: ReadOptions) -> Array | None:
    with suppress(DataError):
        return numbers(sheet, [column], options, any_scale=True)[:, 0] if sheet.looks_like(column, NUMBER) else None
    return None


def _follows(values: Array, counts: Array) -> bool:
    """Whether a column is a power of the counts, as an error bar or a share is. Dividing by it would fit any data."""
    seen = counts > 0
    if seen.sum() < 3 or not np.ptp(counts[seen]) or not np.ptp(values[seen]):
        return False
    return bool(np.corrcoef(np.log(values[seen]), np.log(counts[seen]))[0, 1] > _FOLLOWS_THE_COUNTS)


def _read_with_time(whole: Sheet, options: ReadOptions, columns: list[int]) -> Counts:
    sheet = whole.with_rows(slice(None))
    for column in every_column_of(sheet, "time"):
        sheet.drop(column)
    for column in columns:
        sheet.roles[column] = Role("time", rank=STATED)
        unit = unit_of(sheet.headings[column].unit)
        if unit is None or unit.kind != "time":  # only its ratios can count
            sheet.headings[column] = sheet.headings[column]._replace(unit="")
    given = {name: value for name, value in options.given.items() if name != "time"}
    return read_layout(sheet, replace(options, given=given, rivals=[]))
