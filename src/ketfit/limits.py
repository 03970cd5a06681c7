"""The sizes that ketfit refuses, before it allocates anything."""

import os
from decimal import Decimal

from ketfit.errors import DataError, expected

MAX_QUBITS = 1000
MAX_COUNT = 1e100  # sums and squares of counts must stay finite
DENSE_QUBITS = 10
"""Up to here a density matrix is formed as a matter of course."""
_ALWAYS_FITS = 10**7


def require_memory(size: int, job: str, advice: str = "") -> None:
    """Refuse `job` if `size` bytes are more than this machine has free, or than KETFIT_MEMORY_GB."""
    if size > _ALWAYS_FITS and size > (free := _free_memory()):
        raise DataError(
            f"{job} would need about {_gigabytes(size)} of memory, and {_gigabytes(free)} is available"
            + (f". {advice}" if advice else "")
        )


def require_qubits(qubits: int) -> None:
    if not 1 <= qubits <= MAX_QUBITS:
        raise expected(f"1 to {MAX_QUBITS:,} qubits", qubits)


def _free_memory() -> int:
    stated = os.environ.get("KETFIT_MEMORY_GB")
    if stated:
        try:
            return int(float(stated) * 1e9)
        except (ValueError, OverflowError):
            raise expected("KETFIT_MEMORY_GB to be a number", stated) from None
    import psutil

    return psutil.virtual_memory().available


def _gigabytes(size: int) -> str:
    gigabytes = Decimal(size) / 10**9  # 4ⁿ overflows a float
    return f"{gigabytes:,.0f} GB" if 100 <= gigabytes < 10**9 else f"{gigabytes:.3g} GB"
