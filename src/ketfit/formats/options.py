"""What a user can tell the readers."""

from dataclasses import dataclass

from ketfit.errors import one_of
from ketfit.quantum.conventions import Conventions

DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class ReadOptions:
    """`decimal` settles a table whose 1,234 or 1.234 could be either a fraction or thousands."""

    conventions: Conventions
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            object.__setattr__(self, "decimal", one_of("decimal", self.decimal, tuple(DECIMAL_MARKS)))
