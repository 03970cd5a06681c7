"""Results as Qiskit's and QuTiP's objects. Neither is needed until it is asked for."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from ketfit.errors import DataError
from ketfit.toolkits.order import mirrored


def to_qiskit(kind: str, matrix: NDArray[Any], dims: Sequence[int], inputs: Sequence[int] = ()) -> Any:
    """`dims` are those of the state, or of what comes out of the gate, and `inputs` those that go into a process."""
    info = _toolkit("qiskit.quantum_info")
    if kind == "process":
        return info.Choi(mirrored(matrix, (*inputs, *dims), len(inputs)), tuple(inputs), tuple(dims))
    build = info.DensityMatrix if kind == "state" else info.Operator
    return build(mirrored(matrix, dims), tuple(dims))


def to_qutip(kind: str, matrix: NDArray[Any], dims: Sequence[int], inputs: Sequence[int] = ()) -> Any:
    qutip = _toolkit("qutip")
    if kind == "process":
        sides = [list(inputs), list(dims)]
        return qutip.to_super(qutip.Qobj(matrix.copy(), dims=[sides, sides], superrep="choi"))
    return qutip.Qobj(matrix.copy(), dims=[list(dims), list(dims)])


def _toolkit(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise DataError(f"this needs {name.partition('.')[0]}, which is not installed") from None
