"""What a user can tell the readers, and what a reader gives back beside the counts."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ketfit.apparatus.base import Usage
from ketfit.data.counts import Counts
from ketfit.errors import one_of
from ketfit.quantum.conventions import Conventions

DECIMAL_MARKS = {"point": ".", "comma": ","}

FILE_OPTIONS = {
    "format": Usage(str, "NAME", "The file's format; by default its content decides."),
    "decimal": Usage(str, "point|comma", "The decimal mark, where 1,234 could mean either."),
    "columns": Usage(dict, "ROLE=HEADING", "Name a column, as counts=C4 or time=dwell; may be repeated."),
    "ignore": Usage(list, "HEADING", "Leave a column out; may be repeated."),
    "time": Usage(float, "SECONDS", "For how long each row was counted, in a table with no column for it."),
    "pool": Usage(bool, None, "Add rows that repeat, even if they come from different states."),
    "order": Usage(str, "HVDARL", "For a bare array of counts: the labels along its axes, or INPUTS>LABELS."),
    "inside": Usage(str, "PATH", "Where the counts lie in an HDF5, MATLAB, .npz or JSON file, as run/counts."),
    "sheet": Usage(str, "NAME", "The sheet of a workbook."),
    "companion": Usage(str, "FILE", "Kwiat's configuration, or QuCumber's bases."),
    "shots": Usage(int, "N", "For frequencies: the shots behind each basis."),
    "child": Usage(int, "N", "Of a Qiskit batch, or of an array's sweep: which one, from 0."),
    "condition": Usage(str, "BITS", "For Qiskit's conditional tomography: the bits to select."),
    "exclude_leakage": Usage(bool, None, "Leave out shots with an outcome 2."),
    "plates": Usage(str, "qwp,hwp|hwp,qwp", "The wave plates, in the order that the light meets them."),
    "window": Usage(float, "NS", "The coincidence window, to allow for accidentals from the singles."),
    "dims": Usage(str, "3,3", "For qudits: how many levels each has."),
    "levels": Usage(int, "N", "For modes: how many Fock states to keep. By default the data choose."),
    "vacuum": Usage(str, "VARIANCE|FILE", "For quadratures on another scale: the vacuum's variance, or its samples."),
    "added_noise": Usage(float, "PHOTONS", "For modes: the noise that the detector adds."),
    "contrast": Usage(float, "C", "For parity: what the vacuum gives at the origin."),
}


class Rival(NamedTuple):
    """Another way to read the same file, which the counts themselves must decide against.

    If it fits them far better, reading stops with the `question`; where there is none, the rival is taken instead.
    With `if_undecided` reading stops, too, if the counts cannot rule it out.
    """

    read: Callable[[], Counts]
    question: str | None
    if_undecided: bool = False


class Pieces(NamedTuple):
    """A file that holds several data sets: what tells them apart, and what reads each."""

    by: str
    readers: dict[Hashable, Callable[[], Counts]]


@dataclass
class ReadOptions:
    """See `read`. A reader takes an option with `use`; one that no reader took is refused.

    `readout` is the value of that option, with any file read.
    """

    conventions: Conventions
    given: dict[str, Any] = field(default_factory=dict)
    readout: object = None
    path: Path | None = None
    used: set[str] = field(default_factory=set)
    companions: list[bytes] = field(default_factory=list)
    rivals: list[Rival] = field(default_factory=list)

    def use(self, name: str) -> Any:
        self.used.add(name)
        return self.given.get(name)

    @property
    def decimal_mark(self) -> str | None:
        decimal = self.use("decimal")
        return None if decimal is None else DECIMAL_MARKS[one_of("decimal", decimal, tuple(DECIMAL_MARKS))]
