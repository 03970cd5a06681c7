"""A state of many qubits, drawn on its layout."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from ketfit.errors import DataError, whole_number
from ketfit.files.reading import FilePath
from ketfit.quantum.layout import Lattice, Layout, checked_layout
from ketfit.report.canvas import axes, saved
from ketfit.report.common import takes
from ketfit.results.state_fit import StateFit

_LEAST_SCALE = 0.01
_DOT_AREA = 7000  # in points², for all qubits together


@takes(StateFit)
def plot_lattice(
    fit: StateFit,
    ax: Axes | None = None,
    *,
    pauli: str = "Z",
    around: int | None = None,
    layout: Layout | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """Connected correlations on the layout: those of the neighbours, as their links, or those of one qubit with all.

    Args:
        fit: Of a state of qubits.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        pauli: "X", "Y" or "Z".
        around: That one qubit.
        layout: By default the fit's own.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("ghz", 4))
    >>> kf.plots.plot_lattice(fit, layout=(2, 2), around=0).get_title()
    'Connected ZZ correlations with qubit 0'
    """
    given = fit.method.options.get("layout") if layout is None else checked_layout(layout)
    if given is None:
        raise DataError("this fit has no layout, so give one, as in layout=(3, 4)")
    values = fit.correlations(pauli)
    np.fill_diagonal(values, 0)
    if around is not None and whole_number("around", around) >= len(values):
        raise DataError(f"expected around to be one of the qubits 0 to {len(values) - 1}, got {around}")
    lattice = Lattice.of(given, len(values))
    places = lattice.drawn()
    edges = np.argwhere(np.triu(lattice.links))
    shown = values[tuple(edges.T)] if around is None else values[around]
    limit = np.abs(shown).max(initial=_LEAST_SCALE)
    scale: dict[str, Any] = {"cmap": "RdBu_r", "norm": Normalize(-limit, limit)}
    title = f"Connected {pauli.upper() * 2} correlations"

    ax = axes(ax, (5.4, 4.4))
    x, y = places.T
    area = min(300, _DOT_AREA / len(places))
    ax.add_collection(LineCollection(list(places[edges]), colors="0.8", linewidths=6 if around is None else 1))
    if around is None:
        coloured = ax.add_collection(LineCollection(list(places[edges]), array=shown, linewidths=5, **scale))
        ax.scatter(x, y, area / 2, "0.3", zorder=3)
    else:
        coloured = ax.scatter(x, y, 2 * area, shown, edgecolors="0.5", zorder=3, **scale)
        ax.scatter(x[around], y[around], area, "black", marker="x", zorder=4)
    ax.figure.colorbar(coloured, ax=ax, shrink=0.85)
    ax.set(title=title + (" of neighbours" if around is None else f" with qubit {around}"), xticks=[], yticks=[])
    ax.set_aspect("equal", "datalim")
    ax.margins(0.08)
    return saved(ax, path, overwrite)
