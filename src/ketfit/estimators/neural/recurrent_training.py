"""Training the autoregressive network on the shots of a four-outcome POVM."""

from math import prod

import numpy as np

from ketfit.data.counts import Counts
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.exact import tolerance_in_nats
from ketfit.estimators.iterative.minibatches import Trainer
from ketfit.estimators.iterative.options import Resumable
from ketfit.estimators.neural.outcome_training import LISTED_OUTCOMES, outcome_state
from ketfit.limits import require_memory
from ketfit.measurement.product import Grid, Product
from ketfit.models.recurrent import Recurrent, RecurrentDistribution
from ketfit.training.gradients import named_arrays
from ketfit.training.trainer import Progress

_TRIAL_STEPS = 1000
_CLEAR_GAIN = 0.003  # nats for each shot and qubit


def train_recurrent(shots: Counts, method: Resumable, hidden: int, seed: int, progress: Progress | None) -> Solution:
    """First with weights that all qubits share, then with each qubit's own, if the held-out shots favour that."""
    product = shots.measurement
    assert isinstance(product, Product)
    require_memory(hidden * (2**15 * len(shots.dims) + 128 * hidden + 2**19), f"{hidden:,} hidden units")
    trainer = Trainer(shots, method, seed, progress)
    start = Recurrent.random(trainer.kept.marginals(), hidden, np.random.default_rng(seed))
    tolerance = tolerance_in_nats(shots, method, max(0.1 * hidden, 2e-5 * len(shots.dims) * shots.total))
    schedule = {"batch": 256, "patience": 4, "refinements": 2}

    def run(network: Recurrent, rate: float, most_steps: int | None = None) -> tuple[Recurrent, float, bool]:
        model = Recurrent.log_probabilities
        gain = tolerance / shots.total
        found, training = trainer.run(
            model, network, (), judge=trainer.held, rate=rate, tolerance=gain, most_steps=most_steps, **schedule
        )
        return found, training.loss, training.converged

    # Where the qubits differ, shared weights improve only slowly, so a short trial comes first.
    shared = run(start, 0.02, _TRIAL_STEPS)
    own = run(shared[0].unshared(), 0.01)
    if own[1] > shared[1] - _CLEAR_GAIN * len(shots.dims):
        shared = run(shared[0], 0.01)
    network, _, converged = own if own[1] < shared[1] - trainer.margin else shared
    model = RecurrentDistribution(named_arrays(network))
    listed = prod(product.shape) <= LISTED_OUTCOMES
    logs = model.log_probability((grid := Grid(product.qubits)).index(np.arange(grid.rows))) if listed else None
    return Solution(
        outcome_state(product, model if logs is None else logs),
        converged,
        trainer.steps,
        tolerance=tolerance,
        history=trainer.history,
        weights=model.weights,
        sizes={"hidden": hidden, "weights": "shared" if network is shared[0] else "per qubit"},
        determined=True,
        held_out=trainer.held_out.counts,
    )
