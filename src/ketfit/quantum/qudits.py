"""The bases and kets of one qudit, by their labels. A basis has the ket of outcome k as its row k."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations, product

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.errors import DataError, expected

_PAIR = r"(\d\d|\d+-\d+|ge|ef|gf|fh)"
_PULSE = re.compile(rf"(-?)r?([xy])(-?\d+(?:\.\d+)?)_?\(?{_PAIR}\)?")
_TERM = re.compile(r"([-+]?)([ij]?)\|?(\d+)[>⟩]?")
_SUM = re.compile(r"[-+]?[ij]?\|?\d+[>⟩]?(?:[-+][ij]?\|?\d+[>⟩]?)*")
_LEVELS = "gefh"
_BASES = "Z, X, M0 to Md, X01, Y01, G1 and so on, or pulses such as X90_01*Y180_12"


def prime_power(size: int) -> tuple[int, int] | None:
    prime = next(factor for factor in range(2, size + 1) if size % factor == 0)
    power = round(np.log(size) / np.log(prime))
    return (prime, power) if prime**power == size else None


@cache
def unbiased_bases(size: int) -> Array:
    """All size + 1 of them, shape (size + 1, size, size). The first is the standard basis.

    For an odd prime, basis a + 1 has ⟨x|b⟩ = ω^(a x² + b x)/√d. For a prime power, x and b are vectors of digits, and a
    runs through symmetric matrices whose differences are invertible. For the prime 2, that term is a power of i.
    """
    found = prime_power(size)
    if found is None:
        raise DataError(f"a whole set of unbiased bases is known only for prime powers, and {size} is none")
    prime, power = found
    digits = np.array(list(product(range(prime), repeat=power)))
    forms = np.tensordot(digits[:, ::-1], _trace_forms(prime, power), 1) % prime
    squares = np.einsum("xi,aij,xj->ax", digits, forms, digits) / (4 if prime == 2 else prime)
    phases = squares[:, None] + digits @ digits.T / prime
    return frozen(np.concatenate([np.eye(size)[None], np.exp(2j * np.pi * phases) / np.sqrt(size)]))


def _trace_forms(prime: int, power: int) -> Array:
    """Tr C^(a + i + j), for the companion matrix C of the first polynomial that makes a field."""
    places = np.indices((power,) * 3).sum(axis=0)
    mixtures = np.array(list(product(range(prime), repeat=power)))[1:]
    for coefficients in product(range(prime), repeat=power):
        companion = np.eye(power, k=-1, dtype=int)
        companion[:, -1] = coefficients
        powers = [np.eye(power, dtype=int)]
        for _ in range(places.max()):
            powers.append(powers[-1] @ companion % prime)
        forms = np.trace(powers, axis1=1, axis2=2)[places] % prime
        if (np.linalg.det(np.tensordot(mixtures, forms, 1) % prime).round() % prime).all():
            return forms
    raise AssertionError("every prime power has a field")


def unbiased_labels(size: int) -> list[str]:
    return [f"M{number}" for number in range(len(unbiased_bases(size)))]


def pair_labels(size: int) -> list[str]:
    """Z, and X and Y on every two levels. They determine a state in any dimension."""
    return ["Z", *(axis + _pair(j, k) for j, k in combinations(range(size), 2) for axis in "XY")]


def pulse_labels(size: int) -> list[str]:
    """The same by pulses between neighbours: π pulses carry level j up to k - 1, and a π/2 pulse mixes it with k."""
    labels = ["I"]
    for j, k in combinations(range(size), 2):
        carrying = [f"X180_{_pair(level, level + 1)}" for level in range(j, k - 1)]
        labels += ["*".join([*carrying, f"{axis}90_{_pair(k - 1, k)}"]) for axis in "XY"]
    return labels


def _pair(j: int, k: int) -> str:
    return f"{j}{k}" if k < 10 else f"{j}-{k}"


def basis_named(label: str, size: int) -> Array:
    text = label.strip().lower()
    if text in ("z", "i", "id"):
        return np.eye(size, dtype=complex)
    if text in ("x", "f"):
        return np.fft.ifft(np.eye(size), norm="ortho")
    if text == "y" and size == 2:
        return unbiased_bases(2)[2]
    if found := re.fullmatch(r"m(?:ub)?(\d{1,3})", text):
        if int(found[1]) > size:
            raise expected(f"one of M0 to M{size}, where M0 is the standard basis", label)
        return unbiased_bases(size)[int(found[1])]
    if found := re.fullmatch(rf"([xy])_?{_PAIR}", text):
        return _on_pair(unbiased_bases(2)[1 + (found[1] == "y")], found[2], size, label)
    if found := re.fullmatch(r"(?:g|l|λ|lambda)(\d{1,4})", text):
        return basis_named(_gell_mann(int(found[1]), size, label), size)
    return _pulsed(text, size, label).conj()


def ket_named(label: str, size: int, own: Mapping[str, Array]) -> Array:
    """A file's `own`; a level, as 2; a sum of levels, as 0+i2; an outcome of a basis, as M1:2; or pulses on 0."""
    text = label.strip().lower()
    if text in own:
        if len(own[text]) != size:
            raise DataError(f"the ket {label} has {len(own[text])} entries, and its qudit has {size} levels")
        return own[text]
    basis, colon, outcome = text.partition(":")
    if colon and outcome.isdecimal():
        return basis_named(basis, size)[_level(outcome, size, label)]
    if text in ("i", "id") or _PULSE.match(text):
        return _pulsed(text, size, label)[:, 0] if _PULSE.match(text) else np.eye(size, dtype=complex)[0]
    text = str(_LEVELS.index(text)) if text in tuple(_LEVELS) else text
    if not is_level_sum(text):
        raise expected("a ket such as 2, 0+1, 0-i2 or M1:2, or one that the file defines", label)
    return level_sum(text, (size,))


