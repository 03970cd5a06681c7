"""What each circuit of a design does, and the data that its outcomes make."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.rotations import Rotations
from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.data.tally import letter_codes
from ketfit.errors import DataError, expected, listed
from ketfit.files.text import csv_text
from ketfit.formats.assembly import Amounts, assemble, from_outcomes
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.plans import basis_table
from ketfit.limits import require_memory
from ketfit.quantum.conventions import KET_LETTERS, words
from ketfit.quantum.sequence_text import Word, length, parsed
from ketfit.toolkits.circuits import Gate, Layer, Program

_TO_Z: dict[str, tuple[Gate, ...]] = {"X": (("h",),), "Y": (("sdg",), ("h",)), "Z": ()}
_FROM_ZERO: dict[str, tuple[Gate, ...]] = {
    "H": (),
    "V": (("x",),),
    "D": (("h",),),
    "A": (("x",), ("h",)),
    "R": (("h",), ("s",)),
    "L": (("h",), ("sdg",)),
}
_GATE_BYTES = 300  # in a toolkit's circuit


class Settings(ABC):
    """Its fields are saved, so they must be values that JSON can hold."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def labels(self) -> Sequence[str]:
        """One for each circuit."""

    @abstractmethod
    def programs(self) -> Iterator[Program]: ...

    @abstractmethod
    def data(self, circuit: Array, bits: Array, counts: Array, options: ReadOptions) -> Counts | Sequences:
        """Row k of `bits`, shape (rows, n), came `counts[k]` times from that `circuit`."""

    @abstractmethod
    def table(self, shots: Sequence[int] | None) -> str: ...

    def parts(self, given: Any) -> list[Any]:
        """The user's circuits, by the places that `programs` give them."""
        return [given]


def preparation(label: str) -> Layer:
    return tuple(map(_FROM_ZERO.__getitem__, label))


@dataclass(frozen=True)
class Bases(Settings):
    """Pauli `bases`, each after each of the `inputs` if there are any."""

    name = "bases"
    bases: Sequence[str]
    inputs: Sequence[str] = ()

    @property
    def labels(self) -> list[str]:
        return [f"{state} {basis}" for state in self.inputs for basis in self.bases] or list(self.bases)

    def programs(self) -> Iterator[Program]:
        readouts = [tuple(map(_TO_Z.__getitem__, basis)) for basis in self.bases]
        return (Program(preparation(state), [0], after) for state in self.inputs or [""] for after in readouts)

    def data(self, circuit: Array, bits: Array, counts: Array, options: ReadOptions) -> Counts:
        state, basis = np.divmod(circuit, len(self.bases))
        before = None
        if self.inputs:
            qubits, table = input_columns(letter_codes(list(self.inputs), KET_LETTERS), options.conventions)
            before = qubits, table[state]
        return from_outcomes(letter_codes(list(self.bases), "XYZ")[basis], bits, Amounts(counts), options, before)

    def table(self, shots: Sequence[int] | None) -> str:
        return basis_table(self.bases, self.inputs, shots)


@dataclass(frozen=True)
class Axes(Settings):
    """`angles`, shape (settings, n, 2), are θ and φ of each qubit's outcome 0 on the Bloch sphere, in radians."""

    name = "axes"
    angles: Sequence[Sequence[Sequence[float]]]

    @property
    def labels(self) -> list[str]:
        return [f"setting {number}" for number in range(len(self.angles))]

    def programs(self) -> Iterator[Program]:
        for setting in self.angles:
            yield Program((), [0], tuple((("rz", -phi), ("ry", -theta)) for theta, phi in setting))

    def data(self, circuit: Array, bits: Array, counts: Array, options: ReadOptions) -> Counts:
        theta, phi = np.array(self.angles).transpose(2, 0, 1)
        cosine, sine, phase = np.cos(theta / 2), np.sin(theta / 2), np.exp(-1j * phi)
        turns = np.array([[cosine, sine * phase], [-sine, cosine * phase]]).transpose(2, 3, 0, 1)
        return assemble(Rotations(turns, circuit, bits).columns(options.conventions), Amounts(counts), options)

    def table(self, shots: Sequence[int] | None) -> str:
        degrees = np.degrees(self.angles).round(6)
        columns: dict[str, Sequence[object]] = {
            f"{name}_{qubit + 1} (deg)": degrees[:, qubit, place].tolist()
            for qubit in range(degrees.shape[1])
            for place, name in enumerate(("theta", "phi"))
        }
        blank = [""] * len(degrees)
        columns |= {"outcome": blank, "counts": blank}
        return "# Repeat each row for each outcome that was seen.\n" + csv_text(columns)


@dataclass(frozen=True)
class GateSequences(Settings):
    name = "gate sequences"
    texts: Sequence[str]
    qubits: int

    @property
    def labels(self) -> Sequence[str]:
        return self.texts

    @property
    def _words(self) -> list[Word]:
        return [parsed(text)[0] for text in self.texts]

    @property
    def _gates(self) -> list[str]:
        return sorted({gate for word in self._words for run in word for gate in run.germ})

    def parts(self, given: Any) -> list[Any]:
        gates = self._gates
        if not isinstance(given, Mapping) or set(given) != set(gates):
            got = listed(list(map(str, given))) if isinstance(given, Mapping) else type(given).__name__
            raise expected(f"a dict with a circuit for each of {listed(gates)}", got)
        return [given[gate] for gate in gates]

    def programs(self) -> Iterator[Program]:
        sequences = self._words
        require_memory(_GATE_BYTES * sum(map(length, sequences)), "these circuits", "Plan shorter sequences")
        places = {gate: place for place, gate in enumerate(self._gates)}
        for word in sequences:
            yield Program((), [places[gate] for run in word for gate in run.germ * run.power], ())

    def data(self, circuit: Array, bits: Array, counts: Array, options: ReadOptions) -> Sequences:
        table = np.zeros((len(self.texts), *[2] * self.qubits))
        np.add.at(table, (circuit, *bits.T), counts)
        return Sequences.from_table(self.texts, OUTCOMES[2**self.qubits], table.reshape(len(table), -1))

    def table(self, shots: Sequence[int] | None) -> str:
        return csv_text({"sequence": self.texts, **dict.fromkeys(words("01", self.qubits), [""] * len(self.texts))})


def restored_settings(name: str, fields: Mapping[str, Any]) -> Settings:
    kinds: dict[str, type[Settings]] = {kind.name: kind for kind in (Bases, Axes, GateSequences)}
    if name not in kinds:
        raise DataError(f"its settings are of an unknown kind, {name}")
    return kinds[name](**fields)
