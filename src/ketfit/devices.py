"""Where the arithmetic of a fit runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ketfit.errors import DataError, one_of

DEVICES = ("cpu", "gpu", "jax")
through_jax = ContextVar("through_jax", default=False)
"""Whether the dense likelihood goes through JAX, as the models always do."""


@contextmanager
def on_device(name: str) -> Iterator[None]:
    """For this thread and block alone. "jax" is the path of "gpu" on JAX's CPU back end."""
    if (name := one_of("device", name, DEVICES)) == "cpu":
        yield
        return
    import jax

    try:
        device = jax.devices("gpu" if name == "gpu" else "cpu")[0]
    except RuntimeError:
        raise DataError("JAX finds no GPU here. Install its GPU build, such as jax[cuda13], or use the cpu") from None
    token = through_jax.set(True)
    try:
        with jax.default_device(device), jax.default_matmul_precision("highest"):
            yield
    finally:
        through_jax.reset(token)
