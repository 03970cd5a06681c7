"""The study as text, as JSON and as figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ketfit.errors import one_of
from ketfit.files.outputs import PLOT, STUDY_TABLE, replacing, require_writable
from ketfit.files.reading import FilePath
from ketfit.files.text import csv_text
from ketfit.report import common, text
from ketfit.report.comparison import comparison_cells, comparison_record, row_record
from ketfit.results.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIGURES = {"pauli": "figure-2a", "tetrahedral": "figure-2b", "synthetic": "figure-3"}
_DIVERGENCES = "figure-4"
_TABLE = "table.csv"
_STYLES: dict[str, tuple[str, Any]] = {
    "linear": ("#CC79A7", "-"),
    "linear, Pauli-4": ("#7B3294", (0, (4, 4))),
    "rbm-povm": ("#009E73", "-"),
    "mle": ("#0072B2", "-"),
    "rbm-positive": ("#D55E00", "-."),
    "rbm-complex": ("#6B4226", ":"),
    "rbm-purified": ("#E69F00", "--"),
}


def study_summary(study: Study) -> str:
    blocks = []
    for name, panel in study.panels.items():
        heading = f"{_title(study, name)}: {panel.comparison.data}"
        verdicts = [(title, each.text) for title, each in panel.comparison.assumptions.items()]
        blocks.append(f"{heading}\n{text.table(comparison_cells(panel.comparison.rows))}\n{text.fields(verdicts)}")
    bell = study.bell
    if bell is not None:
        best = int(np.abs(bell.s).argmax())
        error = "" if bell.error is None else f" ± {bell.error[best]:.4f} (shot noise)"
        blocks.append(
            f"Direct Bell measurement{', simulated' * study.simulated}: S = {bell.s[best]:.4f}{error} at "
            f"θ = {np.degrees(bell.theta[best]):.1f}°, the largest |S| of {len(bell.s)} angles"
        )
    return "\n\n".join(blocks)


def study_record(study: Study) -> dict[str, Any]:
    panels = {
        name: {
            **comparison_record(panel.comparison),
            "curves": {method: curve.tolist() for method, curve in panel.curves.items()},
            "bands": {method: band.tolist() for method, band in panel.bands.items()},
            "four_outcome": panel.four_outcome,
        }
        for name, panel in study.panels.items()
    }
    bell = study.bell and {name: None if x is None else x.tolist() for name, x in study.bell._asdict().items()}
    return {"simulated": study.simulated, "thetas": study.thetas.tolist(), "panels": panels, "bell": bell}


@common.takes(Study)
def save_study(study: Study, folder: FilePath, suffix: str = "png", *, overwrite: bool = False) -> list[Path]:
    """Write the figures and table.csv into an existing `folder`, and give their paths.

    Args:
        study: From `ketfit.study`.
        folder: Where to write them.
        suffix: "png", "svg" or "pdf".
        overwrite: Replace files other than those of an earlier study.

    >>> import ketfit as kf
    >>> found = kf.study(tetrahedral=kf.simulate("bell", povm="tetrahedral", noise=0.1), resamples=0)
    >>> [path.name for path in kf.plots.save_study(found, ".", "svg")]
    ['figure-2b.svg', 'table.csv']
    """
    check_study_folder(folder, suffix, overwrite)
    paths = [Path(folder, f"{_FIGURES[name]}.{suffix}") for name in study.panels]
    for name, path in zip(study.panels, paths, strict=True):
        plot_predictions(study, panel=name, path=path, overwrite=overwrite)
    if "pauli" in study.panels:
        paths.append(Path(folder, f"{_DIVERGENCES}.{suffix}"))
        _plot_divergences(study, paths[-1], overwrite)
    rows = [
        {"data": name, "simulated": study.simulated or name == "synthetic", **row_record(row)}
        for name, panel in study.panels.items()
        for row in panel.comparison
    ]
    table = Path(folder, _TABLE)
    with replacing(table, STUDY_TABLE, overwrite) as file:
        file.write(csv_text({name: [row[name] for row in rows] for name in rows[0]}).encode())
    return [*paths, table]


def check_study_folder(folder: FilePath, suffix: str, overwrite: bool) -> None:
    """Refuse a folder in which a study would destroy something."""
    require_writable(Path(folder, _TABLE), STUDY_TABLE, overwrite)
    for name in (*_FIGURES.values(), _DIVERGENCES):
        require_writable(Path(folder, f"{name}.{suffix}"), PLOT, overwrite)


@common.takes(Study)
def plot_predictions(
    study: Study,
    ax: "Axes | None" = None,  # noqa: UP037 (unquoted, `inspect.signature` would look for the name)
    *,
    panel: str = "pauli",
    path: FilePath | None = None,
    overwrite: bool = False,
) -> "Axes":  # noqa: UP037
    """S(θ) as each estimator predicts it, with bands of one standard deviation, and the direct measurements.

    Args:
        study: From `ketfit.study`.
        ax: The Matplotlib axis to draw on; by default that of a new figure. It is returned.
        panel: "pauli", "tetrahedral" or "synthetic".
        path: Also save the figure there, as .png, .svg or .pdf.
        overwrite: Replace a file other than an earlier plot.

    >>> import ketfit as kf
    >>> found = kf.study(tetrahedral=kf.simulate("bell", povm="tetrahedral", noise=0.1), resamples=0)
    >>> kf.plots.plot_predictions(found, panel="tetrahedral").get_title()
    'Tetrahedral POVM'
    """
    from ketfit.report.canvas import axes, chsh_frame, saved

    ax = axes(ax, (7.5, 5))
    degrees = np.degrees(study.thetas)
    shown = study.panels[one_of("panel", panel, list(study.panels))]
    inset = ax.inset_axes((0.15, 0.21, 0.29, 0.36))
    for each in (ax, inset):
        chsh_frame(each)
        for method, curve in shown.curves.items():
            colour, dashes = _STYLES[method]
            each.plot(degrees, curve, linestyle=dashes, color=colour, label=method, linewidth=1.4)
            band = shown.bands.get(method)
            if band is not None:
                each.fill_between(degrees, curve - band, curve + band, color=colour, alpha=0.2, linewidth=0)
        if study.bell is not None and panel != "synthetic":
            theta, value, error = study.bell
            each.errorbar(np.degrees(theta), value, error, fmt="o", color="black", markersize=3.5, label="direct")
    near = np.array([curve[(degrees >= 35) & (degrees <= 55)] for curve in shown.curves.values()])
    inset.set(xlim=(33, 57), ylim=(near.min() - 0.03, near.max() + 0.08), xlabel="", ylabel="", xticks=(35, 45, 55))
    inset.tick_params(labelsize=8)
    ax.set_title(_title(study, panel))
    ax.legend(loc="upper right", fontsize=8, framealpha=1)
    return saved(ax, path, overwrite)


def _plot_divergences(study: Study, path: FilePath, overwrite: bool) -> None:
    from ketfit.report import canvas, plots

    ax = plots.plot_divergences(study.panels["pauli"].comparison)
    ax.set(title=_title(study, "pauli"), xlabel="mean KL divergence (nats)")
    canvas.saved(ax, path, overwrite)


def _title(study: Study, panel: str) -> str:
    return study.panels[panel].title + (" (simulated data)" if study.simulated or panel == "synthetic" else "")
