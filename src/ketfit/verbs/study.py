"""`study`: the comparison of Neugebauer et al. on a two-photon source, simulated or measured."""

from collections.abc import Callable

import numpy as np

from ketfit.data.bell import measured_chsh
from ketfit.data.counts import Counts
from ketfit.data.photons import photon_counts, photon_source
from ketfit.data.simulation import draw, resample
from ketfit.data.views import four_outcomes
from ketfit.errors import DataError, number_between, option_name, whole_number
from ketfit.estimators.base import Method
from ketfit.estimators.dense.linear import Linear
from ketfit.estimators.dense.mle import MLE
from ketfit.estimators.neural.methods import RBMComplex, RBMPositive, RBMPovm, RBMPurified
from ketfit.results.state_fit import StateFit
from ketfit.results.study import Panel, Study
from ketfit.statistics.scores import mean_kl
from ketfit.training.trainer import Progress, checked_progress
from ketfit.verbs.compare import compare
from ketfit.verbs.fitting import checked_data, fit_state

THETAS = np.linspace(0, np.pi, 181)
PAULI_PURITY = 0.91
TETRAHEDRAL_PURITY = 0.87
# The paper's experiment.
_PAULI_COUNTS = 60_000
_TETRAHEDRAL_COUNTS = 27_000
_BELL_COUNTS = 25_000  # at each angle
_ANGLE_ERROR = 2.0  # degrees
_TITLES = {"pauli": "Pauli bases", "tetrahedral": "Tetrahedral POVM", "synthetic": "Pauli bases, drawn from the MLE"}
_FOUR_OUTCOME_METHODS = (Linear(), RBMPovm(hidden=3), MLE())
_METHODS = (
    *_FOUR_OUTCOME_METHODS,
    RBMPositive(hidden=3),
    RBMComplex(hidden=3),
    RBMPurified(hidden=3, ancillas=2, coupled=False),
)


def study(
    pauli: Counts | None = None,
    tetrahedral: Counts | None = None,
    bell: Counts | None = None,
    *,
    angle_error: float | None = None,
    resamples: int = 20,
    seed: int = 0,
    progress: Progress | None = None,
) -> Study:
    """Fit two-qubit data by every estimator, with the paper's network sizes, and predict the CHSH curve from each.

    With no data, all three sets are simulated.

    Args:
        pauli: Counts in the Pauli bases.
        tetrahedral: Counts of the tetrahedral POVM.
        bell: A direct Bell measurement, to set the curves beside.
        angle_error: The polarisers' error in a simulation, in degrees; 2 by default.
        resamples: Refits behind each error band, to counts drawn from the measured frequencies.
        seed, progress: As in `fit_state`.

    >>> import ketfit as kf
    >>> found = kf.study(tetrahedral=kf.simulate("bell", povm="tetrahedral", noise=0.1), resamples=0)
    >>> list(found.panels)
    ['tetrahedral']
    """
    progress = checked_progress(progress)
    rng = np.random.default_rng(whole_number("seed", seed))
    resamples = whole_number("resamples", resamples)
    simulated = pauli is None and tetrahedral is None and bell is None
    if simulated:
        error = number_between("angle_error", _ANGLE_ERROR if angle_error is None else angle_error, 0, 90)
        pauli = photon_counts(photon_source(PAULI_PURITY), "pauli", _PAULI_COUNTS, error, rng)
        tetrahedral = photon_counts(photon_source(TETRAHEDRAL_PURITY), "tetrahedral", _TETRAHEDRAL_COUNTS, error, rng)
        bell = photon_counts(photon_source(PAULI_PURITY), "bell", _BELL_COUNTS, error, rng)
    elif angle_error is not None:
        raise DataError(f"{option_name('angle_error')} has an effect only on simulated data")
    sets = {name: checked_data(data) for name, data in (("pauli", pauli), ("tetrahedral", tetrahedral)) if data}
    if not sets or any(data.qubits != 2 or not data.frame.is_complete for data in sets.values()):
        raise DataError("the study needs complete tomography of two qubits, as Pauli or tetrahedral counts")
    measured = None if bell is None else measured_chsh(checked_data(bell))
    if pauli is not None and pauli.shot_noise:
        sets["synthetic"] = draw(pauli.tabulated, fit_state(pauli).rho, rng)
    panels = {}
    for number, (name, data) in enumerate(sets.items()):
        if progress:
            progress(number / len(sets), _TITLES[name])
        methods = _FOUR_OUTCOME_METHODS if name == "tetrahedral" else _METHODS
        panels[name] = _panel(_TITLES[name], data, methods, resamples * data.shot_noise, seed, rng)
    return Study(simulated, THETAS, panels, measured)


def _panel(
    title: str, data: Counts, methods: tuple[Method, ...], resamples: int, seed: int, rng: np.random.Generator
) -> Panel:
    comparison = compare(data, "bell", methods=methods, seed=seed)
    curves = {}
    bands = {}
    copies = [resample(data, rng) for _ in range(resamples)]

    def add(name: str, fit: StateFit, view: Callable[[Counts], Counts] = lambda copy: copy) -> None:
        curves[name] = fit.chsh_curve(THETAS)
        if resamples > 1:
            refits = [fit_state(view(copy), fit.method, seed=seed).chsh_curve(THETAS) for copy in copies]
            bands[name] = np.std(refits, axis=0, ddof=1)

    for method, fit in comparison.state_fits.items():
        add(method, fit)
    four_outcome = {}
    if RBMPovm.name in curves:
        merged = four_outcomes(data)
        network = comparison.state_fits[RBMPovm.name]
        inverted = fit_state(merged, "linear")
        if merged.measurement.rows < data.measurement.rows:
            add("linear, Pauli-4", inverted, four_outcomes)
        four_outcome = {
            "kl": mean_kl(network.solution.state, merged)[0],
            "from_linear": float(np.abs(network.rho - inverted.rho).max()),
            "linear_min_eigenvalue": float(inverted.eigenvalues[-1]),
            "linear_max_s": float(np.abs(inverted.chsh_curve(THETAS)).max()),
        }
    return Panel(title, comparison, curves, bands, four_outcome)
