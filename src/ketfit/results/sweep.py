"""The fits of many data sets."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.executors import Executor
from ketfit.files.outputs import TABLE, require_writable
from ketfit.files.reading import FilePath
from ketfit.results.display import Displayed
from ketfit.results.sweep_table import Entry, Result, sweep_records, table_arrays, table_format, write_table


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed):
    """For each data set in order, its fit, or the `DataError` that prevented one.

    Index it by key: the mapping's own, a path, or a group of qubits such as (3, 4). A whole number is a position,
    unless the keys are numbers themselves. In the methods below, `target` is one state or gate for all,
    or a mapping from keys.

    >>> import ketfit as kf
    >>> sweep = kf.fit_many({0.1: kf.simulate("bell", noise=0.1), 0.3: kf.simulate("bell", noise=0.3)})
    >>> sweep.table("bell")["parameter"]
    array([0.1, 0.3])
    """

    entries: tuple[Entry, ...]

    @cached_property
    def fits(self) -> tuple[Result, ...]:
        return tuple(entry.fit for entry in self.entries)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(entry.label for entry in self.entries)

    @property
    def errors(self) -> dict[Hashable, DataError]:
        return {key: fit for key, fit in self.items() if isinstance(fit, DataError)}

    def keys(self) -> list[Hashable]:
        return [entry.key for entry in self.entries]

    def items(self) -> list[tuple[Hashable, Result]]:
        return list(zip(self.keys(), self.fits, strict=True))

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.fits)

    def __getitem__(self, key: Any) -> Any:
        by_position = isinstance(key, slice) or (isinstance(key, Integral) and not self._has_numbers_as_keys)
        return (
            self.fits[key]
            if by_position
            else self._by_key[key if key in self._by_key or not isinstance(key, PurePath) else str(key)]
        )

    def without_statistics(self) -> Sweep:
        """The same fits with no intervals and no goodness of fit, which take longer than small fits do."""
        fits = (fit if isinstance(fit, DataError) else replace(fit, statistics=False) for fit in self.fits)
        return Sweep(tuple(entry._replace(fit=fit) for entry, fit in zip(self.entries, fits, strict=True)))

    def records(self, target: Any = None, *, up_to_z: bool = False, executor: Executor = None) -> list[dict[str, Any]]:
        """For each entry, the command's JSON fields. The resampling behind the intervals uses `executor`."""
        return sweep_records(self.entries, target, up_to_z, executor)

    def table(self, target: Any = None, *, up_to_z: bool = False, executor: Executor = None) -> dict[str, Array]:
        """The columns of the CSV table, as arrays. A missing number is NaN."""
        return table_arrays(self.records(target, up_to_z=up_to_z, executor=executor))

    def write(
        self,
        path: FilePath,
        target: Any = None,
        *,
        up_to_z: bool = False,
        executor: Executor = None,
        overwrite: bool = False,
    ) -> None:
        """One table, as .csv or .jsonl. Without `overwrite` it replaces no file but an earlier table."""
        require_writable(path, TABLE, overwrite)
        table_format(path)
        write_table(self.records(target, up_to_z=up_to_z, executor=executor), path, overwrite)

    def __repr__(self) -> str:
        failed = sum(isinstance(fit, DataError) for fit in self.fits)
        return f"<Sweep: {len(self) - failed:,} fitted, {failed:,} failed>"

    @cached_property
    def _by_key(self) -> dict[Hashable, Result]:
        return dict(self.items())

    @cached_property
    def _has_numbers_as_keys(self) -> bool:
        """Other than the positions themselves."""
        return any(isinstance(key, Real) and key != place for place, key in enumerate(self.keys()))
