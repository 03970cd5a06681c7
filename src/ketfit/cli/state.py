"""`ketfit state`, `show` and `demo`."""

from dataclasses import fields, replace
from importlib.resources import as_file, files
from typing import Annotated

import typer

from ketfit.cli.common import (
    BAD_INPUT,
    AngleErrorOption,
    IntervalsOption,
    JsonOption,
    OutOption,
    ReportOption,
    SeedOption,
    TargetOption,
    UpToZOption,
    check_outputs,
    clean_errors,
    complain,
    deliver,
    named_values,
    progress_on_stderr,
)
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.errors import DataError, located
from ketfit.estimators.methods import METHODS, default_method, method_named
from ketfit.formats.reading import read
from ketfit.formats.targets import resolve_target
from ketfit.verbs.fitting import checked_data, fit_state, load

_METHOD = f"One of {', '.join(METHODS)}. By default mle, and purified-mps above 10 qubits."
_OPTIONS = "Another option of the method; may be repeated. " + " ".join(
    f"{name}: {', '.join(own)}."
    for name, method in METHODS.items()
    if (own := [each.name for each in fields(method) if each.name not in ("tolerance", "max_iterations", "checkpoint")])
)


@with_reader_options
def state(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Counts, in any supported format.")],
    method: Annotated[str | None, typer.Option("--method", "-m", help=_METHOD)] = None,
    target: TargetOption = None,
    up_to_z: UpToZOption = False,
    reader: Reader = DEFAULT_READER,
    angle_error: AngleErrorOption = 0.0,
    intervals: IntervalsOption = True,
    tolerance: Annotated[float | None, typer.Option(help="In nats: mle's gap, or a model's last gain.")] = None,
    max_iterations: Annotated[int | None, typer.Option(help="Give up after this many steps.")] = None,
    option: Annotated[list[str] | None, typer.Option("--option", "-O", metavar="NAME=VALUE", help=_OPTIONS)] = None,
    checkpoint: Annotated[str | None, typer.Option(metavar="FILE", help="Keep training here, and resume.")] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    out: OutOption = None,
    report: ReportOption = None,
) -> None:
    """Fit a density matrix to each file of counts."""
    status = 0
    with clean_errors():
        given = {"tolerance": tolerance, "max_iterations": max_iterations, "checkpoint": checkpoint}
        options = {name: value for name, value in (given | named_values(option or [])).items() if value is not None}
        named = None if method is None else method_named(method, options)
        if (out or report or checkpoint) and len(paths) > 1:
            raise DataError("--out, --report and --checkpoint hold one fit, so they take one file of counts")
        check_outputs([out, report, checkpoint], [*paths, target, *reader.files])
        for number, path in enumerate(paths):
            try:
                with located(path), progress_on_stderr() as progress:
                    data = checked_data(reader(path))
                    if target is not None:
                        resolve_target(target, data.dims)  # a wrong target should not cost a long fit
                    chosen = named or method_named(default_method(data), options)
                    fit = fit_state(data, chosen, angle_error=angle_error, seed=seed, progress=progress)
                if number and not as_json:
                    typer.echo()
                status = max(status, deliver(replace(fit, statistics=intervals), target, as_json, out, report, up_to_z))
            except DataError as error:
                complain(error)
                status = BAD_INPUT
    raise typer.Exit(status)


def show(
    path: Annotated[str, typer.Argument(metavar="FIT.npz", help="A fit saved with --out.")],
    target: TargetOption = None,
    up_to_z: UpToZOption = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Print a saved fit."""
    with clean_errors():
        check_outputs([report], [path, target])
        raise typer.Exit(deliver(load(path), target, as_json, None, report, up_to_z))


def demo(as_json: JsonOption = False, report: ReportOption = None) -> None:
    """Fit a bundled example: two photons, measured in 2001."""
    typer.echo(
        "Two entangled photons, from James, Kwiat, Munro and White, Phys. Rev. A 64, 052312 (2001).\n"
        "For your own counts: ketfit state FILE --target bell\n",
        err=as_json,
    )
    with clean_errors(), as_file(files("ketfit") / "examples" / "james2001.csv") as path:
        raise typer.Exit(deliver(fit_state(read(path, handedness="minus")), "bell", as_json, report=report))
