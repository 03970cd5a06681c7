"""Wave plates that do not retard by exactly a half or a quarter of a wave, or whose scales are off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ketfit.apparatus.adjustable import Adjustable, Scale
from ketfit.apparatus.base import OptionalPart, Usage, analysers_of, with_each_qubit
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, number_between, one_of
from ketfit.measurement.detection import Detection, Stage
from ketfit.measurement.optics import RETARDANCES, PlateAngles
from ketfit.measurement.qubit import QubitEffects


@dataclass(frozen=True, eq=False)
class Retardance(OptionalPart):
    """The true retardance of each kind of plate, in degrees."""

    name = "retardance"
    stage = Stage.ANALYSERS
    usage = Usage(dict, "PLATE=DEGREES", "A plate's true retardance, as qwp=88.")
    degrees: dict[str, float]

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        plates = _plates_of(data, "retardance")
        if not isinstance(value, Mapping):
            raise expected("retardance in degrees by plate, as {'qwp': 88}", value)
        if any(isinstance(part, cls | FittedRetardance) for part in data.setup.parts):
            raise DataError("these data have their retardances already; state them all at once")
        stated = {one_of("a plate with a retardance", name, plates.order): each for name, each in value.items()}
        degrees = {name: number_between(f"the retardance of {name}", each, 1, 360) for name, each in stated.items()}
        return data.with_part(cls(degrees))

    def applied(self, detection: Detection) -> Detection:
        return with_each_qubit(detection, lambda _, qubit: _with_retardances(qubit, self.degrees))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["plate retardance"]

    @property
    def is_local(self) -> bool:
        return True

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        return self


class FittedRetardance(Adjustable):
    """The retardance of each plate in each arm."""

    name = "fitted_retardance"
    keyword = "retardance"
    title = "plate retardance"
    stage = Stage.ANALYSERS
    scale = Scale("°", 10.0, (1, 360))
    rivals = (Retardance.name,)

    @classmethod
    def prepared(cls, data: Counts) -> Counts:
        _plates_of(data, cls.keyword)
        return data

    @classmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        return [] if qubit.plates is None else sorted(qubit.plates.order)

    @classmethod
    def nominal(cls, name: str) -> float:
        return RETARDANCES[name]

    def applied(self, detection: Detection) -> Detection:
        def changed(number: int, qubit: QubitEffects) -> QubitEffects:
            return _with_retardances(qubit, {name: self.value(number, name) for name in self.names_on(qubit)})

        return with_each_qubit(detection, changed)


class ZeroAngles(Adjustable):
    """What to add to the angle on each mount's scale, to get that from H."""

    name = keyword = "zero"
    title = "zero angles"
    stage = Stage.ANALYSERS
    scale = Scale("°", 3.0, (-45, 45))

    @classmethod
    def prepared(cls, data: Counts) -> Counts:
        if analysers_of(data, cls.title).qubits[-1].plates is None:
            raise DataError("zero has no effect on these data, which have no angles of wave plates or polarisers")
        return data

    @classmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        return [] if qubit.plates is None else [f"{mount} zero" for mount in (*qubit.plates.order, "polariser")]

    def applied(self, detection: Detection) -> Detection:
        def changed(number: int, qubit: QubitEffects) -> QubitEffects:
            assert qubit.plates is not None
            offsets = [self.value(number, name) for name in self.names_on(qubit)]
            return qubit.with_plates(replace(qubit.plates, angles=qubit.plates.angles + offsets))

        return with_each_qubit(detection, changed)


def _plates_of(data: Counts, purpose: str) -> PlateAngles:
    plates = analysers_of(data, purpose).qubits[-1].plates
    if plates is None or not plates.order:
        raise DataError(f"{purpose} has no effect on these data, which have no angles of wave plates")
    return plates


def _with_retardances(qubit: QubitEffects, degrees: Mapping[str, float]) -> QubitEffects:
    assert qubit.plates is not None
    return qubit.with_plates(replace(qubit.plates, retardances={**qubit.plates.retardances, **degrees}))
