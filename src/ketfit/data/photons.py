"""A simulated two-photon experiment: a quarter-wave plate and a polariser in each arm, one projector at a time."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError, number_between
from ketfit.measurement.optics import RETARDANCES, analysed_ket, analyser_angles, linear_ket
from ketfit.measurement.product import Grid, Product
from ketfit.measurement.qubit import basis_effects, label_effects
from ketfit.measurement.split_rows import product_rows
from ketfit.quantum.conventions import KET_LETTERS

PHOTON_MEASUREMENTS = ("pauli", "tetrahedral", "bell")
BELL_THETAS = np.radians(np.arange(15, 180, 15))
_SOURCE_PHASE = 0.15


def photon_source(purity: float) -> Array:
    """A down-conversion source near Φ+ with the given purity, above ¼.

    The coherence between HH and VV has a phase of 0.15 rad and the size v³, and white noise has the share 1 - v.
    """
    purity = number_between("purity", purity, 0.2501, 1)
    # The purity is v²(1 + v⁶)/2 + (1 - v²)/4.
    roots = np.roots([0.5, 0, 0, 0.25, 0.25 - purity])
    v = np.sqrt(roots[np.abs(roots.imag) < 1e-9].real.max())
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
    grid = Grid([arm] * (len(rho).bit_length() - 1))
    seen = _detect(rho, grid, counts * len(rho) / grid.rows, angle_error, rng)
    # The tetrahedral projectors sum to a multiple of the identity, so an unknown rate makes them multinomial.
    return Counts(grid, seen, np.ones(grid.rows) if measurement == "pauli" else None)


def _bell_counts(rho: Array, counts: float, angle_error: float, rng: np.random.Generator) -> Counts:
    if len(rho) != 4:
        raise DataError("a Bell test needs a state of two qubits")
    turns = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * np.pi
    pairs = BELL_THETAS[:, None, None] * np.array([(0, 1), (0, -1), (2, 1), (2, -1)])
    settings = np.degrees(pairs[:, :, None] + turns).reshape(-1, 2) / 2
    kets = linear_ket(settings + angle_error * rng.normal(size=settings.shape))
    return Counts.from_projectors(linear_ket(settings), _poisson(rho, kets, counts / 4, rng))


def _detect(rho: Array, design: Product, rate: float, angle_error: float, rng: np.random.Generator) -> Array:
    plate, polariser = analyser_angles(design.qubits[0].born[design.index(np.arange(design.rows)), 1:])
    kets = analysed_ket(polariser + angle_error * rng.normal(size=plate.shape), [(plate, RETARDANCES["qwp"])])
    return _poisson(rho, kets, rate, rng)


def _poisson(rho: Array, kets: Array, rate: float, rng: np.random.Generator) -> Array:
    """Counts for each row of `kets`, shape (rows, n, 2)."""
    joint = product_rows(list(kets.swapaxes(0, 1)), np.repeat(np.arange(len(kets))[:, None], kets.shape[1], axis=1))
    counts = rng.poisson(rate * np.vecdot(joint, joint @ rho.T).real.clip(min=0))
    if not counts.any():
        raise DataError("no event was drawn; ask for more counts")
    return counts.astype(float)
