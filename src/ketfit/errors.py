"""What ketfit raises, and how it quotes what it was given."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from os import PathLike

_FLAGS = {"columns": "column", "companion": "with", "probes": "probe", "gates": "gate"}
_COMMANDS = {"load": "show"}

type Locate = Callable[[int], AbstractContextManager[None]]
"""From a row of the data to what fills in its place in an error; see `located`."""

in_command = ContextVar("in_command", default=False)
"""Whether the user called the command and not Python, and so which names a message should use."""


class DataError(ValueError):
    """Input that ketfit cannot use. `file`, `line` and `column` say where, as far as is known.

    >>> import ketfit as kf
    >>> try:
    ...     kf.read("missing.csv")
    ... except kf.DataError as error:
    ...     print(error.file)
    missing.csv
    """

    def __init__(
        self, reason: str, file: str | None = None, line: int | None = None, column: int | str | None = None
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.file = file
        self.line = line
        self.column = column

    def __str__(self) -> str:
        place = [self.file, self.line and f"line {self.line}", self.column and f"column {self.column}"]
        where = ", ".join(str(part) for part in place if part)
        return printable(f"{where}: {self.reason}" if where else self.reason)


class TooLarge(DataError):
    """A job that would not fit in memory."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it met its stopping rule.

    >>> import ketfit as kf
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=kf.ConvergenceWarning):
    ...     kf.fit_state(kf.simulate("bell"), kf.MLE(max_iterations=1)).converged
    False
    """


@contextmanager
def located(
    file: str | PathLike[str] | None = None, line: int | None = None, column: int | str | None = None
) -> Iterator[None]:
    """Fill in the place of any `DataError` raised inside, where it does not know its own."""
    try:
        yield
    except DataError as error:
        error.file = error.file or (file and str(file)) or None
        error.line = error.line or line
        error.column = error.column or column
        raise


def option(name: str, value: object = True) -> str:
    """How this user sets an option: `--reverse both`, or `reverse='both'` in Python. `...` is any value."""
    if not in_command.get():
        return f"{name}=..." if value is ... else f"{name}={value!r}"
    if value is True or value is ...:
        return flag(name)
    if isinstance(value, dict):
        return " ".join(f"{flag(name)} {shlex.quote(f'{key}={entry}')}" for key, entry in value.items())
    return f"{flag(name)} {shlex.quote(str(value))}"


def option_name(name: str) -> str:
    """What this user calls an option: --max-iterations, or max_iterations."""
    return for_user(flag(name), name)


def flag(name: str) -> str:
    return "--" + _FLAGS.get(name, name).replace("_", "-")


def verb(name: str) -> str:
    """How this user calls one of ketfit's functions: `ketfit process`, or ketfit.fit_process."""
    return for_user(f"`ketfit {_COMMANDS.get(name, name.removeprefix('fit_').replace('_', '-'))}`", f"ketfit.{name}")


def for_user(of_command: str, of_python: str) -> str:
    """Whichever of two texts suits the interface that was called."""
    return of_command if in_command.get() else of_python


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def expected(what: str, came: object) -> DataError:
    """The error "expected `what`, got `came`"."""
    shown = "an empty cell" if came is None or (isinstance(came, str) and not came) else quoted(came)
    return DataError(f"expected {what}, got {shown}")


def failure[E: DataError](what: str, cause: BaseException, kind: type[E]) -> E:
    """An error that is kept as a result, for an exception that would otherwise have cost other results."""
    error = kind(f"{what} ({type(cause).__name__}: {cause})")
    error.__cause__ = cause
    return error


def quoted(value: object) -> str:
    """`value` as it should stand in a message: short, and in quotes if it is text."""
    text = repr(str(value)) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first `most` names, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    """`value` in lower case, if that is among `choices`."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise expected(f"{name} to be one of {', '.join(choices)}", str(value))
    return value.lower()


def whole_number(name: str, value: object, least: int = 0) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or not least <= int(value) < 2**63:  # type: ignore[call-overload]
        raise expected(f"{name} to be a whole number of at least {least}", str(value))
    return int(value)  # type: ignore[call-overload]


def number_between(name: str, value: object, low: float, high: float) -> float:
    """`value` as a float, if it lies in [low, high]."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise expected(f"{name} to be a number from {low:g} to {high:g}", str(value))
    return float(value)
