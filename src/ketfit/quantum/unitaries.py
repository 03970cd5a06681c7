"""Parametrised unitaries. They take NumPy arrays, or JAX's under `jit`, `grad` and `vmap`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger, namespace, numeric
from ketfit.errors import DataError
from ketfit.quantum.channels import is_unitary


class GivensAngles(NamedTuple):
    """N(N-1)/2 `thetas` and as many `phis`, layer by layer from the input, and N output phases, `omegas`."""

    thetas: Any
    phis: Any
    omegas: Any


def givens_unitary(thetas: Any, phis: Any, omegas: Any) -> Any:
    """U = diag(e^(iω)) L_(N-1) ... L_1 L_0, the rectangular mesh of Clements et al., shape (N, N).

    Layer l holds a rotation on the modes (m, m + 1) for m = l mod 2, l mod 2 + 2, ..., each

        [[e^(iφ) cos θ, -sin θ], [e^(iφ) sin θ, cos θ]].

    Every φ acts before its rotation mixes the modes, so none merges with ω, and the mesh reaches every unitary.
    """
    xp = namespace(thetas, phis, omegas)
    thetas, phis, omegas = map(xp.asarray, (thetas, phis, omegas))
    size = omegas.size
    if size < 2 or omegas.ndim != 1 or not thetas.shape == phis.shape == (size * (size - 1) // 2,):
        raise DataError(
            f"expected N omegas and N(N-1)/2 thetas and phis, got the shapes {omegas.shape}, {thetas.shape} and "
            f"{phis.shape}"
        )
    cos = xp.cos(thetas)
    sin = xp.sin(thetas)
    phase = xp.exp(1j * phis)
    entries = xp.concatenate([phase * cos, -sin, phase * sin, cos, xp.ones(1, cos.dtype), xp.zeros(1, cos.dtype)])

    def apply_layer(matrix: Any, bands: Any) -> Any:
        return bands[0] * matrix + bands[1] * xp.roll(matrix, -1, axis=0) + bands[2] * xp.roll(matrix, 1, axis=0)

    layers = entries[_band_entries(size)][..., None]
    return xp.exp(1j * omegas)[:, None] * _fold(apply_layer, xp.eye(size, dtype=entries.dtype), layers)


def givens_angles(unitary: object) -> GivensAngles:
    """The exact inverse of `givens_unitary`, with θ in [0, π/2] and phases in [-π, π]."""
    rest = numeric("the unitary", unitary).astype(complex)
    if rest.ndim != 2 or not 2 <= len(rest) == rest.shape[1] or not is_unitary(rest, 1e-5):
        raise DataError(f"expected a unitary matrix, got {'one that is not' if rest.ndim == 2 else rest.shape}")
    size = len(rest)
    first = []
    last = []
    # Rotations from the two sides in turn clear the diagonals below the main one.
    for diagonal in range(size - 1):
        for step in range(diagonal + 1):
            if diagonal % 2 == 0:
                mode = diagonal - step
                a, b = rest[size - 1 - step, mode : mode + 2]
                first.append((mode, np.arctan2(abs(a), abs(b)), np.angle(a * b.conjugate())))
                rest[:, mode : mode + 2] = rest[:, mode : mode + 2] @ dagger(_rotation(*first[-1][1:]))
            else:
                mode = size - 2 - diagonal + step
                a, b = rest[mode : mode + 2, step]
                last.append((mode, np.arctan2(abs(b), abs(a)), np.angle(-b * a.conjugate())))
                rest[mode : mode + 2] = _rotation(*last[-1][1:]) @ rest[mode : mode + 2]
    phases = rest.diagonal().copy()
    for mode, theta, phi in reversed(last):  # move each inverse rotation through the phases
        upper, lower = phases[mode : mode + 2]
        first.append((mode, theta, np.angle(-upper / lower)))
        phases[mode] = -lower * np.exp(-1j * phi)
    modes, thetas, phis = np.array(first).T
    order = np.empty(len(modes), int)
    order[np.argsort(_mesh(size)[1], kind="stable")] = np.argsort(modes, kind="stable")
    return GivensAngles(thetas[order], phis[order], np.angle(phases))


def alternating_unitary(a: Any, b: Any, ts: Any, taus: Any) -> Any:
    """U = e^(-iBτ_L) e^(-iAt_L) ... e^(-iBτ_1) e^(-iAt_1), after Lloyd and Maity, for Hermitian A and B.

    It is differentiable in the times `ts` and `taus`, of shape (L,) each.
    """
    xp = namespace(a, b, ts, taus)
    (energies_a, modes_a), (energies_b, modes_b) = (namespace(h).linalg.eigh(h) for h in (a, b))
    if xp.shape(ts) != xp.shape(taus) or xp.ndim(ts) != 1:
        raise DataError(f"expected ts and taus of one length, got the shapes {xp.shape(ts)} and {xp.shape(taus)}")
    phases = xp.exp(-1j * xp.stack([xp.outer(ts, energies_a), xp.outer(taus, energies_b)], axis=1))[..., None]
    to_b = xp.asarray(dagger(modes_b) @ modes_a, phases.dtype)

    def apply_layer(matrix: Any, pair: Any) -> Any:
        return dagger(to_b) @ (pair[1] * (to_b @ (pair[0] * matrix)))

    return modes_a @ _fold(apply_layer, xp.asarray(dagger(modes_a), phases.dtype), phases)


def _fold(step: Callable[[Any, Any], Any], start: Any, items: Any) -> Any:
    """A loop that JAX compiles once, however many items there are."""
    if namespace(items) is np:
        for item in items:
            start = step(start, item)
        return start
    from jax import lax

    return lax.scan(lambda carry, item: (step(carry, item), None), start, items)[0]


def _rotation(theta: float, phi: float) -> Array:
    return np.array([[np.cos(theta), -np.sin(theta)], [np.sin(theta), np.cos(theta)]]) * [np.exp(1j * phi), 1]


def _mesh(size: int) -> tuple[Array, ...]:
    """The layer and upper mode of each rotation."""
    return np.nonzero(np.add.outer(np.arange(size), np.arange(size - 1)) % 2 == 0)


@lru_cache(maxsize=8)
def _band_entries(size: int) -> Array:
    """Shape (layers, 3, N): where each layer's main, upper and lower diagonals lie among the rotations' entries."""
    layer, mode = _mesh(size)
    count = len(layer)
    rotation = np.arange(len(layer))
    places = np.full((size, 3, size), 4 * count + 1)
    places[:, 0] = 4 * count
    for corner, (band, offset) in enumerate([(0, 0), (1, 0), (2, 1), (0, 1)]):
        places[layer, band, mode + offset] = corner * count + rotation
    return places
