"""`simulate_like`: another state or gate, through the settings and the apparatus of some data."""

from dataclasses import replace
from typing import Any

from ketfit.apparatus.backgrounds import Accidentals
from ketfit.apparatus.levels import GradedReadout
from ketfit.apparatus.source import Gains
from ketfit.data.counts import Counts
from ketfit.data.modes import MOST_CHOSEN
from ketfit.data.simulation import draw, generator
from ketfit.errors import DataError
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.factored import Factored
from ketfit.quantum.states import density_matrix
from ketfit.targets.states import mode_target
from ketfit.verbs.fitting import checked_data
from ketfit.verbs.simulate import noisy_state
from ketfit.verbs.simulate_gates import noisy_channel

_SPARE_LEVELS = 8
_MOST_TAIL = 1e-4  # of the state, beyond those


def simulate_like(data: Counts, truth: Any, *, noise: float = 0.0, noise_model: str = "white", seed: int = 0) -> Counts:
    """Counts with the settings and the shots of `data`, drawn through their apparatus.

    They come as a lab would record them: without the parts that options add, such as a readout or a calibration.

    Args:
        data: Any counts of a state or a process.
        truth: The state, or the gate.
        noise, noise_model, seed: As in `simulate`.

    >>> import ketfit as kf
    >>> lab = kf.with_apparatus(kf.simulate("H", shots=10**6), readout=[[0.9, 0], [0.1, 1]])
    >>> round(kf.fit_state(kf.simulate_like(lab, "H")).fidelity("H").value, 2)
    0.9
    """
    if isinstance(data, Counts) and data.space.modes:
        return _like_modes(data, truth, noise, seed)
    data = checked_data(data, process=None)
    if data.measurement.dimension > 2**DENSE_QUBITS or not data.shot_noise:
        raise DataError(f"simulate_like needs counts of events, for up to {DENSE_QUBITS} qubits")
    make = noisy_channel if data.inputs else noisy_state
    dims = data.space.outputs if isinstance(data.measurement, Factored) else None
    matrix = make(truth, data.qubits, dims=dims, noise=noise, noise_model=noise_model, seed=seed)
    if len(matrix) != data.measurement.dimension:
        raise DataError(f"expected a truth that suits {data.space}")
    drawn = draw(data.tabulated, matrix, generator(seed))
    recorded = tuple(part for part in drawn.setup.parts if isinstance(part, Gains | Accidentals | GradedReadout))
    return replace(drawn, setup=replace(drawn.setup, parts=recorded))


def _like_modes(data: Counts, truth: Any, noise: float, seed: int) -> Counts:
    """They are drawn with levels to spare, and keep the cut-off of `data`."""
    if noise or not data.shot_noise:
        raise DataError("for modes, simulate_like needs counts of events, and takes no noise; give the noisy state")
    roomy = data.with_levels(MOST_CHOSEN[data.space.modes] + _SPARE_LEVELS)
    rho = density_matrix(mode_target(truth, roomy.factors))
    if rho.trace().real < 1 - _MOST_TAIL:
        raise DataError(f"this state needs more than {roomy.factors[0]} levels")
    return replace(draw(roomy, rho, generator(seed)), setup=data.setup)
