"""Wave plates that do not retard by exactly a half or a quarter of a wave."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ketfit.apparatus.base import OptionalPart, Usage, analysers_of
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, number_between, one_of
from ketfit.measurement.detection import Detection, Stage
from ketfit.measurement.optics import RETARDANCES
from ketfit.quantum.conventions import projector


@dataclass(frozen=True, eq=False)
class Retardance(OptionalPart):
    """The true retardance of each kind of plate, in degrees."""

    name = "retardance"
    stage = Stage.ANALYSERS
    usage = Usage(dict, "PLATE=DEGREES", "A plate's true retardance, as qwp=88.")
    degrees: dict[str, float]

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        plates = analysers_of(data, "retardance").qubits[-1].plates
        if plates is None or not plates.order:
            raise DataError("retardance has no effect on these data, which have no angles of wave plates")
        if not isinstance(value, Mapping):
            raise expected("retardance in degrees by plate, as {'qwp': 88}", value)
        if any(isinstance(part, cls) for part in data.setup.parts):
            raise DataError("these data have their retardances already; state them all at once")
        stated = {one_of("a plate with a retardance", name, plates.order): each for name, each in value.items()}
        degrees = {name: number_between(f"the retardance of {name}", each, 1, 360) for name, each in stated.items()}
        return data.with_part(cls(degrees))

    def applied(self, detection: Detection) -> Detection:
        qubits = [
            qubit
            if qubit.plates is None
            else replace(qubit, effects=projector(qubit.plates.kets(RETARDANCES | self.degrees)))
            for qubit in detection.product.qubits
        ]
        return replace(detection, analysers=detection.product.with_qubits(qubits))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["plate retardance"]

    @property
    def is_local(self) -> bool:
        return True

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        return self
