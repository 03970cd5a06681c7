"""What a paper quotes: a table of results, the matrix, and a paragraph of methods."""

from collections.abc import Iterator
from math import floor, log10
from pathlib import Path
from typing import Any

import numpy as np

from ketfit.errors import expected, one_of
from ketfit.files.outputs import BLANK_CHECKSUM, PAPER, PAPER_MARK, replacing
from ketfit.files.reading import FilePath
from ketfit.report.common import method_title, target_name
from ketfit.report.markup import MARKUPS, Markup
from ketfit.report.matrices import labelled_matrix
from ketfit.report.modes import titled_quantities
from ketfit.results.error_budget import is_absent
from ketfit.results.estimate import Estimate
from ketfit.results.mode_fit import ModeFit
from ketfit.results.process_fit import ProcessFit
from ketfit.results.records import Assessment, available
from ketfit.results.state_fit import StateFit
from ketfit.version import __version__

_USUAL_DECIMALS = 3  # where there is no interval
_MOST_DECIMALS = 10
_LARGEST_MATRIX = 16


def paper(fit: StateFit | ProcessFit, target: Any = None, *, form: str = "tex", up_to_z: bool = False) -> str:
    """A table of results, the matrix and a paragraph of methods, each figure rounded to its interval.

    Args:
        fit: Of a state or a process.
        target: A state or gate to give the fidelity to.
        form: "tex" for LaTeX, or "md" for Markdown.
        up_to_z: Allow a Z rotation on each qubit in the fidelity.

    >>> import ketfit as kf
    >>> print(kf.paper(kf.fit_state(kf.simulate("H", noise=0.2)), "H", form="md").splitlines()[2])
    | Quantity | Value | 95% interval |
    """
    if not isinstance(fit, StateFit | ProcessFit):
        raise expected("the fit of a state or a process", type(fit).__name__)
    markup = MARKUPS[one_of("form", form, tuple(MARKUPS))]
    shown = Assessment(fit, target, up_to_z)
    quantities = [(name, each) for name, each in _quantities(shown) if each is not None and not is_absent(each)]
    rows = [[markup.text(name), *_figures(estimate, markup)] for name, estimate in quantities]
    header = [markup.text(each) for each in ("Quantity", "Value", "95% interval")]
    source = f" of {fit.data.source.name}" if fit.data.source else ""
    results = markup.table(markup.text(f"Results of the {fit.kind} tomography{source}."), [header, *rows])
    leans_on = dict.fromkeys(assumption for _, estimate in quantities for assumption in estimate.leans_on)
    methods = markup.text(" ".join(_methods(shown, list(leans_on))))
    return "\n\n".join([results, *_matrices(fit, markup), methods]) + "\n"


def write_paper(
    fit: StateFit | ProcessFit, path: FilePath, target: Any = None, *, up_to_z: bool = False, overwrite: bool = False
) -> None:
    """Write the text of `paper` to a file.

    Args:
        fit, target, up_to_z: As in `paper`.
        path: It ends in .tex or .md.
        overwrite: Replace a file other than such a text, or one that has been edited.

    >>> import ketfit as kf
    >>> kf.write_paper(kf.fit_state(kf.simulate("bell", noise=0.1)), "results.tex", "bell")
    """
    form = paper_form(path)
    text = paper(fit, target, form=form, up_to_z=up_to_z)
    with replacing(path, PAPER, overwrite) as file:
        file.write(f"{MARKUPS[form].comment(f'{PAPER_MARK}, {BLANK_CHECKSUM}')}\n\n{text}".encode())


def paper_form(path: FilePath) -> str:
    return one_of("the suffix of a paper's text", Path(path).suffix[1:] or str(path), tuple(MARKUPS))


def _quantities(shown: Assessment) -> Iterator[tuple[str, Estimate | None]]:
    fit = shown.fit
    to_target = f"to {target_name(shown.target)}" + ", up to Z rotations" * shown.up_to_z
    if isinstance(fit, ProcessFit):
        to_target += ", given no loss" * fit.is_conditional
        yield f"Process fidelity {to_target}", shown.of_target(fit.fidelity)
        if fit.is_square:
            yield "Average gate fidelity", shown.of_target(fit.average_fidelity)
            yield "Unitarity", fit.unitarity()
        if shown.budget and fit.is_determined:
            yield "Coherent infidelity", shown.budget.coherent
            yield "Incoherent infidelity", shown.budget.incoherent
            yield "Leakage", shown.budget.leakage
            yield "Diamond distance", shown.budget.diamond_distance
        return
    yield "Shadow overlap", available(fit.shadow_overlap)
    yield f"Fidelity {to_target}", shown.of_target(fit.fidelity)
    yield "Purity", shown.of_model(fit.purity)
    if fit.is_dense:
        yield "Entropy (bits)", fit.entropy()
    if isinstance(fit, ModeFit):
        yield from titled_quantities(fit)
    if fit.data.qubits == 1:
        yield from ((f"⟨{letter}⟩", fit.expect(letter)) for letter in "XYZ")
    if fit.data.qubits == 2:
        yield "Concurrence", fit.concurrence()
        yield "CHSH value, best settings", fit.chsh_max()


