"""Combinations of the counts that no change of the state could remove, and so show nothing but errors."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.quantum.channels import trace_output
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.scatter import Scatter
from ketfit.statistics.streams import Stream

_EXACT_ROWS = 1500  # up to here the contrasts are worked out. Above, a fit takes only a small share of the freedom
_MOST_CONTRASTS = 96  # give a deviation to 7%. Any choice of them has a valid likelihood
_MOST_ROWS = 2**14  # of a large table
_FLAT = 1e-9  # a squared singular value this far below the largest is rounding


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Independent blocks of contrasts, each with unit shot noise.

    Block b has the `values` (blocks, k) of the `combinations` (blocks, k, m) of its `rows` (blocks, m).
    """

    rows: Array
    combinations: Array
    values: Array

    @property
    def excess(self) -> float:
        """Their sum of squares beyond shot noise, and at least what chance could hide."""
        return max(float((self.values**2).sum()) - self.values.size, np.sqrt(2 * self.values.size), 1.0)

    def covariance(self, scatter: Scatter) -> Array:
        """Shape (blocks, k, k)."""
        return self.combinations @ scatter.covariance(self.rows) @ self.combinations.mT

    def log_likelihoods(self, covariance: Array, scales: Array) -> Array:
        """For Gaussian values whose covariance is the identity plus each of `scales` times this one."""
        sizes, axes = np.linalg.eigh(covariance)
        squares = (self.values[:, None] @ axes).ravel() ** 2
        variances = 1 + scales[:, None] * sizes.ravel().clip(min=0)
        return -(np.log(variances) + squares / variances).sum(axis=1) / 2


def error_contrasts(experiment: Experiment, variances: Array) -> Contrasts:
    """`variances` are those of each row's shot noise."""
    rng = Stream.CONTRASTS.of(experiment.seed)
    rows: Array = np.flatnonzero((experiment.exposure > 0) & (variances > 0))
    residuals = experiment.data.counts - experiment.means
    if len(rows) > _EXACT_ROWS:
        kept = np.sqrt(max(1, experiment.independent_rows - experiment.parameters) / len(rows))
        rows = rng.permutation(rows)[:_MOST_ROWS, None]
        return Contrasts(rows, variances[rows][:, None] ** -0.5, residuals[rows] / np.sqrt(variances[rows]) / kept)
    deviations = np.sqrt(variances[rows])
    free = _range_of(_free_changes(experiment)[:, rows].T / deviations[:, None])
    spare = len(rows) - free.shape[1]
    # Rows are taken a setting at a time, since a turn shows in how its outcomes move together.
    setting = experiment.data.measurement.setting[rows]
    chosen = np.argsort(rng.permutation(setting.max() + 1)[setting], kind="stable")
    chosen = chosen[: _MOST_CONTRASTS if spare > _MOST_CONTRASTS else None]
    combinations = _range_of(np.eye(len(rows))[:, chosen] - free @ free[chosen].T, 1).T / deviations
    return Contrasts(rows[None], combinations[None], (combinations @ residuals[rows])[None])


def _free_changes(experiment: Experiment) -> Array:
    """Changes of the means, shape (changes, rows), that a matrix of the fitted rank or the free totals could make.

    What lies outside is the residual of a linear fit, and also whatever positivity kept the fit from following.
    """
    data = experiment.data
    size = len(experiment.rho)
    vectors = experiment.spectrum[1]
    pairs = np.einsum("ai,bj->ijab", vectors, vectors[:, -experiment.rank :].conj()).reshape(-1, size, size)
    changes = np.concatenate([pairs + dagger(pairs), 1j * (pairs - dagger(pairs))])
    lost = trace_output(changes, data.space.input_size if data.space.preserves_trace else 1)
    forbidden = _range_of(np.ascontiguousarray(lost).reshape(len(lost), -1).view(float))
    changes -= np.tensordot(forbidden, np.tensordot(forbidden.T, changes, 1), 1)
    probabilities = data.measurement.forward(experiment.rho)
    gains = data.noise.gains(probabilities, data.counts)
    groups = data.measurement.setting if experiment.groups > 1 else np.zeros(len(gains), int)
    totals = np.eye(groups.max() + 1)[:, groups] * probabilities
    return gains * np.concatenate([data.measurement.forward(changes), totals])


def _range_of(matrix: Array, scale: float | None = None) -> Array:
    """Orthonormal columns that span those of `matrix`, whose size is `scale` if that is known."""
    left, sizes, _ = np.linalg.svd(matrix, full_matrices=False)
    least = _FLAT**0.5 * float(scale or sizes[0])  # as a plain float, or mypy spends minutes on the overloads
    return left[:, sizes > least]
