"""Training the autoregressive network on the shots of a four-outcome POVM."""

from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.devices import runs_on_host
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.minibatches import ShotModel, Trainer
from ketfit.estimators.iterative.options import Resumable, tolerance_in_nats
from ketfit.estimators.neural.outcome_training import LISTED_OUTCOMES, outcome_state
from ketfit.limits import require_memory
from ketfit.measurement.product import Grid, Product
from ketfit.models.recurrent import HostRecurrent, Recurrent
from ketfit.models.sampled import Distribution
from ketfit.training.layout import named_arrays
from ketfit.training.trainer import Progress

_NUMPY_OUTCOMES = 4**5
"""The trainer takes so few rows all at once."""

_TRIAL_STEPS = 1000
"""For the shared weights at first. More give each qubit's own a better start, and are wasted where qubits differ."""

_CLEAR_GAIN = 0.003
"""In nats for each shot and qubit. If each qubit's own weights win by more, the shared ones are not trained further.
Less saves that training more often, and may pass over the simpler model."""

# Adam's settings. A high rate and a small batch travel fast; a low rate and a large batch jitter less.
_FIRST_RATE = 0.02  # from the random start
_LATER_RATE = 0.01  # from trained weights
_BATCH = 256
_PATIENCE = 4  # windows without a gain that make a plateau: several, so that one unlucky window does not
_REFINEMENTS = 2  # plateaus at which the rate falls

# The tolerance is the larger of these two. Smaller ones fit more closely, and take longer.
_NATS_PER_UNIT = 0.1  # small beside the half nat that shot noise gives each of a unit's many weights
_LEAST_GAIN = 2e-5  # in nats for each shot and qubit, so that the steps do not grow with the shots

# The memory to ask for, for each hidden unit.
_QUBIT_BYTES = 2**15  # by qubit: 128 for each shot of a batch, which its gradient needs
_GATE_BYTES = 128  # by other unit: two weights, with their gradients, moments and copies
_DRAW_BYTES = 2**19  # 64 for each of the 8,192 strings that are sampled at once


class _Run(NamedTuple):
    network: Recurrent
    loss: float
    converged: bool


def train_recurrent(shots: Counts, method: Resumable, hidden: int, seed: int, progress: Progress | None) -> Solution:
    """First with weights that all qubits share, then with each qubit's own, if the held-out shots favour that."""
    product = shots.measurement
    assert isinstance(product, Product)
    qubits = len(shots.factors)
    unit_bytes = _QUBIT_BYTES * qubits + _GATE_BYTES * hidden + _DRAW_BYTES
    require_memory(hidden * unit_bytes, f"{hidden:,} hidden units")
    trainer = Trainer(shots, method, seed, progress)
    start = Recurrent.random(trainer.kept.marginals(), hidden, np.random.default_rng(seed))
    usual = max(_NATS_PER_UNIT * hidden, _LEAST_GAIN * qubits * shots.total)
    tolerance = tolerance_in_nats(shots, method, usual)
    is_small = prod(product.shape) <= _NUMPY_OUTCOMES and runs_on_host()
    model = HostRecurrent() if is_small else _in_jax()

    def run(network: Recurrent, rate: float, most_steps: int | None = None) -> _Run:
        found, training = trainer.run(
            model,
            network,
            judge=trainer.held,
            rate=rate,
            batch=_BATCH,
            tolerance=tolerance / shots.total,
            patience=_PATIENCE,
            refinements=_REFINEMENTS,
            most_steps=most_steps,
        )
        return _Run(found, training.loss, training.converged)

    # Where the qubits differ, shared weights improve only slowly, so a short trial comes first.
    shared = run(start, _FIRST_RATE, _TRIAL_STEPS)
    own = run(shared.network.unshared(), _LATER_RATE)
    if own.loss > shared.loss - _CLEAR_GAIN * qubits:
        shared = run(shared.network, _LATER_RATE)
    best = own if own.loss < shared.loss - trainer.margin else shared
    weights = named_arrays(best.network)
    if prod(product.shape) <= LISTED_OUTCOMES:
        grid = Grid(product.qubits)
        every_outcome = grid.index(np.arange(grid.rows))
        listed = partial(model.log_probabilities, best.network) if is_small else _distribution(weights).log_probability
        state = outcome_state(product, listed(every_outcome))
    else:
        state = outcome_state(product, _distribution(weights))
    return Solution(
        state,
        best.converged,
        trainer.steps,
        tolerance=tolerance,
        history=trainer.history,
        weights=weights,
        sizes={"hidden": hidden, "weights": "shared" if best is shared else "per qubit"},
        determined=True,
        held_out=trainer.held_out.counts,
    )


def _in_jax() -> ShotModel:
    from ketfit.estimators.iterative.in_jax import JaxModel
    from ketfit.models.recurrent_in_jax import log_probabilities

    return JaxModel(log_probabilities)


def _distribution(weights: dict[str, Array]) -> Distribution:
    from ketfit.models.recurrent_in_jax import RecurrentDistribution

    return RecurrentDistribution(weights)
