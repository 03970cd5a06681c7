"""Learning a unitary from ket pairs: directly, or by training a parametrisation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.pairs import KetPairs
from ketfit.devices import using_jax
from ketfit.errors import DataError, expected
from ketfit.estimators.gates.parametrisations import Alternating, Parametrisation
from ketfit.estimators.gates.procrustes import refined, solve_directly
from ketfit.quantum.channels import is_unitary, without_phase
from ketfit.training.trainer import ExactSteps, Progress, train

COSTS = ("fidelity", "real")

_TOLERANCE = 1e-13
"""The least gain that counts. The loss is 1 minus a mean near 1, so this is some hundred rounding errors."""

# Noisy pairs leave a loss above zero, and a gain must then be this share of it too. Less costs more steps.
_DIRECT_RELATIVE = 1e-7  # in one step, which is only an SVD
_TRAINED_RELATIVE = 1e-5  # in _PATIENCE windows

_WINDOW = 5
"""Steps between two looks at the loss. Fewer give a finer history, at the cost of more unitaries to show."""

_PATIENCE = 10
"""Windows without a gain that end the training. More cross longer plateaus, and delay every finish."""

_UNITARY_TOLERANCE = 1e-4
"""On the entries of U†U - I. It is to catch a wrong formula, and so passes one that works in single precision."""

Watch = Callable[[int, float, Array], None]
"""Shown the step, the loss and the unitary as training goes."""


@dataclass(frozen=True, eq=False)
class Learned:
    unitary: Array
    converged: bool
    parameters: dict[str, Array] = field(default_factory=dict)
    point: Array | None = None


def learn_directly(pairs: KetPairs, max_iterations: int, watch: Watch | None) -> Learned:
    unitary = solve_directly(pairs)
    loss = np.inf
    for step in range(max_iterations + 1):
        previous = loss
        loss = 1 - pairs.fidelity(unitary)
        if watch:
            watch(step, loss, unitary)
        converged = previous - loss < _TOLERANCE + _DIRECT_RELATIVE * loss
        if converged:
            break
        unitary = refined(pairs, unitary)
    return Learned(without_phase(unitary), converged)


@dataclass(frozen=True)
class _Loss:
    """1 - mean |⟨out|U|in⟩|², or 1 - mean |Re⟨out|U|in⟩| for the cost "real"."""

    family: Parametrisation
    cost: str

    def __call__(self, parameters: Any, inputs: Any, outputs: Any) -> Any:
        overlaps = KetPairs(inputs, outputs).overlaps(self.family.unitary(parameters))
        if self.cost == "real":
            return 1 - abs(overlaps.real).mean()
        return 1 - (overlaps.real**2 + overlaps.imag**2).mean()


def learn_by_gradient(
    pairs: KetPairs,
    family: Parametrisation,
    cost: str,
    starts: int | Array,
    max_iterations: int,
    seed: int,
    watch: Watch | None,
    progress: Progress | None,
) -> Learned:
    """`starts` is a number of random restarts, or the point at which an earlier run ended."""
    from ketfit.training.gradients import loss_objective
    from ketfit.training.layout import Layout, named_arrays

    size = pairs.inputs.shape[1]
    rng = np.random.default_rng(seed)
    with using_jax(bits=64):
        if isinstance(starts, int):
            trees = [family.start(size, rng) for _ in range(starts)]
            layout = Layout.of(trees[0])
            points = np.unique([layout.flatten(tree) for tree in trees], axis=0)  # a fixed start is trained once
        else:
            layout = Layout.of(family.start(size, rng))
            points = starts[None]

        def unitary_at(point: Array) -> Array:
            return np.array(family.unitary(layout.unflatten(point)), complex)

        def watch_point(step: int, loss: float, point: Array) -> None:
            if watch:
                watch(step, loss, unitary_at(point))

        first = unitary_at(points[0])
        if first.shape != (size, size):
            raise expected(
                f"the parametrisation to give a matrix of shape ({size}, {size}), as the kets need", first.shape
            )
        if not is_unitary(first, _UNITARY_TOLERANCE):
            raise DataError("expected the parametrisation to give a unitary, and its matrix is not one")
        objective = loss_objective(_Loss(family, cost), layout, (pairs.inputs, pairs.outputs))
        stepper = ExactSteps(objective, points, _WINDOW)
        training = train(
            stepper,
            tolerance=_TOLERANCE,
            relative=_TRAINED_RELATIVE,
            patience=_PATIENCE,
            max_steps=max_iterations,
            progress=progress,
            watch=watch_point,
        )
        tree = layout.unflatten(training.point)
        parameters = family.times(tree) if isinstance(family, Alternating) else named_arrays(tree)
        return Learned(unitary_at(training.point), training.converged, parameters, training.point)
