"""What the commands share: options, error reporting and the progress bar."""

import json
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer

from ketfit.errors import ConvergenceWarning, DataError, expected, printable
from ketfit.formats.files import FIT, PAGE, require_writable
from ketfit.report.common import json_line
from ketfit.report.page import write_report
from ketfit.report.views import view
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.training.trainer import Progress

NOT_CONVERGED, BAD_INPUT = 1, 2
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1.0, 5.0

TargetOption = Annotated[
    str | None,
    typer.Option("--target", "-t", help="A name (bell, psi-minus, ghz, w, ...), a ket label (HDR) or a file."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
OutOption = Annotated[str | None, typer.Option("--out", "-o", metavar="FIT.npz", help="Save the fit.")]
ReportOption = Annotated[str | None, typer.Option(metavar="PAGE.html", help="Write a self-contained report.")]
AngleErrorOption = Annotated[float, typer.Option(help="How far each polariser setting may be off, in degrees.")]
IntervalsOption = Annotated[bool, typer.Option(help="Work out intervals, bias and the goodness of fit.")]
StepsOption = Annotated[int, typer.Option(help="Give up after this many steps.")]
DeviceOption = Annotated[str, typer.Option(metavar="cpu|gpu", help="Where the fit runs; gpu needs JAX's GPU build.")]
SeedOption = Annotated[int, typer.Option(help="The seed of everything random.")]
UpToZOption = Annotated[bool, typer.Option("--up-to-z", help="Allow a Z rotation on each qubit in the fidelity.")]


def finish(remarks: Iterable[str], converged: bool) -> int:
    """Print the warnings, and give the exit status."""
    for text in remarks:
        typer.echo(f"warning: {printable(text)}", err=True)
    return 0 if converged else NOT_CONVERGED


def deliver(
    fit: StateFit | ProcessFit | UnitaryFit,
    target: str | None,
    as_json: bool,
    out: str | None = None,
    report: str | None = None,
    up_to_z: bool = False,
) -> int:
    """Save and print a fit, and give the exit status."""
    if out is not None:
        fit.save(out)
    shown = view(fit, target, up_to_z)
    typer.echo(json_line(shown.record()) if as_json else shown.summary(with_warnings=False))
    if report is not None:
        write_report(fit, report, target, up_to_z=up_to_z)
    return finish(shown.remarks(), fit.converged)


@contextmanager
def clean_errors() -> Iterator[None]:
    """Bad input ends the command with a message and status 2. Fits print their own warnings."""
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            yield
    except (DataError, MemoryError) as error:
        typer.echo(f"error: {error if isinstance(error, DataError) else 'out of memory'}", err=True)
        raise typer.Exit(BAD_INPUT) from None


def named_values(pairs: Iterable[str], as_text: bool = False) -> dict[str, object]:
    """NAME=VALUE words, with numbers, true and false converted."""
    found: dict[str, object] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise expected("an option as NAME=VALUE", pair)
        try:
            found[name.replace("-", "_")] = text if as_text else json.loads(text.lower())
        except (ValueError, RecursionError):
            found[name.replace("-", "_")] = text
    return found


def check_outputs(
    inputs: Iterable[str | None], *others: str | None, out: str | None = None, report: str | None = None
) -> None:
    """Refuse, before any work, an output that cannot be written, or would replace an input or another kind of file."""
    read = [path for path in inputs if path and os.path.exists(path)]
    kinds = [(out, FIT), (report, PAGE), *((path, None) for path in others)]
    written = [path for path, _ in kinds if path is not None]
    if len(set(map(os.path.realpath, written))) < len(written):
        raise DataError("two outputs have the same name")
    for path, kind in kinds:
        if path is not None:
            if os.path.exists(path) and any(os.path.samefile(path, source) for source in read):
                raise DataError("this is an input, and writing to it would destroy it; choose another name", path)
            require_writable(path, kind)


def check_plot(path: str | None) -> None:
    if path is not None:
        from ketfit.report.canvas import figure_format

        figure_format(path)


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    """Silent for a quick job; then a bar on a terminal, or a line now and then in a log."""
    next_time, bar = time.monotonic() + _QUIET_SECONDS, None

    def update(done: float, text: str) -> None:
        nonlocal next_time, bar
        if time.monotonic() < next_time:
            return
        if not sys.stderr.isatty():
            next_time = time.monotonic() + _SECONDS_BETWEEN_LINES
            typer.echo(f"fitting: {done:.0%}, {printable(text)}", err=True)
            return
        if bar is None:
            from rich import console, progress

            columns = (
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", markup=False),
            )
            bar = stack.enter_context(progress.Progress(*columns, console=console.Console(stderr=True), transient=True))
            bar.add_task("", total=1)
        bar.update(bar.task_ids[0], completed=min(done, 0.999), description=printable(text))

    with ExitStack() as stack:
        yield update
