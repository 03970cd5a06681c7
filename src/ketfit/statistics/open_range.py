"""The values of an expectation that incomplete settings leave open."""

import numpy as np

from ketfit.arrays import Array
from ketfit.estimators.dense.ascent import maximise
from ketfit.measurement.likelihood import Likelihood
from ketfit.statistics.experiment import Experiment

_LARGEST_DIMENSION = 64


def open_range(experiment: Experiment, observable: Array, dispersion: float) -> tuple[float, float]:
    """Outer bounds on Tr(Oρ) over the 95% likelihood region. Where that is out of reach, O's whole range."""
    from scipy.special import chdtri

    data = experiment.data
    size = len(observable)
    low, high = np.linalg.eigvalsh(observable)[[0, -1]]
    likelihood = data.likelihood
    if (
        data.inputs
        or data.counting
        or not data.shot_noise
        or likelihood.whitening is not None
        or size > _LARGEST_DIMENSION
        or low == high
    ):
        return low, high
    allowance = dispersion * chdtri(max(1, min(experiment.independent_rows, size**2 - 1)), 0.05) / 2
    plain = Likelihood(likelihood.measurement, likelihood.counts, None)
    floor = plain.log_likelihood(experiment.rho[None])[0] - allowance
    unit = (observable - low * np.eye(size)) / (high - low)
    tilts = np.unique(np.minimum(0.98, np.sqrt(allowance / data.total) * 3.0 ** np.arange(1, 5)))
    up, down = (min(_upper_bound(plain, side, tilt, floor) for tilt in tilts) for side in (unit, np.eye(size) - unit))
    return high - (high - low) * min(1, down), low + (high - low) * min(1, up)


def _upper_bound(plain: Likelihood, unit: Array, tilt: float, floor: float) -> float:
    """With G the maximum of L - N ln(1 - t⟨O⟩), any state with L ≥ floor has 1 - t⟨O⟩ ≥ e^((floor - G)/N)."""
    size = len(unit)
    total = plain.total[0]
    tilted = Likelihood(plain.measurement, plain.counts, None, np.eye(size) - tilt * unit)
    found = maximise(tilted, np.eye(size, dtype=complex)[None], np.array([max(0.1, 1e-9 * total)]), 2000)
    return float(-np.expm1((floor - tilted.log_likelihood(found.rho)[0] - found.gap[0]) / total) / tilt)
