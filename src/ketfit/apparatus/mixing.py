"""Parts that take one outcome for another: the splitters' crosstalk, and readout error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ketfit.apparatus.base import OptionalPart, Usage, analysers_of
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.outcomes import DIGITS, outcome_digits
from ketfit.data.tally import checked_counts, letter_codes
from ketfit.errors import DataError
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.detection import Detection, Stage

_TYPED = 2e-3  # a matrix copied with three decimals may sum to this far from 1


@dataclass(frozen=True, eq=False)
class _Mixing(OptionalPart):
    """The fields of a `Confusion`."""

    title: ClassVar[str]
    matrices: Array
    shots: Array | None = None

    @classmethod
    def mixed_into(cls, data: Counts, confusion: Confusion) -> Counts:
        product = analysers_of(data, cls.title)
        if max(max(qubit.sizes) for qubit in product.qubits) > 2:
            raise DataError(f"{cls.title} needs two outcomes on each qubit")
        if confusion.shots is not None and not product.bases:
            raise DataError(
                "calibration counts need both outcomes of each qubit; for projectors, give the matrix itself"
            )
        return data.with_part(cls(confusion.matrices, confusion.shots))

    @property
    def confusion(self) -> Confusion:
        return Confusion(self.matrices, self.shots)

    def applied(self, detection: Detection) -> Detection:
        return replace(detection, mixings=(*detection.mixings, self.confusion))

    def describe(self, detection: Detection, total: float) -> list[str]:
        how = "joint" if self.confusion.is_joint else "per qubit"
        if self.shots is not None:
            how += f", from {self.shots[0].sum():,.0f} calibration shots"
        return [f"{self.title} ({how})"]

    @property
    def is_local(self) -> bool:
        return not self.confusion.is_joint and self.confusion.loses_nothing

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        if not self.confusion.loses_nothing:
            return super().of_qubits(qubits)
        own = self.confusion.of_qubits(qubits)
        return type(self)(own.matrices, own.shots)


class Crosstalk(_Mixing):
    """C[seen, true] of the splitters. It may lose light."""

    name = title = "crosstalk"
    stage = Stage.SPLITTERS
    usage = Usage(str, "FILE", "A matrix C[seen, true] of the splitters.")

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        return cls.mixed_into(data, Confusion.checked("crosstalk", value, len(data.space.outputs)))


class Readout(_Mixing):
    """C[seen, true] of the readout, whose columns sum to 1."""

    name = "readout"
    title = "readout error"
    stage = Stage.DETECTORS
    usage = Usage(str, "FILE", "Calibration counts, or a confusion matrix.")

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        """From the matrix, or from calibration counts, {prepared: {outcome: count}}."""
        qubits = len(data.space.outputs)
        if isinstance(value, Mapping):
            return cls.mixed_into(data, calibrated(value, qubits, data.conventions.reverses_outcomes))
        matrices = Confusion.checked("readout", value, qubits).matrices
        sums = matrices.sum(axis=1, keepdims=True)
        if np.abs(sums - 1).max() > _TYPED:
            raise DataError(
                "expected each column of readout, P(seen | prepared), to sum to 1; transpose it if its rows do"
            )
        return cls.mixed_into(data, Confusion(matrices / sums))


def calibrated(calibration: Mapping[Any, Any], qubits: int, reverse: bool) -> Confusion:
    """A joint matrix if every basis state was prepared, and one for each qubit otherwise."""
    if not calibration or not all(isinstance(seen, Mapping) for seen in calibration.values()):
        raise DataError('expected calibration counts as {"00": {"00": 953, "01": 30}, "11": ...}')
    rows = [(str(true), str(outcome), count) for true, seen in calibration.items() for outcome, count in seen.items()]
    counts = checked_counts([count for *_, count in rows])
    true = letter_codes([outcome_digits(prepared, qubits) for prepared, _, _ in rows], DIGITS).astype(int)
    seen = letter_codes([outcome_digits(outcome, qubits) for _, outcome, _ in rows], DIGITS).astype(int)
    if max(true.max(), seen.max()) > 1:
        raise DataError("expected only 0 and 1 in the calibration's states and outcomes")
    if reverse:
        true = true[:, ::-1]
        seen = seen[:, ::-1]
    size = 2
    if len(np.unique(true, axis=0)) == 2**qubits:
        size = 2**qubits
        place_values = 2 ** np.arange(qubits)[::-1, None]
        true = true @ place_values
        seen = seen @ place_values
    tables = np.array([np.bincount(cells, counts, size**2) for cells in (seen * size + true).T]).reshape(-1, size, size)
    shots = tables.sum(axis=1)
    if not shots.all():
        raise DataError("expected the calibration to prepare every qubit in both 0 and 1")
    matrices = tables / shots[:, None]
    Confusion.checked("the calibration", np.squeeze(matrices), qubits)
    return Confusion(matrices, shots)
