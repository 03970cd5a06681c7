"""What the commands share: options, error reporting and the progress bar."""

import json
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, cast

import typer

from ketfit.cli.figures import draw
from ketfit.cli.outputs import Outputs
from ketfit.errors import ConvergenceWarning, DataError, expected, in_command, printable
from ketfit.files.text import json_line
from ketfit.report.page import write_report
from ketfit.report.paper import write_paper
from ketfit.report.views import view
from ketfit.training.trainer import Progress
from ketfit.verbs.loading import Saved

NOT_CONVERGED = 1
BAD_INPUT = 2
_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 5.0

TargetOption = Annotated[
    str | None,
    typer.Option("--target", "-t", help="A name (bell, psi-minus, ghz, w, ...), a ket label (HDR) or a file."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
OutOption = Annotated[str | None, typer.Option("--out", "-o", metavar="FIT.npz", help="Save the fit.")]
ReportOption = Annotated[str | None, typer.Option(metavar="PAGE.html", help="Write a self-contained report.")]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Let outputs replace any file but an input or a checkpoint.")
]
AngleErrorOption = Annotated[float, typer.Option(help="How far each polariser setting may be off, in degrees.")]
IntervalsOption = Annotated[bool, typer.Option(help="Work out intervals, bias and the goodness of fit.")]
StepsOption = Annotated[int, typer.Option(help="Give up after this many steps.")]
GapOption = Annotated[float | None, typer.Option(help="The gap to certify, in nats.")]
DeviceOption = Annotated[str, typer.Option(metavar="cpu|gpu", help="Where the fit runs; gpu needs JAX's GPU build.")]
DimsOption = Annotated[str | None, typer.Option(metavar="3,3", help="For qudits: how many levels each has.")]
SeedOption = Annotated[int, typer.Option(help="The seed of everything random.")]
LossyOption = Annotated[bool, typer.Option("--lossy", help="Let the channel lose particles.")]
UpToZOption = Annotated[bool, typer.Option("--up-to-z", help="Allow a Z rotation on each qubit in the fidelity.")]


def finish(remarks: Iterable[str], converged: bool) -> int:
    """Print the warnings, and give the exit status."""
    for text in remarks:
        typer.echo(f"warning: {printable(text)}", err=True)
    return 0 if converged else NOT_CONVERGED


def deliver(fit: Saved, target: str | None, as_json: bool, outputs: Outputs, up_to_z: bool = False) -> int:
    """Save and print a fit, and give the exit status."""
    if outputs.fit is not None:
        fit.save(outputs.fit, overwrite=outputs.overwrite)
    shown = view(fit, target, up_to_z)
    typer.echo(json_line(shown.record()) if as_json else shown.summary(with_warnings=False))
    if outputs.report is not None:
        write_report(fit, outputs.report, target, up_to_z=up_to_z, overwrite=outputs.overwrite)
    status = finish(shown.remarks(), fit.converged)
    if outputs.paper is not None:
        write_paper(cast(Any, fit), outputs.paper, target, up_to_z=up_to_z, overwrite=outputs.overwrite)
    for kind, path in outputs.figures:
        draw(fit, kind, path, target, outputs.overwrite)
    return status


@contextmanager
def clean_errors() -> Iterator[None]:
    """Bad input ends the command with a message and status 2. Fits print their own warnings."""
    before = in_command.set(True)
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            yield
    except (DataError, MemoryError) as error:
        typer.echo(f"error: {error if isinstance(error, DataError) else 'out of memory'}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    finally:
        in_command.reset(before)


def split_word(word: str) -> tuple[str, str]:
    name, equals, text = word.partition("=")
    if not equals:
        raise expected("an option as NAME=VALUE", word)
    return name.strip().replace("-", "_"), text


def named_values(words: Iterable[str]) -> dict[str, object]:
    """NAME=VALUE words, with numbers, true and false converted."""
    found: dict[str, object] = {}
    for name, text in map(split_word, words):
        if name in found:
            raise DataError(f"{name} is given twice")
        try:
            found[name] = json.loads(text.lower())
        except ValueError, RecursionError:
            found[name] = text
    return found


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    """Silent for a quick job; then a bar on a terminal, or a line now and then in a log."""
    next_time = time.monotonic() + _QUIET_SECONDS
    bar = None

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
