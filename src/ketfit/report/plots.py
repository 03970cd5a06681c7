"""Plots of fits. Each takes a Matplotlib axis, or makes one, and gives it back."""

import numpy as np
from matplotlib.axes import Axes

from ketfit.errors import DataError
from ketfit.report.canvas import axes
from ketfit.results.fit import Fit
from ketfit.results.unitary_fit import UnitaryFit

BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"


def plot_history(fit: Fit | UnitaryFit, ax: Axes | None = None) -> Axes:
    """The loss against the step; for a unitary, also the infidelity on the training and held-out pairs."""
    if (history := fit.history) is None:
        raise DataError("this fit was not trained, so it has no history")
    ax, steps = axes(ax, (6, 3.6)), history[:, 0]
    if isinstance(fit, UnitaryFit):
        curves = [
            ("loss", history[:, 1], BLUE, "o-"),
            ("1 - fidelity, training pairs", 1 - history[:, 2], ORANGE, "--"),
            ("1 - fidelity, held-out pairs", 1 - history[:, 3], GREEN, "x:"),
        ]
        for label, values, colour, style in curves:
            if not np.isnan(values).all():
                ax.semilogy(steps, values.clip(min=1e-16), style, color=colour, label=label, markersize=4)
        ax.legend(fontsize=9)
    else:
        ax.plot(steps, (history[:, 1] - history[-1, 1]) * fit.data.total, "o-", color=BLUE, markersize=4)
        ax.set_yscale("symlog", linthresh=1)
        ax.set(ylabel="nats above the final loss", ylim=(0, None))
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="step", title="Training")
    return ax
