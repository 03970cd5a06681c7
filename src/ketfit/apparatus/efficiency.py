"""Detectors of unequal efficiency."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ketfit.apparatus.base import OptionalPart, Usage, analysers_of
from ketfit.arrays import Array, numeric, require_all
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, option
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.detection import Detection, Stage


@dataclass(frozen=True, eq=False)
class Efficiency(OptionalPart):
    """Relative efficiencies: of each qubit's two detectors, shape (n, 2), or of each outcome, (1, 2ⁿ)."""

    name = "efficiency"
    stage = Stage.DETECTORS
    usage = Usage(str, "LIST|FILE", "Relative efficiencies of the outcomes, as 1,0.9,0.95,0.86.")
    values: Array

    @classmethod
    def added_to(cls, data: Counts, value: Any) -> Counts:
        outputs = analysers_of(data, "efficiency").qubits[data.inputs :]
        if any(set(qubit.sizes) != {2} for qubit in outputs):
            raise DataError(
                "efficiency needs two detectors on each qubit; with one, it is the same for every row. If the "
                f"projectors of each basis had detectors of their own, add {option('rate_per_basis')}"
            )
        values = numeric("efficiency", value, real=True).astype(float)
        require_all(values > 0, "efficiency", values, "above zero")
        qubits = len(outputs)
        if values.shape not in ((qubits, 2), (2**qubits,)):
            raise expected(f"efficiency of shape ({2**qubits},), one for each outcome, or ({qubits}, 2)", values.shape)
        return data.with_part(cls(np.atleast_2d(values)))

    def applied(self, detection: Detection) -> Detection:
        diagonal = self.values[:, :, None] * np.eye(self.values.shape[1])
        return replace(detection, mixings=(*detection.mixings, Confusion(diagonal)))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["detector efficiencies"]
