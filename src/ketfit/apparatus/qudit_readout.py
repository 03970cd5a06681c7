"""Readout error of qudits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ketfit.arrays import Array, numeric, require_all
from ketfit.errors import DataError
from ketfit.measurement.detection import Detection, Part, Stage
from ketfit.measurement.factored import Factored, Qudit


@dataclass(frozen=True, eq=False)
class QuditReadout(Part):
    """C[seen, true] of each qudit, shape (n, d, d)."""

    name = "qudit_readout"
    stage = Stage.DETECTORS
    rivals = ("readout",)
    matrices: Array

    @staticmethod
    def checked_matrices(value: object, measurement: Factored, inputs: int) -> Array:
        """From one matrix for all, or one for each."""
        sites = measurement.sites[inputs:]
        size = sites[0].size
        if any(site.size != size or (site.sizes != size).any() for site in sites):
            raise DataError("readout error needs whole bases, on qudits of one size")
        matrices = np.zeros(0) if isinstance(value, Mapping) else numeric("readout", value, real=True)
        if matrices.shape not in ((size, size), (len(sites), size, size)):
            raise DataError(
                f"expected readout as a {size} × {size} matrix of P(seen | prepared), or one for each qudit"
            )
        require_all(matrices >= 0, "readout", matrices, "zero or more")
        return np.broadcast_to(matrices, (len(sites), size, size))

    def applied(self, detection: Detection) -> Detection:
        measurement = detection.analysers
        assert isinstance(measurement, Factored)
        sites = list(measurement.sites)
        for place, matrix in enumerate(self.matrices, detection.inputs):
            site = sites[place]
            assert isinstance(site, Qudit)
            by_setting = site.effects.reshape(-1, site.size, site.size**2)
            sites[place] = replace(site, effects=(matrix @ by_setting).reshape(site.effects.shape))
        return replace(detection, analysers=measurement.with_sites(sites))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["readout error (per qudit)"]

    @property
    def is_local(self) -> bool:
        return True

    def of_qubits(self, qubits: Sequence[int]) -> Self:
        return type(self)(self.matrices[list(qubits)])
