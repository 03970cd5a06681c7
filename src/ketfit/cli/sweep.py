"""What `ketfit state` does with many data sets: where it runs them, and how it shows them."""

import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from threading import Thread

import typer

from ketfit.cli.common import BAD_INPUT, finish
from ketfit.cli.outputs import Outputs
from ketfit.errors import DataError, printable, whole_number
from ketfit.executors import Executor
from ketfit.report.common import Record, json_line
from ketfit.report.sweep import has_fit, sweep_summary, write_table

_LOST = "Run it again; with --resume, finished fits are not done twice"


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

    try:
        with ProcessPoolExecutor(workers, get_context("spawn"), _end_with_parent) as pool:
            yield pool
    except BrokenExecutor:
        raise DataError(f"a worker was killed, perhaps for want of memory. {_LOST}") from None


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
        from distributed import Client, KilledWorker

        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except ImportError:
        raise DataError("--scheduler needs Dask: install ketfit[dask]") from None
    except (OSError, ValueError) as error:
        raise DataError(f"cannot reach the scheduler: {error}") from None
    try:
        with client:
            yield client
    except (KilledWorker, CancelledError):
        raise DataError(f"the cluster gave up on a job. {_LOST}") from None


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
    remarks = [f"{record['label']}: {text}" for record in fitted for text in record["warnings"]]
    status = finish(remarks, all(record["converged"] for record in fitted))
    return BAD_INPUT if any(record.get("error") for record in records) else status
