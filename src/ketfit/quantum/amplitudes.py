"""A ket that is given as a function of bit strings."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError

type LogAmplitudes = Callable[[Array], Array]
"""From bits, shape (rows, n), to ln ψ up to a constant, shape (rows,)."""

NOTHING = -1e9  # in place of the logarithm of zero, so that differences are numbers
_ROWS = 2**16  # at a time
_SWEEPS = 4  # enough for a target near the state at whose draws the chains begin


def checked_function(function: LogAmplitudes) -> LogAmplitudes:
    """A user's function gets signed bits of its own, so that 1 - 2 * bits is right and it can change nothing."""

    def checked(bits: Array) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.asarray(function(bits.astype(int)))
        if logs.shape != (len(bits),) or logs.dtype.kind not in "iufc":
            raise DataError(f"expected the target to give a log-amplitude for each row of bits, got shape {logs.shape}")
        logs = np.where(logs.real == -np.inf, NOTHING, logs).astype(complex)
        if not np.isfinite(logs).all():
            raise DataError("the target gave a log-amplitude that is not a number. For an amplitude of 0, give -inf")
        return logs

    return checked


def patterns(qubits: int) -> Array:
    """Every bit string, in order: shape (2^qubits, qubits)."""
    return np.indices((2,) * qubits, np.uint8).reshape(qubits, 2**qubits).T


def normalised(logs: Array) -> Array:
    ket = np.exp(logs - logs.real.max())
    return ket / np.linalg.norm(ket)


def listed(function: LogAmplitudes, qubits: int) -> Array:
    bits = patterns(qubits)
    logs = np.concatenate([function(bits[start : start + _ROWS]) for start in range(0, len(bits), _ROWS)])
    if logs.real.max() == NOTHING:
        raise DataError("the target gave every string the amplitude 0")
    return normalised(logs)


def draws_of(function: LogAmplitudes, start: Array, rng: np.random.Generator) -> Array:
    """Heat-bath chains from the bits `start`. Each step flips one qubit, and in half of the chains a second one."""
    bits = start.copy()
    chains, qubits = bits.shape
    logs = function(bits).real
    for step in range(_SWEEPS * qubits):
        moved = bits.copy()
        moved[:, step % qubits] ^= 1
        moved[np.arange(chains), rng.integers(qubits, size=chains)] ^= rng.random(chains) < 0.5
        offered = function(moved).real
        is_taken = rng.logistic(size=chains) < 2 * (offered - logs)
        bits[is_taken] = moved[is_taken]
        logs[is_taken] = offered[is_taken]
    return bits
