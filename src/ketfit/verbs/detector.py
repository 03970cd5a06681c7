"""`fit_detector`."""

import warnings
from typing import Any

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.probing import Probing
from ketfit.data.provenance import Provenance
from ketfit.errors import ConvergenceWarning, DataError, TooLarge, number_between, whole_number
from ketfit.estimators.calibration.detector import likeliest_effects
from ketfit.limits import require_memory
from ketfit.quantum.hermitian import packed
from ketfit.results.detector_fit import DetectorFit

_LARGEST_DIMENSION = 32  # a step then takes seconds
_HESSIAN_BYTES = 80  # for each entry, with what builds it
_INDEPENDENT = 1e-8  # the least singular value of the probes, over the largest


def fit_detector(data: Any, probes: Any = None, *, tolerance: float | None = None, seed: int = 0) -> DetectorFit:
    """The POVM of greatest likelihood, from known states sent to a detector. The fit is certified.

    Args:
        data: Counts with input states, as for `fit_process`; or an array of shape (probes, outcomes), or
            (settings, probes, outcomes). Every shot must have an outcome, so list "no click" as one.
        probes: For an array, the states that were sent: labels, kets or density matrices.
        tolerance: As in `MLE`.
        seed: Of the resampling behind the intervals.

    >>> import ketfit as kf
    >>> kf.fit_detector(kf.simulate_process("i", inputs="HVDARL", povm="tetrahedral")).effects.shape
    (4, 2, 2)
    """
    if isinstance(data, Counts) and probes is not None:
        raise DataError("probes has no effect on Counts, which hold their inputs")
    probing = Probing.of_counts(data) if isinstance(data, Counts) else Probing.of_arrays(data, probes)
    _require_fittable(probing)
    allowed = None if tolerance is None else number_between("tolerance", tolerance, 1e-300, 1e300) / len(probing.counts)
    found = likeliest_effects(probing.probes, probing.counts, allowed)
    origin = data.provenance if isinstance(data, Counts) else Provenance()
    converged = bool((found.gap <= found.tolerance).all())
    fit = DetectorFit(probing, found.effects, float(found.gap.sum()), converged, whole_number("seed", seed), origin)
    if not converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=2)
    return fit


def _require_fittable(probing: Probing) -> None:
    settings, _, outcomes = probing.counts.shape
    size = probing.probes.shape[-1]
    if size > _LARGEST_DIMENSION:
        raise TooLarge(f"detector tomography takes up to {_LARGEST_DIMENSION} dimensions, and this has {size}")
    if outcomes < 2:
        raise DataError('expected at least two outcomes; list "no click" as one')
    require_memory(_HESSIAN_BYTES * settings * outcomes * size**4, "this detector tomography")
    for counts in probing.counts:
        sent = packed(probing.probes)[counts.any(axis=1)]
        rank = np.linalg.matrix_rank(sent, rtol=_INDEPENDENT) if len(sent) else 0
        if rank < size**2:
            raise DataError(
                f"the probes do not determine the effects: {size**2} independent states are needed, such as H, V, D "
                f"and R on each qubit, and there are {rank}"
            )
