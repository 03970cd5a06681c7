"""An order of the qubits in which a chain needs a small bond: linked qubits lie close together."""

from functools import partial

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.measurement.sight import Sight
from ketfit.quantum.layout import Lattice, Layout

_ROWS = 20_000  # show any correlation that matters to the order
_SIGNIFICANT = 5.5  # standard deviations, which chance does not reach among a million strings
_ALL_TRIPLES_UP_TO = 32  # qubits. Beyond, they take seconds, and are tried only if neighbours leave gaps
_WORTH_TRYING = 0.8  # the length of the links over that in the order of the file


def promising_orders(data: Counts, layout: Layout | None) -> list[Array]:
    """Each has the qubit at every place of the chain. They come from the `layout`, or else from the shots.

    The first is the order of the file, unless the layout has a better one.
    """
    qubits = len(data.factors)
    as_numbered = np.arange(qubits)
    if layout is not None:
        links, rival = _of_layout(layout, qubits)
        return [min(as_numbered, rival, key=partial(_length, links))]
    links = _correlations(Shots.of(data))
    rival = _by_spectrum(links)
    return (
        [as_numbered, rival] if _length(links, rival) < _WORTH_TRYING * _length(links, as_numbered) else [as_numbered]
    )


def _of_layout(layout: Layout, qubits: int) -> tuple[Array, Array]:
    """Its links, shape (n, n), and a good order."""
    links = Lattice.of(layout, qubits).links
    array = np.array(layout)
    return links, np.arange(qubits).reshape(array).T.ravel() if array.shape == (2,) else _by_spectrum(links)


def _length(links: Array, order: Array) -> float:
    place = np.argsort(order)
    return float((links * np.abs(place[:, None] - place)).sum())


def _by_spectrum(links: Array) -> Array:
    """Each connected group in turn, sorted by its Laplacian's second eigenvector, which is exact for a line."""
    order = []
    for group in _groups(links):
        own = links[np.ix_(group, group)] ** 0.5  # so that a weak link in a line still holds
        vectors = np.linalg.eigh(np.diag(own.sum(axis=1)) - own).eigenvectors
        order.append(group[np.argsort(vectors[:, min(1, len(group) - 1)], kind="stable")])
    return _smoothed(links, np.concatenate(order))


def _smoothed(links: Array, order: Array) -> Array:
    """Swap neighbours while that shortens the links."""
    for _ in order:
        before = order.copy()
        for place in range(len(order) - 1):
            apart = links[order[place], order] - links[order[place + 1], order]
            if apart[place + 2 :].sum() > apart[:place].sum():
                order[[place, place + 1]] = order[[place + 1, place]]
        if (order == before).all():
            break
    return order


def _groups(links: Array) -> list[Array]:
    """The sets of qubits that links connect. SciPy's search would take longer to import than a small fit does."""
    reaches = (links > 0) | (links.T > 0) | np.eye(len(links), dtype=bool)
    for _ in range(len(links).bit_length()):  # each pass doubles the length of the paths
        reaches = reaches.astype(np.float32) @ reaches.astype(np.float32) > 0
    return [np.flatnonzero(reaches[first]) for first in np.unique(reaches.argmax(axis=1))]


def _correlations(shots: Shots) -> Array:
    """How strongly each two qubits share connected correlations of two or three qubits, shape (n, n)."""
    rows = np.random.default_rng(0).permutation(len(shots.counts))[:_ROWS]
    counts = shots.counts[rows].astype(np.float32)
    deviations = []
    for sight, column in zip(map(Sight, shots.product.qubits), shots.table[rows].T, strict=True):
        shares = np.bincount(column, counts, len(sight.qubit))
        bloch = np.linalg.pinv(np.tensordot(shares, sight.projectors, 1), rtol=1e-6) @ (shares @ sight.vectors)
        deviations.append((sight.vectors - sight.projectors @ bloch).astype(np.float32)[column])
    features = np.hstack(deviations)  # (rows, 3n)
    qubits = len(deviations)
    pairs = _strengths(features, counts, np.ones_like(counts))
    links = pairs + _triples(features, counts, qubits if qubits <= _ALL_TRIPLES_UP_TO else 2)
    if qubits > _ALL_TRIPLES_UP_TO and len(_groups(links)) > 1:
        links = pairs + _triples(features, counts, qubits)
    return links


def _triples(features: Array, counts: Array, reach: int) -> Array:
    """Of each qubit with two of the next `reach`."""
    qubits = features.shape[1] // 3
    links = np.zeros((qubits, qubits))
    for column in range(3 * (qubits - 2)):
        q = column // 3
        later = slice(q + 1, q + 1 + reach)
        rows = np.flatnonzero(features[:, column])
        found = _strengths(features[rows, 3 * later.start : 3 * later.stop], counts[rows], features[rows, column])
        links[later, later] += found
        links[q, later] += found.sum(axis=0)
        links[later, q] += found.sum(axis=0)
    return links


def _strengths(features: Array, counts: Array, factor: Array) -> Array:
    """For each two qubits, Σ z² over the significant means of `factor` times a feature of each."""
    sums = (features * (counts * factor)[:, None]).T @ features
    squared = np.square(features)
    squared *= (np.sqrt(counts) * np.abs(factor))[:, None]
    variances = squared.T @ squared
    squares = sums**2 / (variances + 1)  # the 1 discounts what rests on a few shots
    qubits = len(sums) // 3
    strengths = np.where(squares > _SIGNIFICANT**2, squares, 0).reshape(qubits, 3, qubits, 3).sum(axis=(1, 3))
    return strengths * (1 - np.eye(qubits))
