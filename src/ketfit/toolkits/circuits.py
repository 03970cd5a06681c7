"""A user's circuit between a preparation and a readout, in Qiskit, Cirq or OpenQASM 3."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from math import pi
from typing import Any, ClassVar, NamedTuple

from ketfit.errors import DataError, expected
from ketfit.toolkits.incoming import toolkit_of

KEY = "ketfit"
"""The name of the register or measurement that holds the outcomes, and of the metadata."""

type Gate = tuple[str] | tuple[str, float]
"""One of h, x, s and sdg; or ry or rz, with its angle."""

type Layer = tuple[tuple[Gate, ...], ...]
"""For each chosen qubit, its gates in order."""

_MEASURES = "the circuit ends by measuring a qubit that is to be analysed. Give it without that{}"


class Program(NamedTuple):
    """`body` has the places of the user's circuits that run between the two layers."""

    before: Layer
    body: Sequence[int]
    after: Layer


class Builder(ABC):
    """`qubits` numbers the chosen ones in the `parts`; if it is a number, they must have so many."""

    toolkit: ClassVar[str]

    def __init__(self, parts: Sequence[Any], qubits: int | tuple[int, ...]) -> None:
        self.parts = parts
        size = self._size()
        if isinstance(qubits, int) and size != qubits:
            advice = f"; name the ones to measure, as in {list(range(qubits))}" * (size > qubits)
            raise DataError(f"the design has {qubits} qubits, and the circuit has {size}{advice}")
        self.chosen = tuple(range(qubits)) if isinstance(qubits, int) else qubits
        if max(self.chosen) >= size:
            raise DataError(f"the design measures qubit {max(self.chosen)}, and the circuit has only {size} qubits")

    @abstractmethod
    def _size(self) -> int: ...

    @abstractmethod
    def built(self, program: Program, mark: str) -> Any:
        """`mark` tells which circuit it is, where the toolkit hands that back with the result."""

    @abstractmethod
    def as_qasm(self, circuit: Any) -> str: ...


class _Qiskit(Builder):
    toolkit = "Qiskit"

    def __init__(self, parts: Sequence[Any], qubits: int | tuple[int, ...]) -> None:
        from qiskit import ClassicalRegister
        from qiskit.circuit import Barrier, CircuitInstruction, Measure

        super().__init__(parts, qubits)
        widest = max(parts, key=lambda part: part.num_qubits)
        if any(part.layout is not None for part in parts):
            raise DataError("the circuit is transpiled, so its qubits may have moved. Transpile the design's circuits")
        if any(register.name == KEY for register in widest.cregs):
            raise DataError(f"the circuit has a register named {KEY} already")
        self.blank = widest.copy_empty_like()
        self.blank.global_phase = 0
        self.bodies = [self.blank.compose(part) for part in parts]
        self.qubits = [widest.qubits[number] for number in self.chosen]
        for body in self.bodies:
            last = {qubit: step.name for step in body.data if step.name != "barrier" for qubit in step.qubits}
            if any(last.get(qubit) == "measure" for qubit in self.qubits):
                raise DataError(_MEASURES.format(", as from circuit.remove_final_measurements(inplace=False)"))
        register = ClassicalRegister(len(self.qubits), KEY)
        self.blank.add_register(register)
        # Without barriers, the transpiler would merge the rotations into the gate that they are to test.
        self.barrier = CircuitInstruction(Barrier(widest.num_qubits), widest.qubits)
        self.readout = [CircuitInstruction(Measure(), (q,), (c,)) for q, c in zip(self.qubits, register, strict=True)]
        self.steps = [list(body.data) for body in self.bodies]
        self._instruction = cache(self._instruction)  # type: ignore[method-assign]

    def _size(self) -> int:
        return max(part.num_qubits for part in self.parts)

    def _instruction(self, gate: Gate, place: int) -> Any:
        from qiskit.circuit import CircuitInstruction, library

        kinds = {"h": "HGate", "x": "XGate", "s": "SGate", "sdg": "SdgGate", "ry": "RYGate", "rz": "RZGate"}
        return CircuitInstruction(getattr(library, kinds[gate[0]])(*gate[1:]), (self.qubits[place],))

    def _layer(self, layer: Layer) -> list[Any]:
        return [self._instruction(gate, place) for place, gates in enumerate(layer) for gate in gates]

    def built(self, program: Program, mark: str) -> Any:
        circuit = self.blank.copy_empty_like(f"{KEY} {mark}")
        circuit.metadata = {**circuit.metadata, KEY: mark}
        steps = [*self._layer(program.before), self.barrier]
        for place in program.body:
            steps += [*self.steps[place], self.barrier]
        for step in (*steps, *self._layer(program.after), *self.readout):
            circuit._append(step)  # Qiskit's documented fast path, for instructions that are known to suit
        return circuit

    def as_qasm(self, circuit: Any) -> str:
        from qiskit import qasm3

        return qasm3.dumps(circuit)


