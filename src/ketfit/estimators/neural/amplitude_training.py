"""Training a model of amplitudes, ρ ∝ ΨΨ†, on the likelihood of any data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ketfit.data.counts import Counts
from ketfit.devices import using_jax
from ketfit.errors import DataError
from ketfit.estimators.base import Solution, factor_cost
from ketfit.estimators.iterative.exact import suits_numpy, train_exactly
from ketfit.estimators.iterative.options import PURE_NOTE, Trained
from ketfit.limits import require_memory
from ketfit.measurement.product import Product
from ketfit.models.purified import Purification
from ketfit.models.state import FactorState
from ketfit.quantum.space import spin_count
from ketfit.training.layout import Layout, Tree, named_arrays
from ketfit.training.objectives import Pass, chained_objective, own_pass
from ketfit.training.trainer import Progress

_COUPLED_SPINS = 14
"""The coupled form is the default up to this many spins and ancillas. It fits better, but its hidden units must be
evaluated for every state of the ancillas too."""

_HIDDEN_PER_SPIN = 2
"""By default, with one more for each ancilla. More hold more states, and make each step dearer."""

# More restarts escape more local optima, at a linear cost, so small systems get more.
_RESTARTS = 4
_SMALL_RESTARTS = 8
_SMALL_DIMENSION = 16

# The memory to ask for in each restart: 16 numbers each, for the values and what their gradients need.
_FIELD_BYTES = 128  # by real field of a hidden unit
_AMPLITUDE_BYTES = 256  # by complex amplitude


def train_purification(
    data: Counts,
    method: Trained,
    hidden: int | None,
    ancillas: int,
    coupled: bool | None,
    seed: int,
    progress: Progress | None,
) -> Solution:
    spins = spin_count(data.factors)
    if hidden is None:
        hidden = _HIDDEN_PER_SPIN * spins + ancillas
    if coupled is None:
        coupled = ancillas > 0 and spins + ancillas <= _COUPLED_SPINS
    amplitudes = 2 ** (spins + ancillas)
    fields = hidden * (amplitudes if coupled else 2**spins)
    size = _FIELD_BYTES * fields + _AMPLITUDE_BYTES * amplitudes
    require_memory(size * (method.restarts or _RESTARTS), f"{method.name} with {hidden:,} hidden units")
    build = partial(Purification.random, data.factors, hidden, ancillas, coupled)
    if suits_numpy(fields):
        solution = _trained(
            data, method, build, partial(own_pass, Purification.amplitudes_and_pullback), seed, progress
        )
    else:
        solution = train_amplitudes(data, method, build, seed, progress)
    if ancillas:
        form = "coupled" if coupled else "uncoupled"
        return replace(solution, sizes={"hidden": hidden, "ancillas": ancillas, "form": form, **solution.sizes})
    determined = True if _could_fix_a_ket(data) else None
    return replace(solution, sizes={"hidden": hidden, **solution.sizes}, determined=determined, notes=(PURE_NOTE,))


def train_amplitudes(
    data: Counts, method: Trained, build: Callable[[np.random.Generator], Tree], seed: int, progress: Progress | None
) -> Solution:
    """For any model that JAX can differentiate."""
    from ketfit.training.gradients import jax_pass

    with using_jax(bits=64):
        return _trained(data, method, build, partial(jax_pass, _amplitudes), seed, progress)


def _trained(
    data: Counts,
    method: Trained,
    build: Callable[[np.random.Generator], Tree],
    pass_for: Callable[[Layout], Pass],
    seed: int,
    progress: Progress | None,
) -> Solution:
    dimension = data.measurement.dimension
    rng = np.random.default_rng(seed)
    usual_restarts = _SMALL_RESTARTS if dimension <= _SMALL_DIMENSION else _RESTARTS
    restarts = method.restarts or usual_restarts
    starts = [build(rng) for _ in range(restarts)]
    if not callable(getattr(starts[0], "amplitudes", None)):
        raise DataError(f"expected a model with the method amplitudes(), got {type(starts[0]).__name__}")
    layout = Layout.of(starts[0])
    forward = pass_for(layout)
    shape = forward(layout.flatten(starts[0]))[0].shape
    rows, columns = shape
    if rows != dimension:
        raise DataError(f"expected amplitudes of shape ({dimension},) or ({dimension}, rank), got {shape}")
    objective = chained_objective(forward, factor_cost(data, columns))
    rank = min(rows, columns)
    freedom = rank * (2 * dimension - rank)  # the real parameters of a Hermitian matrix of that rank
    training, layout, tolerance = train_exactly(data, method, starts, lambda _: objective, freedom, progress)
    factor = np.array(forward(training.point)[0])
    return Solution(
        FactorState(data.factors, factor / np.linalg.norm(factor)),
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
    outcomes = prod(min(qubit.sizes) for qubit in measurement.qubits) if data.noise.fixes_totals else 1
    spanning = all(np.linalg.matrix_rank(qubit.born) == 4 for qubit in measurement.qubits)
    return spanning and data.settings * outcomes >= 4 * measurement.dimension
