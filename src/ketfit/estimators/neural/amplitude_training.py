"""Training a model of amplitudes, ρ ∝ ΨΨ†, on the likelihood of any data."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ketfit.data.counts import Counts
from ketfit.devices import using_jax
from ketfit.errors import DataError
from ketfit.estimators.base import Solution, factor_cost
from ketfit.estimators.iterative.exact import train_exactly
from ketfit.estimators.iterative.options import PURE_NOTE, Trained
from ketfit.limits import require_memory
from ketfit.measurement.product import Product
from ketfit.models.purified import Purification, spin_count
from ketfit.models.state import FactorState
from ketfit.training.gradients import Layout, Tree, chained_objective, evaluate, named_arrays
from ketfit.training.trainer import Progress

_MOST_ANCILLAS = 6
_COUPLED_SPINS = 14
_MOST_SPINS = 22


def train_purification(
    data: Counts,
    method: Trained,
    hidden: int | None,
    ancillas: int | None,
    coupled: bool | None,
    seed: int,
    progress: Progress | None,
) -> Solution:
    spins = spin_count(data.dims)
    ancillas = min(spins, _MOST_ANCILLAS) if ancillas is None else ancillas
    hidden = hidden or 2 * spins + ancillas
    coupled = 0 < ancillas <= _COUPLED_SPINS - spins if coupled is None else coupled
    if spins + ancillas > _MOST_SPINS:
        raise DataError(
            f"{method.name} lists every state of its {spins + ancillas} spins, and takes at most {_MOST_SPINS}. "
            "The methods mps and purified-mps take any number of qubits"
        )
    size = 2**spins * (128 * hidden * 2 ** (ancillas * coupled) + 256 * 2**ancillas)
    require_memory(size * (method.restarts or 4), f"{method.name} with {hidden:,} hidden units")
    solution = train_amplitudes(
        data, method, lambda rng: Purification.random(data.dims, hidden, ancillas, coupled, rng), seed, progress
    )
    if ancillas:
        form = "coupled" if coupled else "uncoupled"
        return replace(solution, sizes={"hidden": hidden, "ancillas": ancillas, "form": form, **solution.sizes})
    determined = True if _could_fix_a_ket(data) else None
    return replace(solution, sizes={"hidden": hidden, **solution.sizes}, determined=determined, notes=(PURE_NOTE,))


def train_amplitudes(
    data: Counts, method: Trained, build: Callable[[np.random.Generator], Tree], seed: int, progress: Progress | None
) -> Solution:
    dimension = data.measurement.dimension
    rng = np.random.default_rng(seed)
    restarts = method.restarts or (8 if dimension <= 16 else 4)
    with using_jax(bits=64):
        starts = [build(rng) for _ in range(restarts)]
        if not callable(getattr(starts[0], "amplitudes", None)):
            raise DataError(f"expected a model with the method amplitudes(), got {type(starts[0]).__name__}")
        layout = Layout.of(starts[0])
        shape = evaluate(_amplitudes, layout, layout.flatten(starts[0])).shape
        if shape[0] != dimension:
            raise DataError(f"expected amplitudes of shape ({dimension},) or ({dimension}, rank), got {shape}")
        cost = factor_cost(data, shape[1])
        rank = min(shape)
        training, layout, tolerance = train_exactly(
            data,
            method,
            starts,
            lambda layout: chained_objective(_amplitudes, layout, cost),
            rank * (2 * dimension - rank),
            progress,
        )
        factor = evaluate(_amplitudes, layout, training.point)
    return Solution(
        FactorState(data.dims, factor / np.linalg.norm(factor)),
        training.converged,
        training.steps,
        tolerance=tolerance,
        history=training.history,
        weights=named_arrays(layout.unflatten(training.point)),
        sizes={"restarts": restarts},
    )


def _amplitudes(model: Any) -> Any:
    amplitudes = model.amplitudes()
    return amplitudes.reshape(len(amplitudes), -1)


def _could_fix_a_ket(data: Counts) -> bool:
    """About 4d generic probabilities determine a ket, provided that no qubit lacks a direction."""
    measurement = data.measurement
    if not isinstance(measurement, Product):
        return measurement.rows >= 4 * measurement.dimension
    outcomes = 1 if data.exposure is not None else prod(min(qubit.sizes) for qubit in measurement.qubits)
    spanning = all(np.linalg.matrix_rank(qubit.born) == 4 for qubit in measurement.qubits)
    return spanning and data.settings * outcomes >= 4 * measurement.dimension
