"""`fit_many`: a sweep of data sets, in batches, resumable, on any executor."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ketfit.data.counts import Counts
from ketfit.devices import on_device
from ketfit.errors import ConvergenceWarning, DataError, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.dense.mle import MLE, batch_key, batch_size
from ketfit.estimators.methods import default_method
from ketfit.estimators.neural.methods import Network
from ketfit.executors import Executor, as_finished
from ketfit.files.reading import FilePath
from ketfit.formats.reading import read
from ketfit.results.state_fit import StateFit
from ketfit.results.storage import opened, save_fit, unpack_fit
from ketfit.results.sweep import Entry, Sweep
from ketfit.training.trainer import Progress, checked_progress
from ketfit.verbs.fitting import checked_method, state_fit
from ketfit.verbs.gathering import DataSet, Subsets, gathered


class _Job(NamedTuple):
    number: int
    data: Counts
    method: Method
    path: Path | None


def fit_many(
    datasets: Iterable[Counts | FilePath] | Mapping[Any, Counts | FilePath | DataError] | Counts | FilePath,
    method: str | Method | None = None,
    *,
    qubits: Subsets = None,
    angle_error: float = 0.0,
    executor: Executor = None,
    resume: FilePath | None = None,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress | None = None,
) -> Sweep:
    """Fit each of `datasets`: counts or paths, in a list or by key. One that fails spoils none of the others.

    `qubits` fits parts of each in place of the whole: "pairs", "singles", one group such as (0, 1), or a list of them.
    `executor` is any `concurrent.futures` executor or a Dask client; the result does not depend on it. Each
    finished fit is saved in the folder `resume`, and a later call takes it from there. The rest is as in `fit_state`.
    """
    chosen = None if method is None else checked_method(method)
    return fit_gathered(
        gathered(datasets, read, qubits, angle_error),
        lambda data: chosen or checked_method(default_method(data)),
        executor,
        resume,
        device,
        seed,
        progress,
    )


def fit_gathered(
    datasets: Sequence[DataSet],
    method_for: Callable[[Counts], Method],
    executor: Executor,
    resume: FilePath | None,
    device: str,
    seed: int,
    progress: Progress | None,
) -> Sweep:
    seed = whole_number("seed", seed)
    folder = _folder(resume)
    progress = checked_progress(progress)
    with on_device(device):
        pass  # a missing GPU is one error, and not one for each data set
    entries: dict[int, Entry] = {}
    waiting: dict[Hashable, list[_Job]] = defaultdict(list)

    def finish(job: _Job, found: Solution | DataError, reused: bool = False) -> None:
        key, label, _ = datasets[job.number]
        if isinstance(found, DataError):
            entries[job.number] = Entry(key, label, found)
            return
        if job.path and not reused:
            # A file of this name that could not be opened is a damaged fit.
            save_fit(job.path, StateFit.kind, job.data, job.method, seed, found, overwrite=True)
        fit = state_fit(job.data, job.method, seed, found)
        entries[job.number] = Entry(key, label, fit, str(job.path) if job.path else None, reused)

    for number, (key, label, data) in enumerate(datasets):
        try:
            if isinstance(data, DataError):
                raise data
            method = method_for(data)
        except DataError as error:
            entries[number] = Entry(key, label, error)
            continue
        job = _Job(number, data, method, _place(folder, data, method, seed))
        if job.path and (saved := _saved(job.path)):
            finish(job, saved, reused=True)
        else:
            waiting[(isinstance(method, MLE) and batch_key(data)) or number].append(job)
    # The batches follow from the data alone, so the number of workers cannot change a result.
    batches = [
        group[start : start + size]
        for group in waiting.values()
        for size in [batch_size(group[0].data)]
        for start in range(0, len(group), size)
    ]
    work = [([job.data for job in batch], batch[0].method, seed, device) for batch in batches]
    for done, solutions in as_finished(_solve, work, executor):
        for job, found in zip(batches[done], solutions, strict=True):
            finish(job, found)
        if progress:
            progress(len(entries) / len(datasets), f"{len(entries):,} of {len(datasets):,} data sets")
    sweep = Sweep(tuple(entries[number] for number in range(len(datasets))))
    unconverged = sum(isinstance(fit, StateFit) and not fit.converged for fit in sweep)
    if unconverged:
        warnings.warn(f"{unconverged:,} of the fits did not converge", ConvergenceWarning, stacklevel=3)
    return sweep


def _solve(batch: list[Counts], method: Method, seed: int, device: str) -> Sequence[Solution | DataError]:
    try:
        with on_device(device):
            if isinstance(method, MLE) and len(batch) > 1:
                return method.solve_batch(batch)
            return [method.solve(data, seed, None) for data in batch]
    except DataError as error:
        return [error] * len(batch)


def _folder(path: FilePath | None) -> Path | None:
    if path is None:
        return None
    try:
        os.makedirs(path, exist_ok=True)
    except (OSError, TypeError) as error:
        raise DataError(f"cannot use this as a folder of fits: {error}", str(path)) from None
    return Path(path)


def _place(folder: Path | None, data: Counts, method: Method, seed: int) -> Path | None:
    """Where the fit is kept."""
    if getattr(method, "checkpoint", None) is not None:
        raise DataError("a checkpoint holds one fit; give a sweep a folder to resume from")
    if folder and isinstance(method, Network):
        raise DataError("a model of your own cannot resume, since a saved fit does not say which code made it")
    return folder and folder / f"{method.fingerprint(data, seed)}.npz"


def _saved(path: Path) -> Solution | None:
    """A file that is missing or damaged is simply fitted again."""
    try:
        with opened(path) as (header, archive):
            return unpack_fit(header, archive)[3]
    except DataError:
        return None
