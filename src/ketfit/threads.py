"""Work on every core that the linear algebra may use, so that one limit, such as OMP_NUM_THREADS, holds for both."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any


def thread_count() -> int:
    cores = os.process_cpu_count() or 1
    return min([cores, *(library["num_threads"] for library in _linear_algebra().info())])


def at_most(threads: int | None) -> AbstractContextManager[object]:
    """For the whole process, while the block runs."""
    return nullcontext() if threads is None or threads >= thread_count() else _linear_algebra().limit(limits=threads)


def on_every_core(work: Callable[[Iterator[int]], None], jobs: int) -> None:
    """Each thread calls `work` once. They share one iterator over the jobs' numbers, so a slow one takes fewer."""
    numbers = iter(range(jobs))
    threads = min(thread_count(), jobs)
    # The linear algebra's own threads spin for a while after each product. With one thread more, no core goes to them.
    helpers = threads if threads > 1 else 0
    helping = [_pool(os.getpid()).submit(work, numbers) for _ in range(helpers)]
    work(numbers)
    for helper in helping:
        if not helper.cancel():  # one that has not begun has nothing left to do
            helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(os.process_cpu_count())


@cache
def _linear_algebra() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
