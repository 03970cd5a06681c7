"""The local Z rotations that bring a target closest to a state."""

from collections.abc import Sequence

import numpy as np

from ketfit.arrays import Array

_STARTS = 8
"""No rotation, and seven random ones. More guard better against a local maximum, at a linear cost."""

_MOST_SWEEPS = 300
"""It bounds the time where the maximum is so flat that the phases keep creeping."""

_SETTLED = 1e-9
"""In radians. The fidelity is quadratic at its maximum, so a step this small changes it by less than rounding."""

_LEAST_COHERENCE = 1e-12
"""Below this the fidelity does not depend on the phase, and the coherence's angle is only rounding."""

_SAME_FIDELITY = 1e-10
"""Starts that end this close count as equal. It is well above rounding, and far below what data resolve."""


def best_z_phases(rho: Array, ket: Array, qubits: Sequence[int]) -> tuple[Array, Array]:
    """φ that maximises the fidelity of `rho` to ⊗ diag(1, e^(iφ_q)) |ket⟩ over `qubits`, and that ket.

    The fidelity is a cosine in each φ, so each in turn is set to its best value.
    """
    count = len(ket).bit_length() - 1
    places = count - 1 - np.array(qubits)  # qubit 0 is the most significant bit
    indices = np.arange(len(ket))[:, None]
    bits = ((indices >> places) & 1).astype(float)
    phases = np.random.default_rng(0).uniform(-np.pi, np.pi, (_STARTS, len(qubits)))
    phases[0] = 0
    for _ in range(_MOST_SWEEPS):
        moved = 0.0
        for q, ones in enumerate(bits.T):
            kets = ket * np.exp(1j * phases @ bits.T)
            coherence = np.vecdot(kets * ones, (kets * (1 - ones)) @ rho.T)
            step = np.where(np.abs(coherence) > _LEAST_COHERENCE, np.angle(coherence), 0)
            phases[:, q] += step
            moved = max(moved, np.abs(step).max())
        if moved < _SETTLED:
            break
    kets = ket * np.exp(1j * phases @ bits.T)
    fidelities = np.vecdot(kets, kets @ rho.T).real
    among_best = fidelities > fidelities.max() - _SAME_FIDELITY
    best = int(among_best.argmax())  # of equals, the one reached from no rotation
    return np.angle(np.exp(1j * phases[best])), kets[best]
