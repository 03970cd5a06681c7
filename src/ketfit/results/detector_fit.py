"""The measured effects of a detector."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ketfit.apparatus.calibrated import Applicable
from ketfit.apparatus.detector import Detector
from ketfit.arrays import Array, frozen, numeric, shaped
from ketfit.data.counts import Counts
from ketfit.data.probing import Probing
from ketfit.data.provenance import Provenance
from ketfit.errors import DataError, expected, whole_number
from ketfit.files.reading import FilePath
from ketfit.formats.saved_counts import unpack_provenance
from ketfit.quantum.conventions import projector, qubit_dims
from ketfit.quantum.states import density_matrix
from ketfit.results import cautions
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.results.storage import write_archive
from ketfit.statistics.detector import DetectorRefits
from ketfit.statistics.goodness import NOT_COUNTS, GoodnessOfFit
from ketfit.statistics.interval import Interval
from ketfit.targets.states import Target, resolve_state


@dataclass(frozen=True, eq=False, repr=False)
class DetectorFit(Displayed, Applicable):
    """The result of `fit_detector`. `gap` is a proved bound on how many nats it is below the greatest likelihood.

    >>> import ketfit as kf
    >>> fit = kf.fit_detector([[98, 2], [5, 95], [50, 50], [53, 47]], probes=["H", "V", "D", "R"])
    >>> fit.effects[0].diagonal().real.round(2)
    array([0.98, 0.05])
    """

    kind: ClassVar[str] = "detector"

    probing: Probing
    by_setting: Array
    gap: float
    converged: bool
    seed: int
    provenance: Provenance

    @property
    def outcomes(self) -> tuple[str, ...]:
        """Their names, in the order of `effects`."""
        return self.provenance.outcomes or tuple(map(str, range(self.by_setting.shape[1])))

    @property
    def effects(self) -> Array:
        """Positive matrices that sum to I: (outcomes, d, d), or (settings, outcomes, d, d) for several settings."""
        return frozen(self.by_setting[0] if len(self.by_setting) == 1 else self.by_setting)

    @property
    def dimension(self) -> int:
        return self.by_setting.shape[-1]

    def probability(self, outcome: int, state: Target, setting: int = 0) -> Estimate:
        """Tr(E ρ): the chance of an outcome, for any state."""
        place = (whole_number("setting", setting), whole_number("outcome", outcome))
        if np.greater_equal(place, self.by_setting.shape[:2]).any():
            raise expected(f"a setting and an outcome below {self.by_setting.shape[:2]}", place)
        weights = np.zeros_like(self.by_setting)
        weights[place] = density_matrix(resolve_state(state, qubit_dims(self.dimension)))
        return self._linear(weights)

    def fidelity(self) -> Estimate:
        """Σ Tr(E_k P_k) / d, for the projector P_k on each effect's nominal state, or else its own leading one.

        It is the chance to get the right outcome in a basis, and 1 for any POVM whose effects have rank one.
        """
        meant = self.by_setting if self.probing.nominal is None else self.probing.nominal
        leading = np.linalg.eigh(meant).eigenvectors[..., -1]
        return self._linear(projector(leading) / (self.dimension * len(meant)))

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Do the counts scatter about the fit as shot noise would? That needs more than d² probes."""
        return self._refits.goodness if self.probing.shot_noise else GoodnessOfFit(None, reason=NOT_COUNTS)

    @property
    def warnings(self) -> tuple[str, ...]:
        unconverged = f"Not converged: the log-likelihood may be {self.gap:.3g} nats below its maximum."
        found = [None if self.converged else unconverged, cautions.flagged(self.goodness_of_fit())]
        return (*filter(None, found), *self.provenance.notes)

    def counts(self, counts: ArrayLike) -> Counts:
        """An unknown state's counts at this detector, one for each outcome, ready for `fit_state`."""
        values = numeric("counts", counts, real=True)
        if values.shape != self.effects.shape[:-2]:
            raise expected(f"counts of shape {self.effects.shape[:-2]}", values.shape)
        flat = self.by_setting.reshape(-1, self.dimension, self.dimension)
        groups = np.arange(len(flat)) // self.by_setting.shape[1]
        data = Counts.from_effects(flat, values.ravel(), groups, dims=qubit_dims(self.dimension))
        return data.with_part(Detector.of(self.by_setting, self._errors, np.arange(len(flat))))

    def applied_to(self, data: Counts) -> Counts:
        if not self.converged:
            raise DataError("this detector's fit did not converge, so it cannot be applied")
        notes = ["The detector's own fit was flagged. Its errors are widened."] * self.goodness_of_fit().flagged
        notes += [f"The intervals leave out the detector's error: {NOT_COUNTS}."] * (not self.probing.shot_noise)
        return Detector.added_to(data, self.by_setting, self._errors, self.probing.nominal).with_notes(*notes)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write an .npz file, with the data, that `ketfit.load` opens and that `calibration=` takes."""
        header = {
            "gap": self.gap,
            "converged": self.converged,
            "seed": self.seed,
            "provenance": asdict(self.provenance),
        }
        arrays = {name: array for name, array in self.probing._asdict().items() if array is not None}
        write_archive(path, self.kind, header, arrays | {"effects": self.by_setting}, overwrite)

    @classmethod
    def restored(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> DetectorFit:
        settings, inputs, outcomes = arrays["counts"].shape
        size = arrays["effects"].shape[-1]
        probing = Probing(shaped(arrays, "probes", (inputs, size, size)), arrays["counts"], arrays.get("nominal"))
        return cls(
            probing,
            shaped(arrays, "effects", (settings, outcomes, size, size)),
            float(header["gap"]),
            bool(header["converged"]),
            int(header["seed"]),
            unpack_provenance(header["provenance"]),
        )

    def __repr__(self) -> str:
        outcomes = self.by_setting.shape[1]
        return f"<DetectorFit: {outcomes} outcomes, dimension {self.dimension}, converged={self.converged}>"

    @cached_property
    def _refits(self) -> DetectorRefits:
        return DetectorRefits(self.probing, self.by_setting, self.seed)

    @property
    def _errors(self) -> Array:
        return self._refits.errors if self.probing.shot_noise else np.zeros((0, *self.by_setting.shape))

    def _linear(self, weights: Array) -> Estimate:
        def interval() -> Interval:
            return self._refits.linear(weights) if self.probing.shot_noise else Interval(reason=NOT_COUNTS)

        return Estimate(float(np.vdot(weights, self.by_setting).real), (0, 1), interval, lambda: True)
