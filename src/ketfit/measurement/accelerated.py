"""A measurement's own forward map and adjoint, compiled by JAX for its current device."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.base import Measurement


def accelerated_ratios(measurement: Measurement, rho: Array, counts: Array, floor: float) -> Array:
    """Σ n_k E_k / max(p_k, floor), in the precision of `rho`."""
    with jax.enable_x64(True):
        return np.asarray(_compiled(measurement, floor)(rho, counts))


@lru_cache(maxsize=4)
def _compiled(measurement: Measurement, floor: float) -> Callable[..., Any]:
    return jax.jit(lambda rho, counts: measurement.adjoint(counts / measurement.forward(rho).clip(min=floor)))
