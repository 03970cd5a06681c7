"""Other ways to read a table's numbers, which the counts must rule out: above all, an unused column as exposure."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError, option, quoted
from ketfit.formats.options import ReadOptions, Rival
from ketfit.formats.tables.amounts import holds_rates, in_plain_units, is_corrected
from ketfit.formats.tables.columns import VALUES, every_column_of, has_role, outcome_headings
from ketfit.formats.tables.headings import STATED, UNRELATED, WEAK, Role, arm_in
from ketfit.formats.tables.layouts import read_layout
from ketfit.formats.tables.numbers import NUMBER, numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.times import is_of_rank, time_columns
from ketfit.formats.tables.units import unit_of

MATTERS = 1.05  # the largest entry over the least, from which a column as exposure would move a fidelity by about 0.01
_PRECISE_COUNT = 200  # from here on, the rounding of a rate hardly shows
_FOLLOWS_THE_COUNTS = 0.999  # a correlation that only a column worked out from the counts reaches


_OF_THE_SOURCE = {"pump", "laser", "herald", "heralds", "trigger", "triggers"}


def rival_readings(whole: Sheet, sheet: Sheet, data: Counts, options: ReadOptions) -> Iterator[Rival]:
    timed = [column for column in time_columns(sheet) if column in sheet.used]
    for column, values in exposure_like(sheet, options):
        own = sheet.headings[column]
        is_headed_time = column in every_column_of(sheet, "time")
        is_counter = len(set(np.diff(values).round(9))) == 1
        is_of_a_detector = arm_in(own.words) is not None or bool(own.meanings & {"counts", "singles"})
        is_explained = is_counter or is_of_a_detector or bool(UNRELATED & set(own.words))
        is_unknown = own.role is None and own.unit == "" and not is_explained and not timed
        is_time = is_headed_time or (data.shot_noise and (is_unknown or _names_an_exposure(sheet, column)))
        is_source = bool(_OF_THE_SOURCE & set(own.words)) and not UNRELATED & set(own.words)
        matters = values.max() > MATTERS * values.min()
        is_in_doubt = matters and (is_source or (is_time and not holds_rates(sheet)))
        yield as_exposure(whole, sheet, options, column)._replace(if_undecided=is_in_doubt)
    if timed and not data.noise.fixes_totals and sheet.peek(timed[0]).n_unique() > 1:
        yield from _as_rates(whole, sheet, options)
    if not timed:
        yield from _with_implied_times(whole, sheet, options)
    is_plain_time = len(timed) == 1 and is_of_rank(sheet, timed[0], WEAK)
    if is_plain_time and not holds_rates(sheet) and sheet.peek(timed[0]).is_unique().all():
        name = sheet.header[timed[0]]
        question = (
            f"{quoted(name)} is a clock, and not each row's counting time. If so, use {option('ignore', name)}; "
            f"if not, {option('columns', {'time': name})}"
        )
        yield Rival(partial(_read_with, whole, options, "time", []), question)


def as_exposure(whole: Sheet, sheet: Sheet, options: ReadOptions, column: int) -> Rival:
    """The reading with `column` as a factor of the time or, where it cannot be that, of the source's intensity."""
    unit = unit_of(sheet.headings[column].unit)
    is_timed = "time" in options.given or any(each in sheet.used for each in every_column_of(sheet, "time"))
    is_time = _names_an_exposure(sheet, column) or (unit is None and not is_timed)
    role = "time" if is_time and not holds_rates(sheet) else "drift"
    columns = [*(each for each in every_column_of(sheet, role) if each in sheet.used and each != column), column]
    question = (
        f"the unused column {quoted(sheet.name(column))} is each row's exposure. If it is, use "
        f"{option('columns', {role: ','.join(map(sheet.name, columns))})}; "
        f"if not, {option('ignore', sheet.name(column))}"
    )
    return Rival(partial(_read_with, whole, options, role, columns), question)


def varying(sheet: Sheet) -> list[int]:
    return [column for column in sheet.spare() if sheet.peek(column).n_unique() > 1]


