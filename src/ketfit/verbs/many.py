"""`fit_many`: a sweep of data sets, in batches, resumable, on any executor."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from ketfit.data.counts import Counts
from ketfit.devices import on_device
from ketfit.errors import ConvergenceWarning, DataError, expected, located, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.methods import default_method
from ketfit.estimators.mle import MLE, batch_key, batch_size
from ketfit.executors import Executor, as_finished
from ketfit.formats.files import FilePath
from ketfit.formats.reading import read
from ketfit.results.state_fit import StateFit
from ketfit.results.storage import fingerprint, opened, save_fit, unpack_fit
from ketfit.results.sweep import Sweep
from ketfit.training.trainer import Progress
from ketfit.verbs.fitting import checked_data, checked_method, state_fit

Subsets = str | Sequence[Sequence[int]] | None


def fit_many(
    datasets: Iterable[Counts | FilePath] | Mapping[Any, Counts | FilePath] | Counts | FilePath,
    method: str | Method | None = None,
    *,
    qubits: Subsets = None,
    executor: Executor = None,
    resume: FilePath | None = None,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress | None = None,
) -> Sweep:
    """Fit each of `datasets`: counts or paths, in a list or by label. One that fails spoils none of the others.

    `qubits` fits parts of each in place of the whole: "pairs", "singles", or a list such as [(0, 1), (4, 7)].
    `executor` is any `concurrent.futures` executor or a Dask client; the result does not depend on it. Each
    finished fit is saved in the folder `resume`, and a later call takes it from there.
    """
    chosen = None if method is None else checked_method(method)
    entries = list(gathered(datasets, read, qubits))
    return fit_entries(
        entries, lambda data: chosen or checked_method(default_method(data)), executor, resume, device, seed, progress
    )


def gathered(
    datasets: Any, reader: Callable[[Any], Counts], qubits: Subsets
) -> Iterator[tuple[str, Counts | DataError]]:
    """Each data set, or each of its parts, with a label."""
    datasets = [datasets] if isinstance(datasets, Counts | str | os.PathLike) else datasets
    if not isinstance(datasets, Iterable):
        raise expected("a list of data sets", type(datasets).__name__)
    if isinstance(qubits, str) and qubits not in ("pairs", "singles"):
        raise expected("qubits to be pairs, singles, or a list of groups", qubits)
    for key, given in datasets.items() if isinstance(datasets, Mapping) else enumerate(datasets):
        is_path = isinstance(given, str | os.PathLike)
        label = str(given if is_path and not isinstance(datasets, Mapping) else key)
        try:
            with located(given if is_path else None):
                data = checked_data(reader(given) if is_path else given)
                parts = [(label, data)] if qubits is None else _parts(label, data, qubits)
        except DataError as error:
            yield label, error
        else:
            yield from parts


def fit_entries(
    entries: Sequence[tuple[str, Counts | DataError]],
    method_for: Callable[[Counts], Method],
    executor: Executor,
    resume: FilePath | None,
    device: str,
    seed: int,
    progress: Progress | None,
) -> Sweep:
    seed, folder = whole_number("seed", seed), _folder(resume)
    with on_device(device):
        pass  # a missing GPU is one error, and not one for each data set
    fits: dict[int, StateFit | DataError] = {}
    waiting: dict[Hashable, list[tuple[int, Counts, Method]]] = defaultdict(list)
    for number, (_, data) in enumerate(entries):
        try:
            if isinstance(data, DataError):
                raise data
            method = method_for(data)
            if getattr(method, "checkpoint", None) is not None:
                raise DataError("a checkpoint holds one fit; give a sweep a folder to resume from")
        except DataError as error:
            fits[number] = error
            continue
        if folder and (saved := _saved(folder / f"{fingerprint(data, method, seed)}.npz")):
            fits[number] = state_fit(data, method, seed, saved)
        else:
            waiting[(isinstance(method, MLE) and batch_key(data)) or number].append((number, data, method))
    # The batches follow from the data alone, so the number of workers cannot change a result.
    batches = [
        group[start : start + size]
        for group in waiting.values()
        for size in [batch_size(group[0][1])]
        for start in range(0, len(group), size)
    ]
    jobs = [([data for _, data, _ in batch], batch[0][2], seed, device) for batch in batches]
    for job, solutions in as_finished(_solve, jobs, executor):
        for (number, data, method), found in zip(batches[job], solutions, strict=True):
            fits[number] = found if isinstance(found, DataError) else state_fit(data, method, seed, found)
            if folder and isinstance(found, Solution):
                save_fit(folder / f"{fingerprint(data, method, seed)}.npz", StateFit.kind, data, method, seed, found)
        if progress:
            progress(len(fits) / len(entries), f"{len(fits):,} of {len(entries):,} data sets")
    if unconverged := sum(isinstance(fit, StateFit) and not fit.converged for fit in fits.values()):
        warnings.warn(f"{unconverged:,} of the fits did not converge", ConvergenceWarning, stacklevel=3)
    return Sweep(tuple(label for label, _ in entries), tuple(fits[number] for number in range(len(entries))))


def _solve(batch: list[Counts], method: Method, seed: int, device: str) -> Sequence[Solution | DataError]:
    try:
        with on_device(device):
            if isinstance(method, MLE) and len(batch) > 1:
                return method.solve_batch(batch)
            return [method.solve(data, seed, None) for data in batch]
    except DataError as error:
        return [error] * len(batch)


def _parts(label: str, data: Counts, qubits: Subsets) -> list[tuple[str, Counts]]:
    groups: Any = qubits
    if isinstance(qubits, str):
        groups = list(combinations(range(len(data.dims)), 2 if qubits == "pairs" else 1))
    if not isinstance(groups, Sequence) or not groups or not all(isinstance(g, Iterable) for g in groups):
        raise expected("some groups of qubits, as in [(0, 1), (4, 7)]", groups)
    return [(f"{label} [{' '.join(map(str, group))}]", data.reduced(group)) for group in groups]


def _folder(path: FilePath | None) -> Path | None:
    if path is None:
        return None
    try:
        os.makedirs(path, exist_ok=True)
    except (OSError, TypeError) as error:
        raise DataError(f"cannot use this as a folder of fits: {error}", str(path)) from None
    return Path(path)


def _saved(path: Path) -> Solution | None:
    """A file that is missing or damaged is simply fitted again."""
    with suppress(DataError), opened(path) as (header, archive):
        return unpack_fit(header, archive)[3]
    return None
