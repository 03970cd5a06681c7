"""The code that JAX compiles for a fit is kept between runs, in the user's cache folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

_MOST_BYTES = 2**28  # some two thousand programs. Beyond, those unused for longest go
_OWNER_ONLY = 0o700  # whoever can write compiled code there can run it as the user

_in_force = Lock()  # JAX has one cache for the whole process, so only the outermost block sets it


@contextmanager
def keeping_compiled_code() -> Iterator[None]:
    """JAX's settings are as before once the block ends. A cache that the user has set up is left to do the work."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    folder = None if jax.config.jax_compilation_cache_dir else _folder()
    if folder is None or not _in_force.acquire(blocking=False):
        yield
        return
    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": _MOST_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    theirs = {name: getattr(jax.config, name) for name in ours}

    def use(settings: dict[str, object]) -> None:
        for name, value in settings.items():
            jax.config.update(name, value)  # type: ignore[no-untyped-call]
        reset_cache()

    try:
        use(ours)
        yield
    finally:
        use(theirs)
        _in_force.release()


def _folder() -> Path | None:
    """KETFIT_CACHE, or the system's usual place. None if that is set empty, or cannot be written."""
    from platformdirs import user_cache_dir

    stated = os.environ.get("KETFIT_CACHE", user_cache_dir("ketfit"))
    if not stated:
        return None
    folder = Path(stated, "jax")
    try:
        folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
