"""The sizes that ketfit refuses, before it allocates anything."""

import os
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from ketfit.errors import TooLarge, expected

MAX_QUBITS = 1000
MAX_COUNT = 1e100  # sums and squares of counts must stay finite
MAX_EVENTS = 1e18  # draws of counts are 64-bit integers
LISTED_QUBITS = 20
"""The most qubits whose ket is listed unasked."""

DENSE_QUBITS = 10
"""Up to here a density matrix is formed as a matter of course."""
# For shots along many axes, the multiplications in a pass over every outcome; see `Measurement.dense_cost`.
DENSE_FIT_COST = 2 * 10**8  # 500 settings on 7 qubits
MODE_INTERVAL_DIMENSION = 64  # the intervals of modes rest on refits alone, which beyond this take minutes
DENSE_INTERVAL_COST = 2 * 10**6  # 500 settings on 4 qubits, or 200 on 5
_ALWAYS_FITS = 10**7  # bytes: less than Python itself takes, and not worth the time to ask

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
# Linux's control groups, by the controller's name: version 2, and version 1. Each has a file with its limit, one with
# what it holds, and a line in memory.stat with the part of that which is only a cache.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def has_memory(size: int) -> bool:
    return size <= _ALWAYS_FITS or size <= min(_allowances())


def require_memory(size: int, job: str, advice: str = "") -> None:
    """Refuse `job` if `size` bytes are more than this process may still take."""
    if not has_memory(size):
        free = max(0, min(_allowances()))
        reason = f"{job} would need about {_gigabytes(size)} of memory, and {_gigabytes(free)} is available"
        raise TooLarge(f"{reason}. {advice}" if advice else reason)


def require_address_space(size: float, job: str) -> None:
    """Some libraries reserve far more addresses than they use, and abort the process if `ulimit -v` forbids that."""
    import psutil

    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else None
    if limit is not None and 0 <= limit < size:
        raise TooLarge(
            f"{job} needs {_gigabytes(int(size))} of address space, and ulimit -v allows {_gigabytes(limit)}"
        )


def require_qubits(qubits: int) -> None:
    if not 1 <= qubits <= MAX_QUBITS:
        raise expected(f"1 to {MAX_QUBITS:,} qubits", qubits)


def _allowances() -> Iterator[int]:
    """KETFIT_MEMORY_GB; or what the machine has free, and what each limit on the process leaves."""
    stated = os.environ.get("KETFIT_MEMORY_GB")
    if stated:
        try:
            yield int(float(stated) * 1e9)
        except ValueError, OverflowError:
            raise expected("KETFIT_MEMORY_GB to be a number", stated) from None
        return
    import psutil

    yield psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        held = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, held.vms), (psutil.RLIMIT_DATA, held.data)):
            limit = process.rlimit(resource)[0]
            if limit != psutil.RLIM_INFINITY:
                yield limit - used
    yield from _left_by_control_groups()


def _left_by_control_groups() -> Iterator[int]:
    """Containers and batch jobs set their limits here, on the process's own group or on one above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for controller in _GROUP_FILES.keys() & controllers.split(","):
            limit_file, usage_file, cache = _GROUP_FILES[controller]
            own = Path(group.lstrip("/"))
            for folder in (GROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):  # no such group is visible, or its limit is "max"
                    limit = int((folder / limit_file).read_text())
                    yield limit - _held_by_group(folder, usage_file, cache)


def _held_by_group(folder: Path, usage_file: str, cache: str) -> int:
    held = 0
    with suppress(OSError, ValueError):
        held = int((folder / usage_file).read_text())
        statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        held -= int(statistics.get(cache, 0))
    return held


def _gigabytes(size: int) -> str:
    gigabytes = Decimal(size) / 10**9  # 4ⁿ overflows a float
    return f"{gigabytes:,.0f} GB" if 100 <= gigabytes < 10**9 else f"{gigabytes:.3g} GB"
