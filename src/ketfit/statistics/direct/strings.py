"""Products of one-qubit operators: Pauli strings, their sums, and the projector on a product state."""

from collections.abc import Mapping

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.sight import ALONG
from ketfit.quantum.conventions import PAULI_LETTERS, projector
from ketfit.quantum.mps import MPS
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.statistics.direct.means import LEAST_SHOTS, Mean
from ketfit.statistics.direct.snapshots import LEAST_SETTINGS, Snapshots
from ketfit.statistics.interval import FAIR_SAMPLE, Spread

_LARGEST_VALUE = 10  # of one shot's estimate of a fidelity. Beyond it, rare shots hold most of the variance
_LEAST_WEIGHTY = 8  # settings that in effect carry a string along random axes

Operators = Mapping[int, Array]
"""The Pauli coefficients, shape (4,), of an operator on each of some qubits."""


def pauli_sum(snapshots: Snapshots, terms: Mapping[str, float]) -> Spread | None:
    """Σ c_P ⟨P⟩, for strings other than the identity; None if the shots cannot give one of them."""
    means = []
    leans_on: tuple[str, ...] = ()
    for letters in terms:
        mean = _measured_string(snapshots, letters)
        if mean is None:
            mean = _along_random_axes(snapshots, letters)
            leans_on = (FAIR_SAMPLE,)
        if mean is None:
            return None
        means.append(mean)
    return Mean.of_sum(snapshots, list(terms.values()), means).spread(snapshots)._replace(leans_on=leans_on)


def product_fidelity(snapshots: Snapshots, target: MPS) -> Spread | None:
    """For a product state, from the shots in its own bases: the share of them that found it."""
    if target.bond > 1:
        return None
    kets = np.reshape(target.tensors, (-1, 2))
    operators = dict(enumerate(to_pauli(projector(kets)) / 2))
    largest = [np.abs(snapshots.sights[q].of_operators(each[:, None])[1]).max() for q, each in operators.items()]
    rows, values = covering(snapshots, operators)
    if snapshots.counts[rows].sum() < LEAST_SHOTS or np.prod(largest) > _LARGEST_VALUE:
        return None
    return Mean.ratio(snapshots, rows, values, np.ones(len(rows)), span=np.prod(largest)).spread(snapshots)


def operators_of(letters: str) -> Operators:
    return {q: np.eye(4)[PAULI_LETTERS.index(letter)] for q, letter in enumerate(letters) if letter != "I"}


def covering(snapshots: Snapshots, operators: Operators) -> tuple[Array, Array]:
    """The rows whose settings measure the product of `operators`, and the value that each gives."""
    rows = None
    factors = {}
    for q, operator in operators.items():
        covers, factors[q] = snapshots.sights[q].of_operators(operator[:, None])
        column = snapshots.columns[q]
        rows = np.flatnonzero(covers[:, 0].take(column)) if rows is None else rows[covers[:, 0].take(column[rows])]
    assert rows is not None
    values = np.ones(len(rows))
    for q, factor in factors.items():
        values *= factor[:, 0].take(snapshots.columns[q][rows])
    return rows, values


def _measured_string(snapshots: Snapshots, letters: str) -> Mean | None:
    """The mean over the shots that measured it, which holds however the settings were chosen."""
    rows, values = covering(snapshots, operators_of(letters))
    counts = snapshots.counts[rows]
    if counts.sum() < LEAST_SHOTS:
        return None
    span = 2 * abs(counts @ values) / counts.sum()  # an outcome is rare only where the mean is near ±1
    return Mean.ratio(snapshots, rows, values, np.ones(len(rows)), span)


def _along_random_axes(snapshots: Snapshots, letters: str) -> Mean | None:
    """A classical shadow, over what it would be for a value of 1. That ratio has less of the settings' noise."""
    support = [q for q, letter in enumerate(letters) if letter != "I"]
    if not snapshots.are_independent(support):
        return None
    values = np.ones(len(snapshots.counts))
    weights = np.ones(len(snapshots.counts))
    for q in support:
        axis = PAULI_LETTERS.index(letters[q]) - 1
        sight = snapshots.sights[q]
        mean = snapshots.mean_projector(q)
        dual = np.linalg.pinv(mean, rtol=ALONG, hermitian=True)[axis]
        if abs(dual @ mean[axis] - 1) > ALONG:  # the axes lie in a plane that leaves this one out
            return None
        values *= (sight.vectors @ dual)[snapshots.columns[q]]
        weights *= (sight.projectors[:, axis] @ dual)[snapshots.columns[q]]
    if not weights.sum() > 0:
        return None
    each = 1 / snapshots.shots[snapshots.setting]  # settings count alike, as in `mean_projector`
    mean_value = Mean.ratio(snapshots, np.arange(len(values)), values * each, weights * each, span=0)
    is_exact = len(support) == 1 and len(snapshots.shots) < LEAST_SETTINGS
    return mean_value if is_exact or mean_value.settings >= _LEAST_WEIGHTY else None
