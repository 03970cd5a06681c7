"""`ketfit state`, `show` and `demo`."""

import os
from dataclasses import fields
from functools import partial
from importlib.resources import as_file, files
from typing import Annotated

import typer

from ketfit.cli import sweep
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
)
from ketfit.cli.figures import FigureOption, PaperOption, named_figures
from ketfit.cli.outputs import Outputs
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.cli.workers import Workers
from ketfit.data.counts import Counts
from ketfit.errors import DataError, located
from ketfit.estimators.methods import METHODS, default_method, method_named
from ketfit.targets.states import loaded_target, target_for
from ketfit.verbs.designs.design import Design
from ketfit.verbs.fitting import fit_state
from ketfit.verbs.loading import load
from ketfit.verbs.reading import read

_METHOD = f"One of {', '.join(METHODS)}. By default mle; above 10 qubits, purified-mps or low-rank."
_TOLERANCE = (
    "In nats of log-likelihood: how near its maximum mle must be, or the least gain that keeps a model training."
)
_STEPS = "Give up after this many steps; for a model that trains in stages, in each stage."
_CHECKPOINT = "Save a model's training in this file as it goes, and resume from it."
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
    figure: FigureOption = None,
    paper: PaperOption = None,
    device: DeviceOption = "cpu",
    qubits: sweep.QubitsOption = None,
    by: sweep.ByOption = None,
    table: sweep.TableOption = None,
    plot: sweep.PlotOption = None,
    resume: sweep.ResumeOption = None,
    workers: sweep.WorkersOption = None,
    scheduler: sweep.SchedulerOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Fit a state to counts, or to each of many files.

    Many files, --qubits pairs or --by give one table of results.
    """
    with clean_errors(), Workers(workers, scheduler) as running:
        given = {"tolerance": tolerance, "max_iterations": max_iterations, "checkpoint": checkpoint}
        options = {name: value for name, value in (given | named_values(option or [])).items() if value is not None}
        named = None if method is None else method_named(method, options)
        outputs = Outputs(
            fit=out,
            report=report,
            table=table,
            plot=plot,
            checkpoint=checkpoint,
            paper=paper,
            figures=named_figures(figure),
            overwrite=overwrite,
        )
        many = sweep.Many(qubits, by, resume, workers, scheduler)
        datasets, is_sweep = many.gathered(running, paths, reader, outputs, target, angle_error, process=False)
        _check_target(target, [each.data for each in datasets if isinstance(each.data, Counts)])
        fitting = sweep.Fitting(lambda data: named or default_method(data, options), device, seed, intervals)
        raise typer.Exit(many.delivered(running, datasets, is_sweep, fitting, target, up_to_z, as_json, outputs))


def _check_target(target: str | None, datasets: list[Counts]) -> None:
    """A target that suits none of the data should not cost a long fit."""
    state = loaded_target(target)
    with located(target if os.path.exists(str(target)) else None):
        sweep.require_for_any(partial(target_for, target=state), datasets if state is not None else [])


def show(
    path: Annotated[str, typer.Argument(metavar="FIT.npz", help="A fit saved with --out.")],
    target: TargetOption = None,
    up_to_z: UpToZOption = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
    figure: FigureOption = None,
    paper: PaperOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Print a saved fit."""
    with clean_errors():
        outputs = Outputs(report=report, paper=paper, figures=named_figures(figure), overwrite=overwrite)
        outputs.check([path, target])
        saved = load(path)
        if isinstance(saved, Design):
            raise DataError(f"expected a fit, got a design of {saved}", path)
        raise typer.Exit(deliver(saved, target, as_json, outputs, up_to_z))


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
