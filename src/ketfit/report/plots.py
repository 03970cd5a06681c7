"""Plots of fits. Each takes a Matplotlib axis, or makes one, and gives it back.

With `path`, each also saves its figure as PNG, SVG or PDF. Only with `overwrite` does that replace a file other
than an earlier plot.
"""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from ketfit.arrays import Array
from ketfit.errors import DataError, one_of
from ketfit.files.reading import FilePath
from ketfit.quantum.conventions import pauli_name, qubit_dims
from ketfit.report.canvas import BLUE, GREEN, ORANGE, RED, axes, chsh_frame, saved
from ketfit.report.common import takes
from ketfit.report.lattice_plots import plot_lattice
from ketfit.report.text import basis_label
from ketfit.results.cautions import NEGATIVE
from ketfit.results.comparison import Comparison
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit

_WIDE = (5.4, 3.4)
_SQUARE = (5.4, 4.4)
_LABELLED = 16
_ANNOTATED = 4
_SCATTERED = 256


@takes(StateFit, ProcessFit, UnitaryFit)
def plot_matrix(
    fit: StateFit | ProcessFit | UnitaryFit,
    ax: Axes | None = None,
    *,
    part: str = "real",
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """The "real" or "imag" part of ρ, of the Choi matrix or of the unitary. Both parts share one scale.

    Args:
        fit: Of a state, a process or a unitary.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        part: "real" or "imag".
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_matrix(fit, part="imag", path="rho.png").get_title()
    'Im ρ'
    """
    if isinstance(fit, UnitaryFit):
        name = "U"
        matrix = fit.unitary
        dims = qubit_dims(len(fit.unitary))
    else:
        name, matrix, dims = (
            ("ρ", fit.rho, fit.data.dims) if isinstance(fit, StateFit) else ("Choi", fit.choi, fit.data.dims)
        )
    real = one_of("part", part, ("real", "imag")) == "real"
    ax = axes(ax, _SQUARE)
    limit = float(max(np.abs(matrix.real).max(), np.abs(matrix.imag).max()))
    heat_map(ax, matrix.real if real else matrix.imag, limit, lambda index: basis_label(index, dims))
    ax.set_title(f"{'Re' if real else 'Im'} {name}")
    return saved(ax, path, overwrite)


@takes(ProcessFit)
def plot_pauli_transfer(
    fit: ProcessFit, ax: Axes | None = None, *, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """The Pauli transfer matrix, with inputs as columns.

    Args:
        fit: Of a process on qubits.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_process(kf.simulate_process("h"))
    >>> kf.plots.plot_pauli_transfer(fit).get_title()
    'Pauli transfer matrix'
    """
    if not fit.is_square:
        raise DataError("this plot needs an output of the size of the input")
    ax = axes(ax, _SQUARE)
    heat_map(ax, fit.pauli_transfer, 1, lambda index: pauli_name(index, fit.data.inputs))
    ax.set(title="Pauli transfer matrix", xlabel="input", ylabel="output")
    return saved(ax, path, overwrite)


@takes(StateFit, ProcessFit)
def plot_eigenvalues(
    fit: StateFit | ProcessFit, ax: Axes | None = None, *, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """The spectrum of ρ, or of the Choi matrix over its trace. Negative values are red.

    Args:
        fit: Of a state or a process.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_eigenvalues(fit).get_title()
    'Eigenvalues'
    """
    ax = axes(ax, _WIDE)
    values = fit.solution.state.spectrum
    places = np.arange(1, len(values) + 1)
    colours = np.where(values < -NEGATIVE, RED, BLUE)
    if len(values) <= _LABELLED:
        bars = ax.bar(places, values, color=colours)
        ax.bar_label(bars, [f"{value:z.3f}" for value in values], fontsize=8 if len(values) <= 8 else 6)
        ax.margins(y=0.12)
    else:
        ax.scatter(places, values, 10, colours)
        ax.set_yscale("symlog", linthresh=1e-4)
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.locator_params(axis="x", integer=True)
    ax.set(title="Eigenvalues" if isinstance(fit, StateFit) else "Kraus weights", xlabel="largest first")
    return saved(ax, path, overwrite)


@takes(StateFit, ProcessFit)
def plot_residuals(
    fit: StateFit | ProcessFit, ax: Axes | None = None, *, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """Each row's signed root deviance; for many rows, their histogram beside the normal curve.

    Args:
        fit: Of a state or a process.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_residuals(fit).get_title()
    'Residuals'
    """
    ax = axes(ax, _WIDE)
    residuals = fit.residuals()
    unit = "standard deviations of shot noise" if fit.data.shot_noise else "signed root deviance"
    if len(residuals) <= _SCATTERED:
        if fit.data.shot_noise:
            ax.axhspan(-2, 2, color="0.92", zorder=0)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.scatter(range(len(residuals)), residuals, 14, np.where(np.abs(residuals) > 3, RED, BLUE))
        ax.set(xlabel="row", ylabel=unit)
        if len(residuals) <= 36:
            ax.set_xticks(range(len(residuals)), fit.row_labels(), rotation=90, fontsize=6.5, parse_math=False)
    else:
        heights, edges = np.histogram(residuals, 60, density=True)
        ax.stairs(heights, edges, fill=True, color=BLUE)
        if fit.data.shot_noise:
            grid = np.linspace(-4, 4, 161)
            ax.plot(
                grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=ORANGE, label="shot noise, at large counts"
            )
            ax.legend(fontsize=8, loc="upper right")
        ax.set(xlabel=unit, ylabel="density of rows")
        ax.margins(y=0.2)
    ax.set_title("Residuals")
    return saved(ax, path, overwrite)


@takes(StateFit)
def plot_local_check(
    fit: StateFit, ax: Axes | None = None, *, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """Pauli strings straight from the shots, with 95% intervals, against the model's values.

    Args:
        fit: Of a state whose qubits were measured in whole bases.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_local_check(fit).get_title()
    'Local check'
    """
    check = fit.local_check()
    ax = axes(ax, _WIDE)
    ax.vlines(check.predicted, check.low, check.high, color="0.85", linewidth=0.5)
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    ax.plot(check.predicted, check.measured, ".", markersize=3)
    ax.set(title="Local check", xlabel="model", ylabel="from the shots")
    return saved(ax, path, overwrite)


@takes(StateFit)
def plot_correlations(
    fit: StateFit, ax: Axes | None = None, *, pauli: str = "Z", path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """The connected correlations of one Pauli operator between every two qubits.

    Args:
        fit: Of a state of qubits.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        pauli: "X", "Y" or "Z".
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_correlations(fit, pauli="X").get_title()
    'Connected XX correlations'
    """
    values = fit.correlations(pauli)
    ax = axes(ax, _WIDE)
    np.fill_diagonal(values, 0)
    limit = max(0.01, np.abs(values).max())
    ax.figure.colorbar(ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit), ax=ax)
    ax.set(title=f"Connected {pauli}{pauli} correlations", xlabel="qubit", ylabel="qubit")
    return saved(ax, path, overwrite)


@takes(StateFit, Comparison)
def plot_chsh(
    fit: StateFit | Comparison,
    ax: Axes | None = None,
    *,
    qubits: Sequence[int] | None = None,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """S(θ) with its 95% band, or each estimator's curve, and the classical and quantum bounds.

    Args:
        fit: Of a state, or a `Comparison`.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        qubits: The pair, in a state of more than two.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.1))
    >>> kf.plots.plot_chsh(fit).get_title()
    'CHSH'
    """
    ax = axes(ax, _WIDE)
    degrees = np.linspace(0, 180, 181)
    chsh_frame(ax)
    if isinstance(fit, Comparison):
        for (method, own), dashes in zip(fit.state_fits.items(), ["-", "--", "-.", ":"] * len(fit), strict=False):
            ax.plot(degrees, own.chsh_curve(np.radians(degrees), qubits), dashes, label=method, linewidth=1.3)
    else:
        ax.plot(degrees, fit.chsh_curve(np.radians(degrees), qubits), color=BLUE, label="fitted")
        ends = np.array(
            [(each.low, each.high) for each in (fit.chsh(theta, qubits) for theta in np.radians(degrees[::5]))], float
        )
        if not np.isnan(ends).any():
            ax.fill_between(degrees[::5], *ends.T, color=BLUE, alpha=0.2, linewidth=0, label="95% interval")
    ax.text(178, 2.05, "classical bound", ha="right", va="bottom", fontsize=8, color="0.35")
    ax.text(178, 2.87, "quantum bound", ha="right", va="bottom", fontsize=8, color="0.35")
    ax.legend(fontsize=7, loc="lower left")
    ax.set_title("CHSH")
    return saved(ax, path, overwrite)


@takes(Comparison)
def plot_divergences(
    comparison: Comparison, ax: Axes | None = None, *, path: FilePath | None = None, overwrite: bool = False
) -> Axes:
    """Each estimator's mean KL divergence from the data.

    Args:
        comparison: From `compare`.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> comparison = kf.compare(kf.simulate("bell", noise=0.1), methods=["linear", "mle"])
    >>> kf.plots.plot_divergences(comparison).get_title()
    'Mean KL divergence'
    """
    ax = axes(ax, _WIDE)
    rows = [row for row in comparison if row.kl is not None][::-1]
    ax.bar_label(
        ax.barh([row.method for row in rows], [row.kl or 0 for row in rows], color=BLUE),
        fmt="%.2g",
        fontsize=8,
        padding=2,
    )
    ax.set(title="Mean KL divergence", xlabel="nats")
    ax.margins(x=0.15)
    return saved(ax, path, overwrite)


@takes(StateFit, ProcessFit, UnitaryFit)
def plot_history(
    fit: StateFit | ProcessFit | UnitaryFit,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    overwrite: bool = False,
) -> Axes:
    """The loss against the step; for a unitary, also the infidelity on the training and held-out pairs.

    Args:
        fit: Of a trained model, or of a unitary.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> fit = kf.fit_unitary(kf.simulate_pairs("h"))
    >>> kf.plots.plot_history(fit).get_title()
    'Training'
    """
    history = fit.history
    if history is None:
        raise DataError("this fit was not trained, so it has no history")
    ax = axes(ax, _WIDE)
    steps = history[:, 0]
    if isinstance(fit, UnitaryFit):
        curves = [
            ("loss", history[:, 1], BLUE, "o-"),
            ("1 - fidelity, training pairs", 1 - history[:, 2], ORANGE, "--"),
            ("1 - fidelity, held-out pairs", 1 - history[:, 3], GREEN, "x:"),
        ]
        for label, values, colour, style in curves:
            if not np.isnan(values).all():
                ax.semilogy(steps, values.clip(min=1e-16), style, color=colour, label=label, markersize=4)
        ax.legend(fontsize=8)
    else:
        ax.plot(steps, (history[:, 1] - history[:, 1].min()) * fit.data.total, "o-", color=BLUE, markersize=3)
        ax.set_yscale("symlog", linthresh=1)
        ax.set(ylabel="nats above the least loss", ylim=(-0.2, None))
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="step", title="Training" if isinstance(fit, UnitaryFit) else f"Training of {fit.method.name}")
    return saved(ax, path, overwrite)


def heat_map(ax: Axes, values: Array, limit: float, label: Callable[[int], str]) -> None:
    image = ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=0.85)
    if len(values) > _LABELLED:  # the frame would hide the corners, where a GHZ state lives
        ends = (-0.5 - 0.02 * len(values), 1.02 * len(values) - 0.5)
        ax.set(xlim=ends, ylim=ends[::-1])
    ticks: Sequence[int] = range(0, len(values), 1 if len(values) <= _LABELLED else len(values) // 8)
    labels = [label(tick) for tick in ticks]
    ax.set_xticks(ticks, labels, rotation=90 * (len(values) > 8), fontsize=8)
    ax.set_yticks(ticks, labels, fontsize=8)
    if len(values) <= _ANNOTATED:
        for (i, j), value in np.ndenumerate(values):
            ax.text(
                j, i, f"{value:z.3f}", ha="center", va="center", color="white" if abs(value) > 0.6 * limit else "black"
            )


def plots_of(fit: StateFit | ProcessFit | UnitaryFit) -> list[Axes]:
    """Those that a report shows."""
    drawn = []
    if isinstance(fit, UnitaryFit) or fit.has_matrix:
        drawn += [plot_matrix(fit, part=part) for part in ("real", "imag")]
    if not isinstance(fit, UnitaryFit) and fit.has_matrix:
        drawn += [plot_eigenvalues(fit), *([plot_residuals(fit)] if fit.inference.intervals else [])]
    if isinstance(fit, ProcessFit) and fit.data.qubits and fit.is_square:
        drawn.append(plot_pauli_transfer(fit))
    if isinstance(fit, StateFit) and fit.data.qubits == 2 and fit.is_determined:
        drawn.append(plot_chsh(fit))
    if isinstance(fit, StateFit) and not fit.is_dense:
        drawn += [plot_local_check(fit)] if fit.goodness_of_fit().p_value is not None else []
        drawn += [plot_correlations(fit)] if fit.is_determined else []
        drawn += [plot_lattice(fit)] if fit.is_determined and fit.method.options.get("layout") else []
    return drawn if fit.history is None else [*drawn, plot_history(fit)]
