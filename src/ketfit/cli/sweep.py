"""What `ketfit state` does with many data sets: where it runs them, and how it shows them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from ketfit.cli.common import BAD_INPUT, finish
from ketfit.errors import DataError, expected, printable, whole_number
from ketfit.executors import Executor
from ketfit.report.common import Record, json_line
from ketfit.report.sweep import sweep_summary, table_suffix, write_table
from ketfit.verbs.many import Subsets


def subsets(words: Sequence[str] | None) -> Subsets:
    """From --qubits pairs, or --qubits 0,1 --qubits 4,7."""
    if not words or list(words) in (["pairs"], ["singles"]):
        return words[0] if words else None
    try:
        return [[int(qubit) for qubit in word.split(",")] for word in words]
    except ValueError:
        raise expected("--qubits to be pairs, singles, or numbers such as 0,1", " ".join(words)) from None


def check_suffixes(table: str | None, plot: str | None) -> None:
    if table is not None:
        table_suffix(table)
    if plot is not None:
        from ketfit.report.canvas import figure_format

        figure_format(plot)


@contextmanager
def executor_for(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if workers is not None and scheduler is not None:
        raise DataError("--workers has no effect together with --scheduler")
    if workers is not None:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        with ProcessPoolExecutor(whole_number("workers", workers, 1), get_context("spawn")) as pool:
            yield pool
    elif scheduler is not None:
        try:
            from distributed import Client

            client = Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
        except ImportError:
            raise DataError("--scheduler needs Dask: install ketfit[dask]") from None
        except (OSError, ValueError) as error:
            raise DataError(f"cannot reach the scheduler: {error}") from None
        with client:
            yield client
    else:
        yield None


def deliver_sweep(records: Sequence[Record], as_json: bool, table: str | None, plot: str | None) -> int:
    """Write and print the table, and give the exit status."""
    if table is not None:
        write_table(records, table)
    fitted = [record for record in records if "error" not in record]
    typer.echo("\n".join(map(json_line, fitted)) if as_json else sweep_summary(records), nl=bool(fitted) or not as_json)
    for record in records:
        if error := record.get("error"):
            named = error if error.startswith(record["label"]) else f"{record['label']}: {error}"
            typer.echo(f"error: {printable(named)}", err=True)
    if plot is not None and fitted:
        from ketfit.report.plots import plot_sweep

        plot_sweep(records, path=plot)
    remarks = [f"{record['label']}: {text}" for record in fitted for text in record["warnings"]]
    status = finish(remarks, all(record["converged"] for record in fitted))
    return status if len(fitted) == len(records) else BAD_INPUT
