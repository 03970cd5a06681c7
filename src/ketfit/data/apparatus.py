"""The apparatus, put inside the likelihood. The counts themselves are never changed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric, require_all
from ketfit.data.counts import Counts
from ketfit.data.outcomes import DIGITS, outcome_digits
from ketfit.data.tally import checked_counts, letter_codes
from ketfit.data.views import grouped_in_bases
from ketfit.errors import DataError, expected, number_between
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.product import Product


def applied(data: Counts, what: str, **changes: Any) -> Counts:
    """`data` with `changes`, remembering what was applied and what it was before."""
    return replace(data, **changes, apparatus=(*data.apparatus, what), raw=data.raw or data)


def with_gains(data: Counts, what: str, gains: Array) -> Counts:
    """Each row's mean is multiplied by its entry of `gains`."""
    data = _one_at_a_time(data)
    assert data.exposure is not None
    return applied(data, what, exposure=data.exposure * gains)


def with_background(data: Counts, what: str, counts: Array) -> Counts:
    """Each row's mean has its entry of `counts` added."""
    data = _one_at_a_time(data)
    total = counts if data.background is None else data.background + counts
    if total.sum() >= data.total:
        raise DataError(f"the {what} come to {total.sum():,.6g}, which leaves none of the {data.total:,.6g} counts")
    return applied(data, f"{what} ({counts.sum() / data.total:.2%} of the counts)", background=total)


def with_dark_counts(data: Counts, rate: float) -> Counts:
    """`rate` counts in every row for each unit of its time."""
    data = _one_at_a_time(data)
    time = _one_at_a_time(data.raw or data).exposure
    assert time is not None
    return with_background(data, "dark counts", number_between("dark", rate, 0, 1e100) * time)


def with_efficiency(data: Counts, efficiency: object) -> Counts:
    """Relative efficiencies: one for each outcome, shape (2ⁿ,), or for each qubit's two detectors, (n, 2)."""
    data = data.tabulated
    labelled = (data.raw or data).measurement
    qubits = len(data.dims) - data.inputs
    if not isinstance(labelled, Product) or any(set(q.sizes) != {2} for q in labelled.qubits[data.inputs :]):
        raise DataError("efficiency needs two detectors on each qubit; with one, it is the same for every row")
    values = numeric("efficiency", efficiency, real=True).astype(float)
    require_all(values > 0, "efficiency", values, "above zero")
    if values.shape == (qubits, 2):
        values = reduce(np.kron, values)
    if values.shape != (2**qubits,):
        raise expected(f"efficiency of shape ({2**qubits},), one for each outcome, or ({qubits}, 2)", values.shape)
    outcomes = labelled.settings_and_outcomes(np.arange(labelled.rows))[1][:, data.inputs :]
    return with_gains(data, "detector efficiencies", values[outcomes @ 2 ** np.arange(qubits)[::-1]])


def with_confusion(data: Counts, what: str, confusion: Confusion) -> Counts:
    if confusion.is_joint or not confusion.loses_nothing:
        data = data.tabulated
    product = data.measurement
    if not isinstance(product, Product) or data.confusion is not None:
        raise DataError(f"{what} needs analysers on single qubits, and no other readout error or crosstalk")
    if not confusion.loses_nothing:
        data = _one_at_a_time(data)
    if confusion.shots is not None and not product.bases:
        raise DataError("calibration counts need both outcomes of each qubit; for projectors, give the matrix itself")
    how = "joint" if confusion.is_joint else "per qubit"
    how += "" if confusion.shots is None else f", from {confusion.shots[0].sum():,.0f} calibration shots"
    return applied(data, f"{what} ({how})", measurement=confusion.applied_to(product, data.inputs), confusion=confusion)


def with_rate_per_basis(data: Counts) -> Counts:
    """A source rate of its own for each basis, in a table of projectors that make up whole bases."""
    if data.exposure is None or data.own_rates:
        raise DataError("rate_per_basis has no effect here: each basis has its own rate already")
    grouped = grouped_in_bases(data)
    if grouped is None or grouped.settings < data.settings or data.confusion is not None:
        raise DataError("rate_per_basis needs projectors that make up whole bases, such as all of H, V, D, A, R and L")
    raw = data.raw and grouped_in_bases(data.raw)
    return replace(grouped, own_rates=True, raw=raw, apparatus=(*data.apparatus, "a source rate for each basis"))


def simplified(data: Counts) -> Counts:
    """Whole settings with rates of their own, and nothing to tell their rows apart, are multinomial."""
    if not data.own_rates or data.exposure is None or data.background is not None:
        return data
    product = data.measurement
    if not isinstance(product, Product) or data.tabulated.measurement.rows != product.rows:
        return data
    table = product.to_table(data.exposure)
    lossy = data.confusion and not data.confusion.loses_nothing
    whole = product.rows == table.size == len(table) * np.prod([max(q.sizes) for q in product.qubits])
    if lossy or not whole or np.ptp(table, axis=1).any() or (data.inputs and np.ptp(table[table > 0])):
        return data
    return replace(data, exposure=None, own_rates=False)


def readout_confusion(readout: object, qubits: int, reverse: bool) -> Confusion:
    """From C[seen, true], or from calibration counts, {prepared: {outcome: count}}.

    Those give a joint matrix if every basis state was prepared, and one for each qubit otherwise.
    """
    if isinstance(readout, Confusion):
        return readout
    if not isinstance(readout, Mapping):
        confusion = Confusion.checked("readout", readout, qubits)
        if np.abs(confusion.matrices.sum(axis=1) - 1).max() > 2e-3:
            raise DataError(
                "expected each column of readout, P(seen | prepared), to sum to 1; transpose it if its rows do"
            )
        return Confusion(confusion.matrices / confusion.matrices.sum(axis=1, keepdims=True))
    if not readout or not all(isinstance(seen, Mapping) for seen in readout.values()):
        raise DataError('expected calibration counts as {"00": {"00": 953, "01": 30}, "11": ...}')
    rows = [(str(true), str(outcome), count) for true, seen in readout.items() for outcome, count in seen.items()]
    counts = checked_counts([row[2] for row in rows])
    true, seen = (letter_codes([outcome_digits(row[k], qubits) for row in rows], DIGITS) for k in (0, 1))
    if max(true.max(), seen.max()) > 1:
        raise DataError("expected only 0 and 1 in the calibration's states and outcomes")
    true, seen = (true[:, ::-1], seen[:, ::-1]) if reverse else (true, seen)
    if len(np.unique(true, axis=0)) == 2**qubits:
        true, seen = (bits @ 2 ** np.arange(qubits)[::-1, None] for bits in (true, seen))
    size = 2**qubits if true.shape[1] < qubits else 2
    tables = np.array(
        [np.bincount(a.astype(int) * size + b, counts, size**2) for a, b in zip(seen.T, true.T, strict=True)]
    )
    tables = tables.reshape(-1, size, size)
    shots = tables.sum(axis=1)
    if not shots.all():
        raise DataError("expected the calibration to prepare every qubit in both 0 and 1")
    Confusion.checked("the calibration", np.squeeze(tables / shots[:, None]), qubits)
    return Confusion(tables / shots[:, None], shots)


def _one_at_a_time(data: Counts) -> Counts:
    """Multinomial data as Poisson counts with a rate for each setting, which is the same model."""
    if data.exposure is not None:
        return data
    data = data.tabulated
    return replace(data, exposure=data.frame.masked(np.ones(data.measurement.rows)), own_rates=True)
