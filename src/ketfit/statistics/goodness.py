"""Goodness of fit: the deviance, against what shot noise alone would give."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.gamma import gamma_tail
from ketfit.statistics.refits import ENOUGH_REFITS, Refits
from ketfit.statistics.streams import Stream

FLAG_BELOW = 0.01
# A deviance is too low if it is both improbable and far below its mean. A small mean may be that of a deviance which
# positivity alone makes, and which is often zero.
_LOW_BELOW = 1e-4
_LOW_SHARE = 0.5
_LOW_FROM_MEAN = 8
_SPREAD_ROWS = 2**14  # with fewer refits, the variance comes from draws of about so many rows
_SPREAD_SETTINGS = 64  # and at least so many settings,
_SPREAD_REPEATS = 6  # each drawn so often
_MODEL_ENTRIES = 2**17  # counts drawn to test a restricted model, which needs no refits
_MOST_MODEL_REPEATS = 200
# Near the boundary the refits' source has a little more room than a purer truth, so its refits gain a little more. The
# allowances are set so that benchmarks/audit.py flags under 1% of sound data.
_ALLOWANCE = 0.1  # of deviance for each parameter
_LARGE_ALLOWANCE = 0.25  # for a fit with one refit, which this mostly spares a second
_ALLOWANCE_VARIANCE = 5  # for each unit of that
_SUSPECT = 0.1  # a p-value below which refits from the fit itself are asked too,
_PLAIN_MISFIT = 3  # unless the dispersion is above this
_EXACT_MATCH = 1e-2  # a deviance that is no more than the solver's tolerance leaves,
_EXACT_MATCH_PER_COUNT = 4e-6  # or so much for each count
_LEAST_MEAN = 0.25  # of a deviance, which keeps its distribution from collapsing
_LEAST_VARIANCE = 0.5
_IMPOSSIBLE = 1e-9  # the mean of an outcome that a fit rules out, so that seeing it is very bad but finite
_LEAST_SPARE = 0.5  # of a row: with less, nothing is left to test with
_ROUGH_ALLOWANCE = 0.01  # the share by which a mean from `mean_deviances` may fall short
_ROUGH_VARIANCE = 2.4  # over the mean: 2 for large counts, and up to this for means of a few
_SATURATED = "the settings are no more than the fit needs, which leaves nothing to test with"
NOT_COUNTS = "the values are not counts, so their noise is not known"

_WORST = 5
_CANDIDATES = 200  # the worst rows, among which the worst settings are sought


class Residual(NamedTuple):
    """A row's count beside the fit's mean, and the signed root of its deviance, in standard deviations."""

    label: str
    observed: float
    expected: float
    sigma: float


class Suspect(NamedTuple):
    """A parameter of the apparatus, or a whole kind of them, that would explain a misfit.

    `value` is about what it would be, in `unit`. With `pure` only a state that is known to be pure would show it.
    """

    name: str
    value: float | None
    unit: str
    pure: bool


@dataclass(frozen=True)
class GoodnessOfFit:
    """`p_value` is the chance of so large a `deviance`, 2 Σ n ln(n / mean), under the model; or None, for `reason`.

    The fit is `flagged` if that is below 0.01, or if the deviance is far `too_low`. `dispersion` is the deviance over
    its `expected` value if that is too high, and 1 otherwise. `worst` holds the worst row of each of the worst
    settings. With `of_repeats` the worse scatter was that between rows that came more than once, and the figures are of
    their χ².

    `causes` names what explains too high a deviance, as far as the residuals tell: "analysers" that are off by about
    `angle_error` degrees of a polariser, a "source" that varies by the share `rate_error`, "detectors" that differ by
    the share `efficiency_error`, a faulty "setting" that estimates have `left_out`, "loss", "leakage" or "other".
    It is "model" where a target has refuted the model, and "levels" where a mode has too few. Any one of the `suspects`
    would explain the whole misfit.

    >>> import ketfit as kf
    >>> kf.fit_state(kf.simulate("bell", noise=0.1)).goodness_of_fit().flagged
    False
    """

    p_value: float | None
    deviance: float | None = None
    expected: float | None = None
    dispersion: float = 1.0
    worst: tuple[Residual, ...] = ()
    reason: str | None = None
    of_repeats: bool = False
    left_out: tuple[str, ...] = ()
    too_low: bool = False
    causes: tuple[str, ...] = ()
    angle_error: float | None = None
    rate_error: float | None = None
    efficiency_error: float | None = None
    suspects: tuple[Suspect, ...] = ()

    @property
    def flagged(self) -> bool:
        return self.too_low or (self.p_value is not None and self.p_value < FLAG_BELOW)

    def as_dict(self) -> dict[str, Any]:
        listed = {name: [each._asdict() for each in getattr(self, name)] for name in ("worst", "suspects")}
        return asdict(self) | listed | {"flagged": self.flagged}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> GoodnessOfFit:
        """The test itself, from `as_dict`."""
        test = {name: values[name] for name in ("p_value", "deviance", "expected", "dispersion", "reason", "too_low")}
        return cls(worst=tuple(Residual(**each) for each in values["worst"]), **test)

    def with_test_of(self, other: GoodnessOfFit) -> GoodnessOfFit:
        """The other's p-value and residuals, beside this one's account of the scatter."""
        test = {
            name: getattr(other, name) for name in ("p_value", "deviance", "expected", "worst", "reason", "too_low")
        }
        return replace(self, of_repeats=False, **test)


def least_likely(*tests: GoodnessOfFit) -> GoodnessOfFit:
    """The test with the smallest p-value. One that is flagged comes first, and one that has none last."""
    return min(tests, key=lambda test: (not test.flagged, 2 if test.p_value is None else test.p_value))


def least_likely_of_all(*tests: GoodnessOfFit) -> GoodnessOfFit:
    """The same, with the p-value that allows for having looked at all of them (Bonferroni)."""
    worst = least_likely(*tests)
    return worst if worst.p_value is None else replace(worst, p_value=min(1.0, len(tests) * worst.p_value))


def with_repeats(of_fit: GoodnessOfFit, data: Counts) -> GoodnessOfFit:
    """With the scatter between repeated rows, which their sums hide. Their agreement alone says nothing of the fit."""
    if data.repeats is None or not data.shot_noise or data.repeats.expected < 1:
        return of_fit
    chi_square, expected, variance = data.repeats
    own = _tested(GoodnessOfFit(None, chi_square, of_repeats=True), expected, variance)
    worst = least_likely_of_all(of_fit, own)
    if not worst.flagged:
        return of_fit if of_fit.p_value is None else replace(worst, dispersion=1.0)
    return replace(worst, dispersion=max(of_fit.dispersion, own.dispersion))


def goodness_of_fit(experiment: Experiment) -> GoodnessOfFit:
    """Of the maximum-likelihood fit, by a parametric bootstrap.

    At low counts the deviance depends on the state, so each is taken less a rough value of its own mean.
    """
    data = experiment.data
    deviance, rough, worst = _residuals(experiment, lambda piece: piece.means)
    found = GoodnessOfFit(None, deviance, worst=worst)
    if not data.shot_noise:
        return replace(found, reason=NOT_COUNTS)
    if _is_saturated(experiment) and deviance < max(_EXACT_MATCH, _EXACT_MATCH_PER_COUNT * data.total):
        return replace(found, reason=_SATURATED)
    excess = _excess(experiment, experiment.refits)
    variance = float(excess.var(ddof=1)) if len(excess) > 1 else 0.0
    if len(excess) < ENOUGH_REFITS:
        variance = max(variance, sum(_unfitted_variance(piece, piece.means) for piece in experiment.pieces()))
    allowance = (_ALLOWANCE if len(excess) > 1 else _LARGE_ALLOWANCE) * experiment.parameters * experiment.faint.any()
    variance = variance * (1 + 1 / len(excess)) + _ALLOWANCE_VARIANCE * allowance
    expected = rough + excess.mean()
    # A lossy fit takes totals as Poisson counts even where they were fixed, and they then scatter less. So do
    # the shots of a reduced process, which come from each input of the other qubits in fixed shares.
    may_be_low = data.space.lossy or bool(data.inputs and data.subset)
    too_low = not may_be_low and _is_too_low(deviance, expected, variance)
    tested = _tested(replace(found, too_low=too_low), expected + allowance, variance)
    if (tested.p_value or 0) > _SUSPECT or tested.dispersion > _PLAIN_MISFIT or not experiment.faint.any():
        return tested
    # A state whose faint eigenvalues are real gives its fits less freedom than the level source does.
    as_fitted = _excess(experiment, experiment.refits_as_fitted)
    variance = max(variance * (1 + 1 / len(as_fitted)), as_fitted.var())
    return _tested(found, max(expected + allowance, rough + as_fitted.mean()), variance)


def _residuals(
    experiment: Experiment, means_of: Callable[[Experiment], Array]
) -> tuple[float, float, tuple[Residual, ...]]:
    """The deviance from the means of each piece, a rough value of its own mean, and the worst rows."""
    deviance = rough = 0.0
    worst: list[Residual] = []
    for piece in experiment.pieces():
        means = means_of(piece)
        terms = deviance_terms(piece.data.counts, means)
        deviance += float(terms.sum())
        rough += float(_rough_mean(means))
        worst += _worst(piece, terms, means)
    return deviance, rough, tuple(sorted(worst, key=lambda row: -abs(row.sigma))[:_WORST])


def _excess(experiment: Experiment, refits: Refits) -> Array:
    """The deviance of each refit, less a rough value of its mean."""
    excess = np.zeros(len(refits.states))
    for piece in experiment.pieces():
        counts = piece.data.measurement.share_of(refits.counts)
        refitted = piece.data.means(refits.states, counts)
        excess += deviance_terms(counts, refitted).sum(axis=1) - _rough_mean(refitted)
    return excess


def _is_too_low(deviance: float, mean: float, variance: float) -> bool:
    is_far_below = mean >= _LOW_FROM_MEAN and deviance < _LOW_SHARE * mean
    return bool(is_far_below and 1 - upper_tail(deviance, mean, variance) < _LOW_BELOW)


def goodness_of_model(experiment: Experiment, rho: Array) -> GoodnessOfFit:
    """Of a state that was fitted under further assumptions. No allowance is made for that fit, so p errs upwards."""
    count = int(np.clip(_MODEL_ENTRIES // len(experiment.data.counts), 1, _MOST_MODEL_REPEATS))
    rng = Stream.MODEL_REPEATS.of(experiment.seed)
    deviance, _, worst = _residuals(experiment, lambda piece: piece.data.means(rho))
    found = GoodnessOfFit(None, deviance, worst=worst)
    repeats = np.zeros(count)
    unfitted = 0.0
    for piece in experiment.pieces():
        means = piece.data.means(rho)
        repeats += deviance_terms(piece.draw(rho, count, rng), means).sum(axis=1)
        unfitted += _unfitted_variance(piece, means) if count < ENOUGH_REFITS else 0
    variance = repeats.var(ddof=1) if count >= ENOUGH_REFITS else unfitted
    return _tested(found, repeats.mean(), variance * (1 + 1 / count))


def deviance_terms(counts: Array, means: Array) -> Array:
    """2 (n ln(n/μ) - n + μ) for each row."""
    floored = means.clip(_IMPOSSIBLE, np.inf)
    terms = counts / floored
    terms.clip(1e-300, np.inf, out=terms)
    np.log(terms, out=terms)
    terms -= 1
    terms *= counts
    terms += means
    terms *= 2
    return terms.clip(0, np.inf, out=terms)


def _rough_mean(means: Array) -> Array:
    return mean_deviances(means).sum(axis=-1, dtype=float)


def mean_deviances(means: Array) -> Array:
    """Within a few per cent of the mean deviance of each Poisson count. A bootstrap removes the rest.

    The curve has the exact limits 2μ ln(1/μ) and 1, and its two coefficients shape the bump between them.
    """
    mu = means.clip(1e-30, 1e6).astype(np.float32)
    return 2 * mu * np.log1p((0.5 + 0.5 / (1 + mu * (0.8 + 0.14 * mu))) / mu)


def goodness_by_leverage(deviance: float, expected: float, worst: tuple[Residual, ...] = ()) -> GoodnessOfFit:
    """For a fit with no refits. Each row adds its `mean_deviances` to `expected`, less the share that the fit takes."""
    found = GoodnessOfFit(None, deviance, worst=worst)
    if expected < _LEAST_SPARE:
        return replace(found, reason=_SATURATED)
    expected *= 1 + _ROUGH_ALLOWANCE
    too_low = _is_too_low(deviance, expected, 2 * expected)
    return _tested(replace(found, too_low=too_low), expected, _ROUGH_VARIANCE * expected)


def worst_rows(
    counts: Array, means: Array, terms: Array, label: Callable[[int], tuple[str, str] | None]
) -> tuple[Residual, ...]:
    """The worst row of each of the worst settings. `label` gives a row's setting and outcome; None if not measured."""
    top = np.argpartition(terms, -min(len(terms), _CANDIDATES))[-_CANDIDATES:]
    residuals: dict[str, Residual] = {}
    for row in top[np.argsort(-terms[top], kind="stable")]:
        words = label(int(row))
        if words is not None and words[0] not in residuals:
            sigma = float(np.copysign(np.sqrt(terms[row]), counts[row] - means[row]))
            residuals[words[0]] = Residual(" ".join(words).strip(), float(counts[row]), float(means[row]), sigma)
        if len(residuals) == _WORST:
            break
    return tuple(residuals.values())


