"""Effects that are products of one-qubit effects: a full grid of them, or a list of rows."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array, transposed, unique_rows
from ketfit.devices import on_host
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement, Relaid, Weigh
from ketfit.measurement.qubit import STANDARD_EFFECTS, QubitEffects
from ketfit.measurement.split_rows import SplitRows, product_rows
from ketfit.quantum.kronecker import Kronecker, interleaved
from ketfit.quantum.pauli_basis import from_pauli, to_pauli

_PIECE_ROWS = 2**24  # 134 MB in double precision. Smaller pieces would each repeat the work on a whole matrix
_FUSED_FROM_ROWS = 10**6  # from here a fit repays loading and compiling the fused kernel
_MOST_FUSED_EFFECTS = 40  # on a qubit: each is written out in the kernel
_SMALL_GRID = 6**5  # costs next to nothing, however few of its rows were measured
_GRID_PER_ROW = 4  # a grid with up to so many rows for each listed one is no larger than the list
_MOST_EFFECTS = 256  # on a qubit, for sums by its matrix of settings × effects
_LARGEST_SPARSE_GRID = 6**10  # half a gigabyte of counts


class Product(Measurement):
    """Row k has the effect ⊗_q qubits[q].effects[index(k)[q]]."""

    def __init__(self, qubits: Sequence[QubitEffects]) -> None:
        self.qubits = tuple(qubits)
        self.dims = (2,) * len(qubits)
        self.shape = tuple(map(len, qubits))

    @cached_property
    def bases(self) -> str:
        """The basis letters in use, sorted; empty where projectors were counted one at a time."""
        named = {name for q in self.qubits for name, size in zip(q.names, q.sizes, strict=True) if size > 1}
        return "".join(sorted(named))

    @abstractmethod
    def index(self, rows: Array) -> Array:
        """Which effect each qubit has in `rows`, shape (len(rows), n)."""

    @abstractmethod
    def find(self, table: Array) -> Array:
        """The inverse of `index`."""

    @abstractmethod
    def with_qubits(self, qubits: Sequence[QubitEffects]) -> Product:
        """The same rows, made of other one-qubit effects."""

    @abstractmethod
    def apply(self, coefficients: Array) -> Array:
        """From the Pauli expectations (..., 4ⁿ) to the probabilities (..., rows)."""

    @abstractmethod
    def transpose(self, weights: Array) -> Array:
        """The transpose of `apply`."""

    @property
    def bras(self) -> list[Array] | None:
        bras = [qubit.bras for qubit in self.qubits if qubit.bras is not None]
        return bras if len(bras) == len(self.qubits) else None

    def blurred(self, shares: Sequence[float]) -> Measurement:
        pairs = zip(self.qubits, shares, strict=True)
        return self.with_qubits([qubit.with_born(qubit.born * [1, *[1 - share] * 3]) for qubit, share in pairs])

    def gram_diagonal(self, weights: Array) -> Array:
        return self.with_qubits([qubit.with_born(qubit.born**2) for qubit in self.qubits]).transpose(weights)

    def label(self, row: int, inputs: int, together: bool) -> tuple[str, str]:
        settings, outcomes = self.settings_and_outcomes(np.array([row]))
        names = [qubit.names[setting] for qubit, setting in zip(self.qubits, settings[0], strict=True)]
        setting = "".join([*names[:inputs], " → " if inputs else "", *names[inputs:]])
        return setting, "".join(map(str, outcomes[0, inputs:])) if self.bases else ""

    def outcome_numbers(self, inputs: int) -> Array:
        """Each row's outcome, read as a binary number."""
        bits = self.settings_and_outcomes(np.arange(self.rows))[1][:, inputs:]
        return bits @ 2 ** np.arange(bits.shape[1])[::-1]

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        description: dict[str, Any] = {"qubits": [{"names": q.names, "sizes": q.sizes} for q in self.qubits]}
        arrays = {"effects": np.concatenate([qubit.effects for qubit in self.qubits])}
        for number, qubit in enumerate(self.qubits):
            if qubit.plates is not None:
                description["qubits"][number] |= {"plates": qubit.plates.order, "mirrored": qubit.plates.mirrored}
                arrays[f"angles_{number}"] = qubit.plates.angles
        return description, arrays

    def forward(self, rho: Array) -> Array:
        return self.apply(to_pauli(rho))

    def adjoint(self, weights: Array) -> Array:
        return from_pauli(self.transpose(weights))

    def matrices(self) -> Array:
        return from_pauli(product_rows([qubit.born for qubit in self.qubits], self.index(np.arange(self.rows))))

    def log_white(self, table: Array) -> Array:
        """ln of each row's probability under white noise, for a `table` as `index` gives it."""
        logs = (np.log(qubit.born[:, 0])[column] for qubit, column in zip(self.qubits, table.T, strict=True))
        return sum(logs, np.zeros(len(table)))

    def settings_and_outcomes(self, rows: Array) -> tuple[Array, Array]:
        """Each qubit's setting, and its outcome there; both of shape (len(rows), n)."""
        pairs = list(zip(self.qubits, self.index(rows).T, strict=True))
        settings = np.stack([qubit.setting[column] for qubit, column in pairs], axis=1)
        return settings, np.stack([qubit.outcome[column] for qubit, column in pairs], axis=1)


