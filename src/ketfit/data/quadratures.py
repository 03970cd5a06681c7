"""Samples of quadratures, in bins so fine that next to nothing is lost. Each bin has its exact effect."""

from math import ceil

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, option
from ketfit.measurement.mode import Heterodyne, Homodyne
from ketfit.quantum.fock import MOST_LEVELS

# A state that reaches out to x has fringes down to a wave number of 2x, and up to x²/2 photons.
_BIN_TIMES_REACH = 0.45  # the finest such fringe then keeps 93% of its information
_CELLS_FOR_EACH_PHOTON = 2.5  # in half a turn
_LEAST_CELLS = 8
_SUB_CELLS = 64  # over which the mean of e^(ikφ) in a cell is taken
_RING_TIMES_REACH = 0.8
_SECTORS_FOR_EACH_RADIUS = 12
_STRAYS = 3  # samples that are too few to set the range
_LOOKED_AT = 20_000  # samples, to find whether they take only some values
_DISTINCT = 9  # decimals
_SIGMAS = 5  # by which variances must be impossible,
_SLACK = 0.03  # and at least by this share, which a calibration may be off
_SPARE_LEVELS = 2


def homodyne_bins(
    phases: Array, x: Array, weights: Array, efficiency: float, noise: float, fineness: float
) -> tuple[Homodyne, Array]:
    """The mode, at a first guess of its levels, and each sample's effect. Two modes take a lower `fineness`."""
    turns, phases = np.divmod(phases + 10.0**-_DISTINCT, np.pi)
    phases -= 10.0**-_DISTINCT
    x = np.where(turns % 2, -x, x)  # half a turn later, a quadrature is its own negative
    _require_possible(_least_variances(phases, x, weights), weights.sum(), efficiency, noise)
    levels = _first_levels((np.average(x**2, weights=weights) - 0.5 - noise) / efficiency)
    reach = max(_reach(np.abs(x), weights), 3.0)
    edges, bins = _binned(x, reach, _BIN_TIMES_REACH / fineness * (1 + 2 * noise) / reach)
    cells = max(_LEAST_CELLS, ceil(_CELLS_FOR_EACH_PHOTON * fineness * reach**2 / 2 / (1 + 2 * noise)))
    angles, harmonics, cell = _in_cells(phases, weights, cells)
    return Homodyne(levels, edges, angles, efficiency, noise, harmonics), cell * (len(edges) + 1) + bins


def heterodyne_bins(
    samples: Array, weights: Array, efficiency: float, noise: float, fineness: float
) -> tuple[Heterodyne, Array]:
    """The same for complex samples, whose mean square is 1 for the vacuum."""
    variances = np.linalg.eigvalsh(np.cov(samples.real, samples.imag, aweights=weights, ddof=0))
    _require_possible(2 * variances - 0.5 - noise, weights.sum() / 2, efficiency, 0)
    radii = np.abs(samples)
    levels = _first_levels((np.average(radii**2, weights=weights) - 1 - noise) / efficiency)
    reach = max(_reach(radii, weights), 3.0)
    rings = ceil(reach**2 * fineness / _RING_TIMES_REACH / (1 + noise))
    sectors = ceil(_SECTORS_FOR_EACH_RADIUS * fineness * reach / np.sqrt(1 + noise))
    ring = (radii * (rings / reach)).clip(max=rings).astype(np.intp)
    sector = np.floor(np.angle(samples) * (sectors / (2 * np.pi))).astype(np.intp) % sectors
    angles = (np.arange(sectors) + 0.5) * 2 * np.pi / sectors
    mode = Heterodyne(levels, np.linspace(0, reach, rings + 1), angles, efficiency, noise)
    return mode, np.where(ring < rings, ring * sectors + sector, rings * sectors)


def first_levels(photons: float) -> int:
    """A cut-off a little below what a state with so many photons needs."""
    photons = max(0.0, photons)
    return int(photons + 1.5 * np.sqrt(photons)) + _SPARE_LEVELS


def _first_levels(photons: float) -> int:
    if photons > MOST_LEVELS:
        raise DataError(
            f"on the assumed scale these samples hold {photons:,.0f} photons, and a fit takes at most {MOST_LEVELS} "
            f"levels. State the vacuum's variance, or give samples of the vacuum, with {option('vacuum', ...)}"
        )
    return first_levels(photons)


