"""Parts whose parameters `calibrate` can fit. Each qubit has its own."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ketfit.apparatus.base import analysers_of
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.measurement.detection import Detection, Part
from ketfit.measurement.qubit import QubitEffects


class Scale(NamedTuple):
    """The `unit` and `limits` of a kind of parameter. `reach` is about the most by which one is ever off."""

    unit: str
    reach: float
    limits: tuple[float, float]


class Parameter(NamedTuple):
    """`kind` is the `keyword` of the part that has it."""

    kind: str
    qubit: int
    name: str

    def label(self, qubits: int) -> str:
        return self.name if qubits == 1 else f"q{self.qubit} {self.name}"

    def answers_to(self, text: str) -> bool:
        """Whether `text`, in lower case, is its name, with or without its qubit."""
        return text in (self.name.lower(), f"q{self.qubit} {self.name.lower()}")


@dataclass(frozen=True, eq=False)
class Adjustable(Part):
    """Parameter k is `names[k]` of the qubit `qubits[k]`. One that is not listed has its nominal value.

    `errors` has shape (directions, parameters), and errorsᵀ errors is the covariance of the `values`.
    """

    keyword: ClassVar[str]
    title: ClassVar[str]
    scale: ClassVar[Scale]

    qubits: list[int]
    names: list[str]
    values: Array
    errors: Array

    @classmethod
    @abstractmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        """The parameters that these settings have. Where the data cannot fix all, the last is held first."""

    @classmethod
    def nominal(cls, name: str) -> float:
        return 0.0

    @classmethod
    def prepared(cls, data: Counts) -> Counts:
        """`data` in the form that this part needs; or a `DataError`, if it does not suit them."""
        analysers_of(data, cls.title)
        return data

    @classmethod
    def parameters_in(cls, data: Counts) -> list[Parameter]:
        every = analysers_of(cls.prepared(data), cls.title).qubits
        own = every[: data.inputs] if cls.of_inputs else every[data.inputs :]
        return [Parameter(cls.keyword, q, name) for q, qubit in enumerate(own) for name in cls.names_on(qubit)]

    def value(self, qubit: int, name: str) -> float:
        listed = zip(self.qubits, self.names, self.values.tolist(), strict=True)
        return next((value for *own, value in listed if own == [qubit, name]), self.nominal(name))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return [f"{self.title} ({'calibrated' if self.error_count else 'as stated'})"]

    @property
    def error_count(self) -> int:
        return len(self.errors)

    def shifted(self, direction: int, size: float) -> Self:
        if direction >= self.error_count:
            return self
        return replace(self, values=self.values + size * self.errors[direction])

    @property
    def is_local(self) -> bool:
        return True

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        if not self.is_local:
            return super().of_qubits(qubits)
        kept = np.flatnonzero(np.isin(self.qubits, qubits))
        numbers = [list(qubits).index(self.qubits[k]) for k in kept]
        return type(self)(numbers, [self.names[k] for k in kept], self.values[kept], self.errors[:, kept])