class Grid(Product):
    """Every combination of the qubits' effects, with qubit 0 varying slowest.

    The map is applied a factor at a time, so it costs a few operations a row.
    """

    def __init__(self, qubits: Sequence[QubitEffects]) -> None:
        super().__init__(qubits)
        self.rows = prod(self.shape)

    @property
    def has_single_precision(self) -> bool:
        return True

    @cached_property
    def _born(self) -> Kronecker:
        return Kronecker([qubit.born for qubit in self.qubits])

    @cached_property
    def _membership(self) -> Kronecker:
        return Kronecker([qubit.membership.T for qubit in self.qubits])

    @cached_property
    def setting(self) -> Array:
        setting = np.zeros(1, np.intp)
        for qubit in self.qubits:
            setting = (setting[:, None] * len(qubit.sizes) + qubit.setting).ravel()
        return setting

    @property
    def workspace(self) -> int:
        return 8 * self.rows

    def index(self, rows: Array) -> Array:
        return np.stack(np.unravel_index(rows, self.shape), axis=1).astype(np.min_scalar_type(max(self.shape)))

    def find(self, table: Array) -> Array:
        rows: Array = np.zeros(len(table), np.int32 if self.rows < 2**31 else np.int64)
        for size, column in zip(self.shape, table.T, strict=True):
            rows *= size
            rows += column.astype(rows.dtype)
        return rows

    def with_qubits(self, qubits: Sequence[QubitEffects]) -> Grid:
        return Grid(qubits)

    @property
    def batch_key(self) -> Hashable:
        return tuple((qubit.sizes, qubit.effects.tobytes()) for qubit in self.qubits)

    @cached_property
    def exact_dual(self) -> Grid:
        return Grid([qubit.dual for qubit in self.qubits])

    def marginal(self, qubits: Sequence[int], counts: Array) -> tuple[Measurement, Array]:
        tensor = np.moveaxis(counts.reshape(self.shape), qubits, range(len(qubits)))
        others = tuple(range(len(qubits), tensor.ndim))
        return Grid([self.qubits[q] for q in qubits]), tensor.sum(others, float).ravel()

    def apply(self, coefficients: Array) -> Array:
        return self._born.apply(coefficients)

    def transpose(self, weights: Array) -> Array:
        return self._born.transpose(weights)

    def per_setting(self, values: Array) -> Array:
        if max(self.shape) > _MOST_EFFECTS:
            return super().per_setting(values)
        return self._membership.transpose(values, dtype=float)

    def per_row(self, values: Array) -> Array:
        if max(self.shape) > _MOST_EFFECTS:
            return super().per_row(values)
        return self._membership.apply(values.astype(float, copy=False))

    def to_table(self, values: Array) -> Array:
        axes = self._table_axes
        if axes is None:
            return super().to_table(values)
        order = np.argsort(interleaved(len(self.qubits))).tolist()
        shape = [axes[axis] for axis in interleaved(len(self.qubits))]
        return transposed(values, shape, order).reshape(*values.shape[:-1], prod(axes[: len(self.qubits)]), -1)

    def from_table(self, table: Array) -> Array:
        axes = self._table_axes
        if axes is None:
            return super().from_table(table)
        return transposed(table, axes, interleaved(len(self.qubits))).reshape(*table.shape[:-2], -1)

    @cached_property
    def _table_axes(self) -> list[int] | None:
        """Each qubit's number of settings, then of outcomes; None if a qubit's settings differ in size."""
        if any(len(set(qubit.sizes)) > 1 for qubit in self.qubits):
            return None
        return [len(qubit.sizes) for qubit in self.qubits] + [qubit.sizes[0] for qubit in self.qubits]

    def sweep(self, rho: Array, weigh: Weigh) -> Array:
        outer, inner = self._born.halves
        if not outer.factors or not on_host(rho):
            return super().sweep(rho, weigh)
        blocks = outer.apply(to_pauli(rho), inner.columns).reshape(*rho.shape[:-2], outer.rows, -1)
        for block in range(outer.rows):
            rows = slice(block * inner.rows, (block + 1) * inner.rows)
            blocks[..., block, :] = inner.transpose(weigh(inner.apply(blocks[..., block, :]), rows))
        return from_pauli(outer.transpose(blocks.reshape(*rho.shape[:-2], -1), inner.columns))

    def ratio_sweep(self, counts: Array) -> Callable[[Array], Array]:
        if counts.size < _FUSED_FROM_ROWS or not self._born.halves[0].factors or max(self.shape) > _MOST_FUSED_EFFECTS:
            return super().ratio_sweep(counts)
        from ketfit.measurement.fused import FusedRatios

        return FusedRatios([qubit.born for qubit in self.qubits], counts)

    @cached_property
    def pieces(self) -> Sequence[Measurement]:
        """One for each combination of settings of as few leading qubits as will do."""
        leading = 0
        rows = self.rows
        while rows > _PIECE_ROWS and leading < len(self.qubits):
            rows = rows // self.shape[leading] * max(self.qubits[leading].sizes)
            leading += 1
        settings = list(np.ndindex(*(len(qubit.sizes) for qubit in self.qubits[:leading])))
        return [GridPiece(self, each) for each in settings] if len(settings) > 1 else []


