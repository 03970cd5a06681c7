"""The likelihood of a gate set, with its slope and its Gauss-Newton curvature."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.circuits import Circuits
from ketfit.measurement.noise.softened import softened
from ketfit.quantum.gate_set import GateSet


class SequenceLikelihood:
    """The cost is half the deviance of `counts`, shape (sequences, outcomes)."""

    def __init__(self, circuits: Circuits, counts: Array) -> None:
        self.circuits = circuits
        self.counts = counts
        self.shots = counts.sum(axis=1, keepdims=True)

    def means(self, model: GateSet) -> Array:
        return self.shots * self.circuits.probabilities(model)

    def cost(self, model: GateSet) -> float:
        """Infinite for gates whose powers overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            cost = float(softened(self.counts, self.means(model)).cost.sum())
        return cost if np.isfinite(cost) else np.inf

    def slope(self, model: GateSet) -> Array:
        total = np.zeros(len(model.parameters))
        for chunk in self.circuits.chunks:
            walk = chunk.walked(model)
            shots = self.shots[chunk.rows]
            slopes = shots * softened(self.counts[chunk.rows], shots * walk.probabilities).slope
            total += chunk.derivatives(walk, _of_free(slopes)[:, None]).sum(axis=(0, 1))
        return total

    def system(self, model: GateSet, precision: type[np.floating[Any]]) -> tuple[Array, Array]:
        """The slope, and the curvature to this `precision`."""
        terms = softened(self.counts, self.means(model))
        roots = self._roots(terms.weight)
        slopes = np.linalg.solve(roots, _of_free(self.shots * terms.slope)[..., None])
        slope = np.zeros(len(model.parameters))
        curvature = np.zeros((len(slope), len(slope)))
        for rows, derivatives in self._derivatives(model, roots):
            slope += slopes[rows].ravel() @ derivatives
            rounded = derivatives.astype(precision, copy=False)
            curvature += rounded.T @ rounded
        return slope, curvature

    def whitened(self, model: GateSet, weights: Array) -> Iterator[tuple[Array, Array]]:
        """For each chunk its rows, and A with AᵀA = Σ weights × ∇mean ∇meanᵀ. A has outcomes - 1 rows a sequence."""
        return self._derivatives(model, self._roots(weights))

    def _roots(self, weights: Array) -> Array:
        """The last outcome follows from the others, so its weight is shared among them."""
        weights = weights * self.shots**2
        return np.linalg.cholesky(weights[:, :-1, None] * np.eye(weights.shape[1] - 1) + weights[:, -1:, None])

    def _derivatives(self, model: GateSet, roots: Array) -> Iterator[tuple[Array, Array]]:
        for chunk in self.circuits.chunks:
            derivatives = chunk.derivatives(chunk.walked(model), roots[chunk.rows].mT)
            yield chunk.rows, derivatives.reshape(-1, derivatives.shape[-1])


def _of_free(slopes: Array) -> Array:
    return slopes[:, :-1] - slopes[:, -1:]
