"""What a user can tell the readers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from ketfit.errors import one_of
from ketfit.quantum.conventions import Conventions

DECIMAL_MARKS = {"point": ".", "comma": ","}
FORMATS = ("table", "xlsx", "json", "npz", "kwiat", "qiskit", "qucumber")


@dataclass
class ReadOptions:
    """See `read`. A reader takes an option with `use`; one that no reader took is refused."""

    conventions: Conventions
    given: dict[str, object] = field(default_factory=dict)
    path: Path | None = None
    used: set[str] = field(default_factory=set)
    companions: list[bytes] = field(default_factory=list)

    def use(self, name: str) -> object:
        self.used.add(name)
        return self.given.get(name)

    @property
    def decimal_mark(self) -> str | None:
        decimal = self.use("decimal")
        return None if decimal is None else DECIMAL_MARKS[one_of("decimal", decimal, tuple(DECIMAL_MARKS))]


class ApparatusOptions(TypedDict, total=False):
    readout: object
    crosstalk: object
    efficiency: object
    dark: float | None
    rate_per_basis: bool


class FileOptions(ApparatusOptions, total=False):
    format: str | None
    decimal: str | None
    columns: Mapping[str, str | Sequence[str]] | None
    sheet: str | None
    companion: str | Path | None
    plates: str | Sequence[str] | None
    retardance: Mapping[str, float] | None
    window: float | None
    shots: int | None
    condition: str | None
    exclude_leakage: bool
