"""The fidelity to a|0...0⟩ + b|1...1⟩, from its populations and from parities in the XY plane."""

from math import hypot, sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.sight import ALONG
from ketfit.quantum.mps import MPS
from ketfit.statistics.direct.means import LEAST_SHOTS, Mean, from_scatter
from ketfit.statistics.direct.snapshots import Snapshots
from ketfit.statistics.interval import FAIR_SAMPLE, Spread, Z

_TYPED = 2e-3  # an axis this near to Z or to the XY plane lies there, as does one from π typed with three decimals
_LEAST_PHASES = 8  # for their scatter about the oscillation to say anything
_LEAST_OSCILLATION = 3  # fewer settings show none
_BY_CHANCE = 3  # times its usual mean square: what random phases may let in of other coherences
_LEAST_STRAY = 1e-3  # the population outside the two branches that the weights reckon with


def branches(target: MPS) -> Array | None:
    """(a, b), if the target has this form with neither of them zero."""
    if target.bond != 2:
        return None
    amplitudes = target.amplitudes(np.repeat([[0], [1]], len(target), axis=1))
    return amplitudes if np.linalg.norm(amplitudes) > 1 - ALONG and np.abs(amplitudes).min() > ALONG else None


def ghz_fidelity(snapshots: Snapshots, target: MPS) -> Spread | None:
    """F = |a|² ρ₀₀ + |b|² ρ₁₁ + 2 Re(a* b ρ₀₁), where a parity at the phases φ_q holds 2 Re(ρ₀₁ exp(i Σ φ_q)).

    Other coherences enter the parities too. They sum to no more than the population outside the two branches, so the
    interval allows for all that the settings let in.
    """
    amplitudes = branches(target)
    if amplitudes is None or not snapshots.has_axes:
        return None
    axes = snapshots.axes()
    along_z = (np.abs(axes[..., :2]) < _TYPED).all(axis=(1, 2))
    in_plane = np.flatnonzero((np.abs(axes[..., 2]) < _TYPED).all(axis=1))
    if min(snapshots.shots[along_z].sum(), snapshots.shots[in_plane].sum()) < LEAST_SHOTS:
        return None

    rows = np.flatnonzero(along_z[snapshots.setting])
    spins = snapshots.spins(rows) * np.sign(axes[snapshots.setting[rows], :, 2])
    found = np.array([((1 + spins) / 2).prod(axis=1), ((1 - spins) / 2).prod(axis=1)])
    shares = np.abs(amplitudes) ** 2
    population = Mean.ratio(snapshots, rows, shares @ found, np.ones(len(rows)), shares.max()).spread(snapshots)
    stray = max(_LEAST_STRAY, 1 - snapshots.counts[rows] @ found.sum(axis=0) / snapshots.counts[rows].sum())

    phases = np.arctan2(axes[in_plane, :, 1], axes[in_plane, :, 0])
    shots = snapshots.shots[in_plane]
    others = _other_oscillations(phases)
    weights = _weights(phases, others, shots, amplitudes[0].conjugate() * amplitudes[1], stray)
    if weights is None:
        return None
    coherence, half = _coherence(snapshots, in_plane, phases, weights)
    value = population.value + coherence
    half = hypot(half, population.width / 2)
    spread = Spread(value, value - half, value + half)
    if others is None and _look_random(phases, weights):
        return spread.leaning_on(FAIR_SAMPLE)
    let_in = np.abs(weights).sum() if others is None else np.abs(others @ weights).max(initial=0)
    spread = spread.extended(let_in * stray, let_in * stray)
    is_bound = len(in_plane) < _LEAST_OSCILLATION or others is None
    return spread._replace(is_bound=is_bound and let_in * stray > half)


def _other_oscillations(phases: Array) -> Array | None:
    """exp(i m φ) for m = n - 2, n - 4, ..., shape (frequencies, settings), if all qubits' phases move together."""
    offsets = np.exp(1j * (phases - phases[:, :1]))
    if np.abs(offsets - offsets[0]).max() > _TYPED:
        return None
    return np.exp(1j * np.outer(np.arange(phases.shape[1] - 2, -1, -2), phases[:, 0]))


def _weights(phases: Array, others: Array | None, shots: Array, wanted: complex, stray: float) -> Array | None:
    """Real u with Σ u exp(i Σ φ_q) = `wanted`, for the least shot noise and the least of the `others` together."""
    own = np.exp(1j * phases.sum(axis=1))
    rest = np.zeros((0, len(own))) if others is None else np.concatenate([others.real, others.imag])
    conditions = np.vstack([own.real, own.imag, rest])
    slack = np.diag([0, 0, *[1 / stray**2] * len(rest)])
    goal = np.array([wanted.real, wanted.imag, *[0] * len(rest)])
    gram = (conditions * shots) @ conditions.T + slack
    scale = np.sqrt(shots.sum() + slack.diagonal())
    # A quadrature that shows only through the rounding of the phases is not measured.
    multipliers = np.linalg.lstsq(gram / np.outer(scale, scale), goal / scale, rcond=1e-9)[0] / scale
    weights = shots * (multipliers @ conditions)
    return weights if abs(weights @ own - wanted) < _TYPED else None


def _coherence(snapshots: Snapshots, settings: Array, phases: Array, weights: Array) -> tuple[float, float]:
    """Σ u × parity, and its half-width: from shot noise, or from the scatter about the oscillation if that is more."""
    parts = [snapshots.rows_of[setting] for setting in settings]
    rows = np.concatenate(parts)
    which = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    counts = snapshots.counts[rows]
    shots = snapshots.shots[settings]
    values = snapshots.spins(rows).prod(axis=1)
    parities = np.bincount(which, counts * values) / shots
    total = phases.sum(axis=1)
    design = np.column_stack([np.cos(total), np.sin(total)])
    residuals = parities - design @ np.linalg.lstsq(design, parities, rcond=_TYPED)[0]
    half = Z * sqrt(counts @ ((values - parities[which]) * (weights / shots)[which]) ** 2)
    if len(settings) >= _LEAST_PHASES:
        half = max(half, from_scatter(weights * residuals, len(settings) - 1))
    unseen = 2 * Z**2 * np.abs(weights / shots).max()
    return float(weights @ parities), hypot(half, unseen)


def _look_random(phases: Array, weights: Array) -> bool:
    """Whether coherences with one or two qubits flipped come in no more than they would by chance."""
    if len(phases) < _LEAST_PHASES:
        return False
    flips = np.exp(-2j * phases)
    own = weights * np.exp(1j * phases.sum(axis=1))
    pairs = ((flips.T * own) @ flips)[np.triu_indices(phases.shape[1], 1)]
    return all((np.abs(each) ** 2).mean() < _BY_CHANCE * (weights @ weights) for each in (own @ flips, pairs))
