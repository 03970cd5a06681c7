"""The design of a gate set experiment."""

from dataclasses import dataclass

from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.files.text import csv_text
from ketfit.quantum.gate_set import GateSet


@dataclass(frozen=True, eq=False, repr=False)
class GateSetPlan:
    """The result of `plan_gate_set`. Each sequence is a fiducial, a power of a germ, and another fiducial.

    The germs amplify `amplified` of the gates' errors, out of the `amplifiable` ones that are not gauge.

    >>> import ketfit as kf
    >>> plan = kf.plan_gate_set("Gx,Gy,Gi", 8)
    >>> plan.amplified, plan.amplifiable, plan.table().splitlines()[:2]
    (25, 25, ['sequence,0,1', '{},,'])
    """

    blank: Sequences
    """The sequences, with one shot each in place of counts."""
    ideal: GateSet
    preparations: tuple[str, ...]
    measurements: tuple[str, ...]
    germs: tuple[str, ...]
    amplified: int
    amplifiable: int

    @property
    def sequences(self) -> tuple[str, ...]:
        return self.blank.texts

    @property
    def warnings(self) -> tuple[str, ...]:
        lacking = self.amplifiable - self.amplified
        return (f"The germs leave {lacking:,} errors unamplified, so long sequences will not sharpen those.",) * (
            lacking > 0
        )

    def table(self) -> str:
        """CSV text with a blank column for each outcome. Once those are filled in, `read` takes it."""
        return csv_text(
            {"sequence": self.sequences, **dict.fromkeys(OUTCOMES[self.blank.dimension], [""] * len(self.blank))}
        )

    def __str__(self) -> str:
        return (
            f"{len(self.blank):,} sequences, from {len(self.preparations)} and {len(self.measurements)} fiducials and "
            f"{len(self.germs)} germs, which amplify {self.amplified:,} of {self.amplifiable:,} errors"
        )

    def __repr__(self) -> str:
        return f"<GateSetPlan: {self}>"
