"""The one converter for objects of Qiskit, QuTiP and Cirq. What comes out has qubit 0 leftmost.

No toolkit is imported unless the user has handed over one of its objects.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ketfit.errors import DataError
from ketfit.limits import require_memory, require_qubits
from ketfit.toolkits.order import mirrored

_TOOLKITS = {"qiskit": "Qiskit", "qiskit_aer": "Qiskit", "qutip": "QuTiP", "cirq": "Cirq"}

_IS_A_CHANNEL = "it is a channel. As a gate, pass the object itself, which knows its form"


class ChoiMatrix(NamedTuple):
    """With the input first, which has the dimension `input_size`."""

    matrix: NDArray[Any]
    input_size: int


def plain(value: Any, *, as_state: bool = False) -> Any:
    """`value` with every object of a toolkit, alone or in lists, replaced by its ket or matrix.

    A circuit stands for its unitary or, `as_state`, for the state that it prepares.
    """
    if isinstance(value, np.ndarray):
        if value.dtype != object:
            return value
        value = value.tolist()
    if isinstance(value, list | tuple):
        is_plain = not value or isinstance(value[0], Number | str)
        return value if is_plain else [plain(each, as_state=as_state) for each in value]
    toolkit = toolkit_of(value)
    if toolkit is None:
        return value
    with _refusing(toolkit, value, "state" if as_state else "ket or matrix"):
        return _CONVERTERS[toolkit](value, as_state)


def choi_matrix(value: Any) -> ChoiMatrix | None:
    """The Choi matrix of a toolkit's channel, or of a circuit that is not unitary. None for anything else."""
    toolkit = toolkit_of(value)
    if toolkit is None:
        return None
    with _refusing(toolkit, value, "gate"):
        return _CHANNELS[toolkit](value)


def subsystems(value: Any) -> tuple[int, ...] | None:
    """The dimensions that a toolkit's object states, or the first in a list of them."""
    value = _first(value)
    toolkit = toolkit_of(value)
    if toolkit == "QuTiP":
        return tuple(value.dims[value.isbra])
    if toolkit == "Qiskit" and getattr(value, "num_qubits", None):
        return (2,) * value.num_qubits
    if toolkit == "Qiskit" and hasattr(value, "dim"):
        return tuple(value.dims() if hasattr(value, "dims") else value.output_dims())
    return None


def require_subsystems(value: Any, dims: tuple[int, ...]) -> None:
    """Qiskit's order is converted by the subsystems that its object states, so those must be the system's own."""
    first = _first(value)
    own = subsystems(first) if toolkit_of(first) == "Qiskit" else None
    if own is not None and own != dims and prod(own) == prod(dims):
        raise DataError(
            f"this {type(first).__name__} of Qiskit has the subsystems {own}, and the data have {dims}, so the order "
            f"of its entries is in doubt. Make it with the dimensions {dims}"
        )


def pauli_sum(value: Any) -> list[tuple[str, complex]] | None:
    """The terms of a Qiskit `Pauli` or `SparsePauliOp`. Unlike its matrix, they exist for any number of qubits."""
    if toolkit_of(value) != "Qiskit" or type(value).__name__ not in ("Pauli", "SparsePauliOp"):
        return None
    from qiskit.quantum_info import SparsePauliOp

    with _refusing("Qiskit", value, "sum of Pauli strings"):
        return [(label[::-1], complex(weight)) for label, weight in SparsePauliOp(value).to_list()]


def tableau(value: Any) -> Any:
    """The `stim.Tableau` of a Clifford circuit or stabiliser state of Stim, Qiskit or Cirq. None for anything else."""
    kind = type(value).__name__
    if type(value).__module__.partition(".")[0] == "stim":
        with _refusing("Stim", value, "state"):
            require_qubits(len(value) if kind == "Tableau" else value.num_qubits)
            return value if kind == "Tableau" else value.to_tableau()
    if toolkit_of(value) == "Cirq":
        return _cirq_tableau(value)
    if toolkit_of(value) != "Qiskit" or getattr(value, "layout", None) is not None:
        return None
    import stim
    from qiskit import QiskitError, QuantumCircuit
    from qiskit.quantum_info import Clifford

    if kind not in ("StabilizerState", "Clifford") and not isinstance(value, QuantumCircuit):
        return None
    try:
        clifford = value.clifford if kind == "StabilizerState" else Clifford(value)
    except QiskitError, TypeError:
        return None
    return stim.Tableau.from_numpy(
        x2x=clifford.destab_x,
        x2z=clifford.destab_z,
        z2x=clifford.stab_x,
        z2z=clifford.stab_z,
        x_signs=clifford.destab_phase,
        z_signs=clifford.stab_phase,
    )


