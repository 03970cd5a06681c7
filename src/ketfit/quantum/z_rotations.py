"""The local Z rotations that bring a target closest to a state."""

from collections.abc import Sequence

import numpy as np

from ketfit.arrays import Array

_STARTS = 8


def best_z_phases(rho: Array, ket: Array, qubits: Sequence[int]) -> tuple[Array, Array]:
    """φ that maximises the fidelity of `rho` to ⊗ diag(1, e^(iφ_q)) |ket⟩ over `qubits`, and that ket.

    The fidelity is a cosine in each φ, so each in turn is set to its best value.
    """
    count = len(ket).bit_length() - 1
    bits = (np.arange(len(ket))[:, None] >> count - 1 - np.array(qubits) & 1).astype(float)
    phases = (
        np.random.default_rng(0).uniform(-np.pi, np.pi, (_STARTS, len(qubits))) * np.sign(np.arange(_STARTS))[:, None]
    )
    for _ in range(300):
        moved = 0.0
        for q, ones in enumerate(bits.T):
            kets = ket * np.exp(1j * phases @ bits.T)
            coherence = np.vecdot(kets * ones, (kets * (1 - ones)) @ rho.T)
            step = np.where(np.abs(coherence) > 1e-12, np.angle(coherence), 0)
            phases[:, q] += step
            moved = max(moved, np.abs(step).max())
        if moved < 1e-9:
            break
    kets = ket * np.exp(1j * phases @ bits.T)
    fidelities = np.vecdot(kets, kets @ rho.T).real
    best = int((fidelities > fidelities.max() - 1e-10).argmax())  # of equals, the one reached from no rotation
    return np.angle(np.exp(1j * phases[best])), kets[best]
