"""The options that say how to read a file, declared once for every command that reads counts."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from typing import Annotated, Any

import typer

from ketfit.apparatus.base import Usage
from ketfit.apparatus.parts import OPTIONAL_PARTS
from ketfit.cli.common import clean_errors, named_values, split_word
from ketfit.data.counts import Counts
from ketfit.errors import flag
from ketfit.formats.options import FILE_OPTIONS
from ketfit.formats.readers import FORMATS
from ketfit.verbs.reading import read

_OPTIONS = {
    "reverse": Usage(str, "outcomes|bases|both|none", "Which labels list qubit 0 last; none takes all as written."),
    "handedness": Usage(str, "plus|minus", "The sign in R = (H ± iV)/√2, which is outcome 0 of Y."),
    **FILE_OPTIONS,
    "format": FILE_OPTIONS["format"]._replace(sample="|".join(FORMATS)),
    **{name: part.usage for name, part in OPTIONAL_PARTS.items()},
}


@dataclass(frozen=True)
class Reader:
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, path: str) -> Counts:
        return read(path, **self.options)

    @property
    def files(self) -> list[str]:
        """The other files that it may read."""
        given = (self.options.get(name) for name in ("companion", "vacuum", *OPTIONAL_PARTS))
        return [value for value in given if isinstance(value, str)]


DEFAULT_READER = Reader()


def with_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer every reading option in place of the command's parameter `reader`."""

    @wraps(command)
    def gathering(**arguments: Any) -> None:
        typed = {name: arguments.pop(name) for name in _OPTIONS}
        with clean_errors():
            given = {name: _converted(name, value) for name, value in typed.items() if value not in (None, [])}
        command(**arguments, reader=Reader(given))

    signature = inspect.signature(command)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reader"]
    for name, usage in _OPTIONS.items():
        kind: Any = list[str] if usage.kind in (list, dict) else usage.kind
        annotation = Annotated[kind | None, typer.Option(flag(name), metavar=usage.sample, help=usage.help)]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    gathering.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering


def _converted(name: str, value: Any) -> Any:
    if name == "columns":  # a role that comes again names the column of a further arm
        headings: dict[str, list[str]] = {}
        for role, heading in map(split_word, value):
            headings.setdefault(role.lower(), []).append(heading)
        return headings
    if _OPTIONS[name].kind is dict:
        return named_values(value)
    if name in OPTIONAL_PARTS and isinstance(value, str):
        with suppress(ValueError):  # or else it names a file
            return [float(number) for number in value.split(",")]
    return value