def _cirq_tableau(value: Any) -> Any:
    import cirq
    import stim

    steps = list(value.all_operations()) if isinstance(value, cirq.AbstractCircuit) else []
    if not steps or not all(cirq.has_unitary(step) and cirq.has_stabilizer_effect(step) for step in steps):
        return None
    qubits = sorted(value.all_qubits())
    state = cirq.CliffordTableauSimulationState(cirq.CliffordTableau(len(qubits)), qubits=qubits)
    try:
        for step in steps:
            cirq.act_on(step, state)
    except TypeError:
        return None
    (x2x, z2x), (x2z, z2z), (x_signs, z_signs) = (
        np.split(getattr(state.tableau, part), 2) for part in ("xs", "zs", "rs")
    )
    return stim.Tableau.from_numpy(x2x=x2x, x2z=x2z, z2x=z2x, z2z=z2z, x_signs=x_signs, z_signs=z_signs)


def _first(value: Any) -> Any:
    """`value`, or the first entry of nested lists."""
    while isinstance(value, list | tuple | np.ndarray) and np.iterable(value) and len(value):
        value = value[0]
    return value


def toolkit_of(value: object) -> str | None:
    packages = (str(kind.__module__).partition(".")[0] for kind in type(value).__mro__)
    return next((_TOOLKITS[package] for package in packages if package in _TOOLKITS), None)


