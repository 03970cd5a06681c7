"""The maximum-likelihood solver: preconditioned L-BFGS on a factor σ = A A†, in rounds.

Steps on the factor keep σ positive with no eigendecomposition. Alone they crawl, because the cost's
curvature along entry (i, j) of A is about |s_i| + λ_j, for the eigenvalues s of its gradient S and λ
of σ, and both span many decades. So each round diagonalises S and A†A once (see `_spectrum`), for three uses:

- the smallest s gives the certificate, always in double precision;
- columns of A that are dying are dropped, and directions with s < 0 are added, so the rank adapts;
- the round's steps are taken in coordinates where that curvature is 1.

Every array has a leading batch axis, for data sets that share a measurement. Matrices may lie on a
device. There every new shape costs a compilation, so what NumPy would drop is kept, as zeros or as finished work.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, assigned, dagger, gram, namespace
from ketfit.devices import compiled, on_host
from ketfit.estimators.dense.lowest import ROUGH_FROM, renewed_lowest, rough_spectrum
from ketfit.measurement.likelihood import ROUNDING, Likelihood
from ketfit.training.lbfgs import LBFGS, dot

# The steps in a round. Short rounds renew the coordinates while σ moves fast; long ones save diagonalisations, and
# keep what L-BFGS has learned.
_FIRST_ROUND = 18
_ROUND_GROWTH = 1.5
_LONGEST_ROUND = 300

# A round ends early once its gradient has shrunk as much as the gap must.
_WEAKEST_SHRINK = 0.3  # it aims at least this low, to be worth its diagonalisations
_SHRINK_MARGIN = 0.7  # and lower by this factor, since a near miss costs a whole round

# Near the end the gradient hardly changes, so a large one has only its lowest eigenvalues renewed. Any earlier, that
# hides downhill directions, and has tripled the steps.
_LARGE_DIMENSION = 256
_SETTLED_GAP = 3e-5  # in nats per count
_SETTLED_GAIN = 10  # by which the last round must have cut the gap

_SMALL_DIMENSION = 16  # up to here a narrower factor saves no time
_SINGLE_FROM_DIMENSION = 32  # below it, converting costs more than single precision saves
_SINGLE_BEST_GAP = 6e-7  # in nats per count: five rounding errors of single precision, the least that it aims at
_SINGLE_ABOVE_GAP = 1e-5  # below this, such a round has little more than a decade left to gain

# A round is slow if it fails to halve the gap. Careful rounds are dearer: they are in double precision, drop no
# columns, remember more steps and try a trace of noise. So they wait for a few slow ones.
_SLOW_GAIN = 2
_CAREFUL_AFTER = 3
_GIVE_UP_AFTER = 30  # rounds in a row with no better gap: generous, since the gap does not fall steadily

# The past steps that L-BFGS remembers. More of them model the curvature better, and make each step dearer.
_LEAST_MEMORY = 4
_USUAL_MEMORY = 14
_CAREFUL_MEMORY = 60
_HISTORY_NUMBERS = 2**24  # in each of its two histories: 128 MiB in double precision
_DEVICE_HISTORY_NUMBERS = 2**27  # 1 GiB

# The guess at the inverse curvature that a round starts from. It would be 1 if the coordinates were exact.
_FIRST_SCALE = 0.3  # cautious, since they are roughest at the start
_LEAST_SCALE = 1e-4  # so that one stiff direction does not stall the next round
_MOST_SCALE = 1

_DAMPING = 0.2
"""This share of the gap is added to every curvature. More shortens the steps where s and λ both vanish; less lets
them run beyond where the estimate holds."""

_DOWNHILL_SHARE = 0.1
"""An axis gets a new column if its slope is at least this share of the steepest. Less adds rank sooner, and width."""

_SEED_WEIGHT = 0.1
"""A new column's weight is its slope times this over d, so all together add at most this to the trace."""

# Which columns are kept. Dropping them sooner makes steps cheaper, but one that is needed takes a round to return.
_ALIVE_RATIO = 0.02  # the least ratio of a column's weight to the slope along it
_ALIVE_WEIGHT = 1e-3  # the least weight, in units of gap / d
_SAFE_WEIGHT = 0.01  # in units of 1 / d: a heavier column stays whatever its slope


@dataclass(frozen=True)
class Ascent:
    """For each data set: the state reached, and at most how many nats it is below the maximum."""

    rho: Array
    gap: Array
    iterations: int


@dataclass(frozen=True)
class _Point:
    """A factor of σ, with the eigenvalues (ascending) and eigenvectors of the cost's gradient there."""

    factor: Array
    slopes: Array
    axes: Array
    gap_per_count: Array

    def select(self, chosen: Array) -> _Point:
        return _Point(self.factor[chosen], self.slopes[chosen], self.axes[chosen], self.gap_per_count[chosen])


