"""The plots in the reports of a calibration and of a detector."""

import numpy as np
from matplotlib.axes import Axes

from ketfit.apparatus.calibrated import ADJUSTABLE
from ketfit.report.canvas import BLUE, axes
from ketfit.results.calibration import Calibration
from ketfit.results.detector_fit import DetectorFit

_WIDTH = 5.4  # inches
_MARGIN = 1.1
_ROW_HEIGHT = 0.22


def calibration_plots(calibration: Calibration) -> list[Axes]:
    """For each kind of parameter, how far each measured one is from its nominal value."""
    measured = {name: estimate for name, estimate in calibration.items() if estimate.low is not None}
    drawn = []
    for kind, part in ADJUSTABLE.items():
        labels = {each.label(calibration.runs.qubits): each for each in calibration.parameters if each.kind == kind}
        names = [name for name in labels if name in measured]
        if not names:
            continue
        ax = axes(None, (_WIDTH, _MARGIN + _ROW_HEIGHT * len(names)))
        for row, name in enumerate(names):
            estimate = measured[name]
            value, low, high = np.array([estimate.value, estimate.low, estimate.high]) - part.nominal(labels[name].name)
            ax.errorbar(value, row, xerr=[[value - low], [high - value]], fmt="o", color=BLUE, markersize=4)
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
        unit = f" ({part.scale.unit})" if part.scale.unit else ""
        ax.set(title=part.title.capitalize(), xlabel=f"measured less nominal{unit}", ylim=(len(names) - 0.5, -0.5))
        drawn.append(ax)
    return drawn


def detector_plot(fit: DetectorFit) -> Axes:
    """The diagonal of every effect."""
    chances = np.einsum("skii->ski", fit.by_setting).real.reshape(-1, fit.dimension)
    ax = axes(None, (_WIDTH, 4.4))
    ax.figure.colorbar(ax.imshow(chances, cmap="Blues", vmin=0, aspect="auto"), ax=ax)
    ax.locator_params(integer=True)
    ax.set(title="The chance of each outcome", xlabel="basis state", ylabel="outcome")
    return ax
