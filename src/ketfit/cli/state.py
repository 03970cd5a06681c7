"""`ketfit state`, `show` and `demo`."""

import os
from dataclasses import fields, replace
from functools import partial
from importlib.resources import as_file, files
from pathlib import Path
from typing import Annotated

import typer

from ketfit.cli.common import (
    AngleErrorOption,
    DeviceOption,
    IntervalsOption,
    JsonOption,
    OutOption,
    OverwriteOption,
    ReportOption,
    SeedOption,
    TargetOption,
    UpToZOption,
    clean_errors,
    deliver,
    named_values,
    progress_on_stderr,
)
from ketfit.cli.outputs import Outputs
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.cli.sweep import deliver_sweep, executor_for
from ketfit.data.counts import Counts
from ketfit.errors import DataError, located, option_name, printable
from ketfit.estimators.base import Method
from ketfit.estimators.methods import METHODS, default_method, method_named
from ketfit.files.outputs import TABLE
from ketfit.results.sweep_table import table_format
from ketfit.targets.states import loaded_target, target_for
from ketfit.verbs.fitting import fit_state
from ketfit.verbs.gathering import gathered
from ketfit.verbs.loading import load
from ketfit.verbs.many import fit_gathered
from ketfit.verbs.reading import read, read_all

_METHOD = f"One of {', '.join(METHODS)}. By default mle; above 10 qubits, purified-mps or low-rank."
_TOLERANCE = (
    "In nats of log-likelihood: how near its maximum mle must be, or the least gain that keeps a model training."
)
_STEPS = "Give up after this many steps; for a model that trains in stages, in each stage."
_CHECKPOINT = "Save a model's training in this file as it goes, and resume from it."
_QUBITS = "Fit these qubits alone; may be repeated."
_WITH_OWN_FLAGS = ("tolerance", "max_iterations", "checkpoint")
_OTHER_OPTIONS = {
    name: [each.name for each in fields(method) if each.name not in _WITH_OWN_FLAGS] for name, method in METHODS.items()
}
_OPTIONS = "Another option of the method; may be repeated. " + " ".join(
    f"{name}: {', '.join(own)}." for name, own in _OTHER_OPTIONS.items() if own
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
    tolerance: Annotated[float | None, typer.Option(help=_TOLERANCE)] = None,
    max_iterations: Annotated[int | None, typer.Option(help=_STEPS)] = None,
    option: Annotated[list[str] | None, typer.Option("--option", "-O", metavar="NAME=VALUE", help=_OPTIONS)] = None,
    checkpoint: Annotated[str | None, typer.Option(metavar="FILE", help=_CHECKPOINT)] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    out: OutOption = None,
    report: ReportOption = None,
    device: DeviceOption = "cpu",
    qubits: Annotated[list[str] | None, typer.Option(metavar="pairs|singles|0,1", help=_QUBITS)] = None,
    by: Annotated[str | None, typer.Option(metavar="HEADING", help="One fit for each value in this column.")] = None,
    table: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Write one table, .csv or .jsonl.")] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="Draw the sweep: .png, .svg or .pdf.")] = None,
    resume: Annotated[str | None, typer.Option(metavar="FOLDER", help="Keep finished fits, and reuse them.")] = None,
    workers: Annotated[int | None, typer.Option(help="Use so many processes.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Fit a state to counts, or to each of many files.

    Many files, --qubits pairs or --by give one table of results.
    """
    with clean_errors():
        given = {"tolerance": tolerance, "max_iterations": max_iterations, "checkpoint": checkpoint}
        options = {name: value for name, value in (given | named_values(option or [])).items() if value is not None}
        named = None if method is None else method_named(method, options)
        if table is not None:
            table_format(table)
        if table is not None and os.path.isfile(table) and TABLE.holds(Path(table)):
            # A pattern such as *.csv also finds the table of an earlier run.
            paths = [path for path in paths if os.path.realpath(path) != os.path.realpath(table)] or paths
        groups = qubits[0] if qubits and len(qubits) == 1 else qubits or None
        for_many: dict[str, object] = {
            "--by": by,
            "--table": table,
            "--plot": plot,
            "--resume": resume,
            "--workers": workers,
        }
        for_many |= {"--scheduler": scheduler, "several files": paths[1:] or None}
        for_many["several groups of qubits"] = (isinstance(groups, list) or groups in ("pairs", "singles")) or None
        sweeping = [name for name, value in for_many.items() if value is not None]
        outputs = Outputs(fit=out, report=report, table=table, plot=plot, checkpoint=checkpoint, overwrite=overwrite)
        outputs.check([*paths, target, *reader.files])
        _refuse_single_outputs(outputs, sweeping)
        datasets = list(gathered(paths, partial(read_all, by=by, **reader.options), groups, angle_error, process=False))
        if len(datasets) > 1 and not sweeping:
            sweeping = [f"several experiments in one file (choose one with {option_name('child')})"]
            _refuse_single_outputs(outputs, sweeping)

        def method_for(data: Counts) -> Method:
            return named or default_method(data, options)

        if not sweeping:
            with located(paths[0]), progress_on_stderr() as progress:
                data = datasets[0].data
                if isinstance(data, DataError):
                    raise data
                _check_target(target, [data])
                fit = fit_state(data, method_for(data), device=device, seed=seed, progress=progress)
            raise typer.Exit(deliver(replace(fit, statistics=intervals), target, as_json, outputs, up_to_z))
        _check_target(target, [each.data for each in datasets if isinstance(each.data, Counts)])
        with executor_for(workers, scheduler) as executor, progress_on_stderr() as progress:
            sweep = fit_gathered(datasets, method_for, executor, resume, device, seed, progress)
            records = (sweep if intervals else sweep.without_statistics()).records(
                target, up_to_z=up_to_z, executor=executor
            )
        reused = sum(entry.reused for entry in sweep.entries)
        if reused:
            typer.echo(printable(f"Took {reused:,} of {len(sweep):,} fits from {resume}"), err=True)
        raise typer.Exit(deliver_sweep(records, as_json, outputs))


def _refuse_single_outputs(outputs: Outputs, sweeping: list[str]) -> None:
    if sweeping and (outputs.fit or outputs.report or outputs.checkpoint):
        raise DataError(
            f"--out, --report and --checkpoint hold one fit, so they do not go with {sweeping[0]}. A sweep saves "
            "each fit with --resume FOLDER, and the table's column `saved` names its file for `ketfit show`"
        )


def _check_target(target: str | None, datasets: list[Counts]) -> None:
    """A target that suits none of the data should not cost a long fit."""
    state = loaded_target(target)
    errors = []
    for data in datasets if state is not None else ():
        try:
            target_for(data, state)
            return
        except DataError as error:
            errors.append(error)
    if errors:
        with located(target if os.path.exists(str(target)) else None):
            raise errors[0]


def show(
    path: Annotated[str, typer.Argument(metavar="FIT.npz", help="A fit saved with --out.")],
    target: TargetOption = None,
    up_to_z: UpToZOption = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Print a saved fit."""
    with clean_errors():
        outputs = Outputs(report=report, overwrite=overwrite)
        outputs.check([path, target])
        raise typer.Exit(deliver(load(path), target, as_json, outputs, up_to_z))


def demo(as_json: JsonOption = False, report: ReportOption = None, overwrite: OverwriteOption = False) -> None:
    """Fit a bundled example: two photons, measured in 2001."""
    typer.echo(
        "Two entangled photons, from James, Kwiat, Munro and White, Phys. Rev. A 64, 052312 (2001).\n"
        "For your own counts: ketfit state FILE --target bell\n",
        err=as_json,
    )
    with clean_errors(), as_file(files("ketfit") / "examples" / "james2001.csv") as path:
        outputs = Outputs(report=report, overwrite=overwrite)
        outputs.check([])
        raise typer.Exit(deliver(fit_state(read(path, handedness="minus")), "bell", as_json, outputs))
