"""The last step of every reader: from rows to `Counts`."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ketfit.apparatus.backgrounds import Accidentals
from ketfit.apparatus.levels import GradedReadout, Levels, ThirdLevel
from ketfit.apparatus.source import Gains
from ketfit.arrays import Array
from ketfit.data.analysers import Analysers, analyser_columns
from ketfit.data.counts import Counts
from ketfit.data.outcomes import impossible_outcome, leaked, outcome_columns
from ketfit.data.repeats import Pooling, runs_of_settings
from ketfit.data.tally import Columns, are_whole, checked_counts, joined, tally_at
from ketfit.errors import DataError, Locate, expected, located
from ketfit.formats.options import ReadOptions
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.product import Product, row_places
from ketfit.quantum.conventions import Conventions

_Z = 2  # an analyser's two ports count as the outcomes of Z


@dataclass(frozen=True)
class Amounts:
    """What each entry holds. `gains` are named factors on its mean, and `accidentals` an addition to it.

    `leaked` marks the entries whose counts are shots that leaked.
    """

    counts: Array
    time: Array | None = None
    shot_noise: bool = True
    gains: tuple[tuple[str, Array], ...] = ()
    accidentals: Array | None = None
    leaked: Array | None = None
    notes: tuple[str, ...] = ()

    def select(self, entries: Array) -> Amounts:
        def chosen(values: Array | None) -> Array | None:
            return None if values is None else values[entries]

        return replace(
            self,
            counts=self.counts[entries],
            time=chosen(self.time),
            gains=tuple((name, values[entries]) for name, values in self.gains),
            accidentals=chosen(self.accidentals),
            leaked=chosen(self.leaked),
        )


def from_outcomes(
    settings: Array | Analysers,
    outcomes: Array,
    amounts: Amounts,
    options: ReadOptions,
    before: Columns | None = None,
    locate: Locate = lambda row: nullcontext(),
) -> Counts:
    """`outcomes` has shape (entries, n). `settings` are analysers, or index BASIS_LETTERS in that shape."""
    conventions = options.conventions
    bases = np.full(outcomes.shape, _Z, np.uint8) if isinstance(settings, Analysers) else settings
    levels = _readout_levels(options, bases)
    excludes_leakage = options.use("exclude_leakage") or (levels and levels.has_third_level)
    if levels and not excludes_leakage:
        return graded(settings, outcomes, GradedReadout.of(levels), amounts, options, before)
    as_seen = outcomes
    if excludes_leakage:
        lost = leaked(bases, outcomes, conventions)
        outcomes = np.where(lost[:, None], 0, outcomes).astype(np.uint8)  # any row of their setting will hold them
        amounts = replace(amounts, leaked=lost)
    impossible = impossible_outcome(bases, outcomes, conventions)
    if impossible:
        with locate(impossible[0]):
            raise DataError(impossible[1])
    columns = _columns(settings, outcomes, conventions)
    data = assemble(columns, amounts, options, before)
    if not levels:
        return data
    in_order = as_seen[:, ::-1] if conventions.reverses_outcomes else as_seen
    return _with_third_level(data.tabulated, levels, joined(before, columns)[1], in_order, amounts.counts)


def graded(
    settings: Array | Analysers,
    outcomes: Array,
    readout: GradedReadout,
    amounts: Amounts,
    options: ReadOptions,
    before: Columns | None = None,
) -> Counts:
    """As `from_outcomes`, for a readout that gives more than two outcomes in a basis."""
    count = readout.matrices.shape[1]
    if outcomes.max() >= count:
        raise expected(f"outcomes from 0 to {count - 1}, as the readout has", outcomes.max())
    bases, firsts = _columns(settings, np.zeros_like(outcomes), options.conventions)
    qubits = [readout.nominal(number, each) for number, each in enumerate(bases)]
    in_order = outcomes[:, ::-1] if options.conventions.reverses_outcomes else outcomes
    return assemble((qubits, firsts.astype(np.intp) // 2 * count + in_order), amounts, options, before).with_part(
        readout
    )


def _columns(settings: Array | Analysers, outcomes: Array, conventions: Conventions) -> Columns:
    if isinstance(settings, Analysers):
        return analyser_columns(settings, outcomes, conventions)
    return outcome_columns(settings, outcomes, conventions)


def _readout_levels(options: ReadOptions, bases: Array) -> Levels | None:
    """A readout with more than two outcomes decides what the rows are, so it cannot wait until they are read."""
    value = options.given.get("readout")
    with located(value if isinstance(value, str | os.PathLike) else None):
        levels = Levels.given(options.readout, bases.shape[1], options.conventions.reverses_outcomes)
    if levels and bases.max() > _Z:
        raise DataError("a readout with more than two outcomes needs bases with two")
    return levels


def _with_third_level(data: Counts, levels: Levels, table: Array, outcomes: Array, counts: Array) -> Counts:
    """Entry k has the effects `table[k]` of some row in its setting, and was seen with `outcomes[k]`."""
    product = data.setup.nominal.measurement
    assert isinstance(product, Product)
    levels = levels.with_third_level()
    shape = (int(product.setting.max()) + 1, *[3] * outcomes.shape[1])
    require_memory(64 * prod(shape), "a readout of three levels")
    seen = np.zeros(shape)
    np.add.at(seen, (product.setting[product.find(table)], *outcomes.T), counts)
    return data.with_part(ThirdLevel.of(levels, seen.reshape(len(seen), -1), product))


def assemble(columns: Columns, amounts: Amounts, options: ReadOptions, before: Columns | None = None) -> Counts:
    """Settings of several outcomes get a source rate each, unless their outcomes were timed apart."""
    inputs = len(before[0]) if before else 0
    qubits, table = joined(before, columns)
    product, place = row_places(qubits, table)
    lost = None
    if amounts.leaked is not None:
        lost = np.bincount(place, amounts.counts * amounts.leaked, product.rows)
        note = f"Leakage: {lost.sum() / amounts.counts.sum():.2%} of the counts had an outcome 2 and were left out"
        note += "." if inputs else ", so this is the state of the rest."
        kept = np.flatnonzero(~amounts.leaked)
        amounts = replace(amounts.select(kept), notes=(*amounts.notes, note))
        table = table[kept]
        place = place[kept]
    counts = checked_counts(amounts.counts)
    time = np.ones(len(counts)) if amounts.time is None else amounts.time
    pooling = Pooling(amounts.shot_noise and are_whole(counts), bool(options.use("pool")), inputs)

    has_outcomes = max(qubits[-1].sizes) > 1
    of_settings = times_of_settings(product, place, time) if has_outcomes and amounts.time is not None else None
    if has_outcomes and (amounts.time is None or of_settings is not None):
        tally = tally_at(product, place, counts, None, pooling)
        tally = tally._replace(noise=Multinomial(product, time=of_settings))
    else:
        # A repeat that a known gain explains is no contradiction.
        exposure = time * np.prod([values for _, values in amounts.gains], axis=0)
        repeats = tally_at(product, place, counts, exposure, pooling).repeats
        tally = tally_at(product, place, counts, time, None)._replace(repeats=repeats)
    data = Counts.from_tally(tally, options.conventions, amounts.shot_noise, inputs).with_notes(*amounts.notes)
    return _with_parts(data if lost is None else replace(data, leaked=lost), table, amounts, time)


def times_of_settings(product: Measurement, place: Array, time: Array) -> Array | None:
    """For each row, how long its setting was counted in all; None if the outcomes of a run were timed apart."""
    setting = product.setting[place]
    run = setting if np.bincount(place).max() == 1 else runs_of_settings(setting, place)
    _, first, run = np.unique(run, return_index=True, return_inverse=True)
    if (time[first][run] != time).any():
        return None
    return np.bincount(setting[first], time[first], product.setting.max() + 1)[product.setting]


def _with_parts(data: Counts, table: Array, amounts: Amounts, time: Array) -> Counts:
    if not amounts.gains and amounts.accidentals is None:
        return data
    data = data.tabulated
    product = data.measurement
    assert isinstance(product, Product)
    return with_row_parts(data, product.find(table), amounts, time)


def with_row_parts(data: Counts, place: Array, amounts: Amounts, time: Array) -> Counts:
    """With the gains and accidentals of entries that lie at `place` among the rows of tabulated data."""
    product = data.measurement

    def summed(values: Array) -> Array:
        return np.bincount(place, values, product.rows)

    for name, values in amounts.gains:
        gains = np.divide(summed(time * values), summed(time), np.zeros(product.rows), where=summed(time) > 0)
        # An outcome that the file left out has the gain of the rest of its setting.
        gains = np.where(gains > 0, gains, product.largest_in_setting(gains))
        data = data.with_part(Gains(name, gains))
        time = time * values
    return data if amounts.accidentals is None else data.with_part(Accidentals(summed(amounts.accidentals)))