def _is_saturated(experiment: Experiment) -> bool:
    if experiment.data.frame.is_complete:
        return experiment.spare_rows <= 0
    return experiment.independent_rows <= experiment.parameters


def _unfitted_variance(experiment: Experiment, means: Array) -> float:
    """The variance of the deviance from the true means, from a few repeats of some of the settings."""
    data = experiment.data
    rng = Stream.SPREAD.of(experiment.seed)
    together = data.noise.fixes_totals and experiment.groups > 1
    table = data.measurement.to_table(means) if together else means[:, None]
    table = table[table.any(axis=1)]
    chosen = table[rng.permutation(len(table))[: max(_SPREAD_SETTINGS, _SPREAD_ROWS // table.shape[1])]]
    if together:
        shots = chosen.sum(axis=1)
        whole: Array = shots.round().astype(np.int64)
        chances: Array = chosen / shots[:, None]
        drawn = rng.multinomial(whole, chances, (_SPREAD_REPEATS, len(chosen)))
    else:
        drawn = rng.poisson(chosen, (_SPREAD_REPEATS, *chosen.shape))
    return float(deviance_terms(drawn, chosen).sum(axis=2).var(axis=0, ddof=1).mean() * len(table))


def upper_tail(value: float, mean: float, variance: float) -> float:
    """That of the gamma distribution with this mean and variance, which for large counts is χ²."""
    mean = max(float(mean), _LEAST_MEAN)
    scale = max(float(variance), _LEAST_VARIANCE) / mean
    return gamma_tail(mean / scale, float(value) / scale)


def _tested(found: GoodnessOfFit, mean: float, variance: float) -> GoodnessOfFit:
    deviance = float(found.deviance or 0)
    found = replace(found, p_value=upper_tail(deviance, mean, variance), expected=max(float(mean), _LEAST_MEAN))
    return replace(found, dispersion=max(1.0, deviance / max(1.0, float(mean)))) if found.flagged else found


def _worst(experiment: Experiment, terms: Array, means: Array) -> tuple[Residual, ...]:
    data = experiment.data
    return worst_rows(data.counts, means, terms, lambda row: data.row_label(row) if experiment.exposure[row] else None)
