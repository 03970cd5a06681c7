"""Plots across a sweep. Each takes a `Sweep` or its records."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ketfit.arrays import Array, numeric
from ketfit.errors import DataError, one_of, printable
from ketfit.files.reading import FilePath
from ketfit.report.canvas import BLUE, GREEN, ORANGE, RED, axes, saved
from ketfit.report.common import takes
from ketfit.results.records import Record
from ketfit.results.sweep import Sweep
from ketfit.results.sweep_table import QUANTITIES, swept_parameter, table_arrays

_LABELLED = 30
_SERIES = {
    "fidelity": (BLUE, "o"),
    "purity": (ORANGE, "s"),
    "concurrence": (GREEN, "^"),
    "bloch_x": ("#CC79A7", "x"),
    "bloch_y": ("#56B4E9", "1"),
    "bloch_z": ("0.3", "+"),
}


@takes(Sweep, list)
def plot_sweep(
    sweep: Sweep | list[Record],
    ax: Axes | None = None,
    *,
    target: Any = None,
    x: ArrayLike | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """Fidelity, purity, concurrence and Bloch vector, with intervals: against `x`, the swept parameter, or in order.

    Args:
        sweep: From `fit_many`, or its `records`.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        target: For the fidelity: one state for all, or a mapping from keys.
        x: The place of each data set on the horizontal axis.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> sweep = kf.fit_many({noise: kf.simulate("H", noise=noise) for noise in (0.1, 0.3)})
    >>> kf.plots.plot_sweep(sweep, target="H").get_title()
    'Across the sweep'
    """
    table = _table(sweep, target)
    ax = axes(ax, (7, 4))
    labels = table["label"].tolist()
    pattern = swept_parameter(labels)[0] if x is None else ""
    places = numeric("x", x, real=True) if x is not None else table["parameter"] if pattern else np.arange(len(labels))
    if places.shape != (len(labels),):
        raise DataError(f"expected x to have {len(labels)} values, one for each data set")
    size = 5 if len(labels) <= _LABELLED else 2.5
    # Against a parameter the groups of qubits share their places, so the marker tells those apart.
    subsets = list(dict.fromkeys(filter(None, table["subset"]))) if pattern or x is not None else []
    markers = dict(zip(subsets, cycle("osD^vPX*"), strict=False)) if 1 < len(subsets) <= 8 else {}
    for name, (colour, usual) in _SERIES.items():
        for subset, marker in (markers or {"": usual}).items() if name in table else ():
            rows = table["subset"] == subset if markers else slice(None)
            value, low, high = (table[name + end][rows] for end in ("", "_low", "_high"))
            style: Record = {"color": colour, "markersize": size, "markerfacecolor": "none", "elinewidth": 0.8}
            label = f"{QUANTITIES[name]} [{subset}]" if markers else QUANTITIES[name]
            ax.errorbar(places[rows], value, np.abs([value - low, high - value]), fmt=marker, label=label, **style)
    doubtful = table["flagged"] | ~table["converged"]
    for name, marker, chosen in (
        ("flagged", "^", doubtful & (table["error"] == "")),
        ("failed", "x", table["error"] != ""),
    ):
        if chosen.any():
            along_the_foot: Record = {"transform": ax.get_xaxis_transform(), "color": RED, "markersize": size + 1}
            ax.plot(places[chosen], np.full(chosen.sum(), 0.02), marker, label=name, **along_the_foot)
    if x is None and not pattern:
        ticks = places[:: -(-len(places) // _LABELLED) or 1]
        names = [printable(labels[tick])[-24:] for tick in ticks]
        ax.set_xticks(ticks, names, rotation=60, ha="right", fontsize=8, parse_math=False)
    elif pattern not in ("", "*"):
        ax.set_xlabel(printable(pattern)[-60:], parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    has_intervals = any(name.endswith("_low") and not np.isnan(column).all() for name, column in table.items())
    ax.set(title="Across the sweep", ylabel="value" + ", with 95% interval" * has_intervals)
    return saved(ax, path, overwrite)


@takes(Sweep, list)
def plot_pairs(
    sweep: Sweep | list[Record],
    ax: Axes | None = None,
    *,
    target: Any = None,
    quantity: str | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """A map of the pairs of one data set, by `quantity`: by default the fidelity, or failing that the concurrence.

    Args:
        sweep: From `fit_many` with qubits="pairs", or its `records`.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        target: For the fidelity: one state for all, or a mapping from keys.
        quantity: A column of the sweep's table, such as "purity".
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> sweep = kf.fit_many([kf.simulate("w", 3)], qubits="pairs").without_statistics()
    >>> kf.plots.plot_pairs(sweep).get_title()
    'Concurrence of each pair'
    """
    table = _table(sweep, target)
    ax = axes(ax, (5.4, 4.4))
    pairs = pairs_of(table["subset"].tolist())
    if pairs is None:
        raise DataError('expected the pairs of one data set, as from qubits="pairs"')
    names = [name for name in QUANTITIES if name in table]
    name = one_of("quantity", quantity or ("fidelity" if "fidelity" in table else "concurrence"), names)
    values = np.full((pairs.max() + 1,) * 2, np.nan)
    values[*pairs.T] = values[*pairs.T[::-1]] = table[name]
    ax.figure.colorbar(ax.imshow(values), ax=ax)
    if table["flagged"].any():
        ax.plot(*pairs[table["flagged"]].T, "x", color=RED, markersize=4, label="flagged")
        ax.legend(fontsize=8, loc="upper left")
    ax.locator_params(integer=True)
    ax.set(title=f"{QUANTITIES[name]} of each pair", xlabel="qubit", ylabel="qubit")
    return saved(ax, path, overwrite)


def pairs_of(subsets: Sequence[str]) -> Array | None:
    """Shape (rows, 2), if the rows are all of different pairs."""
    groups = [list(map(int, subset.split())) for subset in subsets]
    return np.array(groups) if set(map(len, groups)) == {2} and len(set(subsets)) == len(groups) else None


def plot_whichever_suits(records: list[Record], path: FilePath, overwrite: bool) -> None:
    is_map = len(records) > _LABELLED and pairs_of(table_arrays(records)["subset"].tolist()) is not None
    (plot_pairs if is_map else plot_sweep)(records, path=path, overwrite=overwrite)


def _table(sweep: Sweep | list[Record], target: Any) -> dict[str, Array]:
    if isinstance(sweep, Sweep):
        return sweep.table(target)
    if target is not None or not all(isinstance(record, dict) and "label" in record for record in sweep):
        raise DataError("expected a Sweep, with or without a target, or else its records")
    return table_arrays(sweep)
