"""From what a user hands to a sweep to its list of data sets, each with a key and a label."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, failure, located, whole_number
from ketfit.formats.qiskit.experiments import is_experiment
from ketfit.verbs.fitting import checked_data, with_angle_error
from ketfit.verbs.reading import Groups

Subsets = str | Iterable[int] | Iterable[Iterable[int] | str] | None
"""The word "pairs" or "singles", one group of qubits, or several."""

_GROUP_SIZES = {"singles": 1, "pairs": 2}


class DataSet(NamedTuple):
    key: Hashable
    label: str
    data: Counts | DataError


class InputEnded(DataError):
    """The user's generator of data sets raised an exception."""


def gathered(
    datasets: Any, reader: Callable[[Any], Any], qubits: Subsets, angle_error: float, process: bool | None
) -> Iterator[DataSet]:
    """`reader` gives the `Counts` or the `Groups` of a path or an experiment. What fails is an entry too.

    `process` says whether they must be of processes, or of states; None takes both.
    """
    alone = isinstance(datasets, Counts | str | os.PathLike) or is_experiment(datasets)
    if not alone and not isinstance(datasets, Iterable):
        raise expected("a list of data sets", type(datasets).__name__)
    groups = _checked_groups(qubits)
    has_keys = isinstance(datasets, Mapping)
    for key, given in datasets.items() if has_keys else enumerate([datasets] if alone else _to_the_end(datasets)):
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        key = _plain(key) if path is None or has_keys else path
        label = "" if alone and path is None else str(key)
        for more, words, data in _pieces(given, path, reader, groups, angle_error, process):
            keys = more if alone else (key, *more)
            whole_key = keys if len(keys) > 1 else keys[0] if keys else key
            yield DataSet(whole_key, f"{label}{words}".strip() or "0", data)


def _to_the_end(datasets: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from datasets
    except Exception as error:
        yield failure("the data sets ended early", error, InputEnded)


def _pieces(
    given: Any,
    path: str | None,
    reader: Callable[[Any], Any],
    groups: str | list[tuple[int, ...]] | None,
    angle: float,
    process: bool | None,
) -> Iterator[tuple[tuple[Hashable, ...], str, Counts | DataError]]:
    """What to add to the key and to the label, and the data."""

    def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with located(path):
                return next((each for each in arguments if isinstance(each, DataError)), None) or work(*arguments)
        except DataError as error:
            return error

    content = attempt(reader, given) if path is not None or is_experiment(given) else given
    is_split = isinstance(content, Groups)
    for value, part in content.items() if is_split else [(None, content)]:
        keys, words = ((value,), f" ({content.by} = {value})") if is_split else ((), "")
        data = attempt(with_angle_error, attempt(checked_data, part, process), angle)
        chosen = attempt(_groups_of, data, groups)
        if groups is None or isinstance(chosen, DataError):
            yield keys, words, chosen or data
            continue
        for group in chosen:
            yield (*keys, group), f"{words} [{' '.join(map(str, group))}]", attempt(data.reduced, group)


def _checked_groups(qubits: Any) -> str | list[tuple[int, ...]] | None:
    if qubits is None or (isinstance(qubits, str) and qubits in _GROUP_SIZES):
        return qubits
    try:
        groups: Any = [qubits] if isinstance(qubits, str | Integral) else list(qubits)
        groups = [groups] if all(isinstance(each, Integral) for each in groups) else groups
        groups = [list(map(int, group.split(","))) if isinstance(group, str) else list(group) for group in groups]
        if all(groups):
            return [tuple(whole_number("each qubit", qubit) for qubit in group) for group in groups]
    except TypeError, ValueError:
        pass
    raise expected("qubits to be either pairs, or singles, or groups of numbers such as 0,1", qubits)


def _groups_of(data: Counts, groups: str | list[tuple[int, ...]] | None) -> list[tuple[int, ...]] | None:
    if not isinstance(groups, str):
        return groups
    if len(data.space.outputs) < _GROUP_SIZES[groups]:
        raise DataError("these data have one qubit, and so no pairs")
    return list(combinations(range(len(data.space.outputs)), _GROUP_SIZES[groups]))


def _plain(key: Any) -> Hashable:
    """With Python's numbers for NumPy's, which print as np.float64(0.1)."""
    return tuple(map(_plain, key)) if isinstance(key, tuple) else key.item() if isinstance(key, np.generic) else key
