"""A fit or a comparison as one self-contained HTML page, or as its body for a notebook."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from ketfit.data.provenance import Source
from ketfit.errors import printable
from ketfit.files.outputs import BLANK_CHECKSUM, PAGE, replacing
from ketfit.files.reading import FilePath
from ketfit.report import common
from ketfit.report.comparison import comparison_cells, comparison_notes
from ketfit.report.verdict import Verdict
from ketfit.report.views import VIEWED, view
from ketfit.results.comparison import Comparison
from ketfit.results.state_fit import StateFit
from ketfit.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.axes import Axes

REPORTABLE = (*VIEWED, Comparison)


@dataclass(frozen=True)
class _Page:
    title: str
    verdicts: Sequence[Verdict]
    warnings: Sequence[str]
    images: Sequence[tuple[str, str]]
    provenance: Sequence[tuple[str, str]]
    figures: Sequence[tuple[str, str]] = ()
    has_intervals: bool = False
    estimators: Sequence[Sequence[str]] = ()
    worst: Sequence[Sequence[str]] = ()


@common.takes(*REPORTABLE)
def write_report(
    result: Any, path: FilePath, target: Any = None, *, up_to_z: bool = False, overwrite: bool = False
) -> None:
    """Write a page with the verdict, the figures of merit, the plots and the provenance. It needs no other file.

    Args:
        result: Any fit, a `Calibration` or a `Comparison`.
        path: The HTML file to write.
        target: The state or gate to give the fidelity to.
        up_to_z: Give that fidelity after the best Z rotation on each qubit.
        overwrite: Replace a file other than an earlier report.

    >>> import ketfit as kf
    >>> kf.write_report(kf.fit_state(kf.simulate("H")), "report.html", "H")
    """
    html = _templates().get_template("page.html").render(page=_page(result, target, up_to_z), checksum=BLANK_CHECKSUM)
    with replacing(path, PAGE, overwrite) as file:
        file.write(html.encode())


def fragment(result: Any) -> str:
    return _templates().get_template("body.html").render(page=_page(result, None))


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader

    def finalize(value: object) -> object:
        return printable(value) if type(value) is str else value

    return Environment(loader=PackageLoader("ketfit.report"), autoescape=True, finalize=finalize)


def _page(result: Any, target: Any, up_to_z: bool = False) -> _Page:
    if isinstance(result, Comparison):
        return _comparison_page(result)
    shown = view(result, target, up_to_z)
    images = [_image(ax) for ax in shown.plots()]
    source = shown.sources[0] if len(shown.sources) == 1 else None
    provenance = [*shown.provenance(), *_origin(*shown.sources)]
    provenance += [("Seed", str(result.seed))] if hasattr(result, "seed") else []
    figures = list(shown.figures())
    verdict = shown.verdict()
    worst = () if shown.tested is None or shown.tested.p_value is None else shown.tested.worst
    local = isinstance(result, StateFit) and not result.is_dense
    seen, fitted = ("z.4f", "z.4f") if local else (",.10g", ",.1f")
    cells = [[row.label, f"{row.observed:{seen}}", f"{row.expected:{fitted}}", f"{row.sigma:+z.1f}"] for row in worst]
    return _Page(
        _title(shown.title, source),
        [verdict],
        [remark for remark in shown.remarks() if remark not in verdict.covers],
        images,
        provenance,
        figures,
        has_intervals=any("[" in text for _, text in figures),
        worst=cells and [[*(("String", "Measured") if local else ("Row", "Counted")), "Fitted", "Deviations"], *cells],
    )


def _comparison_page(comparison: Comparison) -> _Page:
    from ketfit.report import plots

    levels = {True: "good", None: "caution", False: "bad"}
    drawn = [plots.plot_divergences(comparison)]
    drawn += [plots.plot_chsh(comparison)] if comparison.data.qubits == 2 and not comparison.data.inputs else []
    drawn += [plots.plot_history(row.fit) for row in comparison if row.fit.history is not None]
    return _Page(
        _title("Estimators compared", comparison.data.source),
        [
            Verdict(levels[test.supported], f"{name} state. {test.text}")
            for name, test in comparison.assumptions.items()
        ],
        comparison.warnings,
        [_image(ax) for ax in drawn],
        [*common.data_fields(comparison.data), *comparison_notes(comparison), *_origin(comparison.data.source)],
        estimators=comparison_cells(comparison.rows),
    )


def _title(kind: str, source: Source | None) -> str:
    return f"{kind}: {source.name}" if source else kind


def _origin(*sources: Source | None) -> list[tuple[str, str]]:
    return [*(("SHA-256", source.sha256) for source in sources if source), ("Made by", f"ketfit {__version__}")]


def _image(ax: Axes) -> tuple[str, str]:
    figure = ax.get_figure(root=True)
    buffer = io.BytesIO()
    assert figure is not None
    figure.savefig(buffer, format="png", dpi=150)
    return ax.get_title(), base64.b64encode(buffer.getvalue()).decode()
