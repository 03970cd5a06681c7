"""Training a Boltzmann machine on the outcomes of one measurement: bits in Z, or a four-outcome POVM."""

from contextlib import nullcontext
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.data.views import split
from ketfit.devices import jitted, using_jax
from ketfit.errors import DataError
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.exact import suits_numpy, train_exactly
from ketfit.estimators.iterative.options import tolerance_in_nats
from ketfit.estimators.neural.options import OutcomeMachine
from ketfit.limits import require_memory
from ketfit.measurement.inversion import Frame
from ketfit.measurement.product import Grid, Product
from ketfit.models.boltzmann import Boltzmann, cross_entropy
from ketfit.models.sampled import Distribution, PositiveState, POVMState
from ketfit.models.state import FactorState, MatrixState, State
from ketfit.quantum.metrics import hermitian_part
from ketfit.training.layout import Layout, named_arrays
from ketfit.training.lbfgs import Objective
from ketfit.training.objectives import own_objective
from ketfit.training.trainer import Progress, Training, train

_EXACT_OUTCOMES = 2**16
"""Exact training is the default up to here, 16 bits or 8 POVM qubits. It has no noise, but each step lists them all."""

LISTED_OUTCOMES = 2**20
"""A fitted model is listed up to here, and sampled beyond. It is the 4¹⁰ entries of a matrix of 10 qubits."""

_FEW_OUTCOMES = 256
"""Up to here a step is cheap, and the default machine of a POVM has at least as many parameters as outcomes."""

_FEW_OUTCOMES_RESTARTS = 4
"""More escape more local optima, at a linear cost. With more outcomes there is one start."""

# The gain that ends a training, in nats for each parameter. Shot noise alone is worth half a nat for each.
_FEW_OUTCOMES_GAIN = 0.002
_MANY_OUTCOMES_GAIN = 0.05  # with more outcomes than parameters, the last nats only fit the shot noise
_CD_GAIN = 0.02  # coarse too, since the loss jitters

_MOST_POVM_HIDDEN = 40
"""The default machine of a POVM grows with the outcomes up to this size, where it gives up detail for time."""

# The memory to ask for: for each hidden unit, a field at every listed outcome, and the weights.
_NUMBER_BYTES = 64  # a double, with room for seven temporaries
_WEIGHTS_PER_QUBIT = 16  # up to four, each with its gradient and Adam's two moments

_SCORED_SHOTS = 4096
"""The most strings that the pseudo-likelihood is taken on. More steady the stopping rule, and slow every window."""

# The share of the shots that is held out for it. More is a better judge, and leaves fewer to learn from.
_LEAST_HELD_SHARE = 0.01
_MOST_HELD_SHARE = 0.1
_FEW_ROWS = 200  # too few distinct strings to overfit, so that none are held out

# Contrastive divergence.
_CD_BATCH = 256  # more shots give a less noisy gradient, at a linear cost
_CD_SWEEPS = 10  # more take the chains farther from the data, and so bias the gradient less, at a linear cost
_CD_RATE = 0.02  # Adam's first rate: higher travels faster, and jitters more
_CD_WINDOW = 100  # steps whose points are averaged for one look at the loss
_CD_PATIENCE = 4  # windows without a gain that make a plateau: several, so that one unlucky window does not


def train_machine(shots: Counts, method: OutcomeMachine, seed: int, progress: Progress | None) -> Solution:
    """`shots` has one setting, with the same number of outcomes on every qubit."""
    seen = Shots.of(shots)
    product = seen.product
    qubits = len(product.shape)
    options = product.shape[0]
    outcomes = prod(product.shape)
    hidden = method.hidden or _usual_hidden(qubits, options, outcomes)
    how = method.training or ("exact" if outcomes <= _EXACT_OUTCOMES else "cd")
    if how == "exact" and outcomes > LISTED_OUTCOMES:
        raise DataError(f"exact training lists at most {LISTED_OUTCOMES:,} outcomes; use the training cd")
    unused_options = ("sweeps", "batch", "checkpoint") if how == "exact" else ("restarts",)
    for option in unused_options:
        if getattr(method, option) is not None:
            raise DataError(f"{option} has no effect with training={how}, which these data or your options chose")
    numbers = hidden * (min(outcomes, LISTED_OUTCOMES) + _WEIGHTS_PER_QUBIT * qubits)
    require_memory(_NUMBER_BYTES * numbers, f"{hidden:,} hidden units")

    marginals = seen.marginals()
    draw = partial(Boltzmann.random, marginals, hidden, np.random.default_rng(seed))
    sizes: dict[str, int | str] = {"hidden": hidden, "training": how}
    is_on_host = how == "exact" and suits_numpy(outcomes * hidden)
    with nullcontext() if is_on_host else using_jax(bits=64):
        if how == "exact":
            few = outcomes <= _FEW_OUTCOMES
            usual_restarts = _FEW_OUTCOMES_RESTARTS if few else 1
            restarts = method.restarts or usual_restarts
            sizes["restarts"] = restarts
            frequencies = seen.histogram(list(range(qubits))).ravel() / seen.total
            objective = partial(_on_host if is_on_host else _in_jax, frequencies)
            gain = _FEW_OUTCOMES_GAIN if few else _MANY_OUTCOMES_GAIN
            starts = [draw() for _ in range(restarts)]
            training, layout, tolerance = train_exactly(shots, method, starts, objective, outcomes, progress, gain)
            machine = layout.unflatten(training.point)
        else:
            start = draw()
            means = marginals @ start.codes
            training, layout, tolerance = _contrast(shots, seen, method, start, means, seed, progress)
            machine = layout.unflatten(training.point).uncentred(means)
        weights = named_arrays(machine)
        if outcomes <= LISTED_OUTCOMES:
            state = outcome_state(product, machine.log_probabilities() if is_on_host else _listed_in_jax(machine))
        else:
            from ketfit.models.annealing import AnnealedMachine

            state = outcome_state(product, AnnealedMachine(weights))
    return Solution(
        state,
        training.converged,
        training.steps,
        tolerance=tolerance,
        history=training.history,
        weights=weights,
        sizes=sizes,
        determined=True,
    )


