"""Fitting a matrix product state, and judging what it may claim."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.chain.search import Search, parameter_count
from ketfit.estimators.chain.visibility import why_unseen
from ketfit.estimators.iterative import claims
from ketfit.estimators.iterative.options import PURE_NOTE, Resumable
from ketfit.models.chain import ChainState
from ketfit.models.chain_weights import ChainWeights
from ketfit.models.state import State
from ketfit.models.wrapped import Reordered, Whitened
from ketfit.quantum.mps import Chain
from ketfit.training.trainer import Progress

_EMPTY = 0.02  # the weight of an ancilla's level
_LEAST_CLEAN = 0.75  # the weight of no error on a qubit. A link that was missed leaves a half


def train_chain(
    data: Counts,
    method: Resumable,
    orders: list[Array],
    bond: int | None,
    kraus: int | None,
    seed: int,
    progress: Progress | None,
) -> Solution:
    """Start with room to spare, which avoids local optima; change each size while that pays; then converge."""
    search = Search(data, method, seed, progress)
    best, is_at_limit = search.sized(orders, bond, kraus)
    order = search.order
    weights, converged, tolerance = search.converge(best)
    chain = weights.chain()
    state: State = ChainState(chain)
    free_kraus = _kraus_in_use(chain) if weights.noise is None else 1
    sizes: dict[str, int | str] = {"bond": best.bond, "kraus": best.kraus, **_noise_form(weights)}
    sizes["parameters"] = parameter_count(len(order), best.bond, free_kraus)
    if weights.white is not None:
        state = Whitened(state, weights.white_share)
    if (order != np.arange(len(order))).any():
        state = Reordered(state, order)
        sizes["order"] = " ".join(map(str, order))
    # Had the search stopped too soon, twice the bond would hold much of what it left out.
    parameters = parameter_count(len(order), bond or 2 * best.bond, free_kraus)
    reason = (
        claims.why_pairs_are_open(data, order)
        or why_unseen(chain, search.trainer.kept)
        or claims.why_like_noise(state)
        or _why_a_qubit_is_lost(chain, order)
        or claims.why_too_few_shots(data, parameters)
        or (
            f"The bond reached its limit of {best.bond}, so the state may be too entangled for it."
            if is_at_limit
            else None
        )
    )
    return Solution(
        state,
        converged,
        search.trainer.steps,
        tolerance=tolerance,
        history=search.trainer.history,
        sizes=sizes,
        determined=None if reason else True,
        notes=tuple(filter(None, [reason, PURE_NOTE if kraus == 1 else None])),
        held_out=search.trainer.held_out.counts,
    )


def _kraus_in_use(chain: Chain) -> int:
    """Of a typical qubit. Levels of an ancilla that stay empty have learned nothing."""
    spectra = [np.linalg.eigvalsh(ancilla) for ancilla in chain.ancillas()]
    filled = round(float(np.mean([(values > _EMPTY).sum() for values in spectra])))
    return min(max(filled, 2), max(map(len, spectra)))


def _why_a_qubit_is_lost(chain: Chain, order: Array) -> str | None:
    """A link that the chain has not found, or cannot hold, looks like strong noise on one qubit."""
    clean = [np.linalg.eigvalsh(ancilla)[-1] for ancilla in chain.ancillas()]
    if min(clean) > _LEAST_CLEAN:
        return None
    worst = order[np.argmin(clean)]
    return f"The qubit {worst} looks very noisy to this model. It may be entangled in a way that was not found."


def _noise_form(weights: ChainWeights) -> dict[str, str]:
    form = {} if weights.white is None else {"white noise": f"{weights.white_share:.3f}"}
    if weights.noise is None:
        return form
    return {"noise": "shared" if len(weights.noise) == 1 else "per qubit"} | form
