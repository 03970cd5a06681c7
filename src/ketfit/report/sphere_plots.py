"""Plots on the Bloch sphere."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.files.reading import FilePath
from ketfit.quantum import metrics
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.transfer import to_transfer
from ketfit.report.canvas import BLUE, COLUMN, GREEN, ORANGE, RED, SMALL, axes_3d, saved
from ketfit.report.common import takes
from ketfit.report.matrices import is_optical, target_matrix
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit

_RADIUS_95 = 2.7955  # standard deviations: √χ² at 95%, with three degrees of freedom
_POLES = np.vstack([np.eye(3), -np.eye(3)])
_NAMES = ("$|{+}\\rangle$", "$|{+i}\\rangle$", "$|0\\rangle$", "$|{-}\\rangle$", "$|{-i}\\rangle$", "$|1\\rangle$")
_SIZE = (COLUMN, 3.3)


@takes(StateFit)
def plot_bloch(
    fit: StateFit,
    ax: Axes | None = None,
    *,
    target: Any = None,
    qubit: int | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """The Bloch vector, inside its 95% confidence ellipsoid.

    Args:
        fit: Of a state of qubits.
        ax: A Matplotlib axis with projection="3d"; by default that of a new figure. It is returned.
        target: A state, whose own vector is drawn too.
        qubit: In a larger state, which one. By default each of up to four is drawn.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> kf.plots.plot_bloch(kf.fit_state(kf.simulate("D", noise=0.1, shots=100)), target="D").name
    '3d'
    """
    count = fit.data.space.require_qubits("the Bloch sphere")
    colours = (BLUE, RED, GREEN, "purple")
    if qubit is None and count > len(colours):
        raise DataError(f"say which of the {count} qubits to draw, as with qubit=0")
    chosen = list(range(count)) if qubit is None else [qubit]
    ellipsoids = [fit.bloch_region(each) for each in chosen]
    panel: Any = _sphere(ax, fit)
    for each, (centre, spread), colour in zip(chosen, ellipsoids, colours, strict=False):
        _arrow(panel, centre, colour, "measured, with its 95% region" if count == 1 else f"qubit {each}")
        _ellipsoid(panel, centre, _RADIUS_95 * spread, colour)
    if target is not None:
        whole = target_matrix(fit, target)
        vectors = np.array([to_pauli(metrics.reduced(whole, fit.data.factors, [each]))[1:] for each in chosen])
        panel.plot(*vectors.T, "x", color=ORANGE, markersize=6, label="target", zorder=6)
    _legend(panel)
    return saved(panel, path, overwrite)


@takes(ProcessFit)
def plot_channel(
    fit: ProcessFit,
    ax: Axes | None = None,
    *,
    target: Any = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """What a channel makes of the Bloch sphere, and where it takes the x, y and z poles.

    Args:
        fit: Of a process on one qubit.
        ax: A Matplotlib axis with projection="3d"; by default that of a new figure. It is returned.
        target: A gate. Crosses mark where it takes those poles.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> kf.plots.plot_channel(kf.fit_process(kf.simulate_process("h", noise=0.2)), target="h").name
    '3d'
    """
    if fit.data.qubits != 1 or not fit.is_square:
        raise DataError("the sphere shows a process on one qubit; choose one, as with data.reduced([0]) or --qubits 0")
    panel: Any = _sphere(ax, fit)
    panel.plot_surface(*_image(fit.pauli_transfer, _surface()), color=BLUE, alpha=0.22, linewidth=0, shade=False)
    panel.plot_wireframe(*_image(fit.pauli_transfer, _surface()), color=BLUE, linewidth=0.25, rstride=3, cstride=3)
    centre = _image(fit.pauli_transfer, np.zeros(3))
    for pole, name, colour in zip(_POLES, _pole_names(fit), (RED, GREEN, "black"), strict=False):
        _arrow(panel, _image(fit.pauli_transfer, pole), colour, f"from {name}", centre)
        if target is not None:
            panel.plot(*_image(to_transfer(fit.choi_of(target)), pole), "x", color=colour, markersize=6, zorder=6)
    _legend(panel)
    return saved(panel, path, overwrite)


def _image(transfer: Array, points: Array) -> Array:
    """Of Bloch vectors along the first axis. A lossy channel's are those of what survives."""
    whole = np.tensordot(transfer, np.concatenate([np.ones((1, *points.shape[1:])), points]), 1)
    return whole[1:] / whole[0].clip(min=1e-9)


def _pole_names(fit: StateFit | ProcessFit) -> tuple[str, ...]:
    if not is_optical(fit.data):
        return _NAMES
    return tuple("DLHARV" if fit.data.conventions.conjugates else "DRHALV")


def _surface() -> Array:
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, 19), np.linspace(0, 2 * np.pi, 37))
    return np.array([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])


def _sphere(ax: Axes | None, fit: StateFit | ProcessFit) -> Axes:
    panel: Any = axes_3d(ax, _SIZE)
    panel.computed_zorder = False
    panel.plot_wireframe(*_surface(), color="0.85", linewidth=0.3, rstride=3, cstride=3)
    for pole, name in zip(_POLES, _pole_names(fit), strict=True):
        panel.plot(*np.transpose([np.zeros(3), pole]), color="0.55", linewidth=0.5)
        panel.text(*pole * (1.14 + 0.2 * abs(pole[0])), name, fontsize=SMALL + 1, ha="center", va="center", zorder=7)
    panel.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1))
    panel.set_proj_type("ortho")
    panel.set_box_aspect((1, 1, 1), zoom=1.35)
    panel.view_init(elev=18, azim=28)
    panel.set_axis_off()
    return panel


def _arrow(ax: Any, tip: Array, colour: str, label: str, tail: Array | tuple[int, int, int] = (0, 0, 0)) -> None:
    ax.plot(
        *np.transpose([tail, tip]),
        "o-",
        color=colour,
        markevery=[1],
        markersize=2.5,
        linewidth=1.1,
        label=label,
        zorder=5,
    )


def _ellipsoid(ax: Any, centre: Array, half_axes: Array, colour: str) -> None:
    points = centre[:, None, None] + np.tensordot(half_axes, _surface(), 1)
    ax.plot_surface(*points, color=colour, alpha=0.2, linewidth=0, shade=False, zorder=4)


def _legend(ax: Any) -> None:
    ax.legend(
        fontsize=SMALL,
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.5, 0.02),
        ncols=4,
        columnspacing=0.8,
        handlelength=1.2,
    )
