"""`ketfit state`, `show` and `demo`."""

from dataclasses import fields, replace
from importlib.resources import as_file, files
from typing import Annotated

import typer

from ketfit.cli.common import (
    AngleErrorOption,
    DeviceOption,
    IntervalsOption,
    JsonOption,
    OutOption,
    ReportOption,
    SeedOption,
    TargetOption,
    UpToZOption,
    check_outputs,
    clean_errors,
    deliver,
    named_values,
    progress_on_stderr,
)
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.cli.sweep import check_suffixes, deliver_sweep, executor_for, subsets
from ketfit.data.counts import Counts
from ketfit.errors import DataError, located
from ketfit.estimators.base import Method
from ketfit.estimators.methods import METHODS, default_method, method_named
from ketfit.formats.reading import read
from ketfit.formats.targets import resolve_target
from ketfit.verbs.fitting import fit_state, load, with_angle_error
from ketfit.verbs.many import fit_entries, gathered

_METHOD = f"One of {', '.join(METHODS)}. By default mle, and purified-mps above 10 qubits."
_QUBITS = "Fit these qubits alone; may be repeated."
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
    device: DeviceOption = "cpu",
    qubits: Annotated[list[str] | None, typer.Option(metavar="pairs|singles|0,1", help=_QUBITS)] = None,
    table: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Write one table, .csv or .jsonl.")] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="Draw the sweep: .png, .svg or .pdf.")] = None,
    resume: Annotated[str | None, typer.Option(metavar="FOLDER", help="Keep finished fits, and reuse them.")] = None,
    workers: Annotated[int | None, typer.Option(help="Use so many processes.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler.")] = None,
) -> None:
    """Fit a density matrix to a file of counts; or to each of many, with one table of results."""
    with clean_errors():
        given = {"tolerance": tolerance, "max_iterations": max_iterations, "checkpoint": checkpoint}
        options = {name: value for name, value in (given | named_values(option or [])).items() if value is not None}
        named = None if method is None else method_named(method, options)
        groups = subsets(qubits)
        is_many = len(paths) > 1 or (groups is not None and (isinstance(groups, str) or len(groups) > 1))
        is_sweep = is_many or any(each is not None for each in (table, plot, resume, workers, scheduler))
        if is_sweep and (out or report or checkpoint):
            raise DataError("--out, --report and --checkpoint hold one fit, so they take one file of counts, alone")
        check_outputs([out, report, checkpoint, table, plot], [*paths, target, *reader.files])
        check_suffixes(table, plot)

        def method_for(data: Counts) -> Method:
            if target is not None:
                resolve_target(target, data.dims)  # a wrong target should not cost a long fit
            return named or method_named(default_method(data), options)

        entries = list(gathered(paths, lambda path: with_angle_error(reader(path), angle_error), groups))
        if not is_sweep:
            with located(paths[0]), progress_on_stderr() as progress:
                if isinstance(data := entries[0][1], DataError):
                    raise data
                fit = fit_state(data, method_for(data), device=device, seed=seed, progress=progress)
            raise typer.Exit(deliver(replace(fit, statistics=intervals), target, as_json, out, report, up_to_z))
        with executor_for(workers, scheduler) as executor, progress_on_stderr() as progress:
            sweep = fit_entries(entries, method_for, executor, resume, device, seed, progress)
            fits = tuple(each if isinstance(each, DataError) else replace(each, statistics=intervals) for each in sweep)
            records = replace(sweep, fits=fits).records(target, up_to_z=up_to_z, executor=executor)
        raise typer.Exit(deliver_sweep(records, as_json, table, plot))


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
