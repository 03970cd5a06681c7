"""The fitted parameters of an apparatus."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ketfit.apparatus.adjustable import Parameter
from ketfit.apparatus.calibrated import (
    ADJUSTABLE,
    Applicable,
    nominal_values,
    parts_of,
    plain_name,
    with_parts,
)
from ketfit.arrays import Array, shaped
from ketfit.data.counts import Counts
from ketfit.data.provenance import Source
from ketfit.errors import DataError, listed, option
from ketfit.files.reading import FilePath
from ketfit.quantum.space import Space
from ketfit.results import cautions
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.results.storage import write_archive
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.statistics.interval import Interval

_TIED = 0.1  # a parameter that would follow a held one by more than so much, each in its reach, is not measured
HELD_SPREAD = 0.5  # of its reach: the standard deviation given to a held parameter
_NO_SCATTER = "the values are not counts, and too few to show their scatter"


class Role(StrEnum):
    FITTED = auto()
    HELD = auto()
    STATED = auto()
    NOT_ASKED = auto()


@dataclass(frozen=True)
class Runs:
    """The data behind a calibration. `apparatus` names the parts that they had already, and `probes` is in words."""

    count: int
    qubits: int
    total: float
    shot_noise: bool
    simulated: bool
    handedness: str
    probes: str
    apparatus: tuple[str, ...]
    sources: tuple[Source, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Displayed, Applicable):
    """The result of `calibrate`. Index it by a parameter's name for an `Estimate`, or print it for all.

    With several qubits the names are "q0 hwp", "q1 hwp" and so on, and "hwp" is their mean. A parameter that the data
    fix only together with a `held` one has no value; `combinations` has what they do fix.

    >>> import ketfit as kf
    >>> runs = [kf.read({"Z": {"0": 980, "1": 20}}), kf.read({"Z": {"0": 50, "1": 950}})]
    >>> print(f"{kf.calibrate(runs, 'readout', probes=['0', '1'])['P(0|1)']:.3f}")
    0.050 [0.036, 0.064]
    """

    kind: ClassVar[str] = "calibration"

    runs: Runs
    parameters: tuple[Parameter, ...]
    roles: tuple[Role, ...]
    values: Array
    errors: Array
    """Shape (directions, parameters), with errorsᵀ errors the covariance. The directions of shot noise come first."""
    ties: Array
    """Value k is really that of parameter k, plus Σ ties[k, h] × the amount by which the held h is off."""
    quantile: float | None
    goodness: GoodnessOfFit
    converged: bool

    def __getitem__(self, name: str) -> Estimate:
        own = [k for k, each in enumerate(self.parameters) if each.answers_to(plain_name(name)) and k in self._asked]
        if not own:
            raise KeyError(f"{name!r} is not among {listed(list(self))}")
        return self._mean_of(own)

    def __iter__(self) -> Iterator[str]:
        return (self._label(number) for number in self._asked)

    def __len__(self) -> int:
        return len(self._asked)

    def items(self) -> list[tuple[str, Estimate]]:
        return [(name, self[name]) for name in self]

    @property
    def held(self) -> tuple[str, ...]:
        """The parameters that the data could not fix, and that keep their nominal values."""
        return tuple(self._label(number) for number in self._with_role(Role.HELD))

    @cached_property
    def combinations(self) -> dict[str, Estimate]:
        """What the data fix of the parameters that are tied to held ones, by its formula."""
        nominal = nominal_values(self.parameters)
        found = {}
        for number in np.flatnonzero(self._strong_ties.any(axis=1)).tolist():
            formula = self._label(number)
            for other in np.flatnonzero(self._strong_ties[number]).tolist():
                tie = self.ties[number, other]
                factor = f"{abs(tie):.2g} × ".removeprefix("1 × ")
                name = f"({self._label(other)} - {nominal[other]:g})" if nominal[other] else self._label(other)
                formula += f" {'+' if tie > 0 else '-'} {factor}{name}"
            found[formula] = self._fitted([number], (-np.inf, np.inf))
        return found

    def unit_of(self, name: str) -> str:
        """That of a parameter, or of one of the `combinations`: "°", or none."""
        numbers = (k for k in self._asked if name.startswith(self._label(k)))
        return ADJUSTABLE[self.parameters[max(numbers, key=lambda k: len(self._label(k)))].kind].scale.unit

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Do the counts of all data sets scatter about the joint fit as shot noise would?"""
        return self.goodness

    @property
    def warnings(self) -> tuple[str, ...]:
        found = [None if self.converged else "The calibration did not converge.", cautions.flagged(self.goodness)]
        return (*filter(None, [*found, self._held_note]), *self.runs.notes)

    def applied_to(self, data: Counts) -> Counts:
        if not self.converged:
            raise DataError("this calibration did not converge, so it cannot be applied")
        if data.qubits != self.runs.qubits:
            raise DataError(f"this calibration is of {Space((2,) * self.runs.qubits)}, and the data have {data.space}")
        if data.conventions.handedness != self.runs.handedness:
            raise DataError(f"the calibration was made with {option('handedness', self.runs.handedness)}; use that too")
        parts = parts_of(self.parameters, self.values, self.errors)
        needed = (each for part in parts for each in part.parameters_in(data))
        missing = [each.label(self.runs.qubits) for each in needed if each not in self.parameters]
        if missing:
            raise DataError(f"these data have settings that the calibration had not: it lacks {listed(missing)}")
        return with_parts(data, parts).with_notes(*self._notes_for(data))

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write an .npz file that `ketfit.load` opens, and that `calibration=` takes."""
        header = {
            "runs": asdict(self.runs),
            "parameters": self.parameters,
            "roles": self.roles,
            "quantile": self.quantile,
            "goodness": self.goodness.as_dict(),
            "converged": self.converged,
        }
        write_archive(
            path, self.kind, header, {"values": self.values, "errors": self.errors, "ties": self.ties}, overwrite
        )

    @classmethod
    def restored(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Calibration:
        runs: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in header["runs"].items()
        }
        runs["sources"] = tuple(Source(**each) for each in runs["sources"])
        count = len(header["parameters"])
        return cls(
            Runs(**runs),
            tuple(Parameter(*each) for each in header["parameters"]),
            tuple(map(Role, header["roles"])),
            shaped(arrays, "values", (count,)),
            shaped(arrays, "errors", (len(arrays["errors"]), count)),
            shaped(arrays, "ties", (count, count)),
            header["quantile"],
            GoodnessOfFit.from_dict(header["goodness"]),
            bool(header["converged"]),
        )

    def __repr__(self) -> str:
        return f"<Calibration: {listed(list(self), most=4)}, converged={self.converged}>"

    def _label(self, number: int) -> str:
        return self.parameters[number].label(self.runs.qubits)

    def _with_role(self, *roles: Role) -> list[int]:
        return [number for number, role in enumerate(self.roles) if role in roles]

    @cached_property
    def _asked(self) -> list[int]:
        return self._with_role(Role.FITTED, Role.HELD, Role.STATED)

    @cached_property
    def _reaches(self) -> Array:
        return np.array([ADJUSTABLE[each.kind].scale.reach for each in self.parameters])

    @cached_property
    def _strong_ties(self) -> Array:
        return np.abs(self.ties) * self._reaches > _TIED * self._reaches[:, None]

    def _mean_of(self, numbers: list[int]) -> Estimate:
        limits = ADJUSTABLE[self.parameters[numbers[0]].kind].scale.limits
        roles = {self.roles[number] for number in numbers}
        value = float(self.values[numbers].mean())
        if Role.HELD in roles:
            return Estimate.of(value, limits, Interval(reason="held at its nominal value"), determined=False)
        if self._strong_ties[numbers].any():
            others = [self._label(other) for other in np.flatnonzero(self._strong_ties[numbers].any(axis=0)).tolist()]
            return Estimate.of(value, limits, Interval(reason=f"tied to {listed(others)}"), determined=False)
        if Role.STATED in roles:
            return Estimate.of(value, limits, Interval(value, reason="it was stated"))
        return self._fitted(numbers, limits)

    def _fitted(self, numbers: list[int], limits: tuple[float, float]) -> Estimate:
        value = float(self.values[numbers].mean())
        if self.quantile is None:
            return Estimate.of(value, limits, Interval(value, reason=_NO_SCATTER))
        weak_ties = (self.ties * ~self._strong_ties)[numbers].mean(axis=0) * self._reaches * HELD_SPREAD
        of_counts = self.errors[: len(self._with_role(Role.FITTED)), numbers].mean(axis=1)
        half = self.quantile * float(np.linalg.norm([*of_counts, *weak_ties]))
        return Estimate.of(value, limits, Interval(value, value - half, value + half))

    @property
    def _held_note(self) -> str | None:
        if not self.held:
            return None
        return f"The calibration could not fix {listed(self.held)}. What rests on it takes them as nominal."

    def _notes_for(self, data: Counts) -> list[str]:
        notes = [self._held_note]
        if self.goodness.flagged:
            notes.append("The calibration's own fit was flagged. Its errors are widened, which may not be enough.")
        if self.quantile is None:
            notes.append(f"The intervals leave out the calibration's error: {_NO_SCATTER}.")
        lacking = sorted(set(self.runs.apparatus) - {part.name for part in data.setup.parts})
        if lacking:
            notes.append(f"The calibration's own data allowed for {listed(lacking)}, and these do not.")
        return list(filter(None, notes))
