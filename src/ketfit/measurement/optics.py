"""Wave plates and polarisers. Angles are in degrees from H."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ketfit.arrays import Array

RETARDANCES = {"hwp": 180.0, "qwp": 90.0}


def linear_ket(angle: Array) -> Array:
    """What a polariser at `angle` transmits, shape (..., 2)."""
    return np.stack([np.cos(np.radians(angle)), np.sin(np.radians(angle))], axis=-1) + 0j


def through_plate(ket: Array, angle: Array, retardance: float) -> Array:
    """Rot(x) diag(1, e^(-iΓ)) Rot(-x) applied to kets (..., 2). The inverse has the opposite retardance."""
    slow = linear_ket(angle + 90)
    return ket + np.expm1(-1j * np.radians(retardance)) * np.vecdot(slow, ket)[..., None] * slow


def analysed_ket(polariser: Array, plates: Sequence[tuple[Array, float]]) -> Array:
    """The ket that passes `plates`, each an angle and a retardance, and then the polariser without loss."""
    ket = linear_ket(polariser)
    for angle, retardance in reversed(plates):
        ket = through_plate(ket, angle, -retardance)
    return ket


def analyser_angles(bloch: Array) -> tuple[Array, Array]:
    """The quarter-wave plate and polariser that select each Bloch vector, shape (..., 3)."""
    x, y, z = np.moveaxis(bloch, -1, 0)
    azimuth = np.degrees(np.arctan2(x.round(12) + 0.0, z.round(12) + 0.0)) / 2
    return azimuth, azimuth + np.degrees(np.arctan2(y, np.hypot(x, z))) / 2


@dataclass(frozen=True, eq=False)
class PlateAngles:
    """`angles`, shape (..., plates + 1): of the plates in the `order` that the light meets them, then the polariser.

    With `mirrored` the lab has the other handedness, which conjugates what they select.
    """

    order: tuple[str, ...]
    angles: Array
    mirrored: bool = False
    retardances: Mapping[str, float] = field(default_factory=RETARDANCES.copy)

    def kets(self) -> Array:
        plates = [(self.angles[..., place], self.retardances[name]) for place, name in enumerate(self.order)]
        kets = analysed_ket(self.angles[..., -1], plates)
        return kets.conj() if self.mirrored else kets

    def __getitem__(self, index: Any) -> PlateAngles:
        return replace(self, angles=self.angles[index])

    def with_other_port(self) -> PlateAngles:
        """Each row of `angles`, and after it the row for the light that the polariser reflects."""
        both = np.repeat(self.angles, 2, axis=0)
        both[1::2, -1] += 90
        return replace(self, angles=both)
