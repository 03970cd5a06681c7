"""Where the arithmetic of a fit runs.

The dense solver is written once, against the array API. It works wherever its starting point lies: in NumPy,
or after `placed` on a JAX device. Matrices then stay there, and only spectra and step lengths come back.
"""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, cast

import numpy as np

from ketfit.compile_cache import keeping_compiled_code
from ketfit.errors import DataError, one_of
from ketfit.limits import require_address_space

DEVICES = ("cpu", "gpu", "jax")

_JAX_ADDRESSES = 1.8e9  # bytes, measured on two cores; more cores take more
_chosen = ContextVar("device", default="cpu")
_copies: ContextVar[dict[int, Any]] = ContextVar("copies")
_QUICK_TO_COMPILE: dict[str, dict[str, object]] = {
    "cpu": {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1},
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}
"""XLA's options by platform. They cut the time to compile a step by up to half, and it then runs as fast."""


@contextmanager
def on_device(name: str) -> Iterator[None]:
    """For this thread and block alone. "jax" is the path of "gpu" on JAX's CPU back end."""
    name = one_of("device", name, DEVICES)
    if name == "cpu":
        yield
        return
    import jax

    chosen = _chosen.set(name)
    copies = _copies.set({})
    try:
        with using_jax(bits=64):
            yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise DataError("this fit needs more memory than the GPU has free; use the cpu, or purified-mps") from None
    finally:
        _copies.get().clear()
        _chosen.reset(chosen)
        _copies.reset(copies)


@contextmanager
def using_jax(bits: int) -> Iterator[None]:
    """What every use of JAX runs in, so that the user's own JAX settings neither change nor matter.

    Left alone, JAX takes any GPU that it finds, and multiplies there with three digits.
    """
    require_address_space(_JAX_ADDRESSES, "JAX, which this fit runs on,")
    import jax

    try:
        device = jax.devices(_platform())[0]
    except RuntimeError:
        raise DataError("JAX finds no GPU here. Install its GPU build, such as jax[cuda13], or use the cpu") from None
    with (
        jax.enable_x64(bits == 64),
        jax.default_device(device),
        jax.default_matmul_precision("highest"),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
        jax.legacy_prng_key("allow"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        usual_promotion(),
        keeping_compiled_code(),
    ):
        yield


@contextmanager
def usual_promotion() -> Iterator[None]:
    """NumPy's rules for types and broadcasting, also in a function that users call on their own JAX arrays."""
    jax = sys.modules.get("jax")
    if jax is None:
        yield
        return
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def runs_on_host() -> bool:
    """Whether no device was chosen, so that NumPy may do the work."""
    return _chosen.get() == "cpu"


def placed(array: Any) -> Any:
    """`array` on the chosen device."""
    if runs_on_host():
        return array
    import jax

    return jax.device_put(array)


def on_host(array: object) -> bool:
    return isinstance(array, np.ndarray)


def compiled[F: Callable[..., Any]](function: F) -> F:
    """A pure function of arrays, which JAX compiles if its first argument is on a device.

    Arguments that are ints fix shapes. Read-only NumPy arguments are copied to the device once for each fit.
    """

    @wraps(function)
    def run(first: Any, *rest: Any) -> Any:
        if isinstance(first, np.ndarray):
            return function(first, *rest)
        import jax

        if isinstance(first, jax.core.Tracer):
            return function(first, *rest)
        static = tuple(place for place, each in enumerate(rest, 1) if isinstance(each, int))
        return jitted(function, static)(first, *jax.tree.map(_resident, rest))

    return cast(F, run)


def jitted(function: Callable[..., Any], static: tuple[int, ...]) -> Callable[..., Any]:
    """jax.jit, for a function that a fit compiles in many sizes."""
    return _jitted(function, static, _platform())


@cache
def _jitted(function: Callable[..., Any], static: tuple[int, ...], platform: str) -> Callable[..., Any]:
    import jax

    return jax.jit(function, static_argnums=static, compiler_options=_known_options(platform))


@cache
def _known_options(platform: str) -> dict[str, object]:
    """XLA retires options from one version to the next, and refuses those that it no longer knows."""
    import jax

    known = {}
    for name, value in _QUICK_TO_COMPILE[platform].items():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(abs, compiler_options={name: value}).lower(np.float32(0)).compile()
            known[name] = value
    return known


def _platform() -> str:
    return "gpu" if _chosen.get() == "gpu" else "cpu"


def _resident(array: Any) -> Any:
    if not isinstance(array, np.ndarray) or array.flags.writeable:
        return array
    copies = _copies.get()
    if id(array) not in copies:
        copies[id(array)] = placed(array)
        weakref.finalize(array, copies.pop, id(array), None)
    return copies[id(array)]
