"""Named gates and random unitaries."""

import re
from functools import reduce
from math import isqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, option, whole_number
from ketfit.limits import require_memory
from ketfit.quantum.channels import polar
from ketfit.quantum.conventions import PAULIS, pauli_matrix

_FIXED = {
    **dict(zip("ixyz", PAULIS, strict=True)),
    "h": (PAULIS[1] + PAULIS[3]) / 2**0.5,
    "s": np.diag([1, 1j]),
    "sdg": np.diag([1, -1j]),
    "t": np.diag([1, 1j**0.5]),
    "tdg": np.diag([1, (-1j) ** 0.5]),
    "sx": ((1 + 1j) * PAULIS[0] + (1 - 1j) * PAULIS[1]) / 2,
    "cnot": np.eye(4)[[0, 1, 3, 2]],
    "cnot-reversed": np.eye(4)[[0, 3, 2, 1]],
    "cz": np.diag([1, 1, 1, -1]),
    "swap": np.eye(4)[[0, 2, 1, 3]],
    "iswap": np.eye(4)[[0, 2, 1, 3]] * [1, 1j, 1j, 1],
    "ecr": (pauli_matrix("XI") - pauli_matrix("YX")) / 2**0.5,
    "toffoli": np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]],
}
_ALIASES = {"cx": "cnot", "ccx": "toffoli", "hadamard": "h", "id": "i", "cp": "cphase"}
_ANY_SIZE = ("identity", "qft", "shift", "clock", "csum")
_ROTATIONS = ("rx", "ry", "rz", "rxx", "ryy", "rzz", "rzx")
GATE_NAMES = (*_FIXED, *(f"{name}(θ)" for name in (*_ROTATIONS, "cphase")), "fsim(θ, φ)", *_ANY_SIZE)
_NUMBER = r"(?:\d{1,9}\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
_ANGLE = re.compile(rf"([-+]?)({_NUMBER})?\*?(pi|π)?(?:/([1-9]\d{{0,8}}))?")


def is_gate_text(text: str) -> bool:
    return text.strip().lower() in _ANY_SIZE or all(_one_gate(part) is not None for part in _names_in(text))


def named_gate(text: str, dimension: int | None) -> Array:
    """The unitary of a name, or of names with commas for successive qubits, as "h,cz". Qubit 0 controls a cnot."""
    name = text.strip().lower()
    if name not in _ANY_SIZE:
        parts = [np.asarray(_one_gate(part), complex) for part in _names_in(text)]
        size = 2 ** sum(len(part).bit_length() - 1 for part in parts)
        if size != (dimension or size):
            raise expected(f"a gate of dimension {dimension}", text)
        require_memory(32 * size**2, f"the gate {text[:40]}")
        return reduce(np.kron, parts)
    if dimension is None:
        raise DataError(f"the gate {name} comes in every size; say how many qubits, as with {option('qubits', 2)}")
    require_memory(48 * dimension**2, f"the gate {name}")
    return _of_any_size(name, dimension)


def _of_any_size(name: str, size: int) -> Array:
    """shift takes |j⟩ to |j + 1⟩, clock multiplies it by e^(2πij/d), and csum takes |j, k⟩ to |j, j + k⟩."""
    identity = np.eye(size, dtype=complex)
    if name == "qft":
        return np.fft.ifft(identity, norm="ortho")
    if name == "shift":
        return np.roll(identity, 1, axis=0)
    if name == "clock":
        return np.diag(np.exp(2j * np.pi * np.arange(size) / size))
    if name == "csum":
        levels = isqrt(size)
        if levels**2 != size:
            raise expected(f"a gate of dimension {size}", "csum, which acts on two qudits of one size")
        control, target = np.divmod(np.arange(size), levels)
        return identity[:, control * levels + (control + target) % levels]
    return identity


def _names_in(text: str) -> list[str]:
    """A comma within brackets is between two angles."""
    return re.split(r",(?![^(),]*\))", text)


def _one_gate(text: str) -> Array | None:
    name, bracket, inside = text.strip().lower().replace("_", "-").partition("(")
    name = _ALIASES.get(name, name)
    if not bracket:
        return _FIXED.get(name)
    angles = [_radians(each) for each in inside.removesuffix(")").split(",")]
    match name, angles if inside.endswith(")") else []:
        case _, [float(angle)] if name in _ROTATIONS:
            return rotation(pauli_matrix(name[1:].upper()), angle)
        case "cphase", [float(angle)]:
            return np.diag([1, 1, 1, np.exp(1j * angle)])
        case "fsim", [float(swap), float(phase)]:
            gate = np.diag([1, 0, 0, np.exp(-1j * phase)])
            gate[1:3, 1:3] = rotation(PAULIS[1], 2 * swap)
            return gate
    return None


def rotation(pauli: Array, angle: float) -> Array:
    """exp(-i angle P / 2)."""
    return np.cos(angle / 2) * np.eye(len(pauli)) - 1j * np.sin(angle / 2) * pauli


def _radians(text: str) -> float | None:
    """Of 0.7, -pi/2 or 3π/4."""
    found = _ANGLE.fullmatch(text.replace(" ", ""))
    if not found or not (found[2] or found[3]):
        return None
    return float(found[1] + (found[2] or "1")) * (np.pi if found[3] else 1) / int(found[4] or 1)


def random_unitary(dimension: int, *, seed: int = 0) -> Array:
    """A Haar-random unitary, shape (dimension, dimension).

    Args:
        dimension: 2ⁿ for n qubits.
        seed: The same seed gives the same unitary.

    >>> import ketfit as kf
    >>> kf.random_unitary(4, seed=1).shape
    (4, 4)
    """
    size = whole_number("dimension", dimension, 2)
    require_memory(100 * size**2, f"a unitary of dimension {size:,}")
    return polar(np.random.default_rng(whole_number("seed", seed)).normal(size=(size, 2 * size)).view(complex))
