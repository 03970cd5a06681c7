"""Detectors of unequal efficiency."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ketfit.apparatus.adjustable import Adjustable, Scale
from ketfit.apparatus.base import OptionalPart, Usage, analysers_of, refuse_rivals
from ketfit.arrays import Array, numeric, require_all
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, option
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.detection import Detection, Stage
from ketfit.measurement.qubit import QubitEffects


@dataclass(frozen=True, eq=False)
class Efficiency(OptionalPart):
    """Relative efficiencies: of each qubit's two detectors, shape (n, 2), or of each outcome, (1, 2ⁿ)."""

    name = "efficiency"
    stage = Stage.DETECTORS
    usage = Usage(str, "LIST|FILE", "Relative efficiencies of the outcomes, as 1,0.9,0.95,0.86.")
    values: Array

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        refuse_rivals(data, cls.name)
        qubits = _qubits_with_two_detectors(data)
        values = numeric("efficiency", value, real=True).astype(float)
        require_all(values > 0, "efficiency", values, "above zero")
        if values.shape not in ((qubits, 2), (2**qubits,)):
            raise expected(f"efficiency of shape ({2**qubits},), one for each outcome, or ({qubits}, 2)", values.shape)
        return data.with_part(cls(np.atleast_2d(values)))

    def applied(self, detection: Detection) -> Detection:
        diagonal = self.values[:, :, None] * np.eye(self.values.shape[1])
        return replace(detection, mixings=(*detection.mixings, Confusion(diagonal)))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["detector efficiencies"]


class FittedEfficiency(Adjustable):
    """The efficiency of each qubit's detector 1, over that of its detector 0."""

    name = "fitted_efficiency"
    keyword = "efficiency"
    title = "detector efficiencies"
    stage = Stage.DETECTORS
    scale = Scale("", 0.2, (0.01, 100))
    rivals = (Efficiency.name,)

    @classmethod
    def prepared(cls, data: Counts) -> Counts:
        _qubits_with_two_detectors(data)
        return data

    @classmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        return ["efficiency"]

    @classmethod
    def nominal(cls, name: str) -> float:
        return 1.0

    def applied(self, detection: Detection) -> Detection:
        qubits = range(len(detection.product.qubits) - detection.inputs)
        return Efficiency(np.array([[1, self.value(q, "efficiency")] for q in qubits])).applied(detection)

    @property
    def is_local(self) -> bool:
        return False


def _qubits_with_two_detectors(data: Counts) -> int:
    outputs = analysers_of(data, "efficiency").qubits[data.inputs :]
    if any(set(qubit.sizes) != {2} for qubit in outputs):
        raise DataError(
            "efficiency needs two detectors on each qubit; with one, it is the same for every row. If the "
            f"projectors of each basis had detectors of their own, add {option('rate_per_basis')}"
        )
    return len(outputs)
