"""Named gates and random unitaries."""

import re
from functools import reduce

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, option, whole_number
from ketfit.limits import require_memory
from ketfit.quantum.channels import polar
from ketfit.quantum.conventions import PAULIS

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
        raise DataError(f"the gate {name} comes in every size; say how many qubits, as with {option('qubits', 2)}")
    require_memory(48 * dimension**2, f"the gate {name}")
    return np.eye(dimension, dtype=complex) if name == "identity" else np.fft.ifft(np.eye(dimension), norm="ortho")


def _one_gate(text: str) -> Array | None:
    name = text.strip().lower().replace("_", "-")
    rotation = re.fullmatch(r"r([xyz])\((-?\d{1,9}\.?\d*|-?\.\d+)\)", name)
    if rotation:
        half = float(rotation[2]) / 2
        return np.cos(half) * PAULIS[0] - 1j * np.sin(half) * _FIXED[rotation[1]]
    return _FIXED.get(_ALIASES.get(name, name))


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
