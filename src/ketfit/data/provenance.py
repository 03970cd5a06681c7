"""Where data came from, and how they were read."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ketfit.quantum.conventions import Conventions


@dataclass(frozen=True)
class Source:
    """The file that data were read from: its name, the SHA-256 of its bytes, and which `rows` if not all."""

    name: str
    sha256: str
    rows: str | None = None


class Subset(NamedTuple):
    """Data that were reduced to `qubits`, in that order, out of so many."""

    qubits: tuple[int, ...]
    out_of: int


@dataclass(frozen=True)
class Provenance:
    """`notes` are what a reader of any fit to the data should know."""

    conventions: Conventions = field(default_factory=Conventions)
    source: Source | None = None
    notes: tuple[str, ...] = ()
    subset: Subset | None = None
    simulated: bool = False
    outcomes: tuple[str, ...] = ()
    """The names of a detector's outcomes, in order, if a table gave only those."""
    wires: tuple[int, ...] = ()
    """Which qubits of a circuit a design measured, if it named them."""
