"""Goodness of fit: the deviance, against what shot noise alone would give."""

from dataclasses import dataclass, replace
from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.statistics.experiment import Experiment

FLAG_BELOW = 0.01
_ENOUGH_REFITS = 32
_SPREAD_ROWS = 2**14
_SPREAD_REPEATS = 6
_BOUNDARY_ALLOWANCE = 0.25
_ALLOWANCE_VARIANCE = 5
_WORST = 5


class Residual(NamedTuple):
    """A row's count beside the fit's mean, and the signed root of its deviance, in standard deviations."""

    label: str
    observed: float
    expected: float
    sigma: float


@dataclass(frozen=True)
class GoodnessOfFit:
    """`p_value` is the chance of so large a `deviance`, 2 Σ n ln(n / mean), under the model; or None, for `reason`.

    `dispersion` is the deviance over its `expected` value if the fit is `flagged`, and 1 otherwise. Intervals
    widen by its square root. `worst` holds the worst row of each of the worst settings.
    """

    p_value: float | None
    deviance: float | None = None
    expected: float | None = None
    dispersion: float = 1.0
    worst: tuple[Residual, ...] = ()
    reason: str | None = None

    @property
    def flagged(self) -> bool:
        return self.p_value is not None and self.p_value < FLAG_BELOW


def least_likely(*tests: GoodnessOfFit) -> GoodnessOfFit:
    """The test with the smallest p-value. One that has none comes last."""
    return min(tests, key=lambda test: 2 if test.p_value is None else test.p_value)


def goodness_of_fit(experiment: Experiment) -> GoodnessOfFit:
    """Of the maximum-likelihood fit, by a parametric bootstrap.

    At low counts the deviance depends on the state, so each is taken less a rough value of its own mean.
    """
    data = experiment.data
    means = experiment.means
    terms = deviance_terms(data.counts, means)
    found = GoodnessOfFit(None, float(terms.sum()), worst=_worst(experiment, terms, means))
    if not data.shot_noise:
        return replace(found, reason="the values are not counts, so their noise is not known")
    if _is_saturated(experiment) and terms.sum() < max(1e-2, 4e-6 * data.total):
        return replace(found, reason="the settings are no more than the fit needs, which leaves nothing to test with")
    refits = experiment.refits
    refitted = experiment.expected_counts(refits.states, refits.counts)
    excess = deviance_terms(refits.counts, refitted).sum(axis=1) - _rough_mean(refitted)
    variance = excess.var(ddof=1) if len(excess) >= _ENOUGH_REFITS else _unfitted_variance(experiment, means)
    # Near the boundary the source still has a little more room than a purer truth, so its refits gain a little more.
    allowance = _BOUNDARY_ALLOWANCE * experiment.parameters * experiment.faint.any()
    variance = variance * (1 + 1 / len(excess)) + _ALLOWANCE_VARIANCE * allowance
    return _tested(found, _rough_mean(means) + excess.mean() + allowance, variance)


def goodness_of_model(experiment: Experiment, rho: Array) -> GoodnessOfFit:
    """Of a state that was fitted under further assumptions. No allowance is made for that fit, so p errs upwards."""
    means = experiment.expected_counts(rho)
    terms = deviance_terms(experiment.data.counts, means)
    found = GoodnessOfFit(None, float(terms.sum()), worst=_worst(experiment, terms, means))
    count = int(np.clip(2**17 // len(means), 1, 200))
    repeats = deviance_terms(experiment.draw(means, count, np.random.default_rng([experiment.seed, 3])), means).sum(
        axis=1
    )
    variance = repeats.var(ddof=1) if count >= _ENOUGH_REFITS else _unfitted_variance(experiment, means)
    return _tested(found, repeats.mean(), variance * (1 + 1 / count))


def plainly_fits(experiment: Experiment) -> bool:
    """True only for a deviance so ordinary that no bootstrap is needed to say that it is not flagged."""
    expected = float(_rough_mean(experiment.means)) - experiment.groups - experiment.parameters
    deviance = deviance_terms(experiment.data.counts, experiment.means).sum()
    return bool(deviance <= max(2.0, expected + 1.5 * np.sqrt(2 * max(0.0, expected))))


def deviance_terms(counts: Array, means: Array) -> Array:
    """2 (n ln(n/μ) - n + μ) for each row."""
    floored = means.clip(1e-9, np.inf)
    terms = counts / floored
    terms.clip(1e-300, np.inf, out=terms)
    np.log(terms, out=terms)
    terms -= 1
    terms *= counts
    terms += means
    terms *= 2
    return terms.clip(0, np.inf, out=terms)


def _rough_mean(means: Array) -> Array:
    """Within a few per cent of the mean deviance of Poisson counts. The bootstrap removes the rest."""
    mu = means.clip(1e-30, 1e6).astype(np.float32)
    return 2 * (mu * np.log1p((0.5 + 0.5 / (1 + mu * (0.8 + 0.14 * mu))) / mu)).sum(axis=-1, dtype=float)


def _is_saturated(experiment: Experiment) -> bool:
    size = len(experiment.rho)
    if experiment.data.frame.is_complete:
        return experiment.independent_rows <= size**2 - (size if experiment.data.inputs else 1)
    return experiment.independent_rows <= experiment.parameters


def _unfitted_variance(experiment: Experiment, means: Array) -> float:
    """The variance of the deviance from the true means, from a few repeats of some of the settings."""
    data = experiment.data
    rng = np.random.default_rng([experiment.seed, 4])
    together = data.exposure is None and experiment.groups > 1
    table = data.measurement.to_table(means) if together else means[:, None]
    table = table[table.any(axis=1)]
    chosen = table[rng.permutation(len(table))[: max(64, _SPREAD_ROWS // table.shape[1])]]
    if together:
        shots = chosen.sum(axis=1)
        drawn = rng.multinomial(shots.round().astype(np.int64), chosen / shots[:, None], (_SPREAD_REPEATS, len(chosen)))
    else:
        drawn = rng.poisson(chosen, (_SPREAD_REPEATS, *chosen.shape))
    return float(deviance_terms(drawn, chosen).sum(axis=2).var(axis=0, ddof=1).mean() * len(table))


def _tested(found: GoodnessOfFit, mean: float, variance: float) -> GoodnessOfFit:
    """The tail of the gamma distribution with that mean and variance, which for large counts is χ².

    Its cube root is all but normal (Wilson and Hilferty), which spares a small fit the import of SciPy.
    """
    mean = max(float(mean), 0.25)
    variance = max(float(variance), 0.5)
    deviance = float(found.deviance or 0)
    spread = sqrt(variance) / mean / 3
    sigmas = ((deviance / mean) ** (1 / 3) - 1) / spread + spread
    found = replace(found, p_value=erfc(sigmas / sqrt(2)) / 2, expected=mean)
    return replace(found, dispersion=max(1.0, deviance / max(1.0, mean))) if found.flagged else found


def _worst(experiment: Experiment, terms: Array, means: Array) -> tuple[Residual, ...]:
    data = experiment.data
    top = np.argpartition(terms, -min(len(terms), 200))[-200:]
    residuals: dict[str, Residual] = {}
    for row in top[np.argsort(-terms[top], kind="stable")]:
        setting, outcome = data.row_label(int(row))
        if experiment.exposure[row] and setting not in residuals:
            sigma = float(np.copysign(np.sqrt(terms[row]), data.counts[row] - means[row]))
            residuals[setting] = Residual(
                f"{setting} {outcome}".strip(), float(data.counts[row]), float(means[row]), sigma
            )
        if len(residuals) == _WORST:
            break
    return tuple(residuals.values())