def _on_host(frequencies: Array, layout: Layout) -> Objective:
    return own_objective(lambda machine: machine.cross_entropy_gradient(frequencies), layout)


def _in_jax(frequencies: Array, layout: Layout) -> Objective:
    from ketfit.training.gradients import loss_objective

    return loss_objective(cross_entropy, layout, (frequencies,))


def _listed_in_jax(machine: Boltzmann) -> Array:
    return np.array(jitted(Boltzmann.log_probabilities, static=())(machine))


def _usual_hidden(qubits: int, options: int, outcomes: int) -> int:
    """The default number of hidden units, for `options` outcomes on each qubit."""
    if options == 2:
        return qubits
    least = 2 * qubits + 2
    # A unit has 3 free weights for each qubit, so these give about 1.5 parameters for each outcome.
    for_any_distribution = outcomes // (2 * qubits)
    return max(least, min(for_any_distribution, _MOST_POVM_HIDDEN))


def outcome_state(product: Product, model: Distribution | Array) -> State:
    """The state behind a distribution over the outcomes of `product`, or behind the list of all its logarithms."""
    positive = product.shape[0] == 2
    if not isinstance(model, np.ndarray):
        effects = np.array([qubit.effects for qubit in product.qubits])
        state_class = PositiveState if positive else POVMState
        return state_class(product.dims, model, effects)
    if positive:
        return FactorState(product.dims, np.exp(model / 2))
    dual = Frame(Grid(product.qubits), None).dual
    matrix = dual.adjoint(np.exp(model))
    return MatrixState(product.dims, hermitian_part(matrix))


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
    from ketfit.models.boltzmann_sampling import ContrastiveDivergence, pseudo_loss
    from ketfit.training.noisy import NoisySteps, random_keys

    shape = seen.product.shape
    table = seen.table.astype(np.uint8)
    shares = seen.counts / seen.total
    if prod(shape) <= _EXACT_OUTCOMES:
        places = np.ravel_multi_index(tuple(table.T), shape)

        def score(machine: Boltzmann) -> Any:
            return -shares @ _listed_in_jax(machine)[places]

    else:
        rng = np.random.default_rng(seed)
        held = shares
        if shots.shot_noise and len(table) > _FEW_ROWS:
            held_share = max(_LEAST_HELD_SHARE, min(_MOST_HELD_SHARE, _SCORED_SHOTS / shots.total))
            kept_shots, held_shots = split(shots, held_share, rng)
            occurred = shots.counts > 0
            shares = kept_shots.counts[occurred] / kept_shots.total
            held = held_shots.counts[occurred] / held_shots.total
        scored = rng.permutation(np.flatnonzero(held))[:_SCORED_SHOTS]
        score = partial(pseudo_loss, outcomes=table[scored], shares=held[scored] / held[scored].sum())
    loss = ContrastiveDivergence(method.batch or _CD_BATCH, method.sweeps or _CD_SWEEPS)
    arguments = (table, shares.cumsum().astype(np.float32), means.astype(np.float32))
    stepper = NoisySteps(
        loss,
        arguments,
        lambda centred: score(centred.uncentred(means)),
        start,
        rate=_CD_RATE,
        window=min(_CD_WINDOW, method.max_iterations),
        feed=partial(random_keys, seed),
    )
    freedom = min(prod(shape), stepper.points.size)
    tolerance = tolerance_in_nats(shots, method, _CD_GAIN * freedom)
    training = train(
        stepper,
        tolerance=tolerance / shots.total,
        patience=_CD_PATIENCE,
        max_steps=method.max_iterations,
        progress=progress,
        checkpoint=method.checkpoint_for(shots, seed),
    )
    return training, stepper.layout, tolerance
