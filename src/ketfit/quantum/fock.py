"""Operators of one mode, as their exact matrix elements between the first Fock states.

x_θ = (a e^(-iθ) + a† e^(iθ))/√2, so the vacuum has the variance ½. All here is at the angle 0, and so real.
"""

from math import erf

import numpy as np

from ketfit.arrays import Array

MOST_LEVELS = 100
_LEAST_VARIANCE = 1e-6  # only a matrix that is not positive comes near it


def displaced_power(radii: Array, base: float, levels: int) -> Array:
    """D(r) t^N D(r)† for t = `base`, shape (radii, levels, levels). t = -1 is the parity, and t = 0 a projector."""
    reach = (1 - base) * radii
    lower = _laguerre(reach, reach**2, base, levels, levels) * np.exp(-reach * radii)[:, None, None]
    return lower + np.tril(lower, -1).mT


def displacement(radii: Array, rows: int, columns: int) -> Array:
    """⟨m|D(r)|n⟩ for m < `rows` and n < `columns`, with no more columns than rows."""
    lower = _laguerre(radii, -(radii**2), 1, rows, columns) * np.exp(-(radii**2) / 2)[:, None, None]
    signs = (-1.0) ** np.subtract.outer(np.arange(columns), np.arange(columns))
    lower[:, :columns] += np.tril(lower[:, :columns], -1).mT * signs
    return lower


def _laguerre(reach: Array, shift: Array, base: float, rows: int, columns: int) -> Array:
    """√(n!/m!) reach^k t^n L_n^k(-shift/t) with k = m - n, on and below the diagonal, by the recurrence in n."""
    k = np.arange(rows)
    now = np.cumprod(np.where(k > 0, reach[:, None] / np.sqrt(k.clip(min=1)), 1), axis=1)
    before = np.zeros_like(now)
    found = np.zeros((len(reach), rows, columns))
    for n in range(columns):
        found[:, n:, n] = now[:, : rows - n]
        step = ((2 * n + 1 + k) * base + shift[:, None]) * now - np.sqrt(n * (n + k)) * base**2 * before
        before, now = now, step / np.sqrt((n + 1) * (n + 1 + k))
    return found


def wave_functions(x: Array, levels: int) -> Array:
    """⟨x|n⟩, shape (x, levels)."""
    waves = [np.zeros_like(x), np.pi**-0.25 * np.exp(-(x**2) / 2)]
    for n in range(1, levels):
        waves.append(np.sqrt(2 / n) * x * waves[-1] - np.sqrt(1 - 1 / n) * waves[-2])
    return np.stack(waves[1:], axis=1)


def quadrature_bins(edges: Array, levels: int) -> Array:
    """The projectors on x below the first edge, between each two, and above the last: (edges + 1, levels, levels).

    ∫ ψ_m ψ_n up to x is (ψ_m ψ_n' - ψ_m' ψ_n) / 2(m - n), by Schrödinger's equation.
    """
    waves = wave_functions(edges, levels)
    n = np.arange(levels)
    lowered = np.sqrt(2 * n) * np.roll(waves, 1, axis=1)  # ψ' + x ψ, whose second part cancels
    below = waves[:, :, None] * lowered[:, None]
    below = (below - below.mT) / (2 * np.subtract.outer(n, n) + np.eye(levels))
    vacuum = (1 + np.array([erf(edge) for edge in edges])) / 2
    below[:, n, n] = vacuum[:, None] - (waves * lowered / (2 * n.clip(min=1))).cumsum(axis=1)
    return np.diff(below, axis=0, prepend=0, append=np.eye(levels)[None])


def binomial_table(rows: int, columns: int, chance: float) -> Array:
    """[k, n]: the chance of k successes in n tries."""
    table = np.zeros((rows, columns))
    table[0, 0] = 1
    for tries in range(1, columns):
        table[:, tries] = (1 - chance) * table[:, tries - 1]
        table[1:, tries] += chance * table[:-1, tries - 1]
    return table


def behind_loss(effects: Array, efficiency: float) -> Array:
    """What `effects` measure if a share 1 - efficiency is lost first. Loss only lowers n, so this is exact."""
    if efficiency == 1:
        return effects
    levels = effects.shape[-1]
    kraus = np.sqrt(binomial_table(levels, levels, 1 - efficiency))
    found = np.zeros_like(effects)
    for lost, row in enumerate(kraus):
        weights: Array = np.outer(row[lost:], row[lost:])
        left: Array = effects[..., : levels - lost, : levels - lost]
        weighted: Array = weights * left
        found[..., lost:, lost:] += weighted
    return found


def after_loss(rho: Array, efficiency: float) -> Array:
    """The state once a share 1 - efficiency of its photons is lost."""
    levels = len(rho)
    found = np.zeros_like(rho)
    for lost, row in enumerate(np.sqrt(binomial_table(levels, levels, 1 - efficiency))):
        found[: levels - lost, : levels - lost] += (np.outer(row, row) * rho)[lost:, lost:]
    return found


def lowering(levels: int) -> Array:
    return np.diag(np.sqrt(np.arange(1, levels)), 1)


def squeezing_decibels(rho: Array) -> Array:
    """-10 log₁₀(2V) of matrices (..., d, d), for the least variance V = ½ + ⟨a†a⟩ - |⟨a⟩|² - |⟨a²⟩ - ⟨a⟩²|."""
    a = lowering(rho.shape[-1])
    mean, square, photons = (np.einsum("...ij,ji->...", rho, operator) for operator in (a, a @ a, a.T @ a))
    variance = 0.5 + photons.real - np.abs(mean) ** 2 - np.abs(square - mean**2)
    return -10 * np.log10(2 * variance.clip(min=_LEAST_VARIANCE))


def narrowest_square(rho: Array) -> Array:
    """(x_θ - ⟨x_θ⟩)² at the angle where its mean is least."""
    a = lowering(len(rho) + 1)  # the further level makes the square exact
    mean = np.trace(rho @ a[:-1, :-1])
    square = np.trace(rho @ (a @ a)[:-1, :-1])
    angle = (np.angle(square - mean**2) + np.pi) / 2
    turned = (a - mean * np.eye(len(a))) * np.exp(-1j * angle)
    x = (turned + turned.conj().T) / np.sqrt(2)
    return (x @ x)[:-1, :-1]
