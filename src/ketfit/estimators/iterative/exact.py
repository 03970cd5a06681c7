"""What the models that are trained on exact gradients share."""

from collections.abc import Callable

import numpy as np

from ketfit.data.counts import Counts
from ketfit.devices import runs_on_host
from ketfit.estimators.iterative.options import Trained, tolerance_in_nats
from ketfit.training.layout import Layout, Tree
from ketfit.training.lbfgs import Objective
from ketfit.training.trainer import ExactSteps, Progress, Training, train

# Training ends when _PATIENCE windows of _WINDOW steps gain too little. A longer wait crosses more plateaus.
_WINDOW = 25
_PATIENCE = 2

_MOST_NUMPY_FIELDS = 2**15

_GAIN = 0.002
"""In nats for each parameter: 0.4% of the half nat that shot noise is worth."""


def suits_numpy(fields: int) -> bool:
    """Whether a machine with so many fields of hidden units, over all its states, is trained before JAX would start."""
    return runs_on_host() and fields <= _MOST_NUMPY_FIELDS


def train_exactly(
    data: Counts,
    method: Trained,
    starts: list[Tree],
    objective_of: Callable[[Layout], Objective],
    freedom: int,
    progress: Progress | None,
    gain: float = _GAIN,
) -> tuple[Training, Layout, float]:
    """The best run from `starts`, and the tolerance used.

    The state has at most `freedom` free parameters. Shot noise alone is worth half a nat for each, so training
    ends when it wins less than `gain` nats for each.
    """
    layout = Layout.of(starts[0])
    points = np.array([layout.flatten(start) for start in starts])
    tolerance = tolerance_in_nats(data, method, gain * min(freedom, points.shape[1]))
    stepper = ExactSteps(objective_of(layout), points, min(_WINDOW, method.max_iterations))
    training = train(
        stepper,
        tolerance=tolerance / data.total,
        patience=_PATIENCE,
        max_steps=method.max_iterations,
        progress=progress,
    )
    return training, layout, tolerance