def maximise(
    likelihood: Likelihood,
    factor: Array,
    tolerance: Array,
    max_iterations: int,
    report: Callable[[int, float], None] | None = None,
) -> Ascent:
    """Climb from σ = factor factor† until every gap is under its `tolerance`, in nats."""
    active = np.arange(len(factor))
    factor = likelihood.normalised(factor)
    whole = likelihood
    best_sigma = np.zeros((len(factor), likelihood.dimension, likelihood.dimension), complex)
    best_gap = np.full(len(factor), np.inf)
    scale = np.full(len(factor), _FIRST_SCALE)
    iterations = 0
    budget = float(_FIRST_ROUND)
    slow_rounds = 0
    idle_rounds = 0
    settled = None  # the last spectrum, once the gradient changes so little that most of it still holds
    while True:
        sigma = gram(factor)
        slopes, axes, least_slope = _spectrum(likelihood.gradient(sigma), factor, settled)
        gap = likelihood.gap(sigma, least_slope)
        is_settled = gap[0] < _SETTLED_GAP * likelihood.total[0] and gap[0] < best_gap[active[0]] / _SETTLED_GAIN
        settled = (slopes, axes) if is_settled else None
        slopes = slopes / likelihood.stiffness
        point = _Point(factor, slopes, axes, gap_per_count=(-slopes[:, 0]).clip(min=ROUNDING))
        distance = tolerance[active] / gap
        careful = slow_rounds >= _CAREFUL_AFTER
        if careful:
            sigma, gap = _try_interior(likelihood, sigma, gap, tolerance[active])
        better = gap < best_gap[active]
        slow = gap > best_gap[active] / _SLOW_GAIN
        unfinished = best_gap[active] > tolerance[active]
        if (slow & unfinished).any():
            slow_rounds += 1
        idle_rounds = 0 if better.any() else idle_rounds + 1
        best_sigma[active[better]] = np.asarray(sigma)[better]
        best_gap[active[better]] = gap[better]
        if report:
            report(iterations, float(best_gap.max()))

        going = best_gap[active] > tolerance[active]
        if not going.any() or iterations >= max_iterations or idle_rounds >= _GIVE_UP_AFTER:
            return Ascent(whole.state(best_sigma), best_gap, iterations)
        if not going.all() and on_host(factor):
            likelihood = likelihood.select(going)
            point = point.select(going)
            active = active[going]
            scale = scale[going]
            distance = distance[going]
        steps = min(int(budget), max_iterations - iterations)
        factor, scale, taken = _round(likelihood, point, distance, steps, scale, careful)
        iterations = iterations + taken
        budget = min(budget * _ROUND_GROWTH, _LONGEST_ROUND)


def _spectrum(gradient: Array, factor: Array, settled: tuple[Array, Array] | None) -> tuple[Array, Array, Array]:
    """The gradient's eigenvalues and eigenvectors, nearly enough for a round, and a true lower bound on the least."""
    is_worthwhile = on_host(factor) and len(factor) == 1 and factor.shape[1] >= _LARGE_DIMENSION
    found = renewed_lowest(gradient, factor, *settled) if settled and is_worthwhile else None
    if found is None and is_worthwhile and factor.shape[1] >= ROUGH_FROM:
        found = rough_spectrum(gradient, factor)
    if found is not None:
        return found
    slopes, axes = eigh(gradient)
    return slopes, axes, slopes[:, 0]


def _try_interior(likelihood: Likelihood, sigma: Array, gap: Array, tolerance: Array) -> tuple[Array, Array]:
    """σ with a trace of white noise, where that has the smaller gap.

    The ratio n/p of a very rare outcome is so sensitive that it holds the bound up long after σ is as
    good as the maximum. Noise worth half of the tolerance raises such p safely past their best values.
    """
    xp = namespace(sigma)
    weight = tolerance / likelihood.total / (2 * likelihood.dimension)
    noisy = sigma + weight[:, None, None] * xp.eye(likelihood.dimension)
    slopes = np.asarray(xp.linalg.eigvalsh(likelihood.gradient(noisy)))
    noisy_gap = likelihood.gap(noisy, slopes[:, 0])
    helps = noisy_gap < gap
    return xp.where(helps[:, None, None], noisy, sigma), np.minimum(noisy_gap, gap)


