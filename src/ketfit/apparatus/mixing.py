"""Parts that take one outcome for another: the splitters' crosstalk, and readout error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ketfit.apparatus.adjustable import Adjustable, Scale
from ketfit.apparatus.base import OptionalPart, Usage, analysers_of, refuse_rivals
from ketfit.apparatus.qudit_readout import QuditReadout
from ketfit.arrays import Array, numeric
from ketfit.data.counts import Counts
from ketfit.data.outcomes import DIGITS, outcome_digits
from ketfit.data.tally import checked_counts, letter_codes
from ketfit.errors import DataError
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.detection import Detection, Stage
from ketfit.measurement.factored import Factored
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects

_TYPED = 2e-3  # a matrix copied with three decimals may sum to this far from 1
_MORE_LEVELS = (
    "a readout of shape (3, 2), (4, 2) or (3, 3) must be given as the counts are read, from a table or JSON of bases"
)


@dataclass(frozen=True, eq=False)
class _Mixing(OptionalPart):
    """The fields of a `Confusion`."""

    title: ClassVar[str]
    matrices: Array
    shots: Array | None = None

    @classmethod
    def mixed_into(cls, data: Counts, confusion: Confusion) -> Counts:
        product = _with_two_outcomes(data, cls.title)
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
        refuse_rivals(data, cls.name)
        if isinstance(measurement := data.setup.nominal.measurement, Factored):
            return data.with_part(
                QuditReadout(normalised(QuditReadout.checked_matrices(value, measurement, data.inputs)))
            )
        if isinstance(value, Mapping):
            return cls.mixed_into(data, calibrated(value, qubits, data.conventions.reverses_outcomes))
        if has_more_levels(value):
            raise DataError(_MORE_LEVELS)
        return cls.mixed_into(data, Confusion(normalised(Confusion.checked("readout", value, qubits).matrices)))


class FittedReadout(Adjustable):
    """Each qubit's chance to be read as 1 when it is 0, and as 0 when it is 1."""

    name = "fitted_readout"
    keyword = "readout"
    title = "readout error"
    stage = Stage.DETECTORS
    scale = Scale("", 0.1, (0, 0.49))
    rivals = (Readout.name, "third_level")

    @classmethod
    def prepared(cls, data: Counts) -> Counts:
        _with_two_outcomes(data, cls.title)
        return data

    @classmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        return ["P(1|0)", "P(0|1)"]

    def applied(self, detection: Detection) -> Detection:
        matrices = []
        for qubit in range(len(detection.product.qubits) - detection.inputs):
            up = self.value(qubit, "P(1|0)")
            down = self.value(qubit, "P(0|1)")
            matrices.append([[1 - up, down], [up, 1 - down]])
        return Readout(np.array(matrices)).applied(detection)


def has_more_levels(matrices: object) -> bool:
    """Whether a readout matrix is one qubit's, with three or four outcomes."""
    return numeric("readout", matrices).shape[-2:] in ((3, 2), (4, 2), (3, 3))


def _with_two_outcomes(data: Counts, purpose: str) -> Product:
    product = analysers_of(data, purpose)
    if max(max(qubit.sizes) for qubit in product.qubits) > 2:
        raise DataError(f"{purpose} needs two outcomes on each qubit")
    return product


def calibrated(calibration: Mapping[Any, Any], qubits: int, reverse: bool) -> Confusion:
    """A joint matrix if every basis state was prepared, and one for each qubit otherwise."""
    true, seen, counts = calibration_rows(calibration, qubits, reverse)
    if max(true.max(), seen.max()) > 1:
        raise DataError(_MORE_LEVELS)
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


def calibration_rows(calibration: Mapping[Any, Any], qubits: int, reverse: bool) -> tuple[Array, Array, Array]:
    """From {prepared: {outcome: count}} to the levels prepared and seen, each of shape (rows, n), and the counts."""
    if not calibration or not all(isinstance(seen, Mapping) for seen in calibration.values()):
        raise DataError('expected calibration counts as {"00": {"00": 953, "01": 30}, "11": ...}')
    rows = [(str(true), str(outcome), count) for true, seen in calibration.items() for outcome, count in seen.items()]
    counts = checked_counts([count for *_, count in rows])
    true = letter_codes([outcome_digits(prepared, qubits) for prepared, _, _ in rows], DIGITS).astype(int)
    seen = letter_codes([outcome_digits(outcome, qubits) for _, outcome, _ in rows], DIGITS).astype(int)
    return (true[:, ::-1], seen[:, ::-1], counts) if reverse else (true, seen, counts)


def normalised(matrices: Array) -> Array:
    """A user's readout matrices, whose columns must sum to 1 but for rounding."""
    sums = matrices.sum(axis=1, keepdims=True)
    if np.abs(sums - 1).max() > _TYPED:
        raise DataError("expected each column of readout, P(seen | prepared), to sum to 1; transpose it if its rows do")
    return matrices / sums