class GridPiece(Grid):
    """The rows of a `whole` grid in which its leading qubits have these `settings`."""

    def __init__(self, whole: Grid, settings: Sequence[int]) -> None:
        self._settings = settings
        self._whole_shape = whole.shape
        self._whole_qubits = whole.qubits
        super().__init__(self._chosen(whole.qubits))

    @cached_property
    def exact_dual(self) -> Grid:
        """Its rows of the whole grid's, so that the linear estimate is the sum over the pieces."""
        return Grid(self._chosen([qubit.dual for qubit in self._whole_qubits]))

    def share_of(self, values: Array) -> Array:
        return self._view(values).astype(float).reshape(*values.shape[:-1], -1)

    def put_share(self, values: Array, own: Array) -> None:
        view = self._view(values)
        view[...] = own.reshape(view.shape)

    def _view(self, values: Array) -> Array:
        count = len(self._settings)
        runs = (qubit.effects_of(setting) for qubit, setting in zip(self._whole_qubits, self._settings, strict=False))
        place: Any = (..., *runs, slice(None))
        return values.reshape(*values.shape[:-1], *self._whole_shape[:count], -1)[place]

    def _chosen(self, qubits: Sequence[QubitEffects]) -> list[QubitEffects]:
        leading = [qubit.only(setting) for qubit, setting in zip(qubits, self._settings, strict=False)]
        return [*leading, *qubits[len(leading) :]]


