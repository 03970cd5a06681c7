"""Fiducials and germs for a set of unitary gates.

Fiducials are short sequences that make a complete set of states, and of measurements. A germ is a short sequence that
is repeated. Repeating it amplifies those of its errors that commute with it, and averages the rest away.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.gate_set import GateSet, gauge_generators

type Gates = tuple[int, ...]

_MOST_FIDUCIALS = 1500  # candidates, which reach every product of up to four usual gates
_SPARE = 1.5  # times the fewest fiducials that could be complete, for one qubit. Larger systems have one spare
_RIDGE = 1e-3  # in the determinant that fiducials are chosen by
_PER_GATE = 0.02  # what each gate of a fiducial counts against the logarithm of that
_LONGEST_GERM = 8
_GERMS_OF_A_LENGTH = 400  # candidates
_WELL_AMPLIFIED = 0.3  # the least new singular value for which a germ is taken at first, where one gate alone has 1
_AMPLIFIED = 1e-6
_SAME_PHASE = 1e-8
_ANY_ANGLE = 0.7345  # radians: no two eigenvalues of a usual germ lie symmetrically about it
_ALL_PAIRS = 64  # of fiducials, up to which every pair goes with every germ
_PAIR_ROUNDS = 2  # above, pairs are chosen so many times over, so that the fit can be tested


class Germ(NamedTuple):
    """`new` are the directions among the gates' parameters, as rows, that no earlier germ amplifies."""

    gates: Gates
    new: Array


def matrix_of(gates: Gates, ideal: GateSet) -> Array:
    matrix = np.eye(len(ideal.state))
    for gate in gates:
        matrix = ideal.gates[gate] @ matrix
    return matrix


def prepared(fiducials: Sequence[Gates], ideal: GateSet) -> Array:
    """Shape (fiducials, 1, D)."""
    return np.array([[matrix_of(each, ideal) @ ideal.state] for each in fiducials])


def measured(fiducials: Sequence[Gates], ideal: GateSet) -> Array:
    """Shape (fiducials, outcomes, D)."""
    return np.array([ideal.effects @ matrix_of(each, ideal) for each in fiducials])


def is_complete(vectors: Array) -> bool:
    return bool(np.linalg.matrix_rank(vectors.reshape(-1, vectors.shape[-1]), _AMPLIFIED) == vectors.shape[-1])


def fiducials_for(ideal: GateSet) -> tuple[list[Gates], list[Gates]]:
    """Those before the germ, and those after it."""
    candidates = list(islice(_distinct_products(ideal), _MOST_FIDUCIALS))
    before, after = (_most_spread(candidates, vectors(candidates, ideal)) for vectors in (prepared, measured))
    return before, after


def amplifiable(ideal: GateSet) -> int:
    """The gates' parameters, less the gauge."""
    places = ideal.places[1].ravel()
    slopes = ideal.gauge_slopes(gauge_generators(len(ideal.state)))[:, places]
    return len(places) - int(np.linalg.matrix_rank(slopes, _AMPLIFIED))


def germs_for(ideal: GateSet, given: Sequence[Gates] | None) -> list[Germ]:
    """All that are `given`; or else each short one that amplifies something new, until nothing is left."""
    rest = np.eye(ideal.places[1].size)  # what no germ amplifies yet, as rows
    of_gauge = len(rest) - amplifiable(ideal)
    germs: list[Germ] = []
    rounds = (
        [(given, _AMPLIFIED)] if given else [(_candidates(ideal), least) for least in (_WELL_AMPLIFIED, _AMPLIFIED)]
    )
    for candidates, least in rounds:
        for gates in candidates:
            if len(rest) == of_gauge and not given:
                return germs
            twirled = _twirled(gates, ideal).slopes @ rest.T
            _, values, directions = np.linalg.svd(np.vstack([twirled.real, twirled.imag]), full_matrices=False)
            new = directions[np.greater(values, least)]
            if len(new) or given:
                germs.append(Germ(gates, new @ rest))
            if len(new):
                rest = np.linalg.qr(new.T, mode="complete").Q[:, len(new) :].T @ rest
    return germs