def exposure_like(sheet: Sheet, options: ReadOptions) -> Iterator[tuple[int, Array]]:
    """The unused columns of positive numbers that vary, but for those worked out from the counts."""
    probe = sheet.with_rows(slice(None))
    amounts = [c for c in sheet.used if c < len(sheet.roles) and has_role([sheet.roles[c]], *VALUES)]
    amounts = amounts or [c for c in sheet.used if c < len(sheet.roles) and sheet.roles[c] is None]
    for column in varying(sheet):
        if has_role([sheet.roles[column]], "counts", "rate"):
            continue
        probe.fill_blanks(column)
        values = numbers_in(probe, column, options)
        unit = unit_of(sheet.headings[column].unit)
        if values is not None and unit is not None and unit.kind == "decibels":
            values = in_plain_units(values, unit)
        if values is None or values.min() <= 0 or not np.ptp(values) or is_corrected(sheet, column):
            continue
        others = (numbers_in(probe, other, options) for other in amounts)
        if not any(other is not None and _follows(values, other) for other in others):
            yield column, values


def numbers_in(sheet: Sheet, column: int, options: ReadOptions) -> Array | None:
    if sheet.looks_like(column, NUMBER):
        with suppress(DataError):
            return numbers(sheet, [column], options, any_scale=True)[:, 0]
    return None


def _as_rates(whole: Sheet, sheet: Sheet, options: ReadOptions) -> Iterator[Rival]:
    """Values under an unknown heading were taken for counts. Beside unequal times, rates give another state."""
    if has_role(sheet.roles, *VALUES) or outcome_headings(sheet.headings):
        return
    guessed = [c for c in sheet.used if sheet.header[c] and sheet.roles[c] is None and sheet.looks_like(c, NUMBER)]
    guessed = [column for column in guessed if sheet.headings[column].name]  # one that is ignored has lost its name
    if len(guessed) != 1 or unit_of(sheet.headings[guessed[0]].unit) is not None:
        return
    if not sheet.headings[guessed[0]].meanings & {"rate", "intensity"}:
        name = sheet.name(guessed[0])
        question = (
            f"{quoted(name)} holds rates. If it does, use {option('columns', {'rate': name})}; "
            f"if it holds counts, {option('columns', {'counts': name})}"
        )
        is_in_doubt = not sheet.headings[guessed[0]].meanings & {"counts", "number"}
        yield Rival(partial(_read_with, whole, options, "rate", guessed), question, is_in_doubt)


def _with_implied_times(whole: Sheet, sheet: Sheet, options: ReadOptions) -> Iterator[Rival]:
    """Counts that are not in proportion to the rates beside them were counted for unequal times."""
    counted = [column for column in every_column_of(sheet, "counts") if column in sheet.used]
    rated = [column for column in every_column_of(sheet, "rate") if column not in sheet.used]
    if not counted or not rated:
        return
    probe = sheet.with_rows(slice(None))
    counts = numbers_in(probe, counted[0], options)
    rates = numbers_in(probe, rated[0], options)
    if counts is None or rates is None:
        return
    seen = (counts >= _PRECISE_COUNT) & (rates > 0)
    times = counts[seen] / rates[seen]
    if times.size and times.max() > MATTERS * times.min():
        name = sheet.name(rated[0])
        question = (
            f"the rows were counted for the unequal times that {quoted(name)} implies. If so, add a column of times, "
            f"or use {option('columns', {'rate': name})}; if not, {option('ignore', name)}"
        )
        yield Rival(partial(_read_with, whole, options, "rate", rated[:1]), question, if_undecided=True)


def _names_an_exposure(sheet: Sheet, column: int) -> bool:
    own = sheet.headings[column]
    unit = unit_of(own.unit)
    is_time = bool(own.meanings & {"time", "exposure", "shots"}) or (unit is not None and unit.kind == "time")
    return is_time and not UNRELATED & set(own.words)


def _follows(values: Array, counts: Array) -> bool:
    """Whether a column is a power of the counts, as an error bar or a share is. Dividing by it would fit any data."""
    seen = counts > 0
    if seen.sum() < 3 or not np.ptp(counts[seen]) or not np.ptp(values[seen]):
        return False
    return bool(np.corrcoef(np.log(values[seen]), np.log(counts[seen]))[0, 1] > _FOLLOWS_THE_COUNTS)


def _read_with(whole: Sheet, options: ReadOptions, role: str, columns: list[int]) -> Counts:
    sheet = whole.with_rows(slice(None))
    for displaced in VALUES if role in VALUES else (role,):
        for column in every_column_of(sheet, displaced):
            sheet.drop(column)
    for column in columns:
        sheet.fill_blanks(column)
        sheet.roles[column] = Role(role, rank=STATED)
        if unit_of(sheet.headings[column].unit) is None:  # only its ratios can count
            sheet.headings[column] = sheet.headings[column]._replace(unit="")
    given = {name: value for name, value in options.given.items() if name != role}
    return read_layout(sheet, replace(options, given=given, rivals=[]))