class Rows(Product):
    """Some of the grid's rows: `table` has shape (rows, n), sorted and distinct."""

    def __init__(self, qubits: Sequence[QubitEffects], table: Array) -> None:
        super().__init__(qubits)
        self.table = table
        self.rows = len(table)
        self._split = (len(qubits) + 1) // 2

    @cached_property
    def setting(self) -> Array:
        return unique_rows(self.settings_and_outcomes(np.arange(self.rows))[0])[1]

    @property
    def workspace(self) -> int:
        halves = (self.shape[: self._split], self.shape[self._split :])
        return 32 * self.rows + sum(16 * min(self.rows, prod(half)) * 4 ** len(half) for half in halves)

    @property
    def dense_cost(self) -> int:
        settings = int(self.setting.max()) + 1
        if max(self.shape) <= STANDARD_EFFECTS or self._grid_is_faster(settings * self.dimension):
            return 0
        return settings * 2**self._split * self.dimension**2

    def index(self, rows: Array) -> Array:
        return self.table[rows]

    def find(self, table: Array) -> Array:
        return unique_rows(np.concatenate([self.table, table]))[1][self.rows :]

    def with_qubits(self, qubits: Sequence[QubitEffects]) -> Rows:
        return Rows(qubits, self.table)

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        description, arrays = super().packed()
        return description, arrays | {"rows": self.table}

    def marginal(self, qubits: Sequence[int], counts: Array) -> tuple[Measurement, Array]:
        product, places = row_places([self.qubits[q] for q in qubits], self.table[:, qubits])
        return product, np.bincount(places, counts, product.rows)

    def with_every_outcome(self) -> Relaid | None:
        outcomes = prod(max(qubit.sizes) for qubit in self.qubits)
        rows = min(prod(self.shape), (int(self.setting.max()) + 1) * outcomes)
        if self._grid_is_faster(rows):
            return self._on_grid()
        if rows == self.rows:
            return None
        require_memory(rows * (64 + 4 * len(self.dims)), f"listing all {rows:,} outcomes")
        table = unique_rows(self.settings_and_outcomes(np.arange(self.rows))[0])[0]
        for q, qubit in enumerate(self.qubits):
            sizes = np.array(qubit.sizes)[table[:, q]]
            table = np.repeat(table, sizes, axis=0)
            outcome = np.arange(len(table)) - np.repeat(sizes.cumsum() - sizes, sizes)
            table[:, q] = qubit.first[table[:, q]] + outcome
        whole = Rows(self.qubits, unique_rows(table)[0])
        return None if whole.rows == self.rows else Relaid(whole, whole.find(self.table))

    def faster(self) -> Relaid | None:
        return self._on_grid() if self._grid_is_faster(self.rows) else None

    def _grid_is_faster(self, rows: int) -> bool:
        """A listed row costs about 2ⁿ operations, and a row of the grid a few."""
        return prod(self.shape) <= min(_LARGEST_SPARSE_GRID, rows * self.dimension)

    def _on_grid(self) -> Relaid:
        grid = Grid(self.qubits)
        require_memory(4 * grid.workspace, "a table of all outcomes")
        return Relaid(grid, grid.find(self.table))

    @property
    def has_single_precision(self) -> bool:
        return self._born.shares_nothing

    @property
    def has_dear_rows(self) -> bool:
        return self._born.shares_nothing

    @cached_property
    def _born(self) -> SplitRows:
        return SplitRows([qubit.born for qubit in self.qubits], self.table)

    def apply(self, coefficients: Array) -> Array:
        return self._born.apply(coefficients)

    def transpose(self, weights: Array) -> Array:
        return self._born.adjoint(weights)

    def sweep(self, rho: Array, weigh: Weigh) -> Array:
        if not on_host(rho) or not self._born.shares_nothing:
            return super().sweep(rho, weigh)
        return from_pauli(self._born.sweep(to_pauli(rho), weigh))


def row_places(qubits: Sequence[QubitEffects], table: Array) -> tuple[Product, Array]:
    """The full grid if that is not much larger than `table`, or else a list of its rows; and where each lies."""
    if prod(map(len, qubits)) <= max(_SMALL_GRID, _GRID_PER_ROW * len(table)):
        grid = Grid(qubits)
        return grid, grid.find(table)
    distinct, place = unique_rows(table)
    return Rows(qubits, distinct), place
