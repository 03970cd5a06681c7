"""Fidelity and expectation values for NumPy arrays, and for JAX's under `jit`, `grad` and `vmap`."""

from typing import Any

import numpy as np

from ketfit.arrays import namespace
from ketfit.devices import usual_promotion
from ketfit.errors import DataError
from ketfit.quantum import metrics
from ketfit.toolkits.incoming import plain


@usual_promotion()
def fidelity(a: Any, b: Any) -> Any:
    """The squared fidelity of two states, each a unit ket (d,) or a density matrix (d, d).

    Its gradient is finite at pure states and at I/d.

    Args:
        a, b: The states, as arrays of NumPy or JAX, or as objects of another toolkit.

    >>> import ketfit as kf
    >>> round(float(kf.fidelity([1, 0], [[0.8, 0], [0, 0.2]])), 6)
    0.8
    """
    a = plain(a, as_state=True)
    b = plain(b, as_state=True)
    xp = namespace(a, b)
    a, b = sorted(_checked(xp.asarray(a), xp.asarray(b)), key=xp.ndim, reverse=True)
    if a.ndim == 1:
        overlap = xp.vdot(a, b)
        return overlap.real**2 + overlap.imag**2
    if b.ndim == 1 or xp is np:
        return metrics.fidelity(a, b)
    from jax.lax import stop_gradient

    # Eigenvectors have no derivative where eigenvalues meet, so each state is varied with the other held.
    varying_b = metrics.fidelity(b, stop_gradient(a))
    return metrics.fidelity(a, stop_gradient(b)) + varying_b - stop_gradient(varying_b)


@usual_promotion()
def expectation(state: Any, observable: Any) -> Any:
    """⟨ψ|O|ψ⟩ for a unit ket (d,), or Tr(Oρ) for a density matrix (d, d), with O Hermitian.

    Args:
        state: The ket or the density matrix.
        observable: O, of shape (d, d).

    >>> import ketfit as kf
    >>> round(float(kf.expectation([0.8, 0.6], [[1, 0], [0, -1]])), 6)
    0.28
    """
    state = plain(state, as_state=True)
    observable = plain(observable)
    xp = namespace(state, observable)
    state, observable = _checked(xp.asarray(state), xp.asarray(observable))
    return metrics.fidelity(observable, state) if state.ndim == 1 else metrics.expectation(state, observable)


def _checked(a: Any, b: Any) -> tuple[Any, Any]:
    if not (a.ndim in (1, 2) and b.ndim in (1, 2) and len({*a.shape, *b.shape}) == 1):
        raise DataError(f"expected kets (d,) or matrices (d, d) of one size, got the shapes {a.shape} and {b.shape}")
    return a, b