@contextmanager
def _refusing(toolkit: str, value: object, wanted: str) -> Iterator[None]:
    """Each toolkit has exceptions of its own for what it cannot convert."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"cannot take this {type(value).__name__} of {toolkit} as a {wanted}: {cause}") from None


def _require_room(qubits: int, value: object, axes: int) -> None:
    require_memory(48 * 2 ** (qubits * axes), f"this {type(value).__name__} of {qubits} qubits as an array")


def _from_qiskit(value: Any, as_state: bool) -> Any:
    from qiskit import QuantumCircuit, circuit
    from qiskit import quantum_info as info

    if isinstance(value, info.Statevector | info.DensityMatrix):
        return value.reverse_qargs().data
    if isinstance(value, info.PauliList):
        return plain(list(value))
    if _is_qiskit_channel(value):
        raise TypeError(_IS_A_CHANNEL)
    if isinstance(value, info.StabilizerState):
        return _from_qiskit(value.clifford.to_circuit(), as_state=True)
    is_circuit = isinstance(value, QuantumCircuit | circuit.Instruction)
    if is_circuit:
        value = _qiskit_circuit(value)
    if is_circuit and as_state and value.layout is None:
        is_pure = _qiskit_names(value).isdisjoint({"reset", "kraus", "superop", "quantum_channel"})
        _require_room(value.num_qubits, value, 1 if is_pure else 2)
        return plain(info.Statevector(value) if is_pure else info.DensityMatrix(value))
    _require_room(getattr(value, "num_qubits", None) or 0, value, 2)
    if type(value).__name__ == "SparseObservable":
        value = info.SparsePauliOp.from_sparse_observable(value)
    # `from_circuit` undoes the layout of a transpiled circuit.
    matrix = (info.Operator.from_circuit(value) if is_circuit else info.Operator(value)).reverse_qargs().data
    return matrix[:, 0] if is_circuit and as_state else matrix


def _qiskit_circuit(value: Any) -> Any:
    from qiskit import QuantumCircuit

    if not isinstance(value, QuantumCircuit):
        instruction = value
        value = QuantumCircuit(instruction.num_qubits, instruction.num_clbits)
        value.append(instruction, value.qubits, value.clbits)
    if "measure" in _qiskit_names(value):
        raise TypeError("it measures. Give it without that, as from circuit.remove_final_measurements(inplace=False)")
    if value.parameters:
        raise TypeError("it has parameters with no values. Give them with assign_parameters")
    return value


def _qiskit_names(circuit: Any) -> set[str]:
    """Of the instructions in a circuit, and of those inside any that is not a gate."""
    from qiskit.circuit import Gate

    names = set()
    for step in circuit.data:
        names.add(step.operation.name)
        inner = None if isinstance(step.operation, Gate) else getattr(step.operation, "definition", None)
        if inner is not None and step.operation.name != "initialize":  # its reset acts on qubits that are still 0
            names |= _qiskit_names(inner)
    return names


def _is_qiskit_channel(value: Any) -> bool:
    return hasattr(value, "is_cptp") or hasattr(value, "to_quantumchannel")


def _qiskit_channel(value: Any) -> ChoiMatrix | None:
    from qiskit import QuantumCircuit, circuit
    from qiskit import quantum_info as info

    if isinstance(value, info.Statevector | info.DensityMatrix | info.StabilizerState):
        raise TypeError("it is a state")
    if isinstance(value, QuantumCircuit | circuit.Instruction):
        value = _qiskit_circuit(value)
        if _qiskit_names(value).isdisjoint({"reset", "initialize", "kraus", "superop", "quantum_channel"}):
            return None
        _require_room(value.num_qubits, value, 4)
    elif not _is_qiskit_channel(value):
        return None
    choi = info.Choi(value.to_quantumchannel() if hasattr(value, "to_quantumchannel") else value)
    inputs = choi.input_dims()
    dims = (*inputs[::-1], *choi.output_dims()[::-1])
    return ChoiMatrix(mirrored(choi.data, dims, len(inputs)), prod(inputs))


def _from_qutip(value: Any, as_state: bool) -> Any:
    if value.issuper:
        raise TypeError(_IS_A_CHANNEL)
    if value.isket or value.isbra:
        return (value.dag() if value.isbra else value).full().ravel()
    if not value.isoper:
        raise TypeError(f"it is of the type {value.type}")
    return value.full()


def _qutip_channel(value: Any) -> ChoiMatrix | None:
    import qutip

    if not value.issuper:
        return None
    choi = qutip.to_choi(value)
    return ChoiMatrix(choi.full(), prod(choi.dims[0][0]))


def _from_cirq(value: Any, as_state: bool) -> Any:
    """Cirq has the first of its sorted qubits leftmost."""
    import cirq

    if isinstance(value, cirq.QuantumState):
        return value.density_matrix() if value.state_vector() is None else value.state_vector()
    if isinstance(value, cirq.ProductState):
        return value.state_vector()
    if isinstance(value, cirq.StateVectorTrialResult):
        return value.final_state_vector
    if isinstance(value, cirq.DensityMatrixTrialResult):
        return value.final_density_matrix
    if isinstance(value, cirq.ProjectorString | cirq.ProjectorSum):
        projectors = cirq.ProjectorSum() + value
        return projectors.matrix(sorted(projectors.qubits)).toarray()
    if isinstance(value, cirq.PauliString | cirq.PauliSum):
        _require_room(len(value.qubits), value, 2)
        return value.matrix(sorted(value.qubits))
    if isinstance(value, cirq.Operation | cirq.Moment):
        value = cirq.Circuit(value)
    if cirq.is_measurement(value):
        raise TypeError("it measures. Give it without that, as from cirq.drop_terminal_measurements")
    _require_room(len(cirq.qid_shape(value)), value, 2)
    if as_state and not cirq.has_unitary(value):
        return cirq.final_density_matrix(value, dtype=np.complex128)
    unitary = cirq.unitary(value)
    return unitary[:, 0] if as_state else unitary


def _cirq_channel(value: Any) -> ChoiMatrix | None:
    import cirq

    if cirq.has_unitary(value) or cirq.is_measurement(value):
        return None
    if isinstance(value, cirq.Operation):
        value = cirq.Circuit(value)
    size = prod(cirq.qid_shape(value))
    _require_room(len(cirq.qid_shape(value)), value, 4)
    steps = [cirq.kraus_to_superoperator(cirq.kraus(step)) for step in _cirq_steps(value)]
    output_first = cirq.superoperator_to_choi(np.linalg.multi_dot([np.eye(size**2), *reversed(steps)]))
    return ChoiMatrix(output_first.reshape((size,) * 4).transpose(1, 0, 3, 2).reshape(size**2, -1), size)


def _cirq_steps(value: Any) -> list[Any]:
    """A gate, or a circuit's moments on all of its qubits."""
    if not hasattr(value, "moments"):
        return [value]
    return [moment.expand_to(value.all_qubits()) for moment in value.moments]


_CONVERTERS = {"Qiskit": _from_qiskit, "QuTiP": _from_qutip, "Cirq": _from_cirq}
_CHANNELS = {"Qiskit": _qiskit_channel, "QuTiP": _qutip_channel, "Cirq": _cirq_channel}
