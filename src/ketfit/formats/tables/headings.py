"""What a column's heading says: its role, its arm and its unit, whatever the separators and abbreviations."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from ketfit.formats.tables.units import unit_of

MODE_ROLES = ("quadrature", "re", "im", "parity", "even", "odd", "photons")
ROLES = (
    *("input", "projector", "basis", "outcome"),
    *("counts", "rate", "intensity", "time", "accidentals", "singles", "drift"),
    *("hwp", "qwp", "polariser", "angle", "phase"),
    *("pauli", "expectation", "shots"),
    *MODE_ROLES,
)

# Each meaning with its other spellings.
_SPELLINGS = {
    "input": "inputs preparation preparations prepared prep",
    "projector": "projectors projection projections proj",
    "basis": "bases rotation rotations prerotation",
    "setting": "settings",
    "outcome": "outcomes bitstring bitstrings bits bit result",
    "counts": "count cnt cnts cts coincidences coincidence coinc coincs cc counting",
    "rate": "rates",
    "intensity": "intensities frequency frequencies freq probability probabilities prob power",
    "time": "times",
    "exposure": "exposures expo integration integ acquisition acq dwell duration dur accumulation accum collection",
    "span": "period interval length",
    "timed": "int exp gate live sampling",  # these mean an exposure only beside the word time
    "accidentals": "accidental acc accid background backgrounds bg bkg bkgd dark",
    "singles": "single",
    "drift": "monitor",
    "source": "relative rel",
    "hwp": "",
    "qwp": "",
    "polariser": "polarizer pol",
    "angle": "angles theta θ polar",
    "phase": "phases phi φ azimuth",
    "position": "pos",
    "pauli": "observable operator",
    "expectation": "expval expect mean",
    "shots": "nshots",
    "measured": "measurement meas raw detected",
    "number": "num no n of",
    "label": "labels string state",
    "value": "val",
    "arm": "q qubit photon photons ch channel detector det",
    "plate": "",
    "t": "",
}
_MEANINGS = {word: meaning for meaning, others in _SPELLINGS.items() for word in (meaning, *others.split())}
_PHRASES = {
    "hwp": r"half[\s_-]*wave(?:[\s_-]*plate)?|(?:λ|lambda)\s*/\s*2",
    "qwp": r"quarter[\s_-]*wave(?:[\s_-]*plate)?|(?:λ|lambda)\s*/\s*4",
    "prerotation": r"pre[\s_-]rotations?",
    "hz": r"(?<=[\s_/])s\^?[-−]1\b",
}
_ARMS = {"alice": "a", "bob": "b", "signal": "a", "idler": "b", "sig": "a", "s": "a", "i": "b"}


class _Rule(NamedTuple):
    """A heading has the `role` if it has all of `needs`, and beside those only words of `allows`."""

    role: str
    needs: str
    allows: str = ""
    is_weak: bool = False


_OF_ANGLES = "angle position setting plate"
_RULES = (
    _Rule("time", "exposure", "time t counts measured timed"),
    *(_Rule("time", f"{what} {time}") for what in ("timed", "counts", "measured") for time in ("time", "t", "span")),
    _Rule("time", "time", is_weak=True),  # it may be a clock
    _Rule("accidentals", "accidentals", "counts rate measured number intensity"),
    _Rule("singles", "singles", "counts rate measured number"),
    _Rule("drift", "drift", "source counts intensity rate"),
    _Rule("drift", "source intensity"),
    _Rule("rate", "rate", "counts measured"),
    _Rule("counts", "counts", "measured number"),
    _Rule("intensity", "intensity", "measured"),
    *(_Rule(part, part, _OF_ANGLES) for part in ("hwp", "qwp", "polariser")),
    _Rule("angle", "angle"),
    _Rule("phase", "phase", "angle measured"),
    _Rule("input", "input", "label"),
    _Rule("projector", "projector", "label measured setting"),
    _Rule("basis", "basis", "label measured setting"),
    _Rule("basis", "setting", "label measured"),
    _Rule("outcome", "outcome", "label measured"),
    _Rule("pauli", "pauli", "label"),
    _Rule("expectation", "expectation", "value"),
    _Rule("shots", "shots", "number"),
)
_AMOUNT_UNITS = ("rate", "level", "decibels", "events")
_UNIT_KINDS = {
    "time": ("time",),
    **dict.fromkeys(("counts", "rate", "intensity", "accidentals", "singles", "drift"), _AMOUNT_UNITS),
    **dict.fromkeys(("hwp", "qwp", "polariser", "angle", "phase"), ("angle",)),
}
_ROLE_OF_UNIT = {"time": "time", "rate": "rate"}
UNRELATED = frozenset(
    word
    for words in (
        "id idx index job line no nr order rep repetition row run shot step trial",
        "clock date stamp timestamp",
        "dev err error errors sd sem sigma std stdev uncertainty",
        "angle bandwidth current delay humidity position pressure temp temperature visibility voltage wavelength",
    )
    for word in words.split()
)
"""Words for what is neither a count nor an exposure."""
_SHORTEST_EXPOSURE = 1e-6  # seconds: a gate in nanoseconds is a coincidence window
_LONGEST_UNIT = 4  # words, as in "counts per 10 s"
_LONGEST_SYMBOL = 2  # letters
_LONGEST_HEADING = 200  # characters


class Role(NamedTuple):
    """`arm` sorts by qubit, and is empty if none is named. Of two columns with one role, the lower `rank` wins."""

    name: str
    arm: str = ""
    rank: int = 0


STATED = -1
"""The rank of a column that the user has named."""
WEAK = 2


class Heading(NamedTuple):
    """`name` is the heading without its unit, in lower case and with single spaces."""

    name: str
    unit: str
    words: tuple[str, ...]
    role: Role | None

    @property
    def meanings(self) -> set[str]:
        return {_MEANINGS[word] for word in self.words if word in _MEANINGS}


@lru_cache(maxsize=4096)
def heading(cell: str) -> Heading:
    """For "Time_bin (ms)": "time bin", "ms", ("time", "bin") and no role."""
    text = unicodedata.normalize("NFKC", cell).strip().lstrip("#").strip()
    if len(text) > _LONGEST_HEADING:
        return Heading(text.lower(), "", (), None)
    unit = ""
    for bracket in re.finditer(r"[(\[{]([^)\]}]*)[)\]}]", text):
        inner = bracket[1].strip()
        is_words = unit_of(inner) is None and all(word in _MEANINGS or _arm(word) for word in _words(inner))
        is_arm = len(inner) == 1 and inner.lower() in "ab" and "current" not in text.lower()
        if (is_words or is_arm) and "pol" not in inner.lower():
            continue
        unit = f"{unit} {inner}".strip()
        text = text.replace(bracket[0], " ")
    words = _words(text)
    if not unit:
        words, unit = _without_unit(words)
    name = " ".join(text.lower().replace("_", " ").split())
    role = _role(words, unit)
    if role is None and unit and " " in name and unit_of(name.rpartition(" ")[2]):
        name = name.rpartition(" ")[0]
    return Heading(name, unit, words, role)


def arm_in(words: tuple[str, ...]) -> str | None:
    """The arm that a heading ends in, if any."""
    return _arm(words[-1]) if words else None


def _words(text: str) -> tuple[str, ...]:
    for word, phrase in _PHRASES.items():
        text = re.sub(phrase, f" {word} ", text, flags=re.IGNORECASE)
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{3})(?=[A-Z][a-z])|(?<=^t)(?=[A-Z])", " ", text).replace(
        "/", " per "
    )
    pieces = re.findall(r"\d+|[^\W\d_]+|[°%#]", text.lower())
    return tuple(word for piece in pieces for word in _unglued(piece))


def _unglued(word: str) -> tuple[str, ...]:
    """As for "countrate", "tint" or "hwpa"."""
    if word not in _MEANINGS:
        for cut in range(1, len(word)):
            first = word[:cut]
            rest = word[cut:]
            if first in _MEANINGS and ((rest in _MEANINGS and len(rest) > 2) or (rest in "ab" and cut > 2)):
                return first, rest
    return (word,)


def _without_unit(words: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The last words are a unit only if it suits the rest: time_h is in hours, and counts_h is not."""
    for length in range(1, min(_LONGEST_UNIT, len(words)) + 1):
        rest = words[:-length]
        text = " ".join(words[-length:])
        unit = unit_of(text)
        is_letter = len(text) == 1 and text.isalpha()
        is_symbol = len(text.replace(" ", "")) <= _LONGEST_SYMBOL and text != "hz"  # alone, N_s is no nanosecond
        if unit is None or unit.kind == "events" or (is_symbol and not rest) or text == "a":
            continue
        # In "time / s" and "time in s" the middle word only brings in the unit.
        rest = rest[:-1] if rest[-1:] == ("in",) or (rest[-1:] == ("per",) and unit.kind != "time") else rest
        if unit.kind == "time" and rest[-1:] == ("per",) and _suits(_role(rest[:-1], text), "time"):
            rest = rest[:-1]
        role = _role(rest, text)
        if _suits(role, unit.kind) and not (is_letter and unit.kind == "level" and role and role.name != "intensity"):
            return rest, text
        if role is None and unit.kind != "time" and not is_letter and rest:
            return rest, text
    return words, ""


