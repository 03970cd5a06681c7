"""The options that say how to read a file, declared once for every command that reads counts."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from typing import Annotated, Any

import typer

from ketfit.cli.common import clean_errors, named_values
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.formats.options import FORMATS
from ketfit.formats.reading import read, read_groups
from ketfit.formats.tables.headings import ROLES


@dataclass(frozen=True)
class Reader:
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, path: str) -> Counts:
        return read(path, **self.options)

    def in_groups(self, by: str, path: str) -> Mapping[Any, Counts | DataError]:
        return read_groups(path, by, **self.options)

    @property
    def files(self) -> list[str]:
        """The other files that it may read."""
        given = (self.options.get(name) for name in ("companion", "readout", "crosstalk", "efficiency"))
        return [value for value in given if isinstance(value, str)]


DEFAULT_READER = Reader()

# The name in Python, the flag, its type, a sample value and the help.
_OPTIONS: list[tuple[str, str, Any, str | None, str]] = [
    (
        "reverse",
        "--reverse",
        str,
        "outcomes|bases|both|none",
        "Which labels list qubit 0 last; none takes all as written.",
    ),
    ("handedness", "--handedness", str, "plus|minus", "The sign in R = (H ± iV)/√2, which is outcome 0 of Y."),
    ("format", "--format", str, "NAME", f"One of {', '.join(FORMATS)}; by default the content decides."),
    ("decimal", "--decimal", str, "point|comma", "The decimal mark, where 1,234 could mean either."),
    ("columns", "--column", list[str], "ROLE=HEADING", f"Name a column. The roles are {', '.join(ROLES)}."),
    ("sheet", "--sheet", str, "NAME", "The sheet of a workbook."),
    ("companion", "--with", str, "FILE", "Kwiat's configuration, or QuCumber's bases."),
    ("shots", "--shots", int, "N", "For frequencies: the shots behind each basis."),
    ("condition", "--condition", str, "BITS", "For Qiskit's conditional tomography: the bits to select."),
    ("exclude_leakage", "--exclude-leakage", bool, None, "Leave out shots with an outcome 2."),
    ("plates", "--plates", str, "qwp,hwp|hwp,qwp", "The wave plates, in the order that the light meets them."),
    ("retardance", "--retardance", list[str], "PLATE=DEGREES", "A plate's true retardance, as qwp=88."),
    ("readout", "--readout", str, "FILE", "Calibration counts, or a confusion matrix."),
    ("crosstalk", "--crosstalk", str, "FILE", "A matrix C[seen, true] of the splitters."),
    ("efficiency", "--efficiency", str, "LIST|FILE", "Relative efficiencies of the outcomes, as 1,0.9,0.95,0.86."),
    ("dark", "--dark", float, "RATE", "Dark counts in each row, per unit of its time."),
    ("window", "--window", float, "NS", "The coincidence window, to allow for accidentals from the singles."),
    ("rate_per_basis", "--rate-per-basis", bool, None, "Give each basis of a projector table its own source rate."),
]


def with_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer every reading option in place of the command's parameter `reader`."""

    @wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {name: value for name, *_ in _OPTIONS if (value := arguments.pop(name)) not in (None, [])}
        with clean_errors():
            if "columns" in given:
                given["columns"] = named_values(given["columns"], as_text=True)
            if "retardance" in given:
                given["retardance"] = named_values(given["retardance"])
            with suppress(KeyError, ValueError):  # or else it names a file
                given["efficiency"] = [float(number) for number in given["efficiency"].split(",")]
        command(**arguments, reader=Reader(given))

    signature = inspect.signature(command)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reader"]
    for name, flag, kind, sample, text in _OPTIONS:
        annotation = Annotated[kind | None, typer.Option(flag, metavar=sample, help=text)]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    gathering.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering
