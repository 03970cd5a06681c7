"""A readout with more than two outcomes on a qubit: graded ones, such as binned IQ points, or a third level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ketfit.apparatus.base import with_each_qubit
from ketfit.apparatus.mixing import Readout, calibration_rows, has_more_levels, normalised
from ketfit.arrays import Array, numeric, require_all
from ketfit.errors import DataError, expected
from ketfit.measurement.base import Measurement, Relaid
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.detection import Detection, Part, Stage
from ketfit.measurement.noise.base import placed
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.kronecker import Kronecker

_SINGULAR = 1e6  # a condition number at which levels can no longer be told apart
_UNSEEN = 0.5  # of a shot, spread over a column, so that no outcome is impossible


class Levels(NamedTuple):
    """C[seen, true] for each qubit, shape (n, outcomes, levels), and any `shots` behind each column, (n, levels)."""

    matrices: Array
    shots: Array | None = None

    @classmethod
    def given(cls, value: object, qubits: int, reverse: bool) -> Levels | None:
        """From a user's matrices or calibration counts; None for a plain readout with two outcomes."""
        if isinstance(value, Mapping):
            true, seen, counts = calibration_rows(value, qubits, reverse)
            return cls.counted(true, seen, counts) if max(true.max(), seen.max()) > 1 else None
        if value is None or not has_more_levels(value):
            return None
        matrices = numeric("readout", value, real=True).astype(float)
        require_all(matrices >= 0, "readout", matrices, "zero or more")
        if matrices.shape[:-2] not in ((), (qubits,)):
            raise expected(f"one readout matrix, or one for each of {qubits} qubits", matrices.shape)
        return cls(normalised(np.broadcast_to(matrices, (qubits, *matrices.shape[-2:]))))._checked()

    @classmethod
    def counted(cls, true: Array, seen: Array, counts: Array, outcomes: int = 3) -> Levels:
        """From rows of calibration shots, with the levels prepared and the outcomes seen in shape (rows, n)."""
        tables = np.zeros((true.shape[1], max(outcomes, seen.max() + 1), max(2, true.max() + 1)))
        np.add.at(tables, (np.arange(true.shape[1]), seen, true), counts[:, None])
        shots = tables.sum(axis=1)
        if not shots.all():
            raise DataError("expected the calibration to prepare every qubit in each level")
        return cls((tables + _UNSEEN / tables.shape[1]) / (shots[:, None] + _UNSEEN), shots)._checked()

    @property
    def has_third_level(self) -> bool:
        return self.matrices.shape[2] == 3

    def with_third_level(self) -> Levels:
        """If it was not prepared, that level is taken to be always read as 2."""
        if self.matrices.shape[1] != 3:
            raise expected(
                "a readout with the outcomes 0, 1 and 2, to tell leakage", f"{self.matrices.shape[1]} outcomes"
            )
        if self.has_third_level:
            return self
        third = np.broadcast_to(np.eye(3)[:, 2:], (len(self.matrices), 3, 1))
        shots = None if self.shots is None else np.column_stack([self.shots, np.full(len(third), np.inf)])
        return Levels(np.concatenate([self.matrices, third], axis=2), shots)

    def errors(self) -> Array:
        """Changes to `matrices`, along a new first axis, whose squares sum to the covariance from the `shots`."""
        if self.shots is None:
            return np.zeros((0, *self.matrices.shape))
        changes = np.zeros((self.matrices.size, *self.matrices.shape))
        for change, (qubit, seen, true) in zip(changes, np.ndindex(self.matrices.shape), strict=True):
            column = self.matrices[qubit, :, true]
            one_more = np.eye(len(column))[seen] - column
            change[qubit, :, true] = one_more * np.sqrt(column[seen] / self.shots[qubit, true])
        return changes

    def _checked(self) -> Levels:
        if self.matrices.shape[2] > 3 or np.linalg.cond(self.matrices).max() > _SINGULAR:
            raise DataError("expected the readout to keep two or three levels apart")
        return self


