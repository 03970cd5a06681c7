"""What a reader is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ketfit.data.counts import Counts
from ketfit.data.sequences import Sequences
from ketfit.files.reading import decode
from ketfit.formats.options import Pieces, ReadOptions

type Found = Counts | Sequences | Pieces

_SAMPLE_CHARACTERS = 100_000
_SAMPLE_LINES = 20


@dataclass(frozen=True)
class Content:
    """A file's bytes. They are decoded when a reader first asks for text."""

    raw: bytes

    @cached_property
    def text(self) -> str:
        return decode(self.raw)

    @cached_property
    def first_lines(self) -> list[str]:
        """Without blank ones and comments."""
        lines = self.text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_LINES]
        return [line for line in lines if line.strip(" \t,;") and not line.startswith("#")]


class Format(NamedTuple):
    name: str
    recognises: Callable[[Content, ReadOptions], bool]
    read: Callable[[Content, ReadOptions], Found]
