"""Do the data support a pure state, or one with positive real amplitudes? Likelihood-ratio tests against the MLE."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.dense.kets import likeliest_ket
from ketfit.quantum.conventions import projector
from ketfit.quantum.states import add_noise
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import deviance_terms

SIGNIFICANCE = 0.001  # strict, since a rejection rules out a whole family of methods
_WHITE_SHARES = np.geomspace(1e-5, 1, 16)  # three to a decade, which finds the best to within a fraction of a nat
_UNCOUNTED_ALLOWANCE = 1e-6  # of the total: what the solver's own tolerance leaves


@dataclass(frozen=True)
class Verdict:
    """`supported` is None where the data cannot tell. `shortfall` is how many nats the assumption costs."""

    supported: bool | None
    text: str
    shortfall: float | None = None


def judge(data: Counts, rho: Array, guesses: list[Array], seed: int) -> tuple[Verdict, Verdict]:
    """The verdicts on "pure" and on "positive real", given the maximum-likelihood `rho`.

    The best such ket is set against two rivals: the MLE, and itself with white noise, which has one more
    parameter and so shows slight mixing in many qubits. Twice the shortfall is compared with χ² for the
    parameters that the rival adds. Positivity makes their true number smaller, so the test errs towards acceptance.
    """
    from scipy.special import chdtri

    def score(matrix: Array) -> float:
        return float(data.log_likelihood(matrix))

    rng = np.random.default_rng(seed)
    dimension = len(rho)
    best = score(rho)
    vectors = np.linalg.eigh(rho)[1]
    experiment = Experiment(data.tabulated, rho, seed)
    freedom = experiment.independent_rows - experiment.parameters
    scatter = deviance_terms(experiment.data.counts, experiment.means).sum() / freedom if freedom > 0 else None

    def test(name: str, positive: bool, parameters: int) -> Verdict:
        starts = [vectors[:, -1], np.sqrt(rho.diagonal().real.clip(0)), *guesses]
        pure = projector(likeliest_ket(data, starts, positive, rng))
        own = score(pure)
        noisy = max(score(add_noise(pure, "white", share)) for share in _WHITE_SHARES)
        rivals = [("the MLE", best, dimension**2 - 1 - parameters), ("its mixture with I/d", noisy, 1)]
        contests = [(rival, max(0.0, theirs - own), chdtri(added, SIGNIFICANCE) / 2) for rival, theirs, added in rivals]
        rival, shortfall, allowed = max(contests, key=lambda contest: max(1.0, contest[1] / contest[2]))
        found = f"the best {name} state fits {shortfall:{',.0f' if shortfall > 9 else '.2g'}} nats worse than {rival}"
        return Verdict(*_weigh(data, found, shortfall, allowed, scatter), max(0.0, best - own))

    pure = test("pure", False, 2 * dimension - 2)
    positive = test("positive real", True, dimension - 1)
    if pure.supported is False and positive.supported is not False:
        positive = Verdict(False, "Rejected, since such a state is pure.", positive.shortfall)
    return pure, positive


def _weigh(
    data: Counts, found: str, shortfall: float, allowed: float, scatter: float | None
) -> tuple[bool | None, str]:
    if not data.shot_noise:
        allowed = max(allowed * (scatter or 0), _UNCOUNTED_ALLOWANCE * data.total)
        if scatter is None and shortfall > allowed:
            return None, f"Cannot tell: {found}, but these values have no known noise."
    elif scatter and allowed < shortfall <= allowed * scatter:
        return None, (
            f"Not supported, and not ruled out: {found}. Shot noise explains {allowed:.3g}, but these counts vary "
            f"{scatter:.3g} times more than shot noise, so the apparatus may explain the rest."
        )
    if shortfall > allowed:
        return False, f"Rejected: {found}, and chance explains at most {allowed:.3g}."
    if not data.frame.is_complete:
        return None, f"Cannot tell: {found}, but the settings leave the state open."
    return True, f"Supported: {found}, within the {allowed:.3g} that chance explains."
