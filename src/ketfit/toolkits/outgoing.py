"""Results as Qiskit's and QuTiP's objects. Neither is needed until it is asked for."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.quantum import metrics


def mirrored(matrix: Array, dims: Sequence[int], inputs: int = 0) -> Array:
    """With the qubits in reverse order, as Qiskit has them; for a Choi matrix, its `inputs` and its outputs."""
    parts = range(len(dims))
    return metrics.reduced(matrix, dims, [*parts[:inputs][::-1], *parts[inputs:][::-1]]).copy()


def to_qiskit(kind: str, matrix: Array, dims: Sequence[int]) -> Any:
    """`dims` are those of the state, or of what the gate acts on."""
    info = _toolkit("qiskit.quantum_info")
    sizes = tuple(dims)
    if kind == "process":
        return info.Choi(mirrored(matrix, sizes * 2, len(sizes)), sizes, sizes)
    return (
        info.DensityMatrix(mirrored(matrix, dims), sizes)
        if kind == "state"
        else info.Operator(mirrored(matrix, dims), sizes)
    )


def to_qutip(kind: str, matrix: Array, dims: Sequence[int]) -> Any:
    qutip = _toolkit("qutip")
    square = [list(dims)] * 2
    if kind == "process":
        return qutip.to_super(qutip.Qobj(matrix.copy(), dims=[square] * 2, superrep="choi"))
    return qutip.Qobj(matrix.copy(), dims=square)


def _toolkit(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise DataError(f"this needs {name.partition('.')[0]}, which is not installed") from None