def is_level_sum(text: str) -> bool:
    return _SUM.fullmatch(text.lower().replace(" ", "")) is not None


def level_sum(text: str, dims: Sequence[int]) -> Array:
    """The unit ket of a sum such as 02+i20, with a digit for each qudit. One qudit may have any number of levels."""
    ket = np.zeros(dims, complex)
    for sign, unit, digits in _TERM.findall(text.lower().replace(" ", "")):
        levels = [digits] if len(dims) == 1 else list(digits)
        if len(levels) != len(dims):
            raise expected(f"a digit for each of {len(dims)} qudits in every term", text)
        place = tuple(_level(level, size, text) for level, size in zip(levels, dims, strict=True))
        ket[place] += (-1 if sign == "-" else 1) * (1j if unit else 1)
    if not ket.any():
        raise expected("a sum that is not zero", text)
    return ket.ravel() / np.linalg.norm(ket)


def time_bin_effects(degrees: float) -> Array:
    """Early, middle and late, at one port of an interferometer whose delay is that between the two bins."""
    middle = np.array([1, np.exp(1j * np.radians(degrees))])
    return np.array([np.diag([1, 0]), np.outer(middle, middle.conj()), np.diag([0, 1])]) / 4


def _level(text: str, size: int, label: str) -> int:
    if len(text) > 4 or int(text) >= size:
        raise expected(f"levels from 0 to {size - 1}", label)
    return int(text)


def _on_pair(block: Array, pair: str, size: int, label: str) -> Array:
    """The identity, but for two levels."""
    names = pair.split("-") if "-" in pair else [str(_LEVELS.index(each)) if each.isalpha() else each for each in pair]
    levels = [_level(name, size, label) for name in names]
    if levels[0] == levels[1]:
        raise expected("two different levels", label)
    whole = np.eye(size, dtype=complex)
    whole[np.ix_(levels, levels)] = block
    return whole


def _gell_mann(number: int, size: int, label: str) -> str:
    """The basis in which that matrix is diagonal, in the usual order: for each level, its pairs and then a diagonal."""
    names = [name for k in range(1, size) for name in (*(f"{axis}{j}-{k}" for j in range(k) for axis in "XY"), "Z")]
    if not 1 <= number <= len(names):
        raise expected(f"one of G1 to G{len(names)}", label)
    return names[number - 1]


def _pulsed(text: str, size: int, label: str) -> Array:
    """The unitary of pulses exp(-iθσ/2), each on two levels. The leftmost acts first."""
    whole = np.eye(size, dtype=complex)
    for part in text.split("*"):
        found = _PULSE.fullmatch(part)
        if found is None or not re.search(r"[_(a-h]", part[2:]):
            raise expected(f"a basis such as {_BASES}", label)
        half = np.radians(float(found[3])) / 2 * (-1 if found[1] else 1)
        lower = -1j * np.sin(half) * (1 if found[2] == "x" else 1j)
        whole = (
            _on_pair(np.array([[np.cos(half), -np.conj(lower)], [lower, np.cos(half)]]), found[4], size, label) @ whole
        )
    return whole
