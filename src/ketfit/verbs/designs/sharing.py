"""How many shots a fidelity needs, and in which bases."""

from collections.abc import Callable
from math import ceil

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.measurement.qubit import basis_effects
from ketfit.quantum.conventions import projector, words
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.stabilisers import StabiliserState
from ketfit.results.estimate import Estimate
from ketfit.statistics.direct.means import LEAST_SHOTS
from ketfit.statistics.direct.snapshots import LEAST_SETTINGS
from ketfit.statistics.interval import Z
from ketfit.verbs.estimate import estimate
from ketfit.verbs.fitting import fit_state
from ketfit.verbs.simulate import simulate
from ketfit.verbs.simulate_like import simulate_like

FITTED_QUBITS = 5
"""Up to here the precision is that of `fit_state`, and beyond it that of `estimate`."""

STABILISER_SHOTS = 100  # more add little, since the stabilisers differ from each other

_COVERS = np.vstack([np.ones(3), np.eye(3)])  # whether the basis X, Y or Z measures I, X, Y or Z
_ROUNDS = 60
_NEGLIGIBLE = 0.02  # of an even share
_ZERO = 1e-12  # of a coefficient
_TRIALS = 3  # simulated experiments, for each guess at the shots
_MOST_GUESSES = 5
_CLOSE = 0.05  # the share by which the width may miss
_MOST_SHOTS = 1e12
_MOST_STABILISERS = 20_000


def shares_for(ket: Array, rho: Array) -> tuple[Array, float]:
    """Each Pauli basis's share of the shots, and the variance of the fidelity to `ket` for one shot of `rho`.

    F = Σ c_P ⟨P⟩, with each string taken from all bases that measure it. Each basis then gets shots in proportion to
    the spread of what it adds to F, again and again.
    """
    qubits = len(ket).bit_length() - 1
    coefficients = to_pauli(projector(ket)).reshape((4,) * qubits) / 2**qubits
    coefficients[np.abs(coefficients) < _ZERO] = 0
    born = basis_effects("XYZ").born
    chances = _each_axis(born, to_pauli(rho).reshape((4,) * qubits)).reshape((3, 2) * qubits)
    outcomes = tuple(range(1, 2 * qubits, 2))
    shares = np.full((3,) * qubits, 1 / 3**qubits)
    for _ in range(_ROUNDS):
        weighted = coefficients / _each_axis(_COVERS, shares).clip(min=np.finfo(float).tiny ** 0.25)
        values = _each_axis(2 * born, weighted).reshape(chances.shape)
        means = (chances * values).sum(axis=outcomes, keepdims=True)
        spreads = np.sqrt((chances * (values - means) ** 2).sum(axis=outcomes).clip(min=0))
        variance = float((shares * spreads**2).sum())
        shares = shares * spreads / (shares * spreads).sum()

    is_kept = shares > _NEGLIGIBLE / shares.size
    for string in np.argwhere((coefficients != 0) & (_each_axis(_COVERS, is_kept) == 0)):
        bases = tuple(slice(None) if letter == 0 else slice(letter - 1, letter) for letter in string)
        if not is_kept[bases].any():  # a string that counts for little must still be measured
            is_kept[bases].flat[shares[bases].argmax()] = True
    shares = (shares.clip(min=_ZERO) * is_kept).ravel()
    return shares / shares.sum(), variance


def shots_for(ket: Array, rho: Array, precision: float, seed: int) -> dict[str, int]:
    """By basis, for a 95% interval of ± `precision`."""
    qubits = len(ket).bit_length() - 1
    shares, variance = shares_for(ket, rho)
    bases = np.array(words("XYZ", qubits))[shares > 0].tolist()

    def shots_of(total: float) -> Array:
        return np.ceil(total * shares[shares > 0]).clip(min=LEAST_SHOTS)

    def trial(total: float, number: int) -> Estimate:
        blank = Counts.from_shots(bases, np.zeros((len(bases), qubits), int), shots_of(total))
        data = simulate_like(blank, rho, seed=seed + number)
        return (fit_state(data) if qubits <= FITTED_QUBITS else estimate(data)).fidelity(ket)

    total = _scaled(trial, variance * (Z / precision) ** 2, precision, LEAST_SHOTS * len(bases) / 10, _MOST_SHOTS)
    return dict(zip(bases, map(int, shots_of(total)), strict=True))


def stabilisers_for(target: StabiliserState, fidelity: float, precision: float, seed: int) -> int:
    """How many random stabilisers, if each qubit is depolarised so as to leave about that `fidelity`."""
    noise = 4 / 3 * (1 - fidelity ** (1 / len(target)))

    def trial(count: float, number: int) -> Estimate:
        bases = target.random_bases(ceil(count), seed=seed + number)
        data = simulate(target, bases=bases, shots=STABILISER_SHOTS, noise=noise, noise_model="depolarising", seed=seed)
        return estimate(data).fidelity(target)

    first = (1 - fidelity**2) / STABILISER_SHOTS * (Z / precision) ** 2
    return ceil(_scaled(trial, first, precision, 2 * LEAST_SETTINGS, _MOST_STABILISERS))


def _scaled(trial: Callable[[float, int], Estimate], size: float, precision: float, least: float, most: float) -> float:
    """The size at which simulated experiments, analysed as the real one will be, have the `precision`."""
    for guess in range(_MOST_GUESSES):
        size = max(size, least)
        if size > most:
            raise DataError(f"a precision of {precision:g} is out of reach for this state; ask for less")
        found = [trial(size, _TRIALS * guess + number) for number in range(_TRIALS)]
        ratio = np.mean([min(each.interval.width, 1) / 2 for each in found]) / precision
        size *= ratio**2
        if abs(ratio - 1) < _CLOSE or size < least:
            break
    return max(size, least)


def _each_axis(matrix: Array, tensor: Array) -> Array:
    for _ in range(tensor.ndim):
        tensor = np.tensordot(tensor, matrix, (0, 1))
    return tensor
