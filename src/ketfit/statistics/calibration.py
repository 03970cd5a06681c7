"""The errors of a fitted apparatus, and how well it explains its data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.estimators.calibration.gauge import Settled, expected_terms
from ketfit.estimators.calibration.joint import Batch, Slopes, reduced
from ketfit.measurement.noise.base import TINY
from ketfit.statistics.goodness import (
    NOT_COUNTS,
    GoodnessOfFit,
    deviance_terms,
    goodness_by_leverage,
    mean_deviances,
    worst_rows,
)
from ketfit.statistics.interval import Z, student_quantile

_LEAST_MEAN = 0.1  # counts, in the weights behind a leverage
_LEAST_SPARE = 3  # rows: with fewer, Student's distribution has no variance


class Assessed(NamedTuple):
    """errorsᵀ errors is the covariance of the free parameters' offsets; None if the scatter is not known.

    `quantile` is that of a 95% interval.
    """

    errors: Array | None
    quantile: float
    goodness: GoodnessOfFit


def assessed(fit: Settled, labels: Sequence[str]) -> Assessed:
    """`labels` name the data sets. Errors grow with any scatter beyond shot noise."""
    joint = fit.joint
    errors = np.linalg.inv(np.linalg.cholesky(fit.information))
    spare = _spare_shares(fit)
    if joint.scatter is None:
        goodness = _goodness(fit, spare, labels)
        return Assessed(errors * np.sqrt(goodness.dispersion), Z, goodness)
    untested = GoodnessOfFit(None, reason=NOT_COUNTS)
    rows = float(spare.sum())
    if round(rows) < _LEAST_SPARE:
        return Assessed(None, Z, untested)
    return Assessed(errors * np.sqrt(2 * joint.cost(fit.point) / rows), student_quantile(rows), untested)


def _spare_shares(fit: Settled) -> Array:
    """For every row in turn, the share of its variance that the fit leaves: 1 less its leverage."""
    terms = [expected_terms(fit.joint, each, _LEAST_MEAN) for each in fit.slopes]
    systems = list(map(reduced, fit.slopes, terms, strict=True))
    covariance = np.linalg.pinv(np.sum([each.curvature for each in systems], axis=0), hermitian=True)
    shares = []
    for batch, slopes, own, system in zip(fit.joint.batches, fit.slopes, terms, systems, strict=True):
        alone = slopes.of_parameters - system.following.mT @ slopes.of_probes
        variance = (alone * (covariance @ alone)).sum(axis=1)
        variance += (slopes.of_probes * (system.inverse @ slopes.of_probes)).sum(axis=1)
        of_total = slopes.means / slopes.noise.summed(slopes.means).clip(min=TINY)
        shares.append(((1 - own.weight * variance - of_total).clip(min=0) * _is_measured(batch, slopes)).ravel())
    return np.concatenate(shares)


def _is_measured(batch: Batch, slopes: Slopes) -> Array:
    return np.broadcast_to(slopes.noise.exposures(batch.counts) > 0, batch.counts.shape)


def _goodness(fit: Settled, spare: Array, labels: Sequence[str]) -> GoodnessOfFit:
    batches = fit.joint.batches
    counts = np.concatenate([batch.counts.ravel() for batch in batches])
    means = np.concatenate([each.means.ravel() for each in fit.slopes]).clip(min=0)
    terms = deviance_terms(counts, means)
    starts = np.cumsum([0, *(batch.counts.size for batch in batches)])

    def label(row: int) -> tuple[str, str] | None:
        number = int(np.searchsorted(starts, row, side="right")) - 1
        batch = batches[number]
        member, own = divmod(int(row - starts[number]), batch.counts.shape[1])
        setting, outcome = batch.data.row_label(own)
        name = f"{labels[batch.places[member]]}: " * (len(labels) > 1)
        return (name + setting, outcome) if counts[row] or means[row] else None

    expected = float(mean_deviances(means) @ spare)
    return goodness_by_leverage(float(terms.sum()), expected, worst_rows(counts, means, terms, label))
