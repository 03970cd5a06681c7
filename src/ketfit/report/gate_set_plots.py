"""Plots of a gate set."""

import numpy as np
from matplotlib.axes import Axes

from ketfit.files.reading import FilePath
from ketfit.quantum.conventions import pauli_name
from ketfit.report.canvas import BLUE, RED, axes, saved
from ketfit.report.common import takes
from ketfit.report.plots import heat_map
from ketfit.results.gate_fit import GateFit
from ketfit.results.gate_set_fit import GateSetFit
from ketfit.statistics.goodness import FLAG_BELOW

_LOGARITHMIC_FROM = 10  # times the expected deviance
_LEAST_SCALE = 1e-6


@takes(GateSetFit)
def plot_lengths(
    fit: GateSetFit, ax: Axes | None = None, *, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """The deviance over its expected value, against the sequences' length. Grey is what shot noise allows, at 95%.

    Args:
        fit: Of a gate set.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_gate_set(kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 16), noise=0.01))
    >>> kf.plots.plot_lengths(fit).get_title()
    'Misfit by length'
    """
    tests = [test for test in fit.by_length() if test.p_value is not None]
    lengths = [max(1, test.longest) for test in tests]
    ratios = np.array([test.deviance / test.expected for test in tests])
    allowed = 2 * np.sqrt([2 / test.expected for test in tests])
    colours = [RED if (test.p_value or 0) * len(tests) < FLAG_BELOW else BLUE for test in tests]
    ax = axes(ax, (5.4, 3.4))
    ax.fill_between(lengths, 1 - allowed, 1 + allowed, color="0.9")
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.scatter(lengths, ratios, 24, colours, zorder=3)
    if tests:
        ax.set_xscale("log", base=2)
    else:
        ax.text(0.5, 0.7, "too few sequences to test", ha="center", transform=ax.transAxes)
    ax.set_xticks(lengths, [f"{length:,}" for length in lengths], fontsize=8)
    ax.set_yscale("log" if ratios.max(initial=0) > _LOGARITHMIC_FROM else "linear")
    ax.set(title="Misfit by length", xlabel="gates in the longest sequence", ylabel="deviance / expected")
    return saved(ax, path, overwrite)


def error_plot(gate: GateFit) -> Axes:
    """The Pauli transfer matrix less the ideal one."""
    error = gate.pauli_transfer - gate.of_set.ideal.gates[gate.number]
    ax = axes(None, (5.4, 4.4))
    heat_map(
        ax, error, max(_LEAST_SCALE, float(np.abs(error).max())), lambda index: pauli_name(index, gate.data.inputs)
    )
    ax.set_title(f"{gate.name} less the ideal gate", parse_math=False)
    ax.set(xlabel="input", ylabel="output")
    return ax
