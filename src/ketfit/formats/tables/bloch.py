"""Analysers as Bloch vectors, in columns such as x, y, z or nx_1, ny_1, nz_1."""

import re
from collections.abc import Sequence

import numpy as np

from ketfit.data.analysers import Analysers
from ketfit.errors import DataError
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.headings import Heading, arms_in
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet

_COMPONENT = re.compile(r"(?:bloch|axis|[nrsmv])?([xyz])")
_GLUED_ARM = re.compile(r"([ab])([xyz])")
_FILLERS = {"bloch", "axis", "vector", "analyser", "analyzer", "n", "r", "s", "m", "v", "q", "qubit"}


def bloch_columns(headings: Sequence[Heading]) -> list[list[int]]:
    """For each arm in order, the columns of x, y and z. None unless every arm has all three."""
    found: dict[tuple[str, ...], dict[str, int]] = {}
    for column, each in enumerate(headings):
        words = [part for word in each.words for part in _parts(word) if part not in _FILLERS]
        axes = [match[1] for word in words if (match := _COMPONENT.fullmatch(word))]
        arms = arms_in(tuple(word for word in words if not _COMPONENT.fullmatch(word)))
        if len(axes) == 1 and len(arms) == len(words) - 1 <= 1:
            found.setdefault(tuple(arms), {})[axes[0]] = column
    if any(len(axes) < 3 for axes in found.values()):
        return []
    return [[axes[letter] for letter in "xyz"] for _, axes in sorted(found.items())]


def bloch_analysers(sheet: Sheet, columns: list[list[int]], options: ReadOptions) -> Analysers:
    vectors = np.stack([numbers(sheet, each, options, small=True) for each in columns], axis=1)
    try:
        return Analysers.along(vectors)
    except DataError as error:
        raise DataError(error.reason, line=sheet.header_line) from None


def _parts(word: str) -> Sequence[str]:
    glued = _GLUED_ARM.fullmatch(word)
    return glued.groups() if glued else [word]
