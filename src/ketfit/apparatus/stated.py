"""Input states and analysers that the user knows, for each qubit. Rows stay products, so fits stay as fast."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ketfit.apparatus.base import OptionalPart, Usage, analysers_of, refuse_rivals, with_each_qubit
from ketfit.arrays import Array, dagger, from_spectrum, numeric
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, listed
from ketfit.measurement.detection import Detection, Stage
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.conventions import PAULIS, ket_letters, projector
from ketfit.quantum.states import TYPED


@dataclass(frozen=True, eq=False)
class _Stated(OptionalPart):
    """`effects`, shape (k, 2, 2), replace the nominal ones of the qubits `qubits` in the settings `names`."""

    stage = Stage.SOURCE

    qubits: list[int]
    names: list[str]
    effects: Array

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        every = analysers_of(data, cls.name).qubits
        own = every[: data.inputs] if cls.of_inputs else every[data.inputs :]
        if not own:
            raise DataError("inputs has no effect on the counts of a state")
        refuse_rivals(data, cls.name)
        if any(qubit.plates is not None or max(qubit.sizes) > 2 for qubit in own):
            raise DataError(
                f"{cls.name} needs labels or bases with two outcomes; for wave plates, state the retardance"
            )
        tables = [value] * len(own) if isinstance(value, Mapping) else value
        if (
            not isinstance(tables, Sequence)
            or len(tables) != len(own)
            or not all(isinstance(t, Mapping) for t in tables)
        ):
            raise DataError(
                f"expected {cls.name} as a dict by label, or as a list with one for each of {len(own)} qubits"
            )
        qubits = []
        names = []
        effects = []
        for number, (qubit, table) in enumerate(zip(own, tables, strict=True)):
            for label, given in table.items():
                qubits.append(number)
                names.append(_setting_named(str(label), qubit))
                effects.append(cls._matrix(f"{cls.name} {label}", given))
        return data.with_part(cls(qubits, names, np.array(effects).reshape(-1, 2, 2)))

    @classmethod
    def _matrix(cls, name: str, given: object) -> Array:
        values = numeric(name, given)
        if values.shape == (3,):
            matrix = np.tensordot([1, *values], PAULIS, 1) / 2
        elif values.shape == (2,) and values.any():
            matrix = projector(values / np.linalg.norm(values))
        elif values.shape == (2, 2):
            matrix = values.astype(complex)
        else:
            raise expected(f"{name} as a Bloch vector, a ket or a 2 × 2 matrix", f"an array of shape {values.shape}")
        spectrum, vectors = np.linalg.eigh(matrix)
        is_valid = np.abs(matrix - dagger(matrix)).max() < TYPED and -TYPED < spectrum[0] <= spectrum[1] < 1 + TYPED
        if not is_valid or (cls.of_inputs and abs(spectrum.sum() - 1) > TYPED):
            raise DataError(f"expected {name} to be {'a state' if cls.of_inputs else 'an effect between 0 and I'}")
        spectrum = spectrum.clip(0, 1)
        return from_spectrum(spectrum / spectrum.sum() if cls.of_inputs else spectrum, vectors)

    def applied(self, detection: Detection) -> Detection:
        def changed(number: int, qubit: QubitEffects) -> QubitEffects:
            effects = qubit.effects.astype(complex)
            for own, name, effect in zip(self.qubits, self.names, self.effects, strict=True):
                is_named = (np.array(qubit.names) == name) & (own == number)
                for row in np.flatnonzero(is_named[qubit.setting]):
                    effects[row] = np.eye(2) - effect if qubit.outcome[row] else effect
            return replace(qubit, effects=effects)

        return with_each_qubit(detection, changed, self.of_inputs)

    def describe(self, detection: Detection, total: float) -> list[str]:
        return [f"{self.name} as stated"]

    @property
    def is_local(self) -> bool:
        return True

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        kept = np.flatnonzero(np.isin(self.qubits, qubits))
        numbers = [list(qubits).index(self.qubits[k]) for k in kept]
        return type(self)(numbers, [self.names[k] for k in kept], self.effects[kept])


class StatedInputs(_Stated):
    """The state that each label of a process's input really is."""

    name = "inputs"
    rivals = (name,)
    of_inputs = True
    usage = Usage(str, "FILE.json", "The Bloch vector of each input label: one table, or one for each qubit.")


class StatedAnalysers(_Stated):
    """The effect that the outcome 0 of each basis, or each projector, really has."""

    name = "analysers"
    rivals = (name,)
    usage = Usage(str, "FILE.json", "The Bloch vector of each basis: one table, or one for each qubit.")


def _setting_named(label: str, qubit: QubitEffects) -> str:
    if label.upper() in qubit.names:
        return label.upper()
    with suppress(DataError):
        if ket_letters(label) in qubit.names:
            return ket_letters(label)
    raise expected(f"a label among {listed(qubit.names)}", label)
