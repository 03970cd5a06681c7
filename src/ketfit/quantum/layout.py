"""Which qubits are neighbours, and where they lie."""

import re
from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.errors import DataError, expected, whole_number
from ketfit.quantum.stabilisers import checked_edges, grid_edges

type Layout = tuple[int, int] | tuple[tuple[float, ...], ...]
"""The rows and columns of a grid, a list of edges, or each qubit's position."""

_NEXT_DOOR = 1.25  # times the distance to a qubit's nearest neighbour. A square's diagonal is 1.41


def checked_layout(layout: object) -> Layout:
    """From (rows, columns), "3x4", or a table of edges or positions."""
    if isinstance(layout, str):
        grid = re.fullmatch(r"\s*(\d{1,4})\s*[x×,]\s*(\d{1,4})\s*", layout, re.IGNORECASE)
        if grid is None:
            raise expected("a layout such as 3x4, a list of edges, or each qubit's position", layout)
        layout = list(map(int, grid.groups()))
    array = numeric("layout", layout, real=True)
    if array.shape == (2,):
        rows, columns = (whole_number("each side of layout", side, 1) for side in array.tolist())
        return rows, columns
    if array.size and (array.ndim != 2 or array.shape[1] > 3):
        raise DataError(f"expected the layout's edges as pairs, or positions in rows, got the shape {array.shape}")
    is_whole = (array == array.round()).all()
    return tuple(map(tuple, (array.astype(int) if is_whole else array).tolist()))


@dataclass(frozen=True, eq=False)
class Lattice:
    """`links`, shape (n, n), is 1 between neighbours. `positions` has a row for each qubit, if they were given."""

    links: Array
    positions: Array | None = None

    @classmethod
    def of(cls, layout: Layout, qubits: int) -> Lattice:
        """A table with a row for each qubit holds positions, unless it is a list of edges that reaches every qubit."""
        array = np.array(layout)
        if array.shape == (2,):
            if array.prod() != qubits:
                raise expected(f"a layout of {qubits} qubits", "x".join(map(str, array)))
            row, column = np.divmod(np.arange(qubits), array[1])
            return cls(_links(grid_edges(*array.tolist()), qubits), np.stack([column, -row], axis=1))
        if len(array) == qubits and not _reaches_all(array, qubits):
            return cls(_near(array), array)
        return cls(_links(array, qubits))

    def drawn(self) -> Array:
        """Places in a plane, shape (n, 2). Without positions, distances along the links are kept as well as can be."""
        if self.positions is not None:
            return np.pad(self.positions, ((0, 0), (0, 1)))[:, :2]
        from scipy.sparse.csgraph import shortest_path

        steps = shortest_path(self.links, unweighted=True)
        squares = steps.clip(max=steps[np.isfinite(steps)].max() + 1) ** 2
        centring = np.eye(len(steps)) - 1 / len(steps)
        values, vectors = np.linalg.eigh(-centring @ squares @ centring / 2)
        return vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(min=0))


def _links(edges: object, qubits: int) -> Array:
    links = np.zeros((qubits, qubits))
    links[tuple(checked_edges(edges, qubits).T)] = 1
    return links + links.T


def _reaches_all(table: Array, qubits: int) -> bool:
    are_pairs = table.shape[1] == 2 and (table[:, 0] != table[:, 1]).all()
    return bool(are_pairs and np.array_equal(np.unique(table), np.arange(qubits)))


def _near(positions: Array) -> Array:
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    np.fill_diagonal(distances, np.inf)
    if not distances.all():
        first, second = np.argwhere(distances == 0)[0]
        raise DataError(f"the layout puts qubits {first} and {second} at the same position")
    is_near = distances <= _NEXT_DOOR * distances.min(axis=1)
    return (is_near | is_near.T).astype(float)
