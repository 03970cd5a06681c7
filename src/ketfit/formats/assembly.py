"""The last step of every reader: from rows to `Counts`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ketfit.arrays import Array
from ketfit.data import apparatus
from ketfit.data.analysers import analyser_columns
from ketfit.data.counts import Counts
from ketfit.data.outcomes import impossible_outcome, leaked, outcome_columns
from ketfit.data.tally import Columns, checked_counts, joined, row_places, tally_rows
from ketfit.errors import DataError, expected
from ketfit.formats.options import ReadOptions
from ketfit.measurement.product import Product

Locate = Callable[[int], AbstractContextManager[None]]


@dataclass(frozen=True)
class Amounts:
    """What each row holds. `gains` are named factors on its mean, and `backgrounds` named additions to it."""

    counts: Array
    time: Array | None = None
    shot_noise: bool = True
    gains: tuple[tuple[str, Array], ...] = ()
    backgrounds: tuple[tuple[str, Array], ...] = ()
    notes: tuple[str, ...] = ()

    def select(self, rows: Array) -> "Amounts":
        return replace(
            self,
            counts=self.counts[rows],
            time=None if self.time is None else self.time[rows],
            gains=tuple((name, values[rows]) for name, values in self.gains),
            backgrounds=tuple((name, values[rows]) for name, values in self.backgrounds),
        )


def from_outcomes(
    settings: Array,
    outcomes: Array,
    amounts: Amounts,
    options: ReadOptions,
    before: Columns | None = None,
    locate: Locate = lambda row: nullcontext(),
) -> Counts:
    """`outcomes` has shape (rows, n). `settings` index BASIS_LETTERS, or are analysers' kets, (rows, n, 2)."""
    bases = settings if settings.ndim == 2 else np.full(outcomes.shape, 2, np.uint8)
    rows = None
    if options.use("exclude_leakage"):
        rows = np.flatnonzero(~leaked(bases, outcomes, options.conventions))
        share = 1 - checked_counts(amounts.counts[rows]).sum() / amounts.counts.sum()
        note = (
            f"Leakage: {share:.2%} of the counts had an outcome 2 and were excluded, so this is the state of the rest."
        )
        amounts = replace(amounts.select(rows), notes=(*amounts.notes, note))
        settings = settings[rows]
        bases = bases[rows]
        outcomes = outcomes[rows]
        before = before and (before[0], before[1][rows])
    impossible = impossible_outcome(bases, outcomes, options.conventions)
    if impossible:
        with locate(impossible[0] if rows is None else int(rows[impossible[0]])):
            raise DataError(impossible[1])
    columns_of = outcome_columns if settings.ndim == 2 else analyser_columns
    return assemble(columns_of(settings, outcomes, options.conventions), amounts, options, before)


def assemble(columns: Columns, amounts: Amounts, options: ReadOptions, before: Columns | None = None) -> Counts:
    """Settings of several outcomes get a source rate each, unless their outcomes were timed apart."""
    inputs = len(before[0]) if before else 0
    together = max(columns[0][0].sizes) > 1
    if inputs and inputs != len(columns[0]):
        raise expected(f"inputs of {len(columns[0])} qubits, like the outputs", inputs)
    qubits, table = joined(before, columns)
    counts = checked_counts(amounts.counts)
    time = amounts.time
    plain = not (amounts.gains or amounts.backgrounds or (time is not None and options.given.get("dark")))
    if together and time is not None:
        measurement, place = row_places(qubits, table)
        setting = measurement.setting[place]
        of_setting = np.zeros(setting.max() + 1)
        of_setting[setting] = time
        together = bool((of_setting[setting] == time).all())
        plain = plain and not (inputs and np.ptp(time))  # times matter to a lossy channel
    time = np.ones(len(counts)) if time is None and not (together and plain) else time
    tally = tally_rows(qubits, table, counts, None if together else time)
    data = Counts.from_tally(tally, options.conventions, amounts.shot_noise, inputs)
    data = replace(data, notes=(*data.notes, *amounts.notes))
    if time is None or (together and plain):
        return data

    data = data.tabulated if together else data
    product = data.measurement
    assert isinstance(product, Product)
    summed = partial(np.bincount, product.find(table), minlength=product.rows)
    if together:  # an outcome that the file left out was counted for as long as the rest of its setting
        data = replace(data, exposure=product.per_row(product.to_table(summed(time)).max(axis=1)), own_rates=True)
    for name, values in amounts.backgrounds:
        data = apparatus.with_background(data, name, summed(values))
    for name, values in amounts.gains:
        plain_time = summed(time)
        time = time * values
        gains = np.divide(summed(time), plain_time, np.ones(product.rows), where=plain_time > 0)
        data = apparatus.with_gains(data, name, gains)
    return data
