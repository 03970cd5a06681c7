"""Where the fits of a sweep run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from ketfit.cli.common import BAD_INPUT
from ketfit.errors import DataError, whole_number
from ketfit.executors import Executor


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
