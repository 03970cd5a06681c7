"""Gate sequences as pyGSTi writes them, such as Gy(GxGy)^64Gx@(0). The first gate acts first.

A power is kept as a power. Gates that are written out many times over become one.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from ketfit.errors import DataError, expected, quoted

LONGEST_SEQUENCE = 2**24  # gates. Rounding then reaches a millionth of a probability
_MOST_WRITTEN = 2**17  # gates and powers that one sequence may hold
_LONGEST_GERM = 2**10  # gates under one power
_DEEPEST = 20  # brackets
_WORTH_FOLDING = 24  # gates in a row
IDLE = "[]"

GATE = r"(?:G[a-z0-9_]+|rho[0-9]+|[A-Za-z][A-Za-z0-9_]*)(?:;[-+./0-9a-z]+)*(?::[QTLAD]?[a-z0-9_]+)*"
_TOKEN = re.compile(rf"{GATE}|\[[^][]*\]|\^\s*[0-9]+|\{{\}}|[^\s*~|]")
_ENDS = ("rho0", "Mdefault", "{}")  # the usual state and measurement, and no gate at all
_SELF_DELIMITING = re.compile(r"[(\[]|G[a-z0-9_]")
_REPEATED = re.compile(r"(.{1,16}?)\1{3,}+|.", re.DOTALL)


class Run(NamedTuple):
    """The gates of `germ`, `power` times over."""

    germ: tuple[str, ...]
    power: int


type Word = tuple[Run, ...]


def parsed(text: str) -> tuple[Word, tuple[str, ...]]:
    """The sequence, and the labels of its qubits if it states them."""
    if len(text) > 20 * _MOST_WRITTEN:
        raise _too_long(text)
    body, _, after = text.partition("@")
    lines = tuple(re.findall(r"\w+", after.partition("@")[0]))
    levels: list[list[Run]] = [[]]
    last: list[Run] | None = None  # what a power would apply to; it ends the innermost level
    for token in _TOKEN.findall(body):
        if token[0].isalpha() or token[0] in "[{":
            last = [] if token in _ENDS else [Run((_label(token),), 1)]
            levels[-1] += last
        elif token == "(" and len(levels) < _DEEPEST:
            levels.append([])
            last = None
        elif token == ")" and len(levels) > 1:
            last = levels.pop()
            levels[-1] += last
        elif token[0] == "^" and len(token) > 1 and last is not None:
            del levels[-1][len(levels[-1]) - len(last) :]
            levels[-1] += _raised(last, token[1:].strip(), text)
            last = None
        else:
            raise expected("a sequence of gates, such as Gy(GxGy)^8Gx", text)
        if len(levels[-1]) > _MOST_WRITTEN:
            raise _too_long(text)
    if len(levels) > 1:
        raise expected("a sequence whose brackets close", text)
    if length(levels[0]) > LONGEST_SEQUENCE:
        raise _too_long(text)
    return _folded(levels[0]), lines


def length(word: Iterable[Run]) -> int:
    return sum(len(germ) * power for germ, power in word)


def written(word: Iterable[Run]) -> str:
    """The inverse of `parsed`."""
    parts = [_in_a_row(germ) if power == 1 else f"({_in_a_row(germ)})^{power}" for germ, power in word if germ]
    return _in_a_row(parts) or "{}"


def _in_a_row(parts: Iterable[str]) -> str:
    """Only pyGSTi's own names need no space between them."""
    parts = list(parts)
    return ("" if all(_SELF_DELIMITING.match(part) for part in parts) else " ").join(parts)


def _label(token: str) -> str:
    """Gates in square brackets act together, and count as one."""
    if re.fullmatch(r"rho[0-9]+", token):
        raise DataError(f"expected one state before every sequence, got {token} as well")
    if token[0] != "[" and token != "{":
        return token
    gates = sorted(re.findall(GATE, token))
    if token[-1] != "]" or re.sub(rf"{GATE}|\s", "", token[1:-1]):
        raise expected("gates that act together, such as [Gx:0Gy:1]", token)
    return gates[0] if len(gates) == 1 else f"[{_in_a_row(gates)}]"


def _raised(runs: list[Run], digits: str, text: str) -> list[Run]:
    if len(digits) > len(str(LONGEST_SEQUENCE)) or length(runs) * int(digits) > LONGEST_SEQUENCE:
        raise _too_long(text)
    power = int(digits)
    if power <= 1 or not runs:
        return runs * power
    if len(runs) == 1:
        return [Run(runs[0].germ, runs[0].power * power)]
    if length(runs) <= _LONGEST_GERM:
        return [Run(tuple(gate for run in runs for gate in run.germ * run.power), power)]
    if len(runs) * power > _MOST_WRITTEN:
        raise _too_long(text)
    return runs * power


def _folded(runs: list[Run]) -> Word:
    if len(runs) < _WORTH_FOLDING:
        return tuple(runs)
    folded: list[Run] = []
    for is_plain, group in groupby(runs, lambda run: run.power == 1):
        if not is_plain:
            folded += group
            continue
        gates = [run.germ[0] for run in group]
        letters = {gate: chr(number) for number, gate in enumerate(dict.fromkeys(gates))}
        for found in _REPEATED.finditer("".join(map(letters.__getitem__, gates))):
            size = len(found[1] or found[0])
            folded.append(Run(tuple(gates[found.start() : found.start() + size]), len(found[0]) // size))
    return tuple(folded)


def _too_long(text: str) -> DataError:
    return DataError(
        f"the sequence {quoted(text)} is too long: the limits are {LONGEST_SEQUENCE:,} gates, and {_MOST_WRITTEN:,} "
        "that are not under a power"
    )
