"""`fit_many`: a sweep of data sets, in batches, resumable, on any executor."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ketfit.data.counts import Counts
from ketfit.devices import on_device
from ketfit.errors import ConvergenceWarning, DataError, failure, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.dense.mle import batch_size
from ketfit.estimators.methods import method_for
from ketfit.estimators.neural.methods import Network
from ketfit.executors import Executor, as_finished
from ketfit.files.reading import FilePath
from ketfit.results.storage import opened, unpack_fit
from ketfit.results.sweep import Sweep
from ketfit.results.sweep_table import Entry
from ketfit.training.trainer import Progress, checked_progress
from ketfit.verbs.fitting import checked_method, fit_of, require_accepted
from ketfit.verbs.gathering import DataSet, InputEnded, Subsets, gathered
from ketfit.verbs.reading import read_all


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
    """Fit many data sets, of states or processes. One that fails, or whose worker is lost, spoils none of the others.

    Args:
        datasets: Counts or paths, in a list, by key, or from a generator. A Qiskit experiment with several children
            gives a fit for each. If a generator raises, its error is the last entry.
        qubits: Fit parts of each, not the whole: "pairs", "singles", one group such as (0, 1), or a list of them.
        executor: Any `concurrent.futures` executor, or a Dask client. The result does not depend on it.
        resume: A folder in which each finished fit is saved, and from which a later call takes it.
        method, angle_error, device, seed, progress: As in `fit_state`.

    >>> import ketfit as kf
    >>> kf.fit_many([kf.simulate("bell"), kf.simulate("ghz", 3), "absent.csv"])
    <Sweep: 2 fitted, 1 failed>
    """
    chosen = None if method is None else checked_method(method)

    def fitted(found: Sequence[DataSet]) -> Sweep:
        return fit_gathered(found, partial(method_for, method=chosen), executor, resume, device, seed, progress)

    found: list[DataSet] = []
    try:
        found.extend(gathered(datasets, read_all, qubits, angle_error, process=None))
    except KeyboardInterrupt:
        if resume is not None:  # what a generator has measured so far may exist nowhere else
            fitted(found)
        raise
    sweep = fitted(found)
    if found and isinstance(found[-1].data, InputEnded):
        warnings.warn(f"The sweep is incomplete: {found[-1].data}", RuntimeWarning, stacklevel=2)
    return sweep


def fit_gathered(
    datasets: Sequence[DataSet],
    choose: Callable[[Counts], Method],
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
        fit = fit_of(job.data, job.method, seed, found, device)
        if job.path and not reused:
            fit.save(job.path, overwrite=True)  # a file of this name that could not be opened is a damaged fit
        entries[job.number] = Entry(key, label, fit, str(job.path) if job.path else None, reused)

    for number, (key, label, data) in enumerate(datasets):
        try:
            if isinstance(data, DataError):
                raise data
            method = choose(data)
            require_accepted(method, data)
        except DataError as error:
            entries[number] = Entry(key, label, error)
            continue
        job = _Job(number, data, method, _place(folder, data, method, seed))
        saved = _saved(job.path) if job.path else None
        if saved:
            finish(job, saved, reused=True)
        else:
            waiting[method.batch_key(data) or number].append(job)
    # The batches follow from the data alone, so the number of workers cannot change a result.
    batches = [
        group[start : start + size]
        for group in waiting.values()
        for size in [batch_size(group[0].data)]
        for start in range(0, len(group), size)
    ]
    while batches:
        work = [([job.data for job in batch], batch[0].method, seed, device) for batch in batches]
        singly: list[list[_Job]] = []
        for done, solutions in as_finished(_solve, work, executor):
            batch = batches[done]
            if isinstance(solutions, DataError) and len(batch) > 1:  # one of them may have spoilt the rest
                singly += [[job] for job in batch]
                continue
            for place, job in enumerate(batch):
                finish(job, solutions if isinstance(solutions, DataError) else solutions[place])
            if progress:
                progress(len(entries) / len(datasets), f"{len(entries):,} of {len(datasets):,} data sets")
        batches = singly
    sweep = Sweep(tuple(entries[number] for number in range(len(datasets))))
    unconverged = sum(not isinstance(fit, DataError) and not fit.converged for fit in sweep)
    if unconverged:
        warnings.warn(f"{unconverged:,} of the fits did not converge", ConvergenceWarning, stacklevel=3)
    return sweep


def _solve(batch: list[Counts], method: Method, seed: int, device: str) -> Sequence[Solution] | DataError:
    try:
        with on_device(device):
            return method.solve_batch(batch, seed)
    except DataError as error:
        return error
    except Exception as error:
        return failure("the fit failed", error, DataError)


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
            _, method, _, solution = unpack_fit(header, archive)
            return replace(solution, method=method)
    except DataError:
        return None
