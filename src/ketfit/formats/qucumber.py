"""QuCumber's samples: one shot a line, with a parallel file of basis letters."""

import re

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.tally import letter_codes
from ketfit.errors import expected, located, option
from ketfit.files.reading import without_comments
from ketfit.formats.assembly import Amounts, from_outcomes
from ketfit.formats.base import Content, Format
from ketfit.formats.companions import companion, renamed
from ketfit.formats.options import ReadOptions
from ketfit.limits import require_qubits

_AS_FLOAT = re.compile(r"\.0*(?:[eE]\+?0+)?")
_SEPARATORS = str.maketrans("", "", " \t,;")


def is_shot_line(line: str) -> bool:
    return re.fullmatch("[01]+", _compact(line[:50_000])) is not None


def read_qucumber(text: str, options: ReadOptions) -> Counts:
    outcomes = _characters(text, "01", "bits, 0 or 1")
    stem, suffix = (options.path.stem, options.path.suffix) if options.path else ("", "")
    names = [f"{stem}_bases", *(renamed(stem, word, "bases") for word in ("data", "samples"))]
    other = companion(options, [name + suffix for name in names])
    if other is None:
        note = f"No file of bases was found, so every shot is taken in Z. Name one with {option('companion', ...)}."
        bases = np.full_like(outcomes, 2)
    else:
        note = f"The bases were read from {other[0].name}."
        with located(other[0]):
            bases = _characters(other[1].upper(), "XYZ", "basis letters, X, Y or Z")
            if bases.shape != outcomes.shape:
                raise expected(f"{len(outcomes):,} lines of {outcomes.shape[1]} letters, as for the shots", bases.shape)
    data = from_outcomes(bases, outcomes, Amounts(np.ones(len(outcomes))), options)
    return data if "companion" in options.given else data.with_notes(note)


def _compact(text: str) -> str:
    return _AS_FLOAT.sub("", text).translate(_SEPARATORS)


def _characters(text: str, alphabet: str, what: str) -> Array:
    """Shape (lines, n), as indices into `alphabet`."""
    lines = _compact(without_comments(text)).split("\n")
    width = next((len(line) for line in lines if line), 0)
    require_qubits(width)
    for number, line in enumerate(lines, 1):
        if line and (len(line) != width or line.strip(alphabet)):
            with located(line=number):
                raise expected(f"{width} {what}", text.split("\n")[number - 1].strip())
    return letter_codes(list(filter(None, lines)), alphabet)


def _recognises(content: Content, options: ReadOptions) -> bool:
    return bool(content.first_lines) and all(map(is_shot_line, content.first_lines[:3]))


FORMAT = Format("qucumber", _recognises, lambda content, options: read_qucumber(content.text, options))
