"""What `ketfit state` and `ketfit process` share: one data set gives a summary, and many give a table."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from ketfit.cli.common import BAD_INPUT, deliver, finish, progress_on_stderr
from ketfit.cli.outputs import Outputs
from ketfit.cli.reading import Reader
from ketfit.cli.workers import Workers
from ketfit.data.counts import Counts
from ketfit.errors import DataError, listed, located, option_name, printable
from ketfit.estimators.base import Method
from ketfit.files.outputs import TABLE
from ketfit.files.text import json_line
from ketfit.report.sweep import sweep_summary
from ketfit.results.records import Record
from ketfit.results.sweep_table import has_fit, table_format, write_table
from ketfit.verbs.fitting import fitted
from ketfit.verbs.gathering import DataSet, gathered
from ketfit.verbs.many import fit_gathered
from ketfit.verbs.reading import read_all

QubitsOption = Annotated[
    list[str] | None, typer.Option(metavar="pairs|singles|0,1", help="Fit these qubits alone; may be repeated.")
]
ByOption = Annotated[str | None, typer.Option(metavar="HEADING", help="A data set for each value in this column.")]
TableOption = Annotated[str | None, typer.Option(metavar="FILE.csv", help="Write one table, .csv or .jsonl.")]
PlotOption = Annotated[str | None, typer.Option(metavar="FILE.png", help="Draw the sweep: .png, .svg or .pdf.")]
ResumeOption = Annotated[str | None, typer.Option(metavar="FOLDER", help="Keep finished fits, and reuse them.")]
WorkersOption = Annotated[
    int | None, typer.Option(help="Use so many processes. By default many small data sets get every core.")
]
SchedulerOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler.")]


class Fitting(NamedTuple):
    method_for: Callable[[Counts], Method]
    device: str
    seed: int
    intervals: bool


class Many(NamedTuple):
    """The options of a sweep, as they were typed."""

    qubits: list[str] | None
    by: str | None
    resume: str | None
    workers: int | None
    scheduler: str | None

    def gathered(
        self,
        running: Workers,
        paths: list[str],
        reader: Reader,
        outputs: Outputs,
        target: str | None,
        angle_error: float,
        process: bool,
    ) -> tuple[list[DataSet], bool]:
        """The data sets, and whether they make a sweep. `target` is the file of one, if any."""
        table = outputs.table
        if table is not None:
            table_format(table)
        if table is not None and os.path.isfile(table) and TABLE.holds(Path(table)):
            # A pattern such as *.csv also finds the table of an earlier run.
            paths = [path for path in paths if os.path.realpath(path) != os.path.realpath(table)] or paths
        groups = self.qubits[0] if self.qubits and len(self.qubits) == 1 else self.qubits or None
        for_many: dict[str, object] = {
            "--by": self.by,
            "--table": table,
            "--plot": outputs.plot,
            "--resume": self.resume,
            "--workers": self.workers,
            "--scheduler": self.scheduler,
            "several files": paths[1:] or None,
            "several groups of qubits": (isinstance(groups, list) or groups in ("pairs", "singles")) or None,
        }
        sweeping = [name for name, value in for_many.items() if value is not None]
        outputs.check([*paths, target, *reader.files])
        _refuse_single_outputs(outputs, sweeping)
        read = running.reading_ahead(partial(read_all, by=self.by, **reader.options), paths)
        datasets = list(gathered(paths, read, groups, angle_error, process))
        if len(datasets) > 1 and not sweeping:
            sweeping = [f"several experiments in one file (choose one with {option_name('child')})"]
            _refuse_single_outputs(outputs, sweeping)
        return datasets, bool(sweeping)

    def delivered(
        self,
        running: Workers,
        datasets: list[DataSet],
        is_sweep: bool,
        fitting: Fitting,
        target: str | None,
        up_to_z: bool,
        as_json: bool,
        outputs: Outputs,
    ) -> int:
        """Fit, write and print, and give the exit status."""
        method_for, device, seed, intervals = fitting
        if not is_sweep:
            key, _, data = datasets[0]
            with located(str(key[0] if isinstance(key, tuple) else key)), progress_on_stderr() as progress:
                if isinstance(data, DataError):
                    raise data
                fit = fitted(data, method_for(data), seed, device, progress)
            return deliver(replace(fit, statistics=intervals), target, as_json, outputs, up_to_z)
        executor = running.for_fits([each.data for each in datasets], is_slow=intervals and device == "cpu")
        with progress_on_stderr() as progress:
            sweep = fit_gathered(datasets, method_for, executor, self.resume, device, seed, progress)
            shown = sweep if intervals else sweep.without_statistics()
            records = shown.records(target, up_to_z=up_to_z, executor=executor)
        reused = sum(entry.reused for entry in sweep.entries)
        if reused:
            typer.echo(printable(f"Took {reused:,} of {len(sweep):,} fits from {self.resume}"), err=True)
        return deliver_sweep(records, as_json, outputs)


def require_for_any(check: Callable[[Counts], object], datasets: list[Counts]) -> None:
    """Raise the first error of `check`, if every data set has one."""
    errors = []
    for data in datasets:
        try:
            check(data)
            return
        except DataError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _refuse_single_outputs(outputs: Outputs, sweeping: list[str]) -> None:
    if sweeping and (outputs.figures or outputs.paper):
        raise DataError(f"--figure and --paper show one fit, so they do not go with {sweeping[0]}; use `ketfit show`")
    if sweeping and (outputs.fit or outputs.report or outputs.checkpoint):
        raise DataError(
            f"--out, --report and --checkpoint hold one fit, so they do not go with {sweeping[0]}. A sweep saves "
            "each fit with --resume FOLDER, and the table's column `saved` names its file for `ketfit show`"
        )


def deliver_sweep(records: list[Record], as_json: bool, outputs: Outputs) -> int:
    """Write and print the table, and give the exit status. With no fit at all, earlier outputs stay as they are."""
    fitted = list(filter(has_fit, records))
    if outputs.table is not None and fitted:
        write_table(records, outputs.table, outputs.overwrite)
    elif outputs.table is not None:
        typer.echo(printable(f"error: nothing was fitted, so {outputs.table} was not written"), err=True)
    typer.echo("\n".join(map(json_line, records)) if as_json else sweep_summary(records))
    for record in records:
        error = record.get("error")
        if error:
            named = error if error.startswith(record["label"]) else f"{record['label']}: {error}"
            typer.echo(f"error: {printable(named)}", err=True)
    if outputs.plot is not None and fitted:
        from ketfit.report.sweep_plots import plot_whichever_suits

        plot_whichever_suits(records, outputs.plot, outputs.overwrite)
    status = finish(_each_once(fitted), all(record["converged"] for record in fitted))
    return BAD_INPUT if any(record.get("error") for record in records) else status


def _each_once(records: list[Record]) -> list[str]:
    """Each warning with the data sets that have it."""
    labels: dict[str, list[str]] = defaultdict(list)
    for record in records:
        for text in record["warnings"]:
            labels[text].append(record["label"])
    remarks = []
    for text, having in labels.items():
        if len(having) == 1:
            remarks.append(f"{having[0]}: {text}")
        elif len(having) == len(records):
            remarks.append(f"all {len(having):,} data sets: {text}")
        else:
            remarks.append(f"{len(having):,} data sets ({listed(having, most=3)}): {text}")
    return remarks
