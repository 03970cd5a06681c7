"""What the settings and the held-out shots leave open of a fitted wave function."""

from collections.abc import Iterator, Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import TurnedShots
from ketfit.estimators.wavefunction.growth import Trial, scores_of
from ketfit.models.wavefunction.likelihood import Block

SPLIT = (
    "The shots fall into groups that only rare strings connect, as those of a GHZ state or an ordered magnet do. The "
    "model may misjudge the groups' weights, and these settings cannot fix the phases between them."
)
POSITIVE = (
    "With no qubit turned away from Z, the shots fix no phase. The model assumes a pure state with positive "
    "amplitudes, and whatever involves X or Y rests on that."
)

_COSTLY = 0.02  # the infidelity that the error in one qubit's phase may cause
_SECOND_AXIS = 0.01  # the least share of a qubit's turned shots that must lie across the others
_NAMED = 8


def open_phases(trial: Trial, shots: TurnedShots, blocks: Sequence[Block], draws: Array) -> Iterator[str]:
    """A remark for each way in which the settings fall short. `draws` are bits from the model."""
    network = trial.network
    spread = 4 * draws.var(axis=0)  # a qubit that is always 0 has no phase to fix
    information = scores_of(network, trial, shots, blocks).information[1, : network.qubits]
    is_open = spread > _COSTLY * information
    if is_open.any():
        advice = "Turn them to X and to Y" + ", each together with another qubit" * (network.centre is not None)
        yield f"The settings do not fix the phases of {_named(is_open)}. {advice}, in enough shots."

    has_both = np.array([_has_two_axes(shots, qubit) for qubit in range(shots.qubits)])
    is_signed = has_both.copy()
    for block in blocks:
        turned = [qubit for qubit in block.group.qubits if not shots.spins[qubit, block.group.rows].all()]
        is_signed[turned] |= has_both[turned].any()
    is_unsigned = ~is_signed & ~is_open & (spread > _COSTLY)
    if is_unsigned.any():
        yield (
            f"The settings turn {_named(is_unsigned)} to one axis only, which cannot tell a phase from its mirror "
            "image. Add bases with both X and Y."
        )


def _has_two_axes(shots: TurnedShots, qubit: int) -> bool:
    across = shots.vectors[qubit][:, :2]
    counts = np.bincount(shots.picks[qubit], shots.counts, len(across))
    least, most = np.linalg.eigvalsh((across.T * counts) @ across)
    return bool(least > _SECOND_AXIS * most)


def _named(is_meant: Array) -> str:
    qubits = np.flatnonzero(is_meant).tolist()
    if is_meant.all():
        return "all qubits"
    more = f" and {len(qubits) - _NAMED} more" * (len(qubits) > _NAMED)
    return f"qubit{'s' * (len(qubits) > 1)} {', '.join(map(str, qubits[:_NAMED]))}{more}"
