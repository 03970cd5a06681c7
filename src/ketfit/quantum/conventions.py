"""The conventions, defined once.

Position i of a label or outcome is qubit i, the i-th Kronecker factor from the left. Outcome 0 is
the +1 eigenvector. H, V = |0⟩, |1⟩; D, A = |+⟩, |-⟩; R, L = (H ± iV)/√2.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.errors import expected, one_of

PAULI_LETTERS = "IXYZ"
PAULIS = frozen(np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]))

EIGENSPACES = frozen((PAULIS[0] + np.array([1, -1])[:, None, None] * PAULIS[1:, None]) / 2)
"""The projectors on the outcomes 0 and 1 of X, Y and Z, shape (3, 2, 2, 2)."""
KET_LETTERS = "HVDARL"
KETS = frozen(np.array([[2**0.5, 0], [0, 2**0.5], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / 2**0.5)
_KET_ALIASES = str.maketrans("01+-−PM", "HVDAADA", " |<>⟨⟩_")

REVERSALS = ("none", "outcomes", "bases", "both")
HANDEDNESSES = ("plus", "minus")


@dataclass(frozen=True)
class Conventions:
    """How the input was read.

    `reverse` names the labels that were read from right to left; None means that the user did not
    say. `handedness` is the sign in R = (H ± iV)/√2, and R is outcome 0 of the Y basis.
    """

    reverse: str | None = None
    handedness: str = "plus"

    def __post_init__(self) -> None:
        if self.reverse is not None:
            object.__setattr__(self, "reverse", one_of("reverse", self.reverse, REVERSALS))
        object.__setattr__(self, "handedness", one_of("handedness", self.handedness, HANDEDNESSES))

    @property
    def reverses_outcomes(self) -> bool:
        return self.reverse in ("outcomes", "both")

    @property
    def reverses_bases(self) -> bool:
        return self.reverse in ("bases", "both")

    @property
    def conjugates(self) -> bool:
        return self.handedness == "minus"


def ket_letters(label: str) -> str:
    """A ket label in the letters HVDARL alone, as "HDR" for "|0+r>"."""
    letters = label.upper().translate(_KET_ALIASES)
    if not letters or letters.strip(KET_LETTERS):
        raise expected("a ket label, with one of H, V, D, A, R, L (or 0, 1, +, -, P, M) per qubit", label)
    return letters


def ket(label: str) -> Array:
    """The product ket of a label such as "HDR", shape (2ⁿ,)."""
    return reduce(np.kron, [KETS[KET_LETTERS.index(letter)] for letter in ket_letters(label)]).copy()


def words(letters: str, length: int) -> list[str]:
    """Every label of that length, with qubit 0 varying slowest."""
    return list(map("".join, product(letters, repeat=length)))


def qubit_dims(size: int) -> tuple[int, ...]:
    """The subsystems of a space of dimension `size`: qubits if it is a power of two, and one qudit otherwise."""
    return (2,) * (size.bit_length() - 1) if size.bit_count() == 1 else (size,)


def projector(kets: Array) -> Array:
    """|ψ⟩⟨ψ| for kets of shape (..., d)."""
    return kets[..., :, None] * kets[..., None, :].conj()


def pauli_letters(label: str, qubits: int) -> str:
    """A Pauli string of the right length, in upper case."""
    if len(label) != qubits or label.upper().strip(PAULI_LETTERS):
        raise expected(f"a Pauli string with one of I, X, Y, Z for each of {qubits} qubits", label)
    return label.upper()


def pauli_matrix(letters: str) -> Array:
    """The matrix of a Pauli string such as "ZXI", shape (2ⁿ, 2ⁿ)."""
    return reduce(np.kron, [PAULIS[PAULI_LETTERS.index(letter)] for letter in letters])


def pauli_name(index: int, qubits: int) -> str:
    """The Pauli string at `index` in the order II, IX, IY, IZ, XI, ..."""
    return "".join(PAULI_LETTERS[digit] for digit in np.unravel_index(index, (4,) * qubits))