class _Cirq(Builder):
    """A number means that `LineQubit`. Other qubits are numbered in their sorted order."""

    toolkit = "Cirq"

    def __init__(self, parts: Sequence[Any], qubits: int | tuple[int, ...]) -> None:
        import cirq

        self.named = sorted(set().union(*(part.all_qubits() for part in parts)))
        is_whole = qubits == len(self.named)
        if not is_whole and all(isinstance(qubit, cirq.LineQubit) and qubit.x >= 0 for qubit in self.named):
            needed = qubits if isinstance(qubits, int) else max(qubits) + 1  # Cirq leaves idle qubits out
            self.named = cirq.LineQubit.range(max([needed, *(qubit.x + 1 for qubit in self.named)]))
        super().__init__(parts, qubits)
        self.qubits = [self.named[number] for number in self.chosen]
        for part in parts:
            last = {qubit: operation for operation in part.all_operations() for qubit in operation.qubits}
            if any(qubit in last and cirq.is_measurement(last[qubit]) for qubit in self.qubits):
                raise DataError(_MEASURES.format(", as from cirq.drop_terminal_measurements"))
        self.readout = cirq.Moment(cirq.measure(*self.qubits, key=KEY))
        self._layer = cache(self._layer)  # type: ignore[method-assign]

    def _size(self) -> int:
        return len(self.named)

    def _layer(self, layer: Layer) -> list[Any]:
        import cirq

        fixed = {"h": cirq.H, "x": cirq.X, "s": cirq.S, "sdg": cirq.S**-1}

        def operation(gate: Gate, qubit: Any) -> Any:
            return (fixed[gate[0]] if len(gate) == 1 else getattr(cirq, gate[0])(gate[1])).on(qubit)

        return [
            cirq.Moment(operation(gate, qubit) for gate, qubit in zip(gates, self.qubits, strict=True) if gate)
            for gates in zip_longest(*layer)
        ]

    def built(self, program: Program, mark: str) -> Any:
        import cirq

        body = (moment for place in program.body for moment in self.parts[place].moments)
        return cirq.Circuit.from_moments(*self._layer(program.before), *body, *self._layer(program.after), self.readout)

    def as_qasm(self, circuit: Any) -> str:
        return circuit.to_qasm(version="3.0")


class _Qasm(Builder):
    """The text is not parsed beyond its declarations of qubits. What is added uses only the built-in gate U."""

    toolkit = "OpenQASM"
    _COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
    _QUBITS = re.compile(r"\bqubit\s*(?:\[\s*(\d{1,6})\s*\])?\s*(\w+)\s*;")
    _AS_U: ClassVar = {"h": (pi / 2, 0, pi), "x": (pi, 0, pi), "s": (0, 0, pi / 2), "sdg": (0, 0, -pi / 2)}

    def __init__(self, parts: Sequence[Any], qubits: int | tuple[int, ...]) -> None:
        if len(parts) > 1:
            raise DataError("give each gate of a set as a circuit of Qiskit or Cirq, and ask for qasm=True")
        text = self._COMMENT.sub("", parts[0])
        declared = list(self._QUBITS.finditer(text))
        if not declared or re.match(r"\s*OPENQASM\s+2", text):
            raise DataError("expected OpenQASM 3 text that declares its qubits, as with `qubit[3] q;`")
        self.names = [
            name
            for found in declared
            for name in ([f"{found[2]}[{k}]" for k in range(int(found[1]))] if found[1] else [found[2]])
        ]
        super().__init__(parts, qubits)
        self.head = text[: declared[0].start()] + "\n".join(found[0] for found in declared)
        self.body = self._QUBITS.sub("", text[declared[0].start() :]).strip()
        if re.search(rf"\bmeasure\b|\b{KEY}\b", self.body):
            raise DataError(f"expected text with no measurement, and with nothing named {KEY}")

    def _size(self) -> int:
        return len(self.names)

    def _layer(self, layer: Layer) -> list[str]:
        def angles(gate: Gate) -> tuple[float, float, float]:
            if len(gate) == 1:
                return self._AS_U[gate[0]]
            return (gate[1], 0, 0) if gate[0] == "ry" else (0, 0, gate[1])

        pairs = zip(self.chosen, layer, strict=False)
        return [f"U{angles(gate)} {self.names[qubit]};" for qubit, gates in pairs for gate in gates]

    def built(self, program: Program, mark: str) -> str:
        barrier = f"barrier {', '.join(self.names)};"
        body = [self.body, barrier] * len(program.body)
        readout = [f"{KEY}[{place}] = measure {self.names[qubit]};" for place, qubit in enumerate(self.chosen)]
        before = [self.head, *self._layer(program.before), barrier]
        return "\n".join([*before, *body, f"bit[{len(readout)}] {KEY};", *self._layer(program.after), *readout, ""])

    def as_qasm(self, circuit: str) -> str:
        return circuit


def builder_for(parts: Sequence[Any], qubits: int | tuple[int, ...]) -> Builder:
    kinds = set(map(_kind_of, parts))
    if len(kinds) > 1:
        raise DataError("expected circuits of one toolkit")
    return kinds.pop()(parts, qubits)


def _kind_of(circuit: Any) -> type[Builder]:
    if isinstance(circuit, str):
        return _Qasm
    if toolkit_of(circuit) == _Qiskit.toolkit and hasattr(circuit, "copy_empty_like"):
        return _Qiskit
    if toolkit_of(circuit) == _Cirq.toolkit and hasattr(circuit, "moments"):
        return _Cirq
    raise expected("a circuit of Qiskit or Cirq, or OpenQASM 3 text", type(circuit).__name__)
