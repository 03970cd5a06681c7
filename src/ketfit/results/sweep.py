"""The fits of many data sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ketfit.errors import DataError
from ketfit.executors import Executor
from ketfit.formats.files import FilePath
from ketfit.results.state_fit import StateFit


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """A sequence with one entry for each of `labels`: its `StateFit`, or the `DataError` that prevented one."""

    labels: tuple[str, ...]
    fits: tuple[StateFit | DataError, ...]

    def __len__(self) -> int:
        return len(self.fits)

    def __iter__(self) -> Iterator[StateFit | DataError]:
        return iter(self.fits)

    def __getitem__(self, index: int | slice) -> Any:
        return self.fits[index]

    @property
    def errors(self) -> dict[str, DataError]:
        return {label: fit for label, fit in zip(self.labels, self.fits, strict=True) if isinstance(fit, DataError)}

    def records(self, target: Any = None, *, up_to_z: bool = False, executor: Executor = None) -> list[dict[str, Any]]:
        """For each entry, its `label` and the command's JSON fields, or an `error`. The resampling uses `executor`."""
        from ketfit.report.sweep import sweep_records

        return sweep_records(self, target, up_to_z, executor)

    def write(self, path: FilePath, target: Any = None, *, executor: Executor = None) -> None:
        """One table, as .csv or .jsonl."""
        from ketfit.report.sweep import write_table

        write_table(self.records(target, executor=executor), path)

    def __repr__(self) -> str:
        return f"<Sweep: {len(self) - len(self.errors):,} fits, {len(self.errors):,} errors>"
