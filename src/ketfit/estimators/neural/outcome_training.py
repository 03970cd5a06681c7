"""Training a Boltzmann machine on the outcomes of one measurement: bits in Z, or a four-outcome POVM."""

from functools import partial
from math import prod
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.data.views import split
from ketfit.devices import using_jax
from ketfit.errors import DataError
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.exact import tolerance_in_nats, train_exactly
from ketfit.estimators.neural.options import OutcomeMachine
from ketfit.limits import require_memory
from ketfit.measurement.inversion import Frame
from ketfit.measurement.product import Grid, Product
from ketfit.models.annealing import AnnealedMachine
from ketfit.models.boltzmann import Boltzmann, ContrastiveDivergence, cross_entropy, pseudo_loss
from ketfit.models.sampled import Distribution, PositiveState, POVMState
from ketfit.models.state import FactorState, MatrixState, State
from ketfit.quantum.metrics import hermitian_part
from ketfit.training.gradients import Layout, loss_objective, named_arrays
from ketfit.training.trainer import Progress, Training, train

_EXACT_OUTCOMES = 2**16
LISTED_OUTCOMES = 2**20
_SCORED_SHOTS = 4096
_FEW_ROWS = 200  # too few distinct strings to overfit

_log_probabilities = jax.jit(Boltzmann.log_probabilities)


def train_machine(shots: Counts, method: OutcomeMachine, seed: int, progress: Progress | None) -> Solution:
    """`shots` has one setting, with the same number of outcomes on every qubit."""
    seen = Shots.of(shots)
    product = seen.product
    qubits = len(product.shape)
    options = product.shape[0]
    outcomes = prod(product.shape)
    hidden = method.hidden or (qubits if options == 2 else max(2 * qubits + 2, min(outcomes // (2 * qubits), 40)))
    how = method.training or ("exact" if outcomes <= _EXACT_OUTCOMES else "cd")
    if how == "exact" and outcomes > LISTED_OUTCOMES:
        raise DataError(f"exact training lists at most {LISTED_OUTCOMES:,} outcomes; use the training cd")
    for option in ("sweeps", "batch", "checkpoint") if how == "exact" else ("restarts",):
        if getattr(method, option) is not None:
            raise DataError(f"{option} has no effect with training={how}, which these data or your options chose")
    require_memory(64 * hidden * (min(outcomes, LISTED_OUTCOMES) + 16 * qubits), f"{hidden:,} hidden units")

    marginals = seen.marginals()
    draw = partial(Boltzmann.random, marginals, hidden, np.random.default_rng(seed))
    sizes: dict[str, int | str] = {"hidden": hidden, "training": how}
    with using_jax(bits=64):
        if how == "exact":
            sizes["restarts"] = restarts = method.restarts or (4 if outcomes <= 256 else 1)
            frequencies = seen.histogram(list(range(qubits))).ravel() / seen.total
            objective = partial(loss_objective, cross_entropy, arguments=(frequencies,))
            # With more outcomes than parameters, the last nats only fit the shot noise.
            gain = 0.002 if outcomes <= 256 else 0.05
            starts = [draw() for _ in range(restarts)]
            training, layout, tolerance = train_exactly(shots, method, starts, objective, outcomes, progress, gain)
            machine = layout.unflatten(training.point)
        else:
            start = draw()
            means = marginals @ start.codes
            training, layout, tolerance = _contrast(shots, seen, method, start, means, seed, progress)
            machine = layout.unflatten(training.point).uncentred(means)
        logs = np.array(_log_probabilities(machine)) if outcomes <= LISTED_OUTCOMES else None
    weights = named_arrays(machine)
    state = outcome_state(product, AnnealedMachine(weights) if logs is None else logs)
    return Solution(
        state, training.converged, training.steps, None, tolerance, training.history, weights, sizes, determined=True
    )


def outcome_state(product: Product, model: Distribution | Array) -> State:
    """The state behind a distribution over the outcomes of `product`, or behind the list of all its logarithms."""
    positive = product.shape[0] == 2
    if not isinstance(model, np.ndarray):
        effects = np.array([qubit.effects for qubit in product.qubits])
        return (PositiveState if positive else POVMState)(product.dims, model, effects)
    if positive:
        return FactorState(product.dims, np.exp(model / 2))
    return MatrixState(product.dims, hermitian_part(Frame(Grid(product.qubits), None).dual.adjoint(np.exp(model))))


def _contrast(
    shots: Counts,
    seen: Shots,
    method: OutcomeMachine,
    start: Boltzmann,
    means: Array,
    seed: int,
    progress: Progress | None,
) -> tuple[Training, Layout, float]:
    """The trainer watches the exact loss where outcomes can be listed, and else the held-out pseudo-likelihood."""
    from ketfit.training.noisy import NoisySteps, random_keys

    shape = seen.product.shape
    table = seen.table.astype(np.uint8)
    shares = seen.counts / seen.total
    if prod(shape) <= _EXACT_OUTCOMES:
        places = np.ravel_multi_index(tuple(table.T), shape)

        def score(machine: Boltzmann) -> Any:
            return -shares @ np.asarray(_log_probabilities(machine))[places]

    else:
        rng = np.random.default_rng(seed)
        held = shares
        if shots.shot_noise and len(table) > _FEW_ROWS:
            parts = split(shots, max(0.01, min(0.1, _SCORED_SHOTS / shots.total)), rng)
            shares, held = (part.counts[shots.counts > 0] / part.total for part in parts)
        scored = rng.permutation(np.flatnonzero(held))[:_SCORED_SHOTS]
        score = partial(pseudo_loss, outcomes=table[scored], shares=held[scored] / held[scored].sum())
    loss = ContrastiveDivergence(method.batch or 256, method.sweeps or 10)
    arguments = (table, shares.cumsum().astype(np.float32), means.astype(np.float32))
    stepper = NoisySteps(
        loss,
        lambda centred: score(centred.uncentred(means)),
        start,
        arguments,
        rate=0.02,
        window=min(100, method.max_iterations),
        feed=partial(random_keys, seed),
    )
    tolerance = tolerance_in_nats(shots, method, 0.02 * min(prod(shape), stepper.points.size))
    training = train(
        stepper,
        tolerance=tolerance / shots.total,
        patience=4,
        max_steps=method.max_iterations,
        progress=progress,
        checkpoint=method.checkpoint_for(shots, seed),
    )
    return training, stepper.layout, tolerance
