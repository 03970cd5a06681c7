"""The apparatus of a fit that was saved in format 1, which kept its effect and not its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.detection import Detection, Part, Stage


@dataclass(frozen=True, eq=False)
class Recorded(Part):
    """The nominal settings hold it already. `matrices` and `shots` are those of its `Confusion`, if it had one."""

    name = "recorded"
    stage = Stage.SOURCE
    suits_any_rows = False
    titles: list[str]
    raw: Counts | None
    matrices: Array | None
    shots: Array | None

    def applied(self, detection: Detection) -> Detection:
        if self.matrices is None:
            return detection
        return replace(detection, settled=(Confusion(self.matrices, self.shots),))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return self.titles

    @property
    def uncorrected(self) -> Counts | None:
        return self.raw

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        raw = self.raw.reduced(qubits) if self.raw and self.raw.noise.fixes_totals else None
        if self.matrices is None:
            return replace(self, raw=raw)
        own = Confusion(self.matrices, self.shots).of_qubits(qubits)
        return replace(self, raw=raw, matrices=own.matrices, shots=own.shots)