def _reach(sizes: Array, weights: Array) -> float:
    place = max(0, len(sizes) - _STRAYS) if weights.max() == 1 else -1
    return float(np.partition(sizes[weights > 0], place)[place]) * (1 + 1e-9)


def _binned(x: Array, reach: float, width: float) -> tuple[Array, Array]:
    """Values that come in steps, as from a digitiser or a histogram, get bins of a whole number of steps."""
    values = np.unique(x[:: max(1, len(x) // _LOOKED_AT)].round(_DISTINCT))
    gaps = np.diff(values)
    origin = 0.0
    if len(gaps) and gaps.min() > width / 50:
        step = (values[-1] - values[0]) / np.rint(gaps / gaps.min()).sum()
        if np.abs(gaps / step - np.rint(gaps / step)).max() < 0.05:
            width = step * max(1, width // step)
            origin = (values[0] + step / 2) % width
    half = ceil(reach / width) + 1
    bins = (np.floor((x - origin) / width) + half + 1).clip(0, 2 * half + 1).astype(np.intp)
    return origin + width * np.arange(-half, half + 1), bins


def _in_cells(phases: Array, weights: Array, cells: int) -> tuple[Array, Array, Array]:
    """Each cell's mean phase and harmonics, and each sample's cell. Few distinct phases are kept as they are."""
    orders = np.arange(MOST_LEVELS)
    distinct = np.unique(phases[:: max(1, len(phases) // _LOOKED_AT)].round(_DISTINCT - 2))
    if len(distinct) <= 2 * cells:
        cell = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, phases)
        if np.abs(distinct[cell] - phases).max() < 1e-6:
            exact = np.bincount(cell, phases) / np.bincount(cell)
            return exact, np.exp(1j * np.outer(exact, orders)), cell
    fine = (phases * (cells * _SUB_CELLS / np.pi)).astype(np.intp).clip(0, cells * _SUB_CELLS - 1)
    shots = np.bincount(fine, weights, cells * _SUB_CELLS).reshape(cells, -1)
    means = np.bincount(fine, weights * phases, shots.size).reshape(cells, -1) / np.where(shots > 0, shots, 1)
    is_used = shots.any(axis=1)
    shares = shots[is_used] / shots[is_used].sum(axis=1, keepdims=True)
    harmonics = np.einsum("cs,csk->ck", shares, np.exp(1j * means[is_used][:, :, None] * orders))
    return np.vecdot(shares, means[is_used]), harmonics, (is_used.cumsum() - 1).clip(min=0)[fine // _SUB_CELLS]


def _least_variances(phases: Array, x: Array, weights: Array) -> Array | None:
    """The least and greatest variance over all phases; None if the phases do not show them."""
    rows = slice(None, None, max(1, len(x) // (5 * _LOOKED_AT)))
    roots = np.sqrt(weights[rows])[:, None]
    cosine, sine = np.cos(phases[rows]), np.sin(phases[rows])
    linear = np.column_stack([cosine, sine]) * roots
    left = x[rows] * roots[:, 0] - linear @ np.linalg.pinv(linear.T @ linear) @ (linear.T @ (x[rows] * roots[:, 0]))
    square = np.column_stack([np.ones_like(sine), cosine**2 - sine**2, 2 * cosine * sine])
    normal = (square * roots**2).T @ square
    if np.linalg.eigvalsh(normal)[0] < 0.05 * normal[0, 0]:
        return None
    mean, *swing = np.linalg.solve(normal, square.T @ left**2)
    return mean + np.array([-1, 1]) * np.hypot(*swing)


def _require_possible(variances: Array | None, samples: float, efficiency: float, noise: float) -> None:
    """Heisenberg's relation, for the state before the detector."""
    if variances is None:
        return
    doubt = (_SIGMAS * np.sqrt(6 / min(samples, 5 * _LOOKED_AT)) + _SLACK) * (abs(variances).max() + 0.5)
    least, most = (variances + doubt - noise - (1 - efficiency) / 2) / efficiency
    if least < 0 or least * most < 0.25:
        raise DataError(
            "no state gives samples that scatter as little as these, on the assumed scale and with the stated noise. "
            f"State the vacuum's variance, or give samples of the vacuum, with {option('vacuum', ...)}"
        )
