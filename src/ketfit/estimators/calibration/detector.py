"""The POVM of greatest likelihood, by an interior-point method, with a certificate."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, from_spectrum
from ketfit.estimators.dense.mle import default_tolerance
from ketfit.measurement.likelihood import ROUNDING
from ketfit.quantum.hermitian import packed, unpacked
from ketfit.quantum.metrics import hermitian_part
from ketfit.training.cone import Cone, safe_share

_MOST_STEPS = 200  # some twenty do
_FIRST_BARRIER = 0.1  # of the counts for each eigenvalue
_FASTEST_FALL = 0.1  # of the barrier in one step
_LAST_BARRIER = 0.2  # of what the tolerance allows. Steps at that barrier centre the point, which the proof needs


class Effects(NamedTuple):
    """`effects` has the shape (batch, outcomes, d, d). Each is proved to be within `gap` nats of its maximum."""

    effects: Array
    gap: Array
    tolerance: Array
    steps: int


def likeliest_effects(probes: Array, counts: Array, tolerance: float | None = None) -> Effects:
    """Maximise Σ n_ik ln Tr(ρ_i E_k) over E_k ≥ 0 with Σ E_k = I, for counts of shape (batch, inputs, outcomes)."""
    design = packed(probes)
    counts = counts.mT
    batch, outcomes, _ = counts.shape
    size = probes.shape[-1]
    totals = counts.sum(axis=(1, 2))
    allowed = np.broadcast_to(tolerance or default_tolerance(totals), batch)
    least_barrier = _LAST_BARRIER * allowed / (outcomes * size)

    effects = np.tile(np.eye(size, dtype=complex) / outcomes, (batch, outcomes, 1, 1))
    duals = Cone.centred(effects, (_FIRST_BARRIER * totals / (outcomes * size))[:, None, None, None]).duals
    fall = np.full(batch, _FASTEST_FALL)
    gap = _gap(effects, design, counts)
    steps = 0
    while (active := np.flatnonzero(gap > allowed)).size and steps < _MOST_STEPS:
        cone = Cone(effects[active], duals[active])
        barrier = np.maximum(fall[active] * cone.gaps.mean(axis=1) / size, least_barrier[active])[:, None, None]
        step = _newton_step(cone, design, counts[active], barrier)
        dual_step = cone.dual_step(step, barrier[..., None])
        share = safe_share(cone.matrices, step).min(axis=1)
        dual_share = safe_share(cone.duals, dual_step).min(axis=1)
        effects[active] = _completed(cone.matrices + share[:, None, None, None] * step)
        duals[active] += dual_share[:, None, None, None] * dual_step
        fall[active] = np.maximum(_FASTEST_FALL, 1 - np.minimum(share, dual_share))
        gap[active] = _gap(effects[active], design, counts[active])
        steps += 1
    return Effects(effects, np.maximum(gap, ROUNDING * totals), allowed, steps)


def _newton_step(cone: Cone, design: Array, counts: Array, barrier: Array) -> Array:
    """Each effect has a Hessian of its own. One multiplier Λ, common to all, keeps their sum."""
    probabilities = packed(cone.matrices) @ design.T
    ratios = counts / probabilities
    pull = ratios @ design - barrier * cone.slope
    hessian = (design.T * (ratios / probabilities)[..., None, :]) @ design + cone.curvature
    inverse = np.linalg.inv(hessian)
    # The pulls share a large part, which would cost the small rest its digits.
    pull -= packed(hermitian_part((unpacked(pull) @ cone.matrices).sum(axis=1)))[:, None]
    free = inverse @ pull[..., None]
    multiplier = np.linalg.solve(inverse.sum(axis=1), free.sum(axis=1))
    return unpacked((free - inverse @ multiplier[:, None])[..., 0])


def _completed(effects: Array) -> Array:
    """Without what rounding has added to their sum."""
    values, vectors = np.linalg.eigh(effects.sum(axis=1))
    root = from_spectrum(values**-0.5, vectors)[:, None]
    return hermitian_part(root @ effects @ root)


def _gap(effects: Array, design: Array, counts: Array) -> Array:
    """d max_k λ_max(R_k - Λ), with R_k = Σ_i n_ik ρ_i / p_ik and Λ the Hermitian part of Σ R_k E_k."""
    pulls = unpacked(counts / (packed(effects) @ design.T) @ design)
    multiplier = hermitian_part((pulls @ effects).sum(axis=1, keepdims=True))
    return effects.shape[-1] * np.linalg.eigvalsh(pulls - multiplier).max(axis=(1, 2))
