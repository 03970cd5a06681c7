"""What `ketfit state` does with many data sets: where it runs them, and how it shows them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import typer

from ketfit.cli.common import BAD_INPUT, finish
from ketfit.cli.outputs import Outputs
from ketfit.errors import DataError, listed, printable, whole_number
from ketfit.executors import Executor
from ketfit.files.text import json_line
from ketfit.report.sweep import sweep_summary
from ketfit.results.records import Record
from ketfit.results.sweep_table import has_fit, write_table


@contextmanager
def executor_for(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if workers is not None and scheduler is not None:
        raise DataError("--workers has no effect together with --scheduler")
    if workers is None and scheduler is None:
        yield None
    else:
        yield from _processes(whole_number("workers", workers, 1)) if scheduler is None else _cluster(scheduler)


def _processes(workers: int) -> Iterator[Executor]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("spawn"), _end_with_parent) as pool:
        yield pool


def _end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever on a parent that was killed."""
    from multiprocessing import parent_process

    def wait() -> None:
        parent = parent_process()
        if parent:
            parent.join()
            os._exit(BAD_INPUT)

    Thread(target=wait, daemon=True).start()


def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client

        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except ImportError:
        raise DataError("--scheduler needs Dask: install ketfit[dask]") from None
    except (OSError, ValueError) as error:
        raise DataError(f"cannot reach the scheduler: {error}") from None
    with client:
        yield client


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
