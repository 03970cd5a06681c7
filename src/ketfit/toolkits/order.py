"""Qiskit's order of qubits, which is the reverse of ketfit's."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray


def mirrored(matrix: NDArray[Any], dims: Sequence[int], inputs: int = 0) -> NDArray[Any]:
    """With the Kronecker factors `dims` in reverse order; for a Choi matrix, its `inputs` and its outputs apart."""
    parts = range(len(dims))
    order = [*parts[:inputs][::-1], *parts[inputs:][::-1]]
    tensor = matrix.reshape(*dims, *dims).transpose(*order, *(len(dims) + part for part in order))
    return tensor.reshape(matrix.shape).copy()
