"""States of modes by name, such as cat(2) or coherent(1+0.5j).

What lies beyond the cut-off is left out, and the rest is not scaled up. So a fidelity is that to the whole state.
"""

import re
from functools import reduce
from math import isqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, number_between, whole_number
from ketfit.quantum.conventions import projector

MODE_STATES = ("vacuum", "fock(n)", "coherent(α)", "cat(α)", "odd-cat(α)", "squeezed(r)", "thermal(n)", "tmsv(r)")
_NAME = re.compile(r"(vacuum)|(fock|coherent|cat|even-cat|odd-cat|squeezed|thermal|tmsv)\s*[(:=]([^(),]{1,60})\)?")
_LARGEST = 1e3
_DECIBELS = 20 / np.log(10)  # of squeezing, for each unit of r


def is_mode_text(text: object) -> bool:
    return isinstance(text, str) and all(map(_NAME.fullmatch, _parts(text)))


def mode_count(text: str) -> int:
    return sum(1 + part.startswith("tmsv") for part in _parts(text))


def mode_state(text: str, dims: tuple[int, ...]) -> Array:
    """A ket or a matrix. Names with commas are those of successive modes."""
    if mode_count(text) != len(dims):
        raise expected(f"a state of {len(dims)} mode{'s' * (len(dims) > 1)}", text)
    if text.strip().lower().startswith("tmsv"):
        squeezing = _squeezing(_argument(text))
        n = np.arange(min(dims))
        ket = np.zeros(dims, complex)
        ket[n, n] = (np.tanh(abs(squeezing)) * np.exp(1j * np.angle(squeezing))) ** n / np.cosh(abs(squeezing))
        return ket.ravel()
    states = list(map(_of_one_mode, _parts(text), dims, strict=True))
    is_pure = all(state.ndim == 1 for state in states)
    return reduce(np.kron, states if is_pure else [projector(each) if each.ndim == 1 else each for each in states])


def within_levels(state: Array, dims: tuple[int, ...]) -> Array:
    """A ket or matrix with another cut-off, the same for each mode."""
    own = len(state) if len(dims) == 1 else isqrt(len(state))
    if own ** len(dims) != len(state):
        raise DataError(f"expected a state with as many levels in each mode, got one of dimension {len(state)}")
    shape = dims * state.ndim
    tensor = np.pad(state.reshape([own] * len(shape)), [(0, max(0, size - own)) for size in shape])
    return tensor[tuple(map(slice, shape))].reshape([np.prod(dims)] * state.ndim)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.lower().replace("_", "-").split(",")]


def _argument(part: str) -> str:
    found = _NAME.fullmatch(part.strip().lower())
    assert found is not None
    return found[3] or "0"


def _number(text: str) -> complex:
    try:
        value = complex(text.replace(" ", "").replace("i", "j"))
    except ValueError:
        raise expected("a number, such as 2 or 1+0.5j", text) from None
    number_between("the size of a state's parameter", abs(value), 0, _LARGEST)
    return value


def _squeezing(text: str) -> complex:
    return _number(text.removesuffix("db")) / (_DECIBELS if text.endswith("db") else 1)


def _real(text: str) -> float:
    value = _number(text)
    if value.imag:
        raise expected("a real number of photons", text)
    return number_between("the number of photons", value.real, 0, _LARGEST)


def _of_one_mode(part: str, levels: int) -> Array:
    name = re.split(r"\s*[(:=]", part)[0]
    text = _argument(part)
    n = np.arange(levels)
    if name in ("vacuum", "fock"):
        return (n == whole_number("the number of photons", _real(text))).astype(complex)
    if name == "thermal":
        mean = _real(text)
        return np.diag((mean / (1 + mean)) ** n / (1 + mean)).astype(complex)
    if name == "squeezed":  # exp((ξ* a² - ξ a†²)/2)|0⟩, which for real ξ > 0 narrows x
        squeezing = _squeezing(text)
        ratio = -np.tanh(abs(squeezing)) * np.exp(1j * np.angle(squeezing))
        ket = np.zeros(levels, complex)
        ket[::2] = np.cumprod([np.cosh(abs(squeezing)) ** -0.5, *(ratio * np.sqrt(1 - 1 / n[2::2]))])
        return ket
    alpha = _number(text)
    coherent = np.cumprod([np.exp(-(abs(alpha) ** 2) / 2), *(alpha / np.sqrt(n[1:]))])
    if name == "coherent":
        return coherent
    sign = -1 if name == "odd-cat" else 1
    norm = 2 * (1 + sign * np.exp(-2 * abs(alpha) ** 2))
    if norm < 1e-9:
        raise DataError("an odd cat needs an α above 0")
    return coherent * (1 + sign * (-1.0) ** n) / np.sqrt(norm)
