"""The way from the analysers to the counts, and the parts of an apparatus that shape it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.measurement.base import Measurement, Relaid
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.noise.base import Noise
from ketfit.measurement.noise.counting import Counting
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.product import Product


class Stage(IntEnum):
    """Where a part lies on the way. Parts of one stage act in the order in which they were added."""

    SOURCE = 0
    ANALYSERS = 1
    SPLITTERS = 2
    DETECTORS = 3
    RECORD = 4


@dataclass(frozen=True, eq=False)
class Detection:
    """Row k has the mean r · gains_k · time_k · (C p)_k + background_k.

    p are the probabilities behind the `analysers`, and C the product of the `mixings`, of which the first acts first.
    `settled` are mixings that the analysers' effects hold already. `time` is None while no part needs it.
    With `own_rates` each setting has a rate r of its own.
    """

    analysers: Measurement
    inputs: int
    time: Array | None
    own_rates: bool
    background: Array | None
    gains: Array | float = 1.0
    mixings: tuple[Confusion, ...] = ()
    settled: tuple[Confusion, ...] = ()

    @property
    def product(self) -> Product:
        """The analysers, for a part that has checked that they act on single qubits."""
        assert isinstance(self.analysers, Product)
        return self.analysers

    def with_background(self, counts: Array) -> Detection:
        return replace(self, background=counts if self.background is None else self.background + counts)

    def noise(self, nominal: Noise) -> Noise:
        """The simplest noise model that has these means."""
        measurement = self.analysers
        mixing = None
        if self._in_effects:
            mixing = reduce(lambda earlier, later: later.after(earlier), self._in_effects)
            measurement = mixing.applied_to(self.product, self.inputs)
        if self.time is None:
            return replace(nominal, measurement=measurement)
        exposure = self.time * self.gains
        for efficiency in self.mixings[len(self._in_effects) :]:
            exposure = exposure * efficiency.joint.diagonal()[self.product.outcome_numbers(self.inputs)]
        if self.background is None and not self.own_rates:
            return Poisson(measurement, exposure, shot_noise=nominal.shot_noise)
        keeps_totals = self._has_whole_settings(nominal) and (mixing is None or mixing.loses_nothing)
        if self.background is None and keeps_totals and (measurement.largest_in_setting(exposure) == exposure).all():
            return Multinomial(measurement, time=exposure, shot_noise=nominal.shot_noise)
        background = np.zeros(measurement.rows) if self.background is None else self.background
        return Counting(measurement, exposure, background, self.own_rates, shot_noise=nominal.shot_noise)

    @property
    def mixes_outcomes(self) -> bool:
        return bool(self.settled or self._in_effects)

    @property
    def is_calibrated(self) -> bool:
        """Whether some mixing was itself measured, and so has an error."""
        return any(mixing.shots is not None for mixing in (*self.settled, *self.mixings))

    def calibration_errors(self, seen: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Changes to the probabilities, (settings, 2ⁿ), whose squares sum to the covariance of the calibrations."""
        mixings = (*self.settled, *self._in_effects)
        for place, mixing in enumerate(mixings):
            if mixing.shots is None:
                continue
            later = mixings[place + 1 :]
            here = reduce(lambda table, each: each.inverse().on_table(table), reversed(later), seen)
            for change in mixing.errors(here, rng):
                yield reduce(lambda table, each: each.on_table(table), later, change)

    @cached_property
    def _in_effects(self) -> tuple[Confusion, ...]:
        """All mixings but the efficiencies at the end. Those only scale the rows, which keeps the effects simple."""
        mixings = list(self.mixings)
        while mixings and mixings[-1].is_diagonal and not mixings[-1].loses_nothing and self.analysers.bases:
            mixings.pop()
        return tuple(mixings)

    def _has_whole_settings(self, nominal: Noise) -> bool:
        if not isinstance(self.analysers, Product):
            return nominal.fixes_totals and nominal.is_plain
        return all(qubit.has_whole_settings for qubit in self.analysers.qubits[self.inputs :])


@dataclass(frozen=True, eq=False)
class Part(ABC):
    """A piece of the apparatus. Its fields are its parameters: arrays, or values that JSON can hold."""

    name: ClassVar[str]
    stage: ClassVar[Stage]
    suits_any_rows: ClassVar[bool] = True
    """Whether its parameters say nothing of single rows."""
    of_inputs: ClassVar[bool] = False
    """Whether it describes the inputs of a process, and not the measurement."""
    rivals: ClassVar[tuple[str, ...]] = ()
    """The names of other parts that describe the same thing, and so must not be applied as well."""

    @abstractmethod
    def applied(self, detection: Detection) -> Detection: ...

    @abstractmethod
    def describe(self, detection: Detection, total: float) -> list[str]:
        """What the summary says of it, for data with `total` counts."""

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        return all(np.array_equal(getattr(self, each.name), getattr(other, each.name)) for each in fields(self))

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_local(self) -> bool:
        """Whether it acts on each qubit alone and keeps each setting's total, so that unseen outcomes need no rows."""
        return False

    @property
    def error_count(self) -> int:
        """For a part that was measured: in how many independent directions the apparatus may err; see `shifted`."""
        return 0

    def shifted(self, direction: int, size: float) -> Self:
        """Moved by `size` standard errors. Parts of one calibration share their directions, and move together."""
        return self

    @property
    def uncorrected(self) -> Any:
        """The data before this part, for one whose effect the nominal settings hold already."""
        return None

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        """The part as it acts on some qubits alone."""
        raise DataError(
            "with backgrounds, efficiencies, unequal times, a third level or a measured detector, an outcome's rate "
            "depends on all the qubits"
        )

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        """For some `rows` at their places in another measurement."""
        return self
