"""Counts as JSON: {"XZ": {"01": 123}}."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.outcomes import DIGITS, basis_letters, outcome_digits
from ketfit.data.tally import checked_counts, letter_codes
from ketfit.errors import DataError, expected, located
from ketfit.formats.assembly import Amounts, from_outcomes
from ketfit.formats.base import Format
from ketfit.formats.npz_counts import read_shot_arrays
from ketfit.formats.options import ReadOptions
from ketfit.formats.qudits import Definitions, read_qudit_bases
from ketfit.limits import MAX_COUNT, require_memory
from ketfit.measurement.qubit import BASIS_LETTERS

# What Python's objects take: a float with its place in a list and then in an array; a list, or a key with its pair.
_BYTES_PER_VALUE = 48
_BYTES_PER_CONTAINER = 160
_TIME_BINS = re.compile(r"[Tt]-?\d")


class Pairs(list[tuple[str, Any]]):
    """A JSON object as its pairs, so that a key that is repeated loses nothing."""


def is_json(text: str) -> bool:
    return re.match(r'\s*(\{|\[\s*[\[\]{"\d-])', text) is not None


def read_dict(counts: Mapping[Any, Any], options: ReadOptions) -> Counts:
    """A user's dict of bases, whose values may be NumPy's."""
    try:
        text = json.dumps(dict(counts), default=lambda value: value.tolist())
    except TypeError, ValueError, AttributeError, RecursionError:
        raise DataError('expected text as keys and numbers as counts, as in {"XZ": {"01": 123}}') from None
    try:
        return read_json(text, options)
    except DataError as error:
        error.line = error.column = None  # a dict has no lines
        raise


def parse_json(text: str, objects: type = Pairs) -> Any:
    containers = text.count("[") + text.count("{") + text.count(":")
    size = len(text) + _BYTES_PER_VALUE * text.count(",") + _BYTES_PER_CONTAINER * containers
    require_memory(size, "reading this JSON", "An .npz file of the same shots takes far less")
    try:
        return json.loads(text, object_pairs_hook=objects, parse_int=float)
    except json.JSONDecodeError as error:
        raise DataError(f"not valid JSON: {error.msg.lower()}", line=error.lineno, column=error.colno) from None
    except RecursionError:
        raise DataError("the JSON is nested too deeply") from None


def read_json(text: str, options: ReadOptions) -> Counts:
    document = parse_json(text)
    if not isinstance(document, Pairs) or not document:
        raise DataError('expected an object of bases, as in {"XZ": {"01": 123}}')
    shot_noise = dict(document).get("shot_noise") is not False
    document = [(key, value) for key, value in document if key.lower() not in ("about", "shot_noise")]
    named = {key.lower(): value for key, value in document}
    kets, own_bases = (named[key] if isinstance(named.get(key), Pairs) else () for key in ("kets", "bases"))
    own = Definitions.of(named.get("dims"), dict(kets), dict(own_bases), options)
    defining = ("dims", "kets", "bases") if own.are_of_qudits else ("dims",)
    document = [(key, value) for key, value in document if key.lower() not in defining]
    if own.are_of_qudits or (own.dims and any(_TIME_BINS.match(key) for key, _ in document)):
        return read_qudit_bases(_entries(document), own, shot_noise, options)
    if document and all(type(seen) is list and seen and not isinstance(seen[0], float) for _, seen in document):
        return read_shot_arrays(dict(document), options)
    keys: list[tuple[str, ...]] = []
    bases: list[str] = []
    outcomes = []
    counts = []
    here: tuple[str, ...] = ()
    try:
        for label, seen in document:
            here = (label,)
            basis = basis_letters(label, len(bases[0]) if bases else None)
            if not isinstance(seen, Pairs):
                raise expected(f'the counts of {basis} as an object, as in {{"01": 123}}', _shown(seen))
            for outcome, count in seen:
                here = (label, outcome)
                outcomes.append(outcome_digits(outcome, len(basis)))
                counts.append(_count(count))
                bases.append(basis)
                keys.append(here)
        here = ()
        values = checked_counts(np.array(counts))
    except DataError as error:
        error.line, error.column = _position(text, here)
        raise
    codes = letter_codes(bases, BASIS_LETTERS)
    digits = letter_codes(outcomes, DIGITS)
    return from_outcomes(
        codes,
        digits,
        Amounts(values, shot_noise=shot_noise),
        options,
        locate=lambda row: located(None, *_position(text, keys[row])),
    )


def _entries(document: list[tuple[str, Any]]) -> list[tuple[str, str, float]]:
    """Each one's basis, outcome and count."""
    if not document or not all(isinstance(seen, Pairs) and seen for _, seen in document):
        raise DataError('expected the counts of each basis as an object, as in {"M0 M1": {"02": 123}}')
    return [(basis, outcome, _count(count)) for basis, seen in document for outcome, count in seen]


def _count(value: object) -> float:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]+(\.[0-9]+)?\s*", value):
        value = float(value)
    if not isinstance(value, float) or not 0 <= value <= MAX_COUNT:
        raise expected("a count of zero or more", _shown(value))
    return value


def _shown(value: object) -> str:
    if isinstance(value, list):
        return "an object" if isinstance(value, Pairs) else "a list"
    return f"{value:g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)


def _position(text: str, keys: tuple[str, ...]) -> tuple[int | None, int | None]:
    """The line and column at which the last of these nested `keys` stands."""
    offset = -1
    for key in keys:
        offset = text.find(json.dumps(key, ensure_ascii=False), offset + 1)
    if offset < 0:
        return None, None
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


FORMAT = Format(
    "json", lambda content, _: is_json(content.text), lambda content, options: read_json(content.text, options)
)
