"""Parameters of the apparatus by name, and how a set of their values is applied to data."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ketfit.apparatus.adjustable import Adjustable, Parameter
from ketfit.apparatus.base import Option, Usage
from ketfit.apparatus.efficiency import FittedEfficiency
from ketfit.apparatus.mixing import FittedReadout
from ketfit.apparatus.plates import FittedRetardance, ZeroAngles
from ketfit.apparatus.pulses import Axes, InputAxes, Preparation
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, listed, number_between, quoted

ADJUSTABLE: dict[str, type[Adjustable]] = {
    part.keyword: part
    for part in (FittedReadout, FittedEfficiency, FittedRetardance, ZeroAngles, Axes, InputAxes, Preparation)
}
"""Of parameters that the data cannot tell apart, the earlier is fitted and the later is held."""


class Applicable(ABC):
    """A result that describes an apparatus."""

    @abstractmethod
    def applied_to(self, data: Counts) -> Counts:
        """`data` with that apparatus inside its likelihood, and its errors in every interval."""


class CalibrationOption(Option):
    name = "calibration"
    usage = Usage(str, "FILE", "What `ketfit calibrate` or `ketfit detector` saved, or values in JSON.")

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        if isinstance(value, Applicable):
            return value.applied_to(data)
        if not isinstance(value, Mapping):
            raise expected("a calibration, a detector's fit, or values by name", type(value).__name__)
        stated = stated_values(value, [data])
        return with_parts(data, parts_of(list(stated), np.array(list(stated.values()))))


def parameters_of(kind: str, datasets: Sequence[Counts]) -> list[Parameter]:
    """Those of one kind that any of `datasets` has; or a `DataError`, if it does not suit them all."""
    part = ADJUSTABLE[kind]
    found = dict.fromkeys(parameter for data in datasets for parameter in part.parameters_in(data))
    if not found and part.of_inputs:
        raise DataError(f"{kind} describes the inputs of a process, and these data have none with pulses to calibrate")
    if not found:
        raise DataError(f"{kind} has no effect on these data, which have only the basis Z")
    return list(found)


def possible_parameters(datasets: Sequence[Counts]) -> list[Parameter]:
    found = []
    for kind in ADJUSTABLE:
        with suppress(DataError):
            found += parameters_of(kind, datasets)
    return found


def parameters_named(word: object, datasets: Sequence[Counts]) -> list[Parameter]:
    """`word` is a kind, as "retardance"; a parameter of every qubit, as "qwp"; or of one, as "q1 qwp"."""
    text = plain_name(word)
    if text in ADJUSTABLE:
        return parameters_of(text, datasets)
    possible = possible_parameters(datasets)
    found = [each for each in possible if each.answers_to(text)]
    if not found:
        names = listed(list(dict.fromkeys(each.name for each in possible))) or "none"
        kinds = ", ".join(ADJUSTABLE)
        raise DataError(f"{quoted(word)} is no kind of parameter ({kinds}), nor one that these data have ({names})")
    return found


def plain_name(word: object) -> str:
    return " ".join(str(word).lower().replace("_", "-").split())


def stated_values(values: Mapping[Any, Any], datasets: Sequence[Counts]) -> dict[Parameter, float]:
    stated = {}
    for word, value in values.items():
        for parameter in parameters_named(word, datasets):
            if parameter in stated:
                raise DataError(f"{parameter.name} is given twice")
            stated[parameter] = number_between(str(word), value, *ADJUSTABLE[parameter.kind].scale.limits)
    return stated


def nominal_values(parameters: Iterable[Parameter]) -> Array:
    return np.array([ADJUSTABLE[each.kind].nominal(each.name) for each in parameters])


def parts_of(parameters: Sequence[Parameter], values: Array, errors: Array | None = None) -> list[Adjustable]:
    """A part for each kind among `parameters`. `errors` has the shape (directions, parameters)."""
    errors = np.zeros((0, len(parameters))) if errors is None else errors
    parts = []
    for kind, part in ADJUSTABLE.items():
        own = [place for place, each in enumerate(parameters) if each.kind == kind]
        if own:
            qubits = [parameters[place].qubit for place in own]
            parts.append(part(qubits, [parameters[place].name for place in own], values[own], errors[:, own]))
    return parts


def with_parts(data: Counts, parts: Iterable[Adjustable]) -> Counts:
    """The counts of a state take no part that describes inputs."""
    taken = data.setup.error_count  # directions that belong to other calibrations
    for part in parts:
        if part.of_inputs and not data.inputs:
            continue
        if is_described(data, type(part)):
            raise DataError(f"these data allow for {part.title} already, and it must not be corrected twice")
        errors = np.pad(part.errors, ((taken, 0), (0, 0))) if part.error_count else part.errors
        data = part.prepared(data).with_part(replace(part, errors=errors))
    return data


def is_described(data: Counts, part: type[Adjustable]) -> bool:
    """Whether `data` have that part already, or one that describes the same thing."""
    return any(each.name in (part.name, *part.rivals) for each in data.setup.parts)