def pairs_for(germ: Germ, power: int, ideal: GateSet, states: Array, effects: Array) -> list[tuple[int, int]]:
    """Pairs of fiducials whose outcomes show all that this power of the germ newly amplifies."""
    pairs = list(product(range(len(states)), range(len(effects))))
    if len(pairs) <= _ALL_PAIRS or not len(germ.new):
        return pairs
    values, vectors, rows, columns, slopes = _twirled(germ.gates, ideal)
    shown = (effects @ vectors)[None, ..., rows] * (states @ vectors.conj())[:, None, :, columns]
    sensitivity = (shown * values[rows] ** (power - 1) @ (slopes @ germ.new.T)).real.reshape(
        len(pairs), -1, len(germ.new)
    )
    chosen: list[int] = []
    for _ in range(_PAIR_ROUNDS):
        left = sensitivity.copy()
        left[chosen] = 0
        while (sizes := (left**2).sum(axis=(1, 2))).max() > _AMPLIFIED:
            chosen.append(int(sizes.argmax()))
            _, strengths, directions = np.linalg.svd(left[chosen[-1]], full_matrices=False)
            seen = directions[np.greater(strengths, _WELL_AMPLIFIED * strengths[0])]
            left -= left @ seen.T @ seen
            left[chosen] = 0
    return [pairs[number] for number in sorted(chosen)]


class Twirled(NamedTuple):
    """A germ's eigenvalues and vectors v, and the `slopes` of v[row]† germ v[column] where their eigenvalues agree."""

    values: Array
    vectors: Array
    rows: Array
    columns: Array
    slopes: Array


def _twirled(gates: Gates, ideal: GateSet) -> Twirled:
    matrix = matrix_of(gates, ideal)
    turned = matrix * np.exp(-1j * _ANY_ANGLE)
    cosines, vectors = np.linalg.eigh(turned + turned.conj().T)  # orthonormal, where eig's need not be
    rows, columns = np.nonzero(np.abs(cosines[:, None] - cosines) < _SAME_PHASE)
    size = len(matrix)
    slopes = np.zeros((len(rows), len(ideal.gates), size - 1, size), complex)
    before = vectors
    after = vectors.conj().T @ matrix
    for gate in gates:
        after = after @ ideal.gates[gate].T
        slopes[:, gate] += after[rows, 1:, None] * before.T[columns, None]
        before = ideal.gates[gate] @ before
    return Twirled(np.vecdot(vectors.T, (matrix @ vectors).T), vectors, rows, columns, slopes.reshape(len(rows), -1))


def _distinct_products(ideal: GateSet) -> Iterator[Gates]:
    """The shortest sequence for each, shortest first."""
    queue: list[tuple[Gates, Array]] = [((), np.eye(len(ideal.state)))]
    seen = set()
    for gates, matrix in queue:
        key = (matrix.round(6) + 0.0).tobytes()
        if key not in seen:
            seen.add(key)
            queue += [((*gates, gate), each @ matrix) for gate, each in enumerate(ideal.gates)]
            yield gates


def _most_spread(candidates: list[Gates], vectors: Array) -> list[Gates]:
    """The empty one, and then each that most raises the determinant of their Gram matrix."""
    size = vectors.shape[-1]
    grams = vectors.mT @ vectors
    costs = _PER_GATE * np.array(list(map(len, candidates)), float)
    chosen = [0]

    def add() -> None:
        gains = np.linalg.slogdet(grams[chosen].sum(axis=0) + grams + _RIDGE * np.eye(size)).logabsdet - costs
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))

    while len(chosen) < min(len(candidates), 2 * size) and not is_complete(vectors[chosen]):
        add()
    for _ in range(min(len(candidates), max(len(chosen) + 1, int(_SPARE * size) * (size == 4))) - len(chosen)):
        add()
    return [candidates[number] for number in chosen]


def _candidates(ideal: GateSet) -> Iterator[Gates]:
    """Shortest first. Of those that are turns of one another, one stands for all; a power of another is left out."""
    rng = np.random.default_rng(0)
    count = len(ideal.gates)
    for length in range(1, _LONGEST_GERM + 1):
        if count**length <= length * _GERMS_OF_A_LENGTH:
            words = list(product(range(count), repeat=length))
        else:
            words = list(map(tuple, rng.integers(count, size=(_GERMS_OF_A_LENGTH, length)).tolist()))
        turns = ({word[k:] + word[:k] for k in range(length)} for word in words)
        yield from dict.fromkeys(min(own) for own in turns if len(own) == length)
