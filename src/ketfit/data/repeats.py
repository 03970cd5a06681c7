"""Rows that come more than once are compared before they are added."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, for_user, option
from ketfit.measurement.base import Measurement

# A repeat is of another state if its deviance from the pooled rows, beyond what chance allows, exceeds this for each
# count. Two equal runs reach it when an even chance differs by 0.17 between them, as it does after a turn of 20°.
_OTHER_STATE = 0.03
_OTHER_STATE_UNCOUNTED = 0.1  # values of unknown noise get more room
# Chance allows 1.5 K + 6 √(2K) + 30 on K outcomes. That is six deviations, at any number of counts for each.
_PER_OUTCOME = 1.5
_DEVIATIONS = 6
_ALLOWANCE = 30
_MOST_EXTRA_BLOCKS = 1.25  # sorted by outcome, a table breaks into at least 1.5 blocks for each repeat


class Repeats(NamedTuple):
    """Pearson's χ² between the repeats that were added, and its mean and variance under shot noise."""

    chi_square: float
    expected: float
    variance: float


class Pooling(NamedTuple):
    """Whether the values are counts of events, and whether the user has said to add repeats whatever they show.

    The first `inputs` letters of a label are those of an input state.
    """

    shot_noise: bool
    insists: bool
    inputs: int = 0


class Contradiction(DataError):
    """Repeats that plainly come from different states. The column `by` may be known to tell them apart."""

    def __init__(self, finding: str, file: str | None = None, *, by: str | None = None) -> None:
        self.finding = finding
        if by is None:
            advice = f"To fit each run, give it a file of its own, or add a column of run numbers and use {_by('run')}"
        else:
            advice = f"To fit each run, use {_by(by)}"
        super().__init__(f"{finding}. {advice}. To add them all the same, use {option('pool')}", file)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return DataError, (self.reason, self.file)


def compared(
    measurement: Measurement, rows: Array, counts: Array, time: Array | None, pooling: Pooling
) -> Repeats | None:
    """For entries in file order, each of which lies at one of `rows`. None if no row repeats.

    With `time` they were counted one at a time. Without, a repeat is a whole setting, with its own number of shots.
    """
    copies = np.bincount(rows)
    if copies.max() < 2 or (pooling.shot_noise and time is None and counts.max() <= 1):  # single shots have no runs
        return None
    setting = measurement.setting[rows] if time is None else None
    run = _occurrence(rows) if setting is None else runs_of_settings(setting, rows)
    in_play = copies[rows] > 1 if setting is None else _has_company(run, setting)
    in_play &= np.bincount(rows, counts)[rows] > 0
    if not in_play.any():
        return None
    counts = counts[in_play].astype(float)
    row_numbers, row = np.unique(rows[in_play], return_inverse=True)
    run = np.unique(run[in_play], return_inverse=True)[1]
    if time is not None:
        is_whole = bool(copies[copies > 0].min() == copies.max())
        found = _of_timed_rows(row, run, counts, time[in_play], is_whole)
    else:
        found = _of_settings(row, run, counts, np.unique(measurement.setting[row_numbers], return_inverse=True)[1])
    ratios: Array = np.where(counts > 0, counts / found.means, 1)
    terms = 2 * counts * np.log(ratios)
    totals = np.bincount(run, counts)
    deviance = np.bincount(run, terms) + 2 * (found.run_means - totals)
    chance = _PER_OUTCOME * found.outcomes + _DEVIATIONS * np.sqrt(2 * found.outcomes) + _ALLOWANCE
    size = np.maximum(totals, found.run_means)
    excess = deviance - (chance + _OTHER_STATE * size if pooling.shot_noise else _OTHER_STATE_UNCOUNTED * size)
    if excess.max() > 0 and not pooling.insists:
        entry = int(np.where(run == excess.argmax(), np.abs(counts - found.means), -1).argmax())
        label = " ".join(measurement.label(int(row_numbers[row[entry]]), pooling.inputs, time is None)).strip()
        raise Contradiction(
            f"rows that repeat contradict each other, as if from different states: {label} has {counts[entry]:,.6g} "
            f"where all its repeats together imply {found.means[entry]:,.4g}"
        )
    chi_square = (counts**2 / found.means).sum() - 2 * counts.sum() + found.run_means.sum()
    return Repeats(max(0.0, float(chi_square)), found.freedom, found.variance)


