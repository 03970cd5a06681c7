"""`ketfit gate-set`, and what `plan` and `simulate` share with it."""

from typing import Annotated

import typer

from ketfit.cli import common
from ketfit.cli.outputs import Outputs
from ketfit.errors import DataError, located
from ketfit.results.gate_set_plan import GateSetPlan
from ketfit.targets.gates import gate_file
from ketfit.verbs.gate_sets import fit_gate_set, plan_gate_set
from ketfit.verbs.reading import read

GatesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--gate", metavar="NAME=GATE", help="What a gate should be, as 'Gx=rx(pi/2)' or Gx=FILE; may be repeated."
    ),
]


def gate_set(
    path: Annotated[
        str, typer.Argument(metavar="FILE", help="A data set of pyGSTi, or a table sequence,outcome,counts.")
    ],
    gates: GatesOption = None,
    positive: Annotated[bool, typer.Option(help="Keep the set completely positive, and not only its trace.")] = True,
    longest: Annotated[int | None, typer.Option(help="Leave out sequences with more gates.")] = None,
    reverse: Annotated[str | None, typer.Option(metavar="outcomes", help="Outcomes list the first qubit last.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="Draw the misfit by length.")] = None,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
    out: common.OutOption = None,
    report: common.ReportOption = None,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Fit a state, gates and a measurement together, to the counts of gate sequences."""
    with common.clean_errors():
        given = named_gates(gates)
        outputs = Outputs(fit=out, report=report, plot=plot, overwrite=overwrite)
        outputs.check([path, *files_of(gates)])
        with located(path), common.progress_on_stderr() as progress:
            data = read(path, reverse=reverse, sheet=sheet)
            fit = fit_gate_set(data, given, positive=positive, longest=longest, seed=seed, progress=progress)
        status = common.deliver(fit, None, as_json, outputs)
        if plot is not None:
            from ketfit.report.gate_set_plots import plot_lengths

            plot_lengths(fit, path=plot, overwrite=overwrite)
        raise typer.Exit(status)


def named_gates(words: list[str] | None) -> dict[str, str]:
    gates = dict(map(common.split_word, words or [], strict=True))
    if len(gates) < len(words or []):
        raise DataError("a gate is given twice")
    return gates


def files_of(words: list[str] | None) -> list[str]:
    return [gate_file(gate)[1] for gate in named_gates(words).values()]


def planned(names: str, gates: list[str] | None, longest: int) -> GateSetPlan:
    plan = plan_gate_set(dict.fromkeys(map(str.strip, names.split(","))) | named_gates(gates), longest)
    common.finish(plan.warnings, converged=True)
    return plan