@dataclass(frozen=True, eq=False)
class GradedReadout(Part):
    """Outcome s of a basis has the effect Σ_t C[s, t] P_t, for its two projectors P_t.

    Nominally each outcome stands for the level that gives it most often, as a threshold would have it.
    """

    name = "graded_readout"
    stage = Stage.DETECTORS
    rivals = (Readout.name,)

    matrices: Array
    shots: Array | None
    decisions: Array

    @classmethod
    def of(cls, levels: Levels) -> Self:
        return cls(levels.matrices, levels.shots, levels.matrices.argmax(axis=2))

    def nominal(self, number: int, bases: QubitEffects) -> QubitEffects:
        """The qubit's `bases`, with the outcomes of this readout."""
        decided = self.matrices[number] * np.eye(2)[self.decisions[number]]
        names = tuple(name if name[0] == "[" else f"[{name}]" for name in bases.names)  # no longer plain bases
        return _graded(decided / decided.sum(axis=0), bases.effects.reshape(-1, 2, 2, 2), names)

    def applied(self, detection: Detection) -> Detection:
        def changed(number: int, qubit: QubitEffects) -> QubitEffects:
            by_setting = qubit.effects.reshape(len(qubit.sizes), -1, 2, 2)
            projectors = np.einsum("st,ksab->ktab", np.eye(2)[self.decisions[number]], by_setting)
            return _graded(self.matrices[number], projectors, qubit.names)

        return with_each_qubit(detection, changed)

    def describe(self, detection: Detection, total: float) -> list[str]:
        return [f"readout error ({self.matrices.shape[1]} graded outcomes{_shots_text(self.shots)})"]

    @property
    def error_count(self) -> int:
        return 0 if self.shots is None else self.matrices.size

    def shifted(self, direction: int, size: float) -> Self:
        if direction >= self.error_count:
            return self
        return replace(self, matrices=self.matrices + size * self._errors[direction])

    @property
    def is_local(self) -> bool:
        return True

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        chosen = list(qubits)
        return type(self)(
            self.matrices[chosen], None if self.shots is None else self.shots[chosen], self.decisions[chosen]
        )

    @cached_property
    def _errors(self) -> Array:
        return Levels(self.matrices, self.shots).errors()


@dataclass(frozen=True, eq=False)
class ThirdLevel(Part):
    """A readout of three levels, for the shots in which no qubit was read as 2.

    Those come from the qubits' two levels, by the `matrices` (n, 2, 2), and from leaked shots that were misread, whose
    mean is `misread`. Both have their errors, along a first axis of directions.
    """

    name = "third_level"
    stage = Stage.DETECTORS
    suits_any_rows = False
    rivals = (Readout.name,)

    matrices: Array
    misread: Array
    matrix_errors: Array
    misread_errors: Array

    @classmethod
    def of(cls, levels: Levels, seen: Array, measurement: Measurement) -> Self:
        """`seen` has each setting's counts of all 3ⁿ outcomes."""
        qubits = len(levels.matrices)
        has_leaked = (np.indices((3,) * qubits).reshape(qubits, -1) == 2).any(axis=0)

        def misread(matrices: Array) -> Array:
            true = Kronecker(list(np.linalg.inv(matrices))).apply(seen)
            return measurement.from_table(Kronecker(list(matrices)).apply(true * has_leaked)[:, ~has_leaked])

        here = misread(levels.matrices)
        errors = levels.errors()
        changes = np.reshape([misread(levels.matrices + each) - here for each in errors], (len(errors), len(here)))
        return cls(levels.matrices[:, :2, :2], here.clip(min=0), errors[..., :2, :2], changes)

    def applied(self, detection: Detection) -> Detection:
        mixed = replace(detection, mixings=(*detection.mixings, Confusion(self.matrices)))
        return mixed.with_background(self.misread)

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["readout error (three levels)"]

    @property
    def error_count(self) -> int:
        return len(self.matrix_errors)

    def shifted(self, direction: int, size: float) -> Self:
        if direction >= self.error_count:
            return self
        matrices = self.matrices + size * self.matrix_errors[direction]
        return replace(self, matrices=matrices, misread=self.misread + size * self.misread_errors[direction])

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        errors = np.reshape([placed(each, rows, to) for each in self.misread_errors], (-1, to.measurement.rows))
        return replace(self, misread=placed(self.misread, rows, to), misread_errors=errors)


def _graded(matrix: Array, projectors: Array, names: tuple[str, ...]) -> QubitEffects:
    effects = np.einsum("st,ktab->ksab", matrix, projectors)
    return QubitEffects(effects.reshape(-1, 2, 2), names, (len(matrix),) * len(names))


def _shots_text(shots: Array | None) -> str:
    return "" if shots is None else f", from {shots[0].sum():,.0f} calibration shots"
