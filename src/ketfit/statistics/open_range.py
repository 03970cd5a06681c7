"""The values of an expectation that incomplete settings leave open."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.dense.ascent import maximise
from ketfit.measurement.likelihood import StateLikelihood
from ketfit.quantum.metrics import expectation
from ketfit.statistics.experiment import Experiment

_LARGEST_DIMENSION = 64  # eight fits for each quantity are too slow above six qubits
_TILTS = np.array([3.0, 9.0, 27.0, 81.0])  # in units of the shot noise. Each gives a bound, and the best is kept
_STEEPEST_TILT = 0.98  # below 1, so that I - tO stays positive
_GAP = 0.1  # nats. A fit's gap only loosens the bound, and this much is little beside the region's depth
_GAP_PER_COUNT = 1e-9
_MOST_STEPS = 2000


def open_range(experiment: Experiment, observable: Array, dispersion: float) -> tuple[float, float]:
    """Outer bounds on Tr(Oρ) over the 95% likelihood region. Where that is out of reach, O's whole range."""
    from scipy.special import chdtri

    data = experiment.data
    size = len(observable)
    low, high = np.linalg.eigvalsh(observable)[[0, -1]]
    is_plain = data.noise.is_plain and not data.inputs and data.state_likelihood.whitening is None
    if not is_plain or not data.shot_noise or size > _LARGEST_DIMENSION or low == high:
        return low, high
    allowance = dispersion * chdtri(max(1, min(experiment.independent_rows, size**2 - 1)), 0.05) / 2
    floor = float(data.log_likelihood(experiment.rho)) - allowance
    unit = (observable - low * np.eye(size)) / (high - low)
    tilts = np.unique(np.minimum(_STEEPEST_TILT, np.sqrt(allowance / data.total) * _TILTS))
    up = min(_upper_bound(data, unit, tilt, floor) for tilt in tilts)
    down = min(_upper_bound(data, np.eye(size) - unit, tilt, floor) for tilt in tilts)
    return high - (high - low) * min(1, down), low + (high - low) * min(1, up)


def _upper_bound(data: Counts, unit: Array, tilt: float, floor: float) -> float:
    """With G the maximum of L - N ln(1 - t⟨O⟩), any state with L ≥ floor has 1 - t⟨O⟩ ≥ e^((floor - G)/N)."""
    identity = np.eye(len(unit), dtype=complex)
    plain = data.state_likelihood
    tilted = StateLikelihood(plain.measurement, plain.counts, identity - tilt * unit)
    found = maximise(tilted, identity[None], np.array([max(_GAP, _GAP_PER_COUNT * data.total)]), _MOST_STEPS)
    rho = found.rho[0]
    best = data.log_likelihood(rho) - data.total * np.log1p(-tilt * expectation(rho, unit)) + found.gap[0]
    return float(-np.expm1((floor - best) / data.total) / tilt)
