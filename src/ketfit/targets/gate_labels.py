"""The ideal gate behind each label of a gate set, such as Gxpi2:0."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from math import isqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, listed, option, quoted
from ketfit.quantum.gates import is_gate_text, named_gate
from ketfit.quantum.sequence_text import GATE, IDLE
from ketfit.quantum.states import TYPED, density_matrix
from ketfit.quantum.transfer import to_transfer
from ketfit.targets.gates import Gate, resolve_gate

_TURNS = {"": "pi/2", "pi2": "pi/2", "pi": "pi", "mpi2": "-pi/2", "pi4": "pi/4"}
_DEGREES = {"90": "pi/2", "180": "pi", "m90": "-pi/2"}
_ON_EACH = {"i": "i", "x": "rx(pi/2)", "y": "ry(pi/2)", "z": "rz(pi/2)"}
_STANDARD = {
    **{f"g{axis}{ending}": f"r{axis}({angle})" for axis in "xyz" for ending, angle in _TURNS.items()},
    **{f"{axis}{ending}": f"r{axis}({angle})" for axis in "xyz" for ending, angle in _DEGREES.items()},
    **{f"g{a}{b}": f"{first},{second}" for a, first in _ON_EACH.items() for b, second in _ON_EACH.items()},
    **{f"g{name}": name for name in ("h", "t", "cnot", "cz", "swap", "iswap", "ecr")},
    **dict.fromkeys((IDLE, "gi", "gidle", "idle"), "identity"),
    "gp": "s",
    "gpdag": "sdg",
    "gtdag": "tdg",
    "gcphase": "cz",
    "gecres": "ecr",
    "gsqrtiswap": "fsim(-pi/4, 0)",
}
"""pyGSTi's names, in lower case. Its Gx and Gy turn by π/2."""
_WITH_QUBITS = {"gxx": "rxx(pi/2)", "gzz": "rzz(pi/2)"}  # the bare Gxx of older data is Gx on each qubit
_MIRRORED = ("gecr", "gecres")  # pyGSTi has Qiskit's matrix, which lists the qubits the other way round
_WITH_ANGLE = {"gzr": "rz", "gczr": "cphase"}


def ideal_gates(
    labels: Sequence[str], given: Mapping[str, Gate] | None, size: int, lines: Sequence[str], usual: Array | None = None
) -> Array:
    """Their transfer matrices. `given` has gates by label, or by name alone, and `lines` name the qubits.

    A gate that is not given is its entry in `usual`, or without that the standard one of its name.
    """
    if not isinstance(given, Mapping | None):
        raise expected('gates by name, as {"Gx": "rx(pi/2)"}', type(given).__name__)
    by_label: dict[str, Gate] = {}
    for name, gate in (given or {}).items():
        found = labels_named(str(name), labels)
        if not found and not any(str(name) in re.findall(r"G[a-z0-9_]+", label) for label in labels):
            raise DataError(f"{quoted(name)} is not among the gates of these sequences: {listed(labels)}")
        by_label |= dict.fromkeys(found or [str(name)], gate)
    transfers: list[Array] = [
        _transfer(label, by_label, size, lines) if usual is None or label in by_label else usual[number]
        for number, label in enumerate(labels)
    ]
    return np.array(transfers)


def labels_named(name: str, labels: Sequence[str]) -> list[str]:
    """The label itself; or else those with that name in any letter case, on any qubits; or with its standard gate."""
    meaning = _STANDARD.get(name.lower())
    tests = (
        lambda label: label == name,
        lambda label: name.lower() in (label.lower(), _name_of(label)),
        lambda label: meaning is not None and _STANDARD.get(_name_of(label)) == meaning,
    )
    return next(filter(None, (list(filter(test, labels)) for test in tests)), [])


def _name_of(label: str) -> str:
    return label.lower() if label[0] == "[" else label.partition(":")[0].lower()


def _transfer(label: str, given: Mapping[str, Gate], size: int, lines: Sequence[str]) -> Array:
    if label[0] == "[" and label != IDLE and label not in given:
        return reduce(np.matmul, [_transfer(gate, given, size, lines) for gate in re.findall(GATE, label)])
    name, *own = [label] if label[0] == "[" else label.split(":")
    if not set(own) <= set(lines):
        raise DataError(f"{label} acts on a qubit that is not among {listed(lines)}")
    gate = given.get(label, given.get(name))
    if gate is None:
        text = _WITH_QUBITS.get(name.lower(), name) if own else name
        gate = _standard(text, 2 ** len(own) if own and size != 3 else size)
    try:
        transfer = _resolved(gate, size if size == 3 or len(own) != 1 else None)
    except DataError as error:
        raise DataError(f"for {label}: {error.reason}") from None
    if size == 4 and len(transfer) == 4:
        return np.kron(*([transfer, np.eye(4)] if own[0] == lines[0] else [np.eye(4), transfer]))
    if len(transfer) != size**2:
        raise DataError(f"for {label}: expected a gate of dimension {size}")
    is_turned = size == 4 and own == list(lines[::-1])
    return transfer.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16) if is_turned else transfer


def _resolved(gate: Gate, size: int | None) -> Array:
    state = density_matrix(resolve_gate(gate, None if size is None else (size, size)))
    transfer = to_transfer(state * isqrt(len(state)))
    if np.abs(transfer[0] - np.eye(len(transfer))[0]).max() > TYPED:
        raise DataError("expected a channel that preserves the trace")
    transfer[0] = np.eye(len(transfer))[0]
    return transfer


def _standard(name: str, size: int) -> Array:
    base, _, angle = name.lower().partition(";")
    text = f"{_WITH_ANGLE[base]}({angle})" if base in _WITH_ANGLE else _STANDARD.get(name.lower(), name)
    if is_gate_text(text):
        with suppress(DataError):  # it has another size
            gate = named_gate(text, size)
            return named_gate("swap", 4) @ gate @ named_gate("swap", 4) if base in _MIRRORED else gate
    advice = f"as with {option('gates', {name: 'rx(pi/2)'})}"
    if size == 3:
        advice = f"as a 3 × 3 matrix in {option('gates', ...)}. Three outcomes mean a qutrit"
    raise DataError(f"{quoted(name)} is no standard gate in dimension {size}. Say what it should be, {advice}")
