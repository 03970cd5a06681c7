"""A source whose rate is not the same for every row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ketfit.apparatus.base import OptionalPart, Usage
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.views import grouped_in_bases
from ketfit.errors import DataError, option
from ketfit.measurement.base import Relaid
from ketfit.measurement.detection import Detection, Part, Stage
from ketfit.measurement.noise.base import placed


@dataclass(frozen=True, eq=False)
class Gains(Part):
    """A known factor on the signal of each row, such as the source's drift. `title` says what it is."""

    name = "gains"
    stage = Stage.SOURCE
    suits_any_rows = False
    title: str
    values: Array

    def applied(self, detection: Detection) -> Detection:
        return replace(detection, gains=detection.gains * self.values)

    def describe(self, detection: Detection, total: float) -> list[str]:
        return [self.title]

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        return replace(self, values=placed(self.values, rows, to))


@dataclass(frozen=True, eq=False)
class RatePerBasis(OptionalPart):
    """An unknown rate for each basis, in a table of projectors that make up whole bases."""

    name = "rate_per_basis"
    stage = Stage.SOURCE
    usage = Usage(bool, None, "Give each basis of a projector table its own source rate.")

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        if data.setup.detection.own_rates:
            raise DataError(f"{option(cls.name)} has no effect here: each basis has its own rate already")
        if data.setup.detection.settled:
            raise DataError(f"{option(cls.name)} needs the projectors as they were meant; read the counts again")
        grouped = grouped_in_bases(data)
        if grouped is None or grouped.setup.nominal.settings(grouped.counts) < data.settings:
            raise DataError(
                f"{option(cls.name)} needs projectors that make up whole bases, such as all of H, V, D, A, R and L"
            )
        detection = grouped.setup.detection
        if detection.mixings and any(max(qubit.sizes) > 2 for qubit in detection.product.qubits):
            raise DataError(f"with crosstalk or readout error, {option(cls.name)} needs two outcomes on each qubit")
        return grouped.with_part(cls())

    def applied(self, detection: Detection) -> Detection:
        return replace(detection, own_rates=True)

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["a source rate for each basis"]

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        return self
