"""A part that users can ask for."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.measurement.detection import Part
from ketfit.measurement.product import Product


class Usage(NamedTuple):
    """How the command takes a part: the type of its value, a sample of one, and the help.

    A `str` is a file or numbers with commas, and a `dict` is NAME=VALUE words.
    """

    kind: type
    sample: str | None
    help: str


class OptionalPart(Part):
    """Its `name` is a keyword of `read` and `with_apparatus`, and an option of every command that reads counts."""

    usage: ClassVar[Usage]

    @classmethod
    @abstractmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        """`data` with this part, for the `value` that the user gave. A file has been read already."""


def analysers_of(data: Counts, purpose: str) -> Product:
    product = data.setup.nominal.measurement
    if not isinstance(product, Product):
        raise DataError(f"{purpose} needs analysers on single qubits")
    return product
