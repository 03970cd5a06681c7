"""The gauge in which a fitted set is nearest to the ideal one.

The gates come first: no change of gauge could bring them nearer. What leaves the ideal gates as they are, such as the
length of every Bloch vector, is then fixed by the state, so the measurement takes what the two share.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.estimators.gate_sets.positivity import least_eigenvalue
from ketfit.quantum.gate_set import GateSet, gauge_generators
from ketfit.quantum.transfer import operator_basis, to_vector

_EFFECT_WEIGHT = 1e-3  # beside the state's: enough to fix what only the effects see
_NO_EFFECT = 1e-9  # of a squared slope
_MOST_STEPS = 30  # a few do
_SETTLED = 1e-11
_LONGEST_STEP = 0.3  # so that a set far from the ideal is not thrown further
_HALVINGS = 20  # of the way to the edge of positivity


class Freedom(NamedTuple):
    """Gauge `generators`, (n, D, D), and the `conditions` that fix them: conditions @ (parameters - ideal's) = 0."""

    generators: Array
    conditions: Array


@dataclass(frozen=True, eq=False)
class Gauge:
    ideal: GateSet

    def fixed(self, model: GateSet) -> GateSet:
        return model.in_gauge(self._change(model, self.whole))

    def fixed_while_positive(self, model: GateSet) -> GateSet:
        """A unitary change keeps a set positive. Any other goes only as far as it does."""
        model = model.in_gauge(self._change(model, _together(self._split(_unitary_generators(model.dimension)))))
        identity = np.eye(len(model.state))
        for freedom in self._of_gates_and_ends:
            way = self._change(model, freedom) - identity
            share = 0.0
            for halvings in range(_HALVINGS):
                further = share + 0.5**halvings
                if further <= 1 and least_eigenvalue(model.in_gauge(identity + further * way)) >= 0:
                    share = further
            model = model.in_gauge(identity + share * way)
        return model

    @cached_property
    def whole(self) -> Freedom:
        return _together(self._of_gates_and_ends)

    @cached_property
    def _of_gates_and_ends(self) -> tuple[Freedom, Freedom]:
        return self._split(gauge_generators(len(self.ideal.state)))

    def _split(self, generators: Array) -> tuple[Freedom, Freedom]:
        state, gates, effects = self.ideal.places
        weights = np.zeros((2, len(self.ideal.parameters)))
        weights[0, gates] = weights[1, state] = 1
        weights[1, effects] = _EFFECT_WEIGHT
        found = []
        for own in weights:
            slopes = self.ideal.gauge_slopes(generators)
            values, vectors = np.linalg.eigh(slopes * own @ slopes.T)
            acts = np.greater(values, _NO_EFFECT)
            conditions = (vectors[:, acts] / values[acts]).T @ slopes * own
            found.append(Freedom(np.tensordot(vectors[:, acts].T, generators, 1), conditions))
            generators = np.tensordot(vectors[:, ~acts].T, generators, 1)
        return found[0], found[1]

    def _change(self, model: GateSet, freedom: Freedom) -> Array:
        """By Newton's method."""
        from scipy.linalg import expm

        change = np.eye(len(model.state))
        for _ in range(_MOST_STEPS if len(freedom.generators) else 0):
            here = model.in_gauge(change)
            unmet = freedom.conditions @ (here.parameters - self.ideal.parameters)
            if np.abs(unmet).max() < _SETTLED:
                break
            step = np.linalg.lstsq(freedom.conditions @ here.gauge_slopes(freedom.generators).T, -unmet)[0]
            step /= max(1, np.linalg.norm(step) / _LONGEST_STEP)
            change = expm(np.tensordot(step, freedom.generators, 1)) @ change
        return change


def _together(freedoms: tuple[Freedom, Freedom]) -> Freedom:
    return Freedom(*map(np.concatenate, zip(*freedoms, strict=True), strict=True))


def _unitary_generators(dimension: int) -> Array:
    """The matrices of X → -i[H, X], for a basis of traceless H."""
    basis = operator_basis(dimension)
    each = basis[1:, None]
    return to_vector(-1j * (each @ basis - basis @ each)).mT
