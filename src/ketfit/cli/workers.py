"""Where the fits of a sweep run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import batched
from threading import Thread

from ketfit.cli.common import BAD_INPUT
from ketfit.data.counts import Counts
from ketfit.errors import DataError, whole_number
from ketfit.executors import Executor, Lost, as_finished
from ketfit.limits import has_memory
from ketfit.threads import thread_count

_WORTH_PROCESSES = 64  # small data sets, whose intervals take longer than processes do to start
_SMALL_DIMENSION = 16
_WORKER_BYTES = 3 * 10**8
_READ_TOGETHER = 25  # files in one job


class Workers(ExitStack):
    """The processes or the cluster that the user asked for. With neither, many small data sets get every core."""

    def __init__(self, workers: int | None, scheduler: str | None) -> None:
        super().__init__()
        if workers is not None and scheduler is not None:
            raise DataError("--workers has no effect together with --scheduler")
        self._workers = None if workers is None else whole_number("workers", workers, 1)
        self._scheduler = scheduler

    def for_fits(self, datasets: Sequence[Counts | DataError], is_slow: bool) -> Executor:
        """`is_slow` says that each takes longer than it takes to send."""
        if self._scheduler is not None:
            return self.enter_context(_cluster(self._scheduler))
        sizes = [data.measurement.dimension for data in datasets if isinstance(data, Counts)]
        return self._pool_if(is_slow and len(sizes) >= _WORTH_PROCESSES and max(sizes) <= _SMALL_DIMENSION)

    def reading_ahead[T](self, read: Callable[[str], T], paths: Sequence[str]) -> Callable[[str], T]:
        """`read`, with its results at hand if processes were worth it. A cluster may not see the files."""
        # A link such as /dev/stdin may mean something else in another process.
        plain = [path for path in paths if os.path.isfile(path) and not os.path.islink(path)]
        pool = self._pool_if(True) if len(plain) >= _WORTH_PROCESSES and self._scheduler is None else None
        if pool is None:
            return read
        found: dict[str, T] = {}
        jobs = [(read, some) for some in batched(plain, _READ_TOGETHER, strict=False)]
        for _, some in as_finished(_readable, jobs, pool):
            found |= {} if isinstance(some, Lost) else some
        return lambda path: found[path] if path in found else read(path)

    def _pool_if(self, is_worthwhile: bool) -> Executor:
        if self._workers is None and not (is_worthwhile and self._cores > 1):
            return None
        return self._pool

    @cached_property
    def _cores(self) -> int:
        """As many as there is memory for."""
        return next((cores for cores in range(thread_count(), 1, -1) if has_memory(cores * _WORKER_BYTES)), 1)

    @cached_property
    def _pool(self) -> Executor:
        return self.enter_context(_processes(self._workers or self._cores))


def _readable[T](read: Callable[[str], T], paths: Sequence[str]) -> dict[str, T]:
    """A file with a fault is left for the caller, which reports it."""
    found = {}
    for path in paths:
        with suppress(DataError):
            found[path] = read(path)
    return found


@contextmanager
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


@contextmanager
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
