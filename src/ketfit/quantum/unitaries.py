"""Parametrised unitaries. They take NumPy arrays, or JAX's under `jit`, `grad` and `vmap`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger, namespace, numeric
from ketfit.devices import usual_promotion
from ketfit.errors import DataError
from ketfit.quantum.channels import is_unitary
from ketfit.toolkits.incoming import plain

_UNITARY_TOLERANCE = 1e-5
"""On the entries of U†U - I. It admits a matrix that was computed in single precision."""

_CACHED_SIZES = 8
"""A fit uses one size of mesh throughout, so a few are enough."""

# A layer of the mesh is a tridiagonal matrix, kept as these three bands.
_MAIN = 0
_UPPER = 1
_LOWER = 2


class GivensAngles(NamedTuple):
    """N(N-1)/2 `thetas` and as many `phis`, layer by layer from the input, and N output phases, `omegas`."""

    thetas: Any
    phis: Any
    omegas: Any


@usual_promotion()
def givens_unitary(thetas: Any, phis: Any, omegas: Any) -> Any:
    """U = diag(e^(iω)) L_(N-1) ... L_1 L_0, the rectangular mesh of Clements et al., shape (N, N).

    Layer l holds a rotation on the modes (m, m + 1) for m = l mod 2, l mod 2 + 2, ..., each

        [[e^(iφ) cos θ, -sin θ], [e^(iφ) sin θ, cos θ]].

    Every φ acts before its rotation mixes the modes, so none merges with ω, and the mesh reaches every unitary.

    Args:
        thetas: The N(N-1)/2 angles θ in radians, layer by layer from the input, and by rising m in a layer.
        phis: The phases φ, as many and in the same order.
        omegas: The N output phases ω.

    >>> import ketfit as kf
    >>> import numpy as np
    >>> kf.givens_unitary([np.pi / 6], [0.0], [0.0, 0.0]).real.round(3).tolist()
    [[0.866, -0.5], [0.5, 0.866]]
    """
    xp = namespace(thetas, phis, omegas)
    thetas = xp.asarray(thetas)
    phis = xp.asarray(phis)
    omegas = xp.asarray(omegas)
    size = omegas.size
    rotations = size * (size - 1) // 2
    if size < 2 or omegas.ndim != 1 or thetas.shape != (rotations,) or phis.shape != (rotations,):
        raise DataError(
            f"expected N omegas and N(N-1)/2 thetas and phis, got the shapes {omegas.shape}, {thetas.shape} and "
            f"{phis.shape}"
        )
    cos = xp.cos(thetas)
    sin = xp.sin(thetas)
    phase = xp.exp(1j * phis)
    entries = xp.concatenate([phase * cos, -sin, phase * sin, cos, xp.ones(1, cos.dtype), xp.zeros(1, cos.dtype)])

    def apply_layer(matrix: Any, bands: Any) -> Any:
        return (
            bands[_MAIN] * matrix
            + bands[_UPPER] * xp.roll(matrix, -1, axis=0)
            + bands[_LOWER] * xp.roll(matrix, 1, axis=0)
        )

    layers = entries[_band_entries(size)][..., None]
    output_phases = xp.exp(1j * omegas)[:, None]
    mesh = _fold(apply_layer, xp.eye(size, dtype=entries.dtype), layers)
    return output_phases * mesh


def givens_angles(unitary: object) -> GivensAngles:
    """The exact inverse of `givens_unitary`, with θ in [0, π/2] and phases in [-π, π].

    It gives the named tuple (`thetas`, `phis`, `omegas`), of lengths N(N-1)/2, N(N-1)/2 and N.

    Args:
        unitary: A unitary matrix of shape (N, N), with N at least 2.

    >>> import ketfit as kf
    >>> unitary = kf.random_unitary(4)
    >>> angles = kf.givens_angles(unitary)
    >>> bool(abs(kf.givens_unitary(*angles) - unitary).max() < 1e-12)
    True
    """
    rest = numeric("the unitary", unitary).astype(complex)
    is_square = rest.ndim == 2 and rest.shape[0] == rest.shape[1]
    if not is_square or len(rest) < 2 or not is_unitary(rest, _UNITARY_TOLERANCE):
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
                theta = np.arctan2(abs(a), abs(b))
                phi = np.angle(a * b.conjugate())
                first.append((mode, theta, phi))
                rest[:, mode : mode + 2] = rest[:, mode : mode + 2] @ dagger(_rotation(theta, phi))
            else:
                mode = size - 2 - diagonal + step
                a, b = rest[mode : mode + 2, step]
                theta = np.arctan2(abs(b), abs(a))
                phi = np.angle(-b * a.conjugate())
                last.append((mode, theta, phi))
                pair: Array = rest[mode : mode + 2]
                pair[:] = _rotation(theta, phi) @ pair
    phases = rest.diagonal().copy()
    for mode, theta, phi in reversed(last):  # move each inverse rotation through the phases
        upper, lower = phases[mode : mode + 2]
        first.append((mode, theta, np.angle(-upper / lower)))
        phases[mode] = -lower * np.exp(-1j * phi)
    modes, thetas, phis = np.array(first).T
    # The k-th rotation found on a pair of modes is the k-th that the mesh has there.
    _, mesh_modes = _mesh(size)
    order = np.empty(len(modes), int)
    order[np.argsort(mesh_modes, kind="stable")] = np.argsort(modes, kind="stable")
    return GivensAngles(thetas[order], phis[order], np.angle(phases))


@usual_promotion()
def alternating_unitary(a: Any, b: Any, ts: Any, taus: Any) -> Any:
    """U = e^(-iBτ_L) e^(-iAt_L) ... e^(-iBτ_1) e^(-iAt_1), after Lloyd and Maity, for Hermitian A and B.

    It is differentiable in the times `ts` and `taus`, of shape (L,) each.

    Args:
        a: The Hermitian matrix A, of shape (d, d).
        b: The Hermitian matrix B, of the same shape.
        ts: The times t_1 ... t_L under A. The first acts first.
        taus: The times τ_1 ... τ_L under B.

    >>> import ketfit as kf
    >>> import numpy as np
    >>> x = np.array([[0.0, 1.0], [1.0, 0.0]])
    >>> z = np.diag([1.0, -1.0])
    >>> np.allclose(kf.alternating_unitary(x, z, [np.pi / 2], [0.0]), -1j * x)
    True
    """
    a = plain(a)
    b = plain(b)
    xp = namespace(a, b, ts, taus)
    energies_a, modes_a = namespace(a).linalg.eigh(a)
    energies_b, modes_b = namespace(b).linalg.eigh(b)
    if xp.shape(ts) != xp.shape(taus) or xp.ndim(ts) != 1:
        raise DataError(f"expected ts and taus of one length, got the shapes {xp.shape(ts)} and {xp.shape(taus)}")
    angles = xp.stack([xp.outer(ts, energies_a), xp.outer(taus, energies_b)], axis=1)
    phases = xp.exp(-1j * angles)[..., None]
    to_b = xp.asarray(dagger(modes_b) @ modes_a, phases.dtype)

    def apply_layer(matrix: Any, pair: Any) -> Any:
        """`matrix` comes and goes in the eigenbasis of A."""
        phases_a, phases_b = pair
        in_b = to_b @ (phases_a * matrix)
        return dagger(to_b) @ (phases_b * in_b)

    to_a = xp.asarray(dagger(modes_a), phases.dtype)
    return modes_a @ _fold(apply_layer, to_a, phases)


def _fold(step: Callable[[Any, Any], Any], start: Any, items: Any) -> Any:
    """A loop that JAX compiles once, however many items there are."""
    if namespace(items) is np:
        for item in items:
            start = step(start, item)
        return start
    from jax import lax

    end, _ = lax.scan(lambda carry, item: (step(carry, item), None), start, items)
    return end


def _rotation(theta: float, phi: float) -> Array:
    cos = np.cos(theta)
    sin = np.sin(theta)
    return np.array([[cos, -sin], [sin, cos]]) * [np.exp(1j * phi), 1]


def _mesh(size: int) -> tuple[Array, ...]:
    """The layer and upper mode of each rotation."""
    layers = np.arange(size)
    modes = np.arange(size - 1)
    same_parity = np.add.outer(layers, modes) % 2 == 0
    return np.nonzero(same_parity)


@lru_cache(maxsize=_CACHED_SIZES)
def _band_entries(size: int) -> Array:
    """Shape (layers, 3, N): where each layer's main, upper and lower diagonals lie among the rotations' entries."""
    layer, mode = _mesh(size)
    count = len(layer)
    rotation = np.arange(len(layer))
    # The entries are each of the four corners of all rotations in turn, and then a 1 and a 0.
    place_of_one = 4 * count
    place_of_zero = place_of_one + 1
    # JAX remembers how it converted this cached array, and 32 bits are the same in both of its precisions.
    places = np.full((size, 3, size), place_of_zero, np.int32)
    places[:, _MAIN] = place_of_one
    corners = [(_MAIN, 0), (_UPPER, 0), (_LOWER, 1), (_MAIN, 1)]  # each one's band, and its row in the rotation
    for corner, (band, offset) in enumerate(corners):
        places[layer, band, mode + offset] = corner * count + rotation
    return places
