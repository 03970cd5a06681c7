"""A part that users can ask for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from ketfit.data.counts import Counts
from ketfit.errors import DataError, option_name
from ketfit.measurement.detection import Detection, Part
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects


class Usage(NamedTuple):
    """How the command takes a part: the type of its value, a sample of one, and the help.

    A `str` is a file or numbers with commas, and a `dict` is NAME=VALUE words.
    """

    kind: type
    sample: str | None
    help: str


class Option(ABC):
    """Its `name` is a keyword of `read` and `with_apparatus`, and an option of every command that reads counts."""

    name: ClassVar[str]
    usage: ClassVar[Usage]

    @classmethod
    @abstractmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        """`data` with the parts for the `value` that the user gave. A file has been read already."""


class OptionalPart(Part, Option):
    """A part that is an option of its own."""


def with_each_qubit(
    detection: Detection, change: Callable[[int, QubitEffects], QubitEffects], of_inputs: bool = False
) -> Detection:
    """With change(number, effects) in place of each measured qubit's effects, or of each input's states.

    A process holds its inputs transposed, and `change` gets them as they are sent.
    """
    inputs = list(detection.product.qubits[: detection.inputs])
    outputs = list(detection.product.qubits[detection.inputs :])
    if of_inputs:
        inputs = [change(number, qubit.conjugated()).conjugated() for number, qubit in enumerate(inputs)]
    else:
        outputs = [change(number, qubit) for number, qubit in enumerate(outputs)]
    return replace(detection, analysers=detection.product.with_qubits([*inputs, *outputs]))


def refuse_rivals(data: Counts, name: str) -> None:
    """An error must not be corrected twice: by a calibration, and by the part of this `name`."""
    if any(name in part.rivals for part in data.setup.parts):
        raise DataError(f"{option_name(name)} would correct again what these data are corrected for already")


def analysers_of(data: Counts, purpose: str) -> Product:
    product = data.setup.nominal.measurement
    if not isinstance(product, Product) or not isinstance(data.setup.detection.analysers, Product):
        raise DataError(f"{purpose} needs analysers on single qubits")
    return product
