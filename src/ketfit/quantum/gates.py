"""Named gates, random unitaries, and the checks on a gate that a user gives."""

import re
from functools import reduce

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.errors import DataError, expected, whole_number
from ketfit.limits import require_memory
from ketfit.quantum.channels import choi_ket, choi_of_kraus, is_unitary, polar
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.states import TYPED, checked_state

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
    "toffoli": np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]],
}
_ALIASES = {"cx": "cnot", "ccx": "toffoli", "hadamard": "h", "id": "i"}
_ANY_SIZE = ("identity", "qft")
GATE_NAMES = (*_FIXED, "rx(θ)", "ry(θ)", "rz(θ)", *_ANY_SIZE)


def is_gate_text(text: str) -> bool:
    return text.strip().lower() in _ANY_SIZE or all(_one_gate(part) is not None for part in text.split(","))


def named_gate(text: str, dimension: int | None) -> Array:
    """The unitary of a name, or of names with commas for successive qubits, as "h,cz". Qubit 0 controls a cnot."""
    name = text.strip().lower()
    if name not in _ANY_SIZE:
        parts = [np.asarray(_one_gate(part), complex) for part in text.split(",")]
        size = 2 ** sum(len(part).bit_length() - 1 for part in parts)
        if size != (dimension or size):
            raise expected(f"a gate of dimension {dimension}", text)
        require_memory(32 * size**2, f"the gate {text[:40]}")
        return reduce(np.kron, parts)
    if dimension is None:
        raise DataError(f"the gate {name} comes in every size; say how many qubits, with --qubits")
    require_memory(48 * dimension**2, f"the gate {name}")
    return np.eye(dimension, dtype=complex) if name == "identity" else np.fft.ifft(np.eye(dimension), norm="ortho")


def _one_gate(text: str) -> Array | None:
    name = text.strip().lower().replace("_", "-")
    rotation = re.fullmatch(r"r([xyz])\((-?\d{1,9}\.?\d*|-?\.\d+)\)", name)
    if rotation:
        half = float(rotation[2]) / 2
        return np.cos(half) * PAULIS[0] - 1j * np.sin(half) * _FIXED[rotation[1]]
    return _FIXED.get(_ALIASES.get(name, name))


def checked_gate(values: object, dimension: int | None) -> Array:
    """A unitary (d, d), Kraus operators (k, d, d) or a Choi matrix (d², d²), as a unit ket or state of size d².

    With no `dimension` to settle it, a square matrix must be unitary.
    """
    array = numeric("the gate", values).astype(complex)
    size = dimension or (array.shape[-1] if array.ndim else 0)
    if size >= 2 and array.shape == (size, size):
        if not is_unitary(array, TYPED * size):
            advice = "" if dimension else ". If it is a Choi matrix, say how many qubits, with --qubits"
            raise DataError(f"expected a {size} × {size} matrix to be unitary, and it is not{advice}")
        return choi_ket(polar(array)) / np.sqrt(size)
    require_memory(64 * size**4, "the gate's Choi matrix")
    if size >= 2 and array.ndim == 3 and array.shape[1:] == (size, size):
        array = choi_of_kraus(array)
    elif size < 2 or array.shape != (size**2, size**2):
        raise DataError(
            f"expected a unitary of shape ({size}, {size}), Kraus operators (k, {size}, {size}) or a Choi matrix "
            f"({size**2}, {size**2}), got shape {array.shape}"
        )
    elif is_unitary(array, TYPED * size):
        raise DataError(f"expected a gate of dimension {size}, got a unitary of dimension {size**2}")
    if not array.trace().real > 0:
        raise DataError("expected a Choi matrix, got a matrix whose trace is not positive")
    return checked_state(array / array.trace().real)


def random_unitary(dimension: int, *, seed: int = 0) -> Array:
    """A Haar-random unitary, shape (dimension, dimension)."""
    size = whole_number("dimension", dimension, 2)
    require_memory(100 * size**2, f"a unitary of dimension {size:,}")
    return polar(np.random.default_rng(whole_number("seed", seed)).normal(size=(size, 2 * size)).view(complex))