class _Pooled(NamedTuple):
    """If all repeats were alike: each entry's mean, each run's total and number of outcomes, and the moments of χ²."""

    means: Array
    run_means: Array
    outcomes: Array
    freedom: float
    variance: float


def _of_timed_rows(row: Array, run: Array, counts: Array, time: Array, is_whole: bool) -> _Pooled:
    """Where every row repeats equally often, each run may have its own source rate without harm."""
    totals = np.bincount(row, counts)

    def shares_for(weights: Array) -> Array:
        return weights / np.bincount(row, weights)[row]

    shares = shares_for(time)
    if is_whole:
        brightness = np.bincount(run, counts) / np.bincount(run, totals[row] * shares)
        shares = shares_for(time * brightness[run].clip(min=1e-9))
    means = totals[row] * shares
    copies = np.bincount(row)
    rates = run.max() if is_whole else 0
    variance = _pearson_variance(copies, np.bincount(row, 1 / shares), totals).sum() - 2 * rates
    return _Pooled(means, np.bincount(run, means), np.bincount(run), float((copies - 1).sum() - rates), float(variance))


def _of_settings(row: Array, run: Array, counts: Array, setting_of_row: Array) -> _Pooled:
    """A table of runs against outcomes for each setting. An outcome that a run leaves out was seen 0 times."""
    setting = setting_of_row[row]
    shots = np.bincount(setting, counts)
    totals = np.bincount(row, counts)
    run_shots = np.bincount(run, counts)
    setting_of_run = np.zeros(len(run_shots), np.intp)
    setting_of_run[run] = setting
    share = run_shots / shots[setting_of_run]
    runs = np.bincount(setting_of_run, share > 0)
    inverse_shares = np.bincount(setting_of_run, np.divide(1, share, np.zeros_like(share), where=share > 0))
    outcomes = np.bincount(setting_of_row)
    freedom = (runs - 1) * (outcomes - 1) * shots / np.maximum(1, shots - 1)
    each = _pearson_variance(runs[setting_of_row], inverse_shares[setting_of_row], totals)
    variance = np.bincount(setting_of_row, each) * (1 - 1 / outcomes)
    means = (totals[row] * share[run]).clip(min=1e-300)
    return _Pooled(means, run_shots, outcomes[setting_of_run], float(freedom.sum()), float(variance.sum()))


def _pearson_variance(runs: Array, inverse_shares: Array, total: Array) -> Array:
    """The exact variance of χ² for `total` events that fall on `runs` with shares p; `inverse_shares` is Σ 1/p."""
    return 2 * (runs - 1) + (inverse_shares - runs**2 - 2 * runs + 2) / total


def _occurrence(rows: Array) -> Array:
    """How often each entry's row has come before."""
    order = np.argsort(rows, kind="stable")
    occurrence = np.empty_like(order)
    occurrence[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return occurrence


def runs_of_settings(setting: Array, rows: Array) -> Array:
    """Which entries were counted together: a block of neighbours, or in a sorted table the k-th copies of its rows."""
    by_copy = np.unique(_occurrence(rows) * (setting.max() + 1) + setting, return_inverse=True)[1]
    by_block = np.empty(len(rows), np.intp)
    block = -1
    current = None
    in_block: set[int] = set()
    for entry, (this, row) in enumerate(zip(setting.tolist(), rows.tolist(), strict=True)):
        if this != current or row in in_block:
            block += 1
            current = this
            in_block = set()
        in_block.add(row)
        by_block[entry] = block
    return by_block if block + 1 <= _MOST_EXTRA_BLOCKS * (by_copy.max() + 1) else by_copy


def _has_company(run: Array, setting: Array) -> Array:
    """Whether each entry's setting has more than one run."""
    first = np.unique(run, return_index=True)[1]
    return np.bincount(setting[first])[setting] > 1


def _by(heading: str) -> str:
    return for_user(option("by", heading), f"ketfit.read_groups(path, {heading!r})")
