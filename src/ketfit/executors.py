"""Running independent jobs here, or on an executor of the user's."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, as_completed, wait
from functools import partial
from pickle import PicklingError
from typing import Any

from ketfit.errors import DataError, expected, failure, in_command
from ketfit.threads import at_most, thread_count

Executor = Any
"""A `concurrent.futures.Executor`, a Dask `Client`, or None for this process."""
Job = tuple[Any, ...]


class Lost(DataError):
    """A job that its worker did not finish."""


def as_finished[T](work: Callable[..., T], jobs: Sequence[Job], executor: Executor) -> Iterator[tuple[int, T | Lost]]:
    """The number of each job, with work(*job). A worker that dies loses no job but the one that it held."""
    if executor is None:
        yield from ((number, work(*job)) for number, job in enumerate(jobs))
        return
    is_dask = hasattr(executor, "get_executor")
    executor = _checked(executor)
    call = partial(_as_worker, in_command.get(), _threads_for_each(executor), work)
    numbers: dict[Future[T], int] = {}
    again: dict[int, Future[T]] = {}
    stranded = []
    try:
        for number, job in enumerate(jobs):
            try:
                numbers[executor.submit(call, *job)] = number
            except BrokenExecutor:
                stranded.append(number)
        for future in as_completed(numbers):
            if not future.cancelled() and isinstance(future.exception(), BrokenExecutor):
                stranded.append(numbers[future])
            elif isinstance(outcome := _outcome(future), Lost) and is_dask:
                # Dask also reports a finished job as failed, if its worker died before handing the result over.
                again[numbers[future]] = executor.submit(call, *jobs[numbers[future]])
            else:
                yield numbers[future], outcome
        yield from ((number, _outcome(wait([future]).done.pop())) for number, future in again.items())
    finally:
        for future in (*numbers, *again.values()):
            future.cancel()
    yield from _rescued(call, {number: jobs[number] for number in sorted(stranded)}, executor)


def in_order[T](work: Callable[..., T], jobs: Sequence[Job], executor: Executor) -> list[T]:
    """For a result that needs every job."""
    results = {}
    for number, result in as_finished(work, jobs, executor):
        if isinstance(result, Lost):
            raise result
        results[number] = result
    return [results[number] for number in range(len(jobs))]


def _checked(executor: Executor) -> Executor:
    if isinstance(executor, type):
        raise DataError(f"expected an executor, got its class; call it, as in {executor.__name__}()")
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise expected("executor to be a concurrent.futures executor or a Dask client", type(executor).__name__)
    return executor


def _threads_for_each(executor: Executor) -> int | None:
    """The cores, shared among the processes of a pool. Threads share them anyway, and Dask limits its own workers."""
    from concurrent.futures import ProcessPoolExecutor

    return (
        max(1, thread_count() // vars(executor)["_max_workers"]) if isinstance(executor, ProcessPoolExecutor) else None
    )


def _as_worker[T](is_command: bool, threads: int | None, work: Callable[..., T], *job: Any) -> T:
    """A worker's messages must suit the interface that the user called."""
    before = in_command.set(is_command)
    try:
        with at_most(threads):
            return work(*job)
    finally:
        in_command.reset(before)


def _outcome[T](future: Future[T]) -> T | Lost:
    if future.cancelled():
        return Lost("the executor gave up on this job")
    error = future.exception()
    if isinstance(error, PicklingError):
        raise DataError(f"other processes cannot be sent a lambda; define it in a module ({error})")
    if error is None or isinstance(error, DataError):
        return future.result()
    return failure("its worker was lost", error, Lost)


def _rescued[T](call: Callable[..., T], jobs: dict[int, Job], broken: Executor) -> Iterator[tuple[int, T | Lost]]:
    """One dead worker breaks a whole process pool. Its jobs go to pools of one worker each, made as it was made."""
    if not jobs:
        return
    from concurrent.futures import ProcessPoolExecutor

    if not isinstance(broken, ProcessPoolExecutor):
        yield from ((number, Lost("the executor broke before it finished this job")) for number in jobs)
        return
    made = vars(broken)
    new_pool = partial(ProcessPoolExecutor, 1, made["_mp_context"], made["_initializer"], made["_initargs"])
    waiting = list(reversed(jobs))
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[T], tuple[int, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < made["_max_workers"]:
                pool = idle.pop() if idle else new_pool()
                number = waiting.pop()
                running[pool.submit(call, *jobs[number])] = (number, pool)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, pool = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    pool.shutdown()
                else:
                    idle.append(pool)
                yield number, _outcome(future)
    finally:
        for pool in [*idle, *(pool for _, pool in running.values())]:
            pool.shutdown(cancel_futures=True)