def _round(
    likelihood: Likelihood, point: _Point, shrink: Array, steps: int, scale: Array, careful: bool
) -> tuple[Array, Array, int]:
    """Up to `steps` steps that aim to multiply the gap by `shrink`. Gives the factor, step scale and steps taken."""
    gap = point.gap_per_count.clip(max=1)
    columns, weights = _adapt_rank(point, gap, drop=not careful and likelihood.dimension > _SMALL_DIMENSION)
    worthwhile = likelihood.has_single_precision and likelihood.dimension >= _SINGLE_FROM_DIMENSION
    single = worthwhile and not careful and gap.min() > _SINGLE_ABOVE_GAP
    real = np.float32 if single else np.float64
    start, origin, axes, onto_axes, unit = _coordinates(
        columns, point.axes, np.abs(point.slopes).astype(real), weights.astype(real), gap.astype(real)
    )

    slope_unit = unit / likelihood.stiffness

    def objective(position: Array) -> tuple[None, Array]:
        factor = _factor_at(position, origin, axes, unit)
        return None, _slope_at(likelihood.gradient(gram(factor)), factor, onto_axes, slope_unit)

    wanted = _CAREFUL_MEMORY if careful else _USUAL_MEMORY
    if on_host(start):
        memory = min(wanted, steps, _HISTORY_NUMBERS // start.size)
    else:
        # It does not follow `steps`, since each new shape would be compiled.
        memory = min(wanted, _DEVICE_HISTORY_NUMBERS // start.size)
    solver = LBFGS(objective, start, memory=max(_LEAST_MEMORY, memory), scale=scale)
    # The gap shrinks roughly as the gradient does, and the gradient is free to look at.
    reachable = _SINGLE_BEST_GAP / gap if single else 0
    shrink = np.maximum(shrink, reachable).clip(max=_WEAKEST_SHRINK)
    goal = dot(solver.gradient, solver.gradient) * (_SHRINK_MARGIN * shrink) ** 2
    solver.step()
    taken = 1
    while taken < steps and np.count_nonzero(dot(solver.gradient, solver.gradient) > goal):
        solver.step()
        taken += 1
    factor = likelihood.normalised(_factor_at(solver.point, columns, axes, unit))
    return factor, solver.scale.clip(_LEAST_SCALE, _MOST_SCALE), taken


@compiled
def _coordinates(columns: Array, axes: Array, slopes: Array, weights: Array, gap: Array) -> tuple[Array, ...]:
    """In the precision of `slopes`: position 0, the factor there, the axes, their inverse, and the units."""
    complex_ = np.result_type(slopes.dtype, np.complex64)
    curvature = slopes[:, :, None] + weights[:, None] + _DAMPING * gap[:, None, None]
    unit = (curvature**-0.5).astype(complex_)
    start = namespace(columns).zeros((len(unit), 2 * unit[0].size), slopes.dtype)
    axes = axes.astype(complex_)
    return start, columns.astype(complex_), axes, dagger(axes), unit


@compiled
def _factor_at(position: Array, origin: Array, axes: Array, unit: Array) -> Array:
    entries = position.view(unit.dtype).reshape(unit.shape)
    return origin + axes @ (entries * unit)


@compiled
def _slope_at(gradient: Array, factor: Array, onto_axes: Array, unit: Array) -> Array:
    slope = onto_axes @ (gradient @ factor) * unit
    return slope.reshape(len(slope), -1).view(slope.real.dtype)


def _adapt_rank(point: _Point, gap: Array, drop: bool) -> tuple[Array, Array]:
    """Orthogonal columns for σ plus a small step along the downhill axes, and their squared lengths."""
    dimension = point.slopes.shape[1]
    steep = point.slopes < -_DOWNHILL_SHARE * gap[:, None]
    downhill = int(steep.sum(axis=1).max())
    seeds = np.sqrt((-point.slopes).clip(0, 1) * (_SEED_WEIGHT / dimension))
    weights, columns = _orthogonal(point.factor, scaled_columns(point.axes, seeds, slice(downhill)))
    weights = np.asarray(weights).clip(min=0)
    dead = 0
    if drop:
        # A column is dying where the slope along it, pull / weight, is far above its weight.
        pull = np.asarray(_pull_along(columns, point.axes, point.slopes))
        holding = weights**2 > _ALIVE_RATIO * pull
        visible = weights > _ALIVE_WEIGHT * gap[:, None] / dimension
        heavy = weights > _SAFE_WEIGHT / dimension
        alive = (holding & visible) | heavy
        # The weights ascend, so the columns to drop are those before the first that any data set needs.
        dead = int(alive.any(axis=0).argmax())
    if on_host(columns):
        return columns[:, :, dead:], weights[:, dead:]
    return scaled_columns(columns, np.ones_like(weights), slice(dead, None)), weights


def scaled_columns(matrix: Array, scales: Array, kept: slice) -> Array:
    """The columns `kept`, each times its entry in `scales`. On a device the others stay, as zeros."""
    if on_host(matrix):
        return matrix[:, :, kept] * scales[:, None, kept]
    padded = assigned(np.zeros_like(scales), np.s_[:, kept], scales[:, kept])
    return matrix * padded[:, None]


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, in NumPy, and the eigenvectors, where `matrix` lies."""
    values, vectors = namespace(matrix).linalg.eigh(matrix)
    return np.asarray(values), vectors


@compiled
def _orthogonal(factor: Array, more: Array) -> tuple[Array, Array]:
    """The squared lengths and the columns of an orthogonal factor of A A† + B B†."""
    xp = namespace(factor)
    wide = xp.concatenate([factor, more], axis=2)
    if wide.shape[2] >= wide.shape[1]:
        weights, frame = xp.linalg.eigh(gram(wide))
        return weights, frame * xp.sqrt(weights.clip(min=0))[:, None]
    weights, frame = xp.linalg.eigh(dagger(wide) @ wide)
    return weights, wide @ frame


@compiled
def _pull_along(columns: Array, axes: Array, slopes: Array) -> Array:
    """a† S a for each column a, where S has the eigenvalues `slopes` along `axes`."""
    shares = abs(dagger(axes) @ columns) ** 2
    return (slopes[:, None] @ shares)[:, 0]
