"""Running independent jobs here, or on an executor of the user's."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from pickle import PicklingError
from typing import Any, TypeVar

from ketfit.errors import DataError, expected

T = TypeVar("T")
Executor = Any
"""A `concurrent.futures.Executor`, a Dask `Client`, or None for this process."""


def as_finished(work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], executor: Executor) -> Iterator[tuple[int, T]]:
    """The number of each job, with work(*job)."""
    if executor is None:
        yield from ((number, work(*job)) for number, job in enumerate(jobs))
        return
    if isinstance(executor, type):
        raise DataError(f"expected an executor, got its class; call it, as in {executor.__name__}()")
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise expected("executor to be a concurrent.futures executor or a Dask client", type(executor).__name__)
    numbers = {executor.submit(work, *job): number for number, job in enumerate(jobs)}
    try:
        yield from ((numbers[future], future.result()) for future in as_completed(numbers))
    except PicklingError as error:
        raise DataError(f"other processes cannot be sent a lambda; define it in a module ({error})") from None
    finally:
        for future in numbers:
            future.cancel()


def in_order(work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], executor: Executor) -> list[T]:
    results = dict(as_finished(work, jobs, executor))
    return [results[number] for number in range(len(jobs))]
