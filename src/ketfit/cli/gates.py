"""`ketfit process` and `ketfit unitary`."""

from contextlib import suppress
from typing import Annotated

import typer

from ketfit.cli import common, sweep
from ketfit.cli.figures import FigureOption, PaperOption, named_figures
from ketfit.cli.outputs import Outputs
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.cli.workers import Workers
from ketfit.data.counts import Counts
from ketfit.errors import located
from ketfit.estimators.methods import CHANNEL_METHODS
from ketfit.quantum.channel_forms import UnstatedForm
from ketfit.quantum.space import Space
from ketfit.targets.gates import gate_file, is_on_lowest_levels, resolve_gate
from ketfit.verbs.gates import channel_method, fit_unitary
from ketfit.verbs.reading import read_pairs

GateOption = Annotated[
    str | None,
    typer.Option("--target", "-t", help="A name (h, cnot, rx(0.7), ...), names with commas, a file, or FORM:FILE."),
]


@with_reader_options
def process(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Counts with a column of inputs.")],
    method: Annotated[
        str, typer.Option("--method", "-m", metavar="|".join(CHANNEL_METHODS), help="The estimator.")
    ] = "mle",
    target: GateOption = None,
    up_to_z: common.UpToZOption = False,
    rank: Annotated[int | None, typer.Option(help="At most so many Kraus operators; 1 learns a unitary.")] = None,
    lossy: common.LossyOption = False,
    reader: Reader = DEFAULT_READER,
    angle_error: common.AngleErrorOption = 0.0,
    intervals: common.IntervalsOption = True,
    tolerance: common.GapOption = None,
    max_iterations: Annotated[int | None, typer.Option(help="Give up after this many steps.")] = None,
    device: common.DeviceOption = "cpu",
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
    out: common.OutOption = None,
    report: common.ReportOption = None,
    figure: FigureOption = None,
    paper: PaperOption = None,
    qubits: sweep.QubitsOption = None,
    by: sweep.ByOption = None,
    table: sweep.TableOption = None,
    plot: sweep.PlotOption = None,
    resume: sweep.ResumeOption = None,
    workers: sweep.WorkersOption = None,
    scheduler: sweep.SchedulerOption = None,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Fit a channel to counts, or to each of many files.

    With a target, it also says where the gate's error comes from.
    """
    with common.clean_errors(), Workers(workers, scheduler) as running:
        chosen = channel_method(method, rank=rank, lossy=lossy, tolerance=tolerance, max_iterations=max_iterations)
        outputs = Outputs(
            fit=out,
            report=report,
            table=table,
            plot=plot,
            paper=paper,
            figures=named_figures(figure),
            overwrite=overwrite,
        )
        many = sweep.Many(qubits, by, resume, workers, scheduler)
        datasets, is_sweep = many.gathered(
            running, paths, reader, outputs, target and gate_file(target)[1], angle_error, process=True
        )
        readable = [each.data for each in datasets if isinstance(each.data, Counts)]
        sweep.require_for_any(lambda data: _check_gate(target, data.space), readable)
        fitting = sweep.Fitting(lambda _: chosen, device, seed, intervals)
        raise typer.Exit(many.delivered(running, datasets, is_sweep, fitting, target, up_to_z, as_json, outputs))


def unitary(
    path: Annotated[str, typer.Argument(metavar="FILE", help="An .npz file with the kets inputs and outputs.")],
    target: GateOption = None,
    parametrisation: Annotated[
        str | None, typer.Option(metavar="givens", help="Train a mesh by gradient descent.")
    ] = None,
    cost: Annotated[str, typer.Option(metavar="fidelity|real", help="real needs the kets' true phases.")] = "fidelity",
    held_out: Annotated[float, typer.Option(help="The share of the pairs to test on.")] = 0.2,
    restarts: Annotated[int | None, typer.Option(help="Random starts for gradient descent.")] = None,
    max_iterations: common.StepsOption = 10_000,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="Draw the history as .png, .svg or .pdf.")] = None,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
    out: common.OutOption = None,
    report: common.ReportOption = None,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Learn a unitary from pairs of kets."""
    with common.clean_errors():
        outputs = Outputs(fit=out, report=report, plot=plot, overwrite=overwrite)
        outputs.check([path, target and gate_file(target)[1]])
        with located(path), common.progress_on_stderr() as progress:
            pairs = read_pairs(path)
            _check_gate(target, Space((pairs.inputs.shape[1],) * 2, inputs=1), may_be_smaller=False)
            fit = fit_unitary(
                pairs,
                parametrisation=parametrisation,
                cost=cost,
                held_out=held_out,
                restarts=restarts,
                max_iterations=max_iterations,
                seed=seed,
                progress=progress,
            )
        status = common.deliver(fit, target, as_json, outputs)
        if plot is not None:
            from ketfit.report.plots import plot_history

            plot_history(fit, path=plot, overwrite=overwrite)
        raise typer.Exit(status)


def _check_gate(target: str | None, space: Space, may_be_smaller: bool = True) -> None:
    """A wrong target should not cost a long fit. Only the fit can settle the form of a bare matrix."""
    if target is not None and not (may_be_smaller and is_on_lowest_levels(target, space)):
        with suppress(UnstatedForm):
            resolve_gate(target, (space.input_size, space.output_size))
