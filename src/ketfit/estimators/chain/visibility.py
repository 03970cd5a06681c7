"""Can the measured bases see all of a fitted chain?"""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.quantum.mps import Chain

_SHOTS = 512
_CUTS = 7
_FAINT = 0.02


def why_open(chain: Chain, data: Counts, shots: Shots) -> str | None:
    """Why the chain's global quantities cannot be claimed, if that is so."""
    qubits = len(chain)
    if not all(data.reduced(range(q, min(q + 2, qubits))).frame.is_complete for q in range(max(1, qubits - 1))):
        return "Some neighbouring qubits were not measured in enough bases to fix their joint state."
    effects = [qubit.effects for qubit in shots.product.qubits]
    table = shots.spread(0, _SHOTS)
    cuts = np.unique(np.linspace(0, qubits, _CUTS + 2).astype(int))[1:-1]
    if qubits > 3 and min(_visibility(chain, effects, table, int(cut)) for cut in cuts) < _FAINT:
        return (
            "The state has two branches that almost every shot tells apart, as a GHZ state has. These bases cannot "
            "show whether they are in superposition or merely mixed."
        )
    return None


def _visibility(chain: Chain, effects: list[Array], table: Array, cut: int) -> float:
    """How much of the coherence between the two far-reaching branches at `cut` a shot can show, from 0 to 1.

    The branches are the halves of the bond that the most distant qubits reveal. If they give a shot the
    probabilities p and q, their coherence changes it by at most 2√(pq).
    """
    reach = max(1, min(cut, len(chain) - cut) // 4)
    distant, _ = chain.bond_states(effects, table, cut, traced=range(max(1, cut - reach), cut))
    spread = (distant - distant.mean(axis=0)).reshape(len(table), -1)
    size = distant.shape[-1]
    direction = np.linalg.svd(spread.view(float), full_matrices=False)[2][0].copy().view(complex).reshape(size, size)
    values, vectors = np.linalg.eigh(direction)
    # Bond states that the distant qubits say little about may belong to either branch, so every split is tried.
    heads, tails = chain.bond_states(effects, table, cut)
    parts = (vectors.conj().T @ heads @ vectors) * (vectors.T @ tails @ vectors.conj())
    least = 1.0
    for split in range(1, len(values)):
        p, q = (parts[:, side, side].sum(axis=(1, 2)).real.clip(1e-30) for side in (slice(split), slice(split, None)))
        share = p / (p + q)
        weight = share.mean()
        if 0.01 < weight < 0.99:
            least = min(least, float((share * (1 - share)).mean() / (weight * (1 - weight))))
    return least
