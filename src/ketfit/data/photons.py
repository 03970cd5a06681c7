"""A simulated two-photon experiment: a quarter-wave plate and a polariser in each arm, one projector at a time."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.simulation import simulated
from ketfit.data.tally import Tally
from ketfit.errors import DataError, number_between
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.optics import RETARDANCES, analysed_ket, analyser_angles, linear_ket
from ketfit.measurement.product import Grid, Product
from ketfit.measurement.qubit import basis_effects, label_effects
from ketfit.measurement.split_rows import product_rows
from ketfit.quantum.conventions import KET_LETTERS

PHOTON_MEASUREMENTS = ("pauli", "tetrahedral", "bell")

BELL_THETAS = np.radians(np.arange(15, 180, 15))
"""On the Bloch sphere. Steps of 15° trace S(θ), and include its extremes for Φ+, at 45° and 135°."""

_SOURCE_PHASE = 0.15
"""In radians: a small chosen flaw, which gives the source's matrix an imaginary part."""

_LEAST_PURITY = 0.2501
"""Just above the ¼ of white noise, where v = 0 and the source has no signal left."""

_REAL_ROOT = 1e-9
"""A root whose imaginary part is below this is real but for rounding."""


def photon_source(purity: float) -> Array:
    """A down-conversion source near Φ+ with the given purity, above ¼.

    The coherence between HH and VV has a phase of 0.15 rad and the size v³, and white noise has the share 1 - v.
    The result is a density matrix of shape (4, 4), in the order HH, HV, VH, VV.

    Args:
        purity: Tr ρ², from 0.2501 to 1. It fixes v.

    >>> import ketfit as kf
    >>> rho = kf.photon_source(0.91)
    >>> round(float((rho @ rho).trace().real), 6)
    0.91
    """
    purity = number_between("purity", purity, _LEAST_PURITY, 1)
    # The purity is v²(1 + v⁶)/2 + (1 - v²)/4, which is a quartic in v².
    roots = np.roots([0.5, 0, 0, 0.25, 0.25 - purity])
    real_roots = roots[np.abs(roots.imag) < _REAL_ROOT].real
    v = np.sqrt(real_roots.max())
    rho = np.diag([v / 2, 0, 0, v / 2]) + (1 - v) / 4 * np.eye(4, dtype=complex)
    rho[3, 0] = v**4 / 2 * np.exp(1j * _SOURCE_PHASE)
    rho[0, 3] = rho[3, 0].conjugate()
    return rho


def photon_counts(rho: Array, measurement: str, counts: float, angle_error: float, rng: np.random.Generator) -> Counts:
    """About `counts` in all; for "bell", that many for each of BELL_THETAS.

    At every setting each polariser is off by its own Gaussian error of `angle_error` degrees.
    """
    if measurement == "bell":
        return _bell_counts(rho, counts, angle_error, rng)
    arm = label_effects(KET_LETTERS) if measurement == "pauli" else basis_effects("T")
    photons = len(rho).bit_length() - 1
    grid = Grid([arm] * photons)
    seen = _detect(rho, grid, counts * len(rho) / grid.rows, angle_error, rng)
    # The tetrahedral projectors sum to a multiple of the identity, so an unknown rate makes them multinomial.
    return simulated(Tally(Poisson(grid, np.ones(grid.rows)) if measurement == "pauli" else Multinomial(grid), seen))


def _bell_counts(rho: Array, counts: float, angle_error: float, rng: np.random.Generator) -> Counts:
    if len(rho) != 4:
        raise DataError("a Bell test needs a state of two qubits")
    # Each E needs both arms at their setting and at the orthogonal one, which is π further on the Bloch sphere.
    turns = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * np.pi
    multiples = np.array([(0, 1), (0, -1), (2, 1), (2, -1)])  # of θ, for the two arms in each E of S(θ)
    pairs = BELL_THETAS[:, None, None] * multiples
    settings = np.degrees(pairs[:, :, None] + turns).reshape(-1, 2) / 2  # a polariser turns by half the Bloch angle
    kets = linear_ket(settings + angle_error * rng.normal(size=settings.shape))
    return Counts.from_projectors(
        linear_ket(settings), _poisson(rho, kets, counts / 4, rng), pool=True
    ).with_provenance(simulated=True)


def _detect(rho: Array, design: Product, rate: float, angle_error: float, rng: np.random.Generator) -> Array:
    table = design.index(np.arange(design.rows))
    directions = design.qubits[0].born[table, 1:]  # the X, Y and Z components; all arms are alike
    plate, polariser = analyser_angles(directions)
    misaligned = polariser + angle_error * rng.normal(size=plate.shape)
    kets = analysed_ket(misaligned, [(plate, RETARDANCES["qwp"])])
    return _poisson(rho, kets, rate, rng)


def _poisson(rho: Array, kets: Array, rate: float, rng: np.random.Generator) -> Array:
    """Counts for each row of `kets`, shape (rows, n, 2)."""
    rows, photons, _ = kets.shape
    table = np.repeat(np.arange(rows)[:, None], photons, axis=1)  # row k takes every arm's k-th ket
    joint = product_rows(list(kets.swapaxes(0, 1)), table)
    probabilities = np.vecdot(joint, joint @ rho.T).real.clip(min=0)
    counts = rng.poisson(rate * probabilities)
    if not counts.any():
        raise DataError("no event was drawn; ask for more counts")
    return counts.astype(float)