def _suits(role: Role | None, kind: str) -> bool:
    return role is not None and kind in _UNIT_KINDS.get(role.name, ())


def _role(words: tuple[str, ...], unit_text: str) -> Role | None:
    unit = unit_of(unit_text)
    if not words or (words == ("t",) and unit is not None and unit.kind == "time"):
        name = None if unit is None else _ROLE_OF_UNIT.get(unit.kind)
        return None if name is None else Role(name, rank=WEAK)
    arms = [_arm(word) for word in words if word not in _MEANINGS]
    if None in arms or len(arms) > 1:
        return None
    meanings = {_MEANINGS[word] for word in words if word in _MEANINGS} - {"arm"}
    if "acc" in words and meanings & {"time", "t"}:  # accumulation, and not accidentals
        meanings = meanings - {"accidentals"} | {"exposure"}
    if meanings == {"timed"} and unit is not None and unit.kind == "time" and unit.size >= _SHORTEST_EXPOSURE:
        meanings = {"exposure"}
    if meanings == {"counts"} and unit is not None and unit.kind == "rate":
        meanings = {"rate"}
    for rule in _RULES:
        needs = set(rule.needs.split())
        if needs <= meanings <= needs | set(rule.allows.split()):
            is_qualified = bool(meanings & {"measured", "number", "label"} - needs)
            return Role(rule.role, arms[0] or "" if arms else "", WEAK if rule.is_weak else int(is_qualified))
    return None


def _arm(word: str) -> str | None:
    """A key that sorts the arms."""
    word = _ARMS.get(word, word)
    return word.zfill(4) if re.fullmatch(r"\d{1,4}|[a-h]", word) else None


def all_words(cell: str) -> set[str]:
    """Those of a heading, with any in its brackets."""
    return set(_words(cell.replace("w/o", "without")))


def arms_in(words: tuple[str, ...]) -> list[str]:
    """Keys that sort the arms that a heading names, in its order."""
    return [arm for arm in map(_arm, words) if arm is not None]
