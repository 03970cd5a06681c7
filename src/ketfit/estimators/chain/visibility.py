"""Can the measured bases see all of a fitted chain?"""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.shots import Shots
from ketfit.quantum.mps import Chain

_SHOTS = 512
"""The shots that the visibility is averaged over. At `_FAINT`, that is about ten that show the coherence in full."""

_CUTS = 7
"""The places that are looked at, which cut the chain into eighths. More find shorter branches, at a linear cost."""

_FAINT = 0.02
"""The visibility below which nothing global is claimed. More withholds sound fits; less claims unseen coherence."""

_SHORT_CHAIN = 3
"""Up to this many qubits the branches are not looked for: no cut has two qubits on each side."""

_NEAR_DIVISOR = 4
"""The qubits before a cut, up to a quarter of its shorter side, count as near. Leaving out more hides more of the
short correlations, and leaves fewer qubits to reveal the branches."""

_LEAST_BRANCH = 0.01
"""A lighter branch has only about five of the shots, and its coherence matters little."""

_TINY = 1e-30
"""The least probability of a branch, which rounding could otherwise make zero or negative."""


def why_unseen(chain: Chain, shots: Shots) -> str | None:
    """Why these shots cannot show the chain's coherence, if that is so."""
    qubits = len(chain)
    effects = [qubit.effects for qubit in shots.product.qubits]
    table = shots.spread(0, _SHOTS)
    marks = np.unique(np.linspace(0, qubits, _CUTS + 2).astype(int))
    cuts = marks[1:-1]  # without the two ends
    if qubits > _SHORT_CHAIN and min(_visibility(chain, effects, table, int(cut)) for cut in cuts) < _FAINT:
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
    shorter_side = min(cut, len(chain) - cut)
    reach = max(1, shorter_side // _NEAR_DIVISOR)
    near = range(max(1, cut - reach), cut)
    distant, _ = chain.bond_states(effects, table, cut, traced=near)
    spread = (distant - distant.mean(axis=0)).reshape(len(table), -1)
    size = distant.shape[-1]
    # The Hermitian matrix along which the bond's state varies most from shot to shot.
    _, _, principal_axes = np.linalg.svd(spread.view(float), full_matrices=False)
    direction = principal_axes[0].copy().view(complex).reshape(size, size)
    values, vectors = np.linalg.eigh(direction)
    # Bond states that the distant qubits say little about may belong to either branch, so every split is tried.
    heads, tails = chain.bond_states(effects, table, cut)
    parts = (vectors.conj().T @ heads @ vectors) * (vectors.T @ tails @ vectors.conj())

    def probabilities(branch: slice) -> Array:
        return parts[:, branch, branch].sum(axis=(1, 2)).real.clip(min=_TINY)

    least = 1.0
    for split in range(1, len(values)):
        p = probabilities(slice(split))
        q = probabilities(slice(split, None))
        share = p / (p + q)
        weight = share.mean()
        if _LEAST_BRANCH < weight < 1 - _LEAST_BRANCH:
            visibility = (share * (1 - share)).mean() / (weight * (1 - weight))
            least = min(least, float(visibility))
    return least
