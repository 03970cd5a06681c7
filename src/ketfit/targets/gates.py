"""A gate as users give it: a name, an array, a fit, a Qiskit or QuTiP object, or a file."""

import os
from math import isqrt
from typing import Any

from ketfit.arrays import Array
from ketfit.errors import expected, located
from ketfit.quantum.gates import GATE_NAMES, checked_gate, is_gate_text, named_gate
from ketfit.targets.states import load_array
from ketfit.toolkits.outgoing import mirrored

Gate = Any
"""A gate's name, a unitary, Kraus operators, a Choi matrix, a fit, or the path of a file that holds one."""


def resolve_gate(gate: Gate, dimension: int | None) -> Array:
    """The gate's Choi matrix over its trace, shape (d², d²); for a unitary, the unit ket of that, shape (d²,)."""
    if isinstance(gate, str) and is_gate_text(gate):
        return checked_gate(named_gate(gate, dimension), dimension)
    if not isinstance(gate, str | os.PathLike):
        array = _as_array(gate)
        is_choi = hasattr(gate, "choi") or getattr(gate, "issuper", False) or hasattr(gate, "is_cptp")
        return checked_gate(array, dimension or (isqrt(len(array)) if is_choi else None))
    if not os.path.exists(gate):
        raise expected(f"a gate's name ({', '.join(GATE_NAMES)}) or a file", str(gate))
    with located(gate):
        return checked_gate(load_array(gate, ("target", "unitary", "choi", "kraus", "rho")), dimension)


def _as_array(gate: Gate) -> Any:
    package = type(gate).__module__.partition(".")[0]
    if package == "qiskit":
        from qiskit import quantum_info

        if not hasattr(gate, "is_cptp"):
            return quantum_info.Operator(gate).reverse_qargs().data
        return mirrored(quantum_info.Choi(gate).data, (2,) * 2 * gate.num_qubits, gate.num_qubits)
    if package == "qutip":
        import qutip

        return (qutip.to_choi(gate) if gate.issuper else gate).full()
    return getattr(gate, "choi", getattr(gate, "unitary", gate))
