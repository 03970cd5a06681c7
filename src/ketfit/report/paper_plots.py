"""The figures that papers print, at the width of a journal's column."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, one_of
from ketfit.files.reading import FilePath
from ketfit.models.chain import ChainState
from ketfit.models.state import MatrixState, State, as_array
from ketfit.quantum.conventions import pauli_name
from ketfit.quantum.mps import MPS
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.states import density_matrix
from ketfit.report.canvas import BLUE, COLUMN, ORANGE, SMALL, axes, axes_3d, saved
from ketfit.report.common import takes
from ketfit.report.matrices import labelled_matrix, target_matrix
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.statistics.direct.intervals import as_stabiliser
from ketfit.targets.observables import pauli_terms
from ketfit.targets.states import as_pure, target_for

_MOST_BARS = 64  # along a side
_MOST_LABELS = 8
_BAR_WIDTH = 0.72
_FRAMED = 0.02  # of the tallest bar: a target's smaller entries get no frame
_MOST_STRINGS = 24
_SEARCHED_QUBITS = 8


@takes(StateFit, ProcessFit)
def plot_bars(
    fit: StateFit | ProcessFit,
    ax: Axes | None = None,
    *,
    target: Any = None,
    part: str | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """ρ, or a process's χ, as bars in three dimensions.

    Args:
        fit: Of a state, or of a process on qubits.
        ax: A Matplotlib axis with projection="3d"; by default that of a new figure. It is returned.
        target: A state or gate, drawn as a wire frame.
        part: "real", "imag" or "abs". A new figure has the first two by default, and the first axis is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_bars(fit, target="bell", path="rho.pdf").get_title()
    'Re ρ'
    """
    if fit.data.measurement.dimension > _MOST_BARS:
        raise DataError(f"bars show a matrix of up to {_MOST_BARS} rows; try the heat map, or the Pauli expectations")
    name, matrix, labels = labelled_matrix(fit)
    ideal = np.zeros_like(matrix) if target is None else target_matrix(fit, target)
    parts: dict[str, tuple[str, Callable[[Array], Array]]] = {
        "real": (f"Re {name}", np.real),
        "imag": (f"Im {name}", np.imag),
        "abs": (f"|{name}|", np.abs),
    }
    if part is None and ax is None:
        is_stacked = len(matrix) > 4  # side by side, the labels would run together
        figure = Figure((COLUMN, 5.2 if is_stacked else 1.75))
        panels = {
            each: figure.add_axes(
                (0.03, 0.53 - 0.5 * k, 0.94, 0.44) if is_stacked else (0.5 * k + 0.055, 0.08, 0.43, 0.82),
                projection="3d",
            )
            for k, each in enumerate(("real", "imag"))
        }
    else:
        panels = {one_of("part", part or "real", tuple(parts)): axes_3d(ax, (COLUMN, 2.9))}
    shown = np.array([parts[each][1](both) for each in panels for both in (matrix, ideal)])
    for each, panel in panels.items():
        title, function = parts[each]
        _bars(panel, function(matrix), function(ideal), labels, (min(0, shown.min()), max(shown.max(), 1e-3)))
        panel.set_title(title, fontsize=SMALL + 1, pad=-6)
    return saved(next(iter(panels.values())), path, overwrite)


def _bars(ax: Any, heights: Array, ideal: Array, labels: Sequence[str], limits: tuple[float, float]) -> None:
    size = len(heights)
    tallest = max(np.abs(limits))
    rows, columns = np.indices(heights.shape).reshape(2, -1) - _BAR_WIDTH / 2
    colours = colormaps["RdBu_r"](0.5 + 0.38 * heights.ravel() / tallest)
    ax.computed_zorder = False
    ax.bar3d(
        *(rows, columns, heights.ravel().clip(max=0), _BAR_WIDTH, _BAR_WIDTH, np.abs(heights).ravel()),
        color=colours,
        edgecolor="0.45",
        linewidth=0.8 / size,
        shade=False,
    )
    is_framed = np.abs(ideal).ravel() > _FRAMED * tallest
    edges = [
        edge
        for box in zip(rows[is_framed], columns[is_framed], ideal.ravel()[is_framed], strict=True)
        for edge in _frame(*box)
    ]
    if edges:
        ax.add_collection(Line3DCollection(edges, colors="black", linewidths=0.8 / size**0.5, zorder=5))
    ticks = sorted({*range(0, size, -(-size // _MOST_LABELS)), size - 1}) if size > 2 * _MOST_LABELS else range(size)
    is_crowded = len(ticks) > 4
    for axis, angle in ((ax.xaxis, -25), (ax.yaxis, 60)):  # across each axis, not along it
        axis.set_ticks(ticks, [labels[tick] for tick in ticks], rotation=angle * is_crowded, parse_math=False)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color("white")
        axis.line.set_linewidth(0.5)
    ax.grid(False)
    ax.tick_params(labelsize=SMALL - 1 - (len(ticks) > _MOST_LABELS), pad=-4)
    ax.tick_params(axis="z", pad=-2)
    ax.locator_params(axis="z", nbins=3)
    ax.set(xlim=(size - 0.5, -0.5), ylim=(size - 0.5, -0.5), zlim=limits)
    ax.view_init(elev=27, azim=-148)
    ax.set_box_aspect((1, 1, 0.6))


def _frame(x: float, y: float, height: float) -> list[Array]:
    corners = np.array([x, y]) + _BAR_WIDTH * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    top = np.column_stack([corners, np.full(5, height)])
    return [*(top[k : k + 2] for k in range(4)), *(np.array([corner, corner * [1, 1, 0]]) for corner in top[:4])]


@takes(StateFit)
def plot_paulis(
    fit: StateFit,
    ax: Axes | None = None,
    *,
    target: Any = None,
    strings: Sequence[str] | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """Pauli expectations with their 95% intervals. Those that the data leave open are not drawn.

    Args:
        fit: Of a state of qubits.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        target: A state, whose values are drawn as outlines.
        strings: By default all up to two qubits, and then the 24 largest. Above 8 qubits, a target's stabilisers.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> len(kf.plots.plot_paulis(fit, target="bell").get_xticks())
    15
    """
    qubits = fit.data.space.require_qubits("a plot of Pauli strings")
    ideal = None if target is None else _as_state(target_for(fit.data, target), fit.data.factors)
    if isinstance(strings, str) or (strings is not None and not len(strings)):
        raise expected('a list of Pauli strings, such as ["XX", "Z0 Z1"]', strings)
    chosen = _usual_strings(fit, ideal) if strings is None else [next(iter(pauli_terms(s, qubits))) for s in strings]
    found = {letters: estimate for letters in chosen if (estimate := fit.expect(letters)).value is not None}
    if not found:
        raise DataError("the settings determine none of these Pauli strings")
    values = np.array([float(each) for each in found.values()])
    ends = np.array([[each.low, each.high] for each in found.values()], float)  # NaN where there is no interval
    places = np.arange(len(found))

    ax = axes(ax, (COLUMN, 2.2))
    ax.bar(places, values, 0.7, color=BLUE, label="measured")
    if ideal is not None:
        wanted = [ideal.expect(letters).value for letters in found]
        ax.bar(places, wanted, 0.7, fill=False, edgecolor=ORANGE, linewidth=0.9, label="target")
        ax.legend(fontsize=SMALL, ncols=2, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.97))
    ax.errorbar(
        places,
        values,
        np.abs(ends - values[:, None]).T,
        fmt="none",
        ecolor="black",
        elinewidth=0.6,
        capsize=1.2,
        capthick=0.6,
    )
    ax.axhline(0, color="0.3", linewidth=0.5)
    ax.set_xticks(places, list(map(_short, found)), rotation=90 * (qubits > 1), family="monospace")
    ax.set_ylabel("expectation", fontsize=SMALL + 1)
    ax.set_ylim(-1.08 if np.nanmin([values, ends[:, 0]]) < -0.05 else -0.08, 1.08)
    ax.tick_params(labelsize=SMALL)
    ax.margins(x=0.02)
    return saved(ax, path, overwrite)


def _as_state(target: Array | MPS, dims: tuple[int, ...]) -> State:
    if len(dims) <= _SEARCHED_QUBITS:
        return MatrixState(dims, density_matrix(as_array(target)))
    chain = as_pure(target)
    if chain is None:
        raise DataError("at this size the target must be pure")
    return ChainState(chain)


def _usual_strings(fit: StateFit, ideal: State | None) -> list[str]:
    qubits = len(fit.data.factors)
    if qubits > _SEARCHED_QUBITS:
        stabiliser = as_stabiliser(cast(MPS, ideal.chain)) if isinstance(ideal, ChainState) else None
        if stabiliser is None:
            raise DataError(f"above {_SEARCHED_QUBITS} qubits, name the strings, or give a stabiliser state as target")
        return stabiliser.generators()[:_MOST_STRINGS]
    sizes = np.abs(to_pauli(fit.rho)) + (0 if ideal is None else np.abs(to_pauli(ideal.matrix)))
    largest = np.argsort(-sizes[1:], kind="stable")[:_MOST_STRINGS] + 1
    return [pauli_name(int(index), qubits) for index in np.sort(largest)]


def _short(letters: str) -> str:
    sparse = " ".join(f"{letter}{qubit}" for qubit, letter in enumerate(letters) if letter != "I")
    return min(letters, sparse, key=len) if len(letters) > _SEARCHED_QUBITS else letters