def _figures(estimate: Estimate, markup: Markup) -> list[str]:
    """The ends are rounded outwards."""
    if estimate.low is None or estimate.high is None:
        value = f"{float(estimate):z.{_USUAL_DECIMALS}f}"
        return ["not determined" if estimate.value is None else markup.number(value), "none"]
    decimals = _decimals(estimate.high - estimate.low)
    scale = 10**decimals
    low, high = np.floor(round(estimate.low * scale, 6)) / scale, np.ceil(round(estimate.high * scale, 6)) / scale
    value = "not determined" if estimate.value is None else markup.number(f"{estimate.value:z.{decimals}f}")
    return [value, markup.number(f"[{low:z.{decimals}f}, {high:z.{decimals}f}]")]


def _decimals(width: float) -> int:
    """Enough for two digits of the half-width if it begins with 1 or 2, and otherwise for one."""
    return _USUAL_DECIMALS if width <= 0 else min(max(0, -floor(log10(width / 6))), _MOST_DECIMALS)


def _matrices(fit: StateFit | ProcessFit, markup: Markup) -> Iterator[str]:
    is_process = isinstance(fit, ProcessFit)
    has_form = not isinstance(fit, ProcessFit) or (fit.is_square and fit.data.qubits)
    if not has_form or not fit.is_determined or fit.data.measurement.dimension > _LARGEST_MATRIX:
        return
    name, matrix, labels = labelled_matrix(fit)
    element = fit.chi_element if isinstance(fit, ProcessFit) else fit.element
    largest = int(matrix.diagonal().real.argmax())  # its row has the largest errors
    width = max(part.interval.width for column in range(len(matrix)) for part in element(largest, column))
    decimals = _decimals(width) if np.isfinite(width) else _USUAL_DECIMALS
    errors = f" Its largest row has 95% intervals of up to ±{width / 2:.{decimals}f}." * bool(np.isfinite(width))
    for title, values in (("Real", matrix.real), ("Imaginary", matrix.imag)):
        caption = f"{title} part of the fitted {'process' if is_process else 'density'} matrix {name}.{errors}"
        rows = [
            [label, *(markup.number(f"{x:z.{decimals}f}") for x in row)]
            for label, row in zip(labels, values, strict=True)
        ]
        yield markup.table(markup.text(caption), [["", *labels], *rows])


def _methods(shown: Assessment, leans_on: list[str]) -> Iterator[str]:
    fit = shown.fit
    data = fit.data
    amount = f"{data.total:,.0f} {'simulated ' * data.simulated}counts" if data.shot_noise else "intensities"
    system = str(data.space).removeprefix("a process on ")
    subject = f"The process on {system}" if data.inputs else f"The state of {system}"
    yield f"{subject} was reconstructed from {amount} in {data.settings:,} settings,"
    yield f"with ketfit {__version__} ({method_title(fit.method.name)})."
    if data.shot_noise:
        noise = "multinomial in each setting" if data.noise.fixes_totals else "Poissonian"
        yield f"The counts were taken to be {noise}."
    if data.space.modes:
        yield f"The measurement was modelled as {data.measurement.described()}."
    if data.apparatus:
        yield f"The model of the measurement included {', '.join(data.apparatus)}."
    if not fit.converged:
        yield "The fit did not converge."
    elif fit.gap is not None and data.shot_noise:
        yield f"The fit's log-likelihood is proved to be within {max(fit.gap, 0.01):.1g} of its maximum."
    if shown.target is not None:
        yield "Fidelities are squared overlaps."
    yield from _inference(shown)
    if leans_on:
        yield f"Some intervals rely on {' and on '.join(leans_on)}."
    if not fit.is_determined:
        yield f"The data do not determine the whole {fit.kind}."


def _inference(shown: Assessment) -> Iterator[str]:
    fit = shown.fit
    if not fit.statistics:
        yield "No intervals were worked out, and values are not corrected for bias."
        return
    noise = "shot noise" if fit.data.shot_noise else "the scatter of the values"
    angles = f", and a stated error of {fit.data.setup.angle_error:g}° in each analyser" * bool(
        fit.data.setup.angle_error
    )
    if fit.inference.intervals is not None:
        yield f"Values are corrected for the bias of the fit, and their 95% intervals cover {noise}{angles}."
    else:
        yield "Intervals have a confidence of 95%, and come from the shots rather than from the model."
    goodness = shown.goodness
    if goodness.p_value is None:
        yield f"The goodness of fit was not tested: {goodness.reason}."
        return
    chance = "p < 0.001" if goodness.p_value < 0.001 else f"p = {goodness.p_value:.2g}"
    if goodness.too_low:
        yield "The counts scatter far less than shot noise would."
    elif goodness.flagged:
        widened = ", and the intervals were widened to allow for that" * (goodness.dispersion > 1)
        yield f"The counts deviate from the model by more than shot noise ({chance}){widened}."
    else:
        yield f"The counts agree with the model within shot noise ({chance})."
    if goodness.left_out:
        yield f"The values leave out the settings {', '.join(goodness.left_out)}, which contradict the rest."
