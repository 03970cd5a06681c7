"""`simulate_mode`: data from a known state of one mode."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.modes import Detector
from ketfit.data.simulation import checked_shots, generator
from ketfit.errors import DataError, number_between, one_of
from ketfit.limits import require_memory
from ketfit.measurement.mode import Heterodyne, Homodyne, Parity, PhotonCounts, Points
from ketfit.quantum.fock import MOST_LEVELS, after_loss
from ketfit.quantum.states import density_matrix
from ketfit.targets.states import Target, mode_target

MODE_MEASUREMENTS = ("homodyne", "heterodyne", "parity", "photon-counts")
USUAL_SHOTS = {"homodyne": 100_000, "heterodyne": 100_000, "parity": 500, "photon-counts": 2000}
_TAIL = 1e-9  # the weight beyond the levels that are simulated
_MOST_TAIL = 1e-4
_SHOWN = 0.99  # of the photon distribution, which a grid of displacements reaches around
_PHASES = 36  # of the local oscillator, in half a turn
_CELLS = 600  # along a radius. Samples are spread evenly in cells so small that nothing shows it
_BEYOND = 5  # standard deviations of the vacuum, past the last level
_PARITY_POINTS = 41  # along each side of the grid
_COUNTING_POINTS = 7


def simulate_mode(
    state: Target,
    measurement: str = "homodyne",
    *,
    shots: int | None = None,
    efficiency: float = 1.0,
    contrast: float = 1.0,
    loss: float = 0.0,
    seed: int = 0,
) -> Counts:
    """Draw data from a known state of one mode. They carry their efficiency and contrast.

    Args:
        state: A name such as "cat(2)" or "coherent(1+0.5j)", or a ket or matrix in the Fock basis.
        measurement: "homodyne", at 36 phases; "heterodyne"; "parity", on a grid of 41 × 41; or "photon-counts", on one
            of 7 × 7.
        shots: The samples in all, by default 100,000; or the shots at each point of a grid, 500 or 2,000.
        efficiency, contrast: As in `Counts.from_parity`.
        loss: The share of its photons that the state itself has lost.
        seed: Of the data.

    >>> import ketfit as kf
    >>> kf.simulate_mode("cat(2)", "parity", contrast=0.9)
    <Counts: 1 mode, 840,500 counts in 1,681 settings (displaced parity, contrast 0.9)>
    """
    kind = one_of("measurement", measurement, MODE_MEASUREMENTS)
    table = mode_table(lossy_mode(state, loss), kind, shots, efficiency, contrast, seed)
    if kind == "homodyne":
        data = Counts.from_homodyne(table["phase"], table["quadrature"], efficiency)
    elif kind == "heterodyne":
        data = Counts.from_heterodyne(table["re"] + 1j * table["im"], efficiency)
    elif kind == "parity":
        points = table["re"] + 1j * table["im"]
        data = Counts.from_parity(points, table["parity"], table["shots"], contrast=contrast, efficiency=efficiency)
    else:
        points = (table["re"] + 1j * table["im"]).reshape(_COUNTING_POINTS**2, -1)
        data = Counts.from_photon_counts(points[:, 0], table["counts"].reshape(points.shape), efficiency=efficiency)
    return data.with_provenance(simulated=True)


def lossy_mode(state: Target, loss: float) -> Array:
    """Its density matrix, with as many levels as it fills."""
    rho = density_matrix(mode_target(state, (MOST_LEVELS,)))
    weights = rho.diagonal().real
    if weights.sum() < 1 - _MOST_TAIL:
        raise DataError(f"this state needs more than {MOST_LEVELS} levels")
    levels = max(2, int((weights[::-1].cumsum() > _TAIL).sum()))
    kept = rho[:levels, :levels] / weights[:levels].sum()
    return after_loss(kept, 1 - number_between("loss", loss, 0, 1))


def mode_table(
    rho: Array, kind: str, shots: int | None, efficiency: float, contrast: float, seed: int
) -> dict[str, Array]:
    """The columns that a lab would record."""
    shots = checked_shots(USUAL_SHOTS[kind] if shots is None else shots)
    efficiency = Detector.checked(efficiency, 0, None).efficiency
    if number_between("contrast", contrast, 0.01, 1) != 1 and kind != "parity":
        raise DataError("contrast has an effect only on parity")
    rng = generator(seed)
    if kind == "parity":
        return _parities(rho, shots, efficiency, contrast, rng)
    if kind == "photon-counts":
        return _photon_counts(rho, shots, efficiency, rng)
    require_memory(100 * shots, f"{shots:,} samples")
    return (_homodyne if kind == "homodyne" else _heterodyne)(rho, shots, efficiency, rng)


def _homodyne(rho: Array, shots: int, efficiency: float, rng: np.random.Generator) -> dict[str, Array]:
    edges, width = np.linspace(-1, 1, 2 * _CELLS, retstep=True)
    reach = np.sqrt(2 * len(rho)) + _BEYOND * np.sqrt(0.5)
    phases = np.arange(_PHASES) * np.pi / _PHASES
    harmonics = np.exp(1j * np.outer(phases, np.arange(len(rho))))
    chances = Homodyne(len(rho), reach * edges, phases, efficiency, 0.0, harmonics).forward(rho)
    phase, cell = np.divmod(_drawn(chances, shots, rng), len(edges) + 1)
    return {"phase": phases[phase], "quadrature": reach * (width * (cell - rng.random(shots)) - 1)}


def _heterodyne(rho: Array, shots: int, efficiency: float, rng: np.random.Generator) -> dict[str, Array]:
    edges, width = np.linspace(0, np.sqrt(len(rho)) + _BEYOND * np.sqrt(0.5), _CELLS // 2, retstep=True)
    angles = (np.arange(_CELLS) + 0.5) * 2 * np.pi / _CELLS
    chances = Heterodyne(len(rho), edges, angles, efficiency, 0.0).forward(rho)
    ring, sector = np.divmod(_drawn(chances, shots, rng), _CELLS)
    radii = width * np.sqrt(ring**2 + (2 * ring + 1) * rng.random(shots))
    samples = radii * np.exp(2j * np.pi * (sector + rng.random(shots)) / _CELLS)
    return {"re": samples.real, "im": samples.imag}


def _parities(rho: Array, shots: int, efficiency: float, contrast: float, rng: np.random.Generator) -> dict[str, Array]:
    grid = _grid(_radius(rho) + 0.5, _PARITY_POINTS)
    points = Points.of(grid)
    mode = Parity(len(rho), points.radii, points.angles, efficiency, 0.0, points.radius, 2, contrast)
    even = rng.binomial(shots, mode.forward(rho)[2 * points.setting].clip(0, 1))
    return {"re": grid.real, "im": grid.imag, "parity": 2 * even / shots - 1, "shots": np.full(len(grid), shots)}


def _photon_counts(rho: Array, shots: int, efficiency: float, rng: np.random.Generator) -> dict[str, Array]:
    grid = _grid(_radius(rho) / 2, _COUNTING_POINTS)
    points = Points.of(grid)
    outcomes = int((np.sqrt(len(rho)) + points.radii.max() + _BEYOND / 2) ** 2)
    mode = PhotonCounts(len(rho), points.radii, points.angles, efficiency, 0.0, points.radius, outcomes)
    chances = mode.forward(rho).reshape(-1, outcomes)[points.setting].clip(min=0)
    counts = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
    counts = counts[:, : np.flatnonzero(counts.any(axis=0))[-1] + 1]
    point, photons = np.indices(counts.shape).reshape(2, -1)
    return {"re": grid.real[point], "im": grid.imag[point], "photons": photons, "counts": counts.ravel()}


def _drawn(chances: Array, shots: int, rng: np.random.Generator) -> Array:
    weights = chances.clip(min=0)
    return rng.choice(len(weights), shots, p=weights / weights.sum())


def _radius(rho: Array) -> float:
    return float(np.sqrt(1 + (rho.diagonal().real.cumsum() < _SHOWN).sum()))


def _grid(reach: float, count: int) -> Array:
    axis = np.linspace(-1, 1, count) * round(reach, 1)
    return (axis[:, None] + 1j * axis).round(9).ravel()
