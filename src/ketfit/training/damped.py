"""Levenberg-Marquardt: Newton steps, shortened until they gain about what they promise."""

from collections.abc import Callable
from typing import NamedTuple

FIRST_DAMPING = 1e-4  # of the curvature's own scale
_LEAST_DAMPING = 1e-13  # keeps directions with no curvature from being divided by rounding
_MOST_DAMPING = 1e8  # a step so short is lost in rounding
_HARDER = 8  # times more damping after a step that failed,
_SOFTER = 10  # and times less after one that kept
_WELL_KEPT = 0.5  # this share of its promise
_POORLY_KEPT = 0.1

type Stepper[P] = Callable[[float], tuple[P, float]]
"""From a damping to the point that the step reaches, and the fall in cost that the quadratic model promises."""


class Descent[P](NamedTuple):
    point: P
    cost: float
    steps: int
    converged: bool
    damping: float


def descend[P](
    start: P,
    cost_of: Callable[[P], float],
    stepper_at: Callable[[P], Stepper[P]],
    tolerance: float,
    max_steps: int,
    damping: float = FIRST_DAMPING,
) -> Descent[P]:
    """It has converged once a step promises less than `tolerance`, unless only damping made it so short."""
    point = start
    cost = cost_of(point)
    for steps in range(max_steps):
        stepper = stepper_at(point)
        was_shortened = False
        while True:
            trial, promised = stepper(damping)
            if promised < tolerance and not was_shortened and damping > _LEAST_DAMPING:
                damping = max(_LEAST_DAMPING, damping / _SOFTER**3)
                continue
            trial_cost = cost_of(trial)
            if promised < tolerance:
                return (
                    Descent(trial, trial_cost, steps, True, damping)
                    if trial_cost < cost
                    else Descent(point, cost, steps, True, damping)
                )
            if trial_cost < cost:
                break
            damping *= _HARDER
            was_shortened = True
            if damping > _MOST_DAMPING:
                return Descent(point, cost, steps, False, damping)
        kept = (cost - trial_cost) / promised
        damping *= 1 / _SOFTER if kept > _WELL_KEPT else _HARDER if kept < _POORLY_KEPT else 1
        damping = max(damping, _LEAST_DAMPING)
        point = trial
        cost = trial_cost
    return Descent(point, cost, max_steps, False, damping)
