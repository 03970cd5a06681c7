"""Plots of a mode."""

import numpy as np
from matplotlib.axes import Axes

from ketfit.files.reading import FilePath
from ketfit.report.canvas import BLUE, COLUMN, SMALL, axes, saved
from ketfit.report.common import takes
from ketfit.report.modes import of_mode, reach
from ketfit.results.mode_fit import ModeFit

_PIXELS = 121


@takes(ModeFit)
def plot_wigner(
    fit: ModeFit, ax: Axes | None = None, *, mode: int = 0, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """The fitted Wigner function: red above zero, and blue below.

    Args:
        fit: Of one or two modes.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        mode: 0 or 1.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> kf.plots.plot_wigner(kf.fit_state(kf.simulate_mode("fock(1)"))).get_title()
    'Wigner function'
    """
    side = reach(fit, mode)
    line = np.linspace(-side, side, _PIXELS)
    values = fit.wigner(line + 1j * line[:, None], mode)
    limit = np.abs(values).max()
    ax = axes(ax, (COLUMN, 0.85 * COLUMN))
    image = ax.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, origin="lower", extent=(-side, side, -side, side))
    ax.figure.colorbar(image, ax=ax, shrink=0.85).ax.tick_params(labelsize=SMALL)
    _label(ax, f"Wigner function{of_mode(fit, mode)}", "Re α", "Im α")
    return saved(ax, path, overwrite)


@takes(ModeFit)
def plot_photons(
    fit: ModeFit, ax: Axes | None = None, *, mode: int = 0, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """The chance of each photon number, with its 95% interval.

    Args:
        fit, ax, mode, path, overwrite: As in `plot_wigner`.

    >>> import ketfit as kf
    >>> kf.plots.plot_photons(kf.fit_state(kf.simulate_mode("fock(1)"))).get_title()
    'Photon distribution'
    """
    chances = [fit.photon_probability(photons, mode) for photons in range(fit.levels)]
    ax = axes(ax, (COLUMN, 0.7 * COLUMN))
    ax.bar(range(fit.levels), [each.fitted if each.value is None else each.value for each in chances], color=BLUE)
    lows, highs = np.array([(each.low, each.high) for each in chances], float).T
    ax.vlines(range(fit.levels), lows, highs, color="black", linewidth=0.8)
    ax.locator_params(axis="x", integer=True)
    _label(ax, f"Photon distribution{of_mode(fit, mode)}", "photons", "probability")
    return saved(ax, path, overwrite)


def _label(ax: Axes, title: str, across: str, up: str) -> None:
    ax.set_title(title, fontsize=SMALL + 2)
    ax.set_xlabel(across, fontsize=SMALL + 1)
    ax.set_ylabel(up, fontsize=SMALL + 1)
    ax.tick_params(labelsize=SMALL)
