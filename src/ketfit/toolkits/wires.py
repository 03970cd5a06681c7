"""A circuit as the target of a design that measured some of its qubits, in any order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ketfit.toolkits.incoming import toolkit_of


class Rewired(NamedTuple):
    """The measured qubits come first in `target`, and then so many `others` on which it acts too."""

    target: Any
    others: int = 0


def rewired(target: Any, wires: Sequence[int]) -> Rewired:
    """A circuit that is too small to have these `wires` describes the measured qubits themselves, and is left alone."""
    kind = (toolkit_of(target), type(target).__name__)
    if wires and kind == ("Qiskit", "QuantumCircuit") and target.num_qubits > max(wires) and target.layout is None:
        return _of_qiskit(target, wires)
    if wires and kind in (("Cirq", "Circuit"), ("Cirq", "FrozenCircuit")):
        return _of_cirq(target, wires)
    return Rewired(target)


def _of_qiskit(circuit: Any, wires: Sequence[int]) -> Rewired:
    from qiskit import QuantumCircuit

    steps = [step for step in circuit.data if step.name != "barrier"]
    order = dict.fromkeys([*(circuit.qubits[wire] for wire in wires), *(q for step in steps for q in step.qubits)])
    moved = QuantumCircuit(list(order), circuit.clbits)
    for step in steps:
        moved.append(step)
    return Rewired(moved, len(order) - len(wires))


def _of_cirq(circuit: Any, wires: Sequence[int]) -> Rewired:
    """As in a design, a number means that `LineQubit`, and other qubits are numbered in their sorted order."""
    import cirq

    named = sorted(circuit.all_qubits())
    numbers = [each.x for each in named] if all(isinstance(q, cirq.LineQubit) for q in named) else range(len(named))
    if max(numbers, default=0) < max(wires) and not set(numbers) <= set(wires):
        return Rewired(circuit)
    order = list(dict.fromkeys([*wires, *numbers]))
    line = cirq.LineQubit.range(len(order))
    moved = circuit.unfreeze().transform_qubits({q: line[order.index(n)] for q, n in zip(named, numbers, strict=True)})
    return Rewired(cirq.Circuit(cirq.I.on_each(line)) + moved, len(order) - len(wires))
