"""The shadow overlap ω: how well a qubit agrees with the state that the model gives it, once the others are measured.

For the model's Bloch vector m and the true one r, that agreement is (1 + m · r) / 2. Since |m| = 1,

    1 - ω = ½ Σ_axes (m_a² - m_a r_a) = ½ Σ_axes mean(u² - u),    u = the outcome times the model's mean of it.

Each shot adds nothing on average if the model is right, so this has far less noise than the mean of the agreement.
The true state's fidelity to the model is at most ω (Huang, Preskill and Soleimanifar, 2024).
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import TurnedShots
from ketfit.models.wavefunction.likelihood import Block, blocks_of, bras_in
from ketfit.models.wavefunction.network import Polynomial

_AXES = 3
_TINY = 1e-30
_UNSEEN = 1.0  # shots that contradict the model outright: so many may have been missed, even if none was seen


class Overlap(NamedTuple):
    """The mean of ω over the qubits, and its standard error. `p_value` is the chance of so low a mean, or so low an ω
    of any one qubit, if the model were the true state.
    """

    value: float
    error: float
    p_value: float


def shadow_overlap(network: Polynomial, shots: TurnedShots, seed: int) -> Overlap | None:
    """None if no qubit is turned, since Z alone tests no phase."""
    if not shots.turned.any():
        return None
    found = []
    for block in blocks_of(shots, network, seed):
        rows = block.group.rows
        for qubit, agreement in zip(block.group.qubits, _agreements(block, network, shots), strict=True):
            nearest_axis = np.abs(shots.vectors[qubit]).argmax(axis=1).take(shots.picks[qubit].take(rows))
            found.append((rows, _AXES * qubit + nearest_axis, agreement**2 - agreement))
    if not found:
        return None
    rows, kinds, defects = map(np.concatenate, zip(*found, strict=True))

    counts = shots.counts[rows]
    shares = 1 / (2 * np.bincount(kinds, counts)[kinds])
    qubits = kinds // _AXES
    order = np.argsort(qubits, kind="stable")
    of_qubits = [
        _summed(rows[own], defects[own], shares[own], shots)
        for own in np.split(order, np.flatnonzero(np.diff(qubits[order])) + 1)
    ]
    defect, error = _summed(rows, defects, shares / len(of_qubits), shots)
    worst = max(own / spread for own, spread in of_qubits)
    tail = NormalDist().cdf
    return Overlap(1 - defect, error, min(1, 2 * tail(-defect / error), 2 * len(of_qubits) * tail(-worst)))


def _summed(rows: Array, defects: Array, shares: Array, shots: TurnedShots) -> tuple[float, float]:
    """Σ share × defect over all shots, and its standard error. The outcomes of one shot go together."""
    distinct, which = np.unique(rows, return_inverse=True)
    of_shots = np.bincount(which, shares * defects)
    counts = shots.counts[distinct]
    total = counts @ of_shots
    variance = counts @ of_shots**2 - total**2 / counts.sum()
    unseen = _UNSEEN * 2 * np.average(shares, weights=shots.counts[rows])
    return float(total), float(np.sqrt(max(variance, 0) + unseen**2))


def _agreements(block: Block, network: Polynomial, shots: TurnedShots) -> Array:
    """u for each qubit of the block, given the outcomes of all the others: shape (qubits, rows)."""
    sizes, phases = block.logs(network.weights)
    amplitudes = sizes * np.exp(1j * phases)
    qubits = block.group.qubits
    for place, qubit in enumerate(qubits):  # to each qubit's basis of the outcome seen, and the other one
        first, second = bras_in(shots, qubit, block.group.rows)
        zero, one = amplitudes.reshape(2**place, 2, -1, len(first)).swapaxes(0, 1)
        amplitudes = np.stack([first * zero + second * one, first.conj() * one - second.conj() * zero], axis=1)
    chances = np.abs(amplitudes.reshape(len(sizes), -1)).astype(float) ** 2 + _TINY
    others = chances[2 ** np.arange(len(qubits))[::-1]]
    return (chances[0] - others) / (chances[0] + others)
