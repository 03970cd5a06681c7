"""Independent pieces of NumPy's work, on all cores. Each writes its own result, so their number changes nothing."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_LEAST_EACH = 16  # pieces that repay a thread
_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def thread_count() -> int:
    """A limit on the linear algebra's threads, as workers have, holds here too."""
    limits = [int(value) for name in _LIMITS if (value := os.environ.get(name, "")).isdecimal()]
    return max(1, min([os.process_cpu_count() or 1, *limits]))


def share_cores(workers: int) -> None:
    """For the processes that start from now on, unless the user has set a limit."""
    if not any(name in os.environ for name in _LIMITS):
        os.environ.update(dict.fromkeys(_LIMITS, str(max(1, thread_count() // workers))))


def on_every_core(work: Callable[[int], None], pieces: int) -> None:
    threads = max(1, min(thread_count(), pieces // _LEAST_EACH))

    def share(thread: int) -> None:
        for piece in range(thread * pieces // threads, (thread + 1) * pieces // threads):
            work(piece)

    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(share, range(1, threads))
        share(0)
        list(others)
