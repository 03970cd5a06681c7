"""What summing over a Boltzmann machine's hidden units of ±1 leaves, for NumPy's arrays and JAX's."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ketfit.arrays import namespace
from ketfit.devices import on_host

_PRODUCT_UNITS = 120
"""Each hidden unit gives a factor of at most 2, and single precision overflows at 2¹²⁸."""


def log_cosh_sum(x: Any) -> Any:
    """Σ ln(2 cosh x) over the last axis."""
    return _value(x) if on_host(x) else _with_slope_for_jax()(x)


def _value(x: Any) -> Any:
    xp = namespace(x)
    size = xp.abs(x)
    factors = 1 + xp.exp(-2 * size)
    if on_host(x):  # NumPy is slow to reduce a short axis, and fast at logarithms and matrix products
        return (size + xp.log(factors)) @ xp.ones(x.shape[-1])
    linear = size.sum(axis=-1)
    # One logarithm serves all the units while their product cannot overflow.
    if x.shape[-1] < _PRODUCT_UNITS:
        return linear + xp.log(factors.prod(axis=-1))
    return linear + xp.log(factors).sum(axis=-1)


@cache
def _with_slope_for_jax() -> Callable[[Any], Any]:
    """The slope is tanh x, from the exponential that the value has already."""
    import jax
    import jax.numpy as jnp

    function = jax.custom_jvp(_value)

    @function.defjvp
    def slope(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        (x,) = primals
        (change,) = tangents
        decay = jnp.exp(-2 * jnp.abs(x))
        tanh = jnp.copysign((1 - decay) / (1 + decay), x)
        return function(x), (tanh * change).sum(axis=-1)

    return function
