"""Products of effects on subsystems of any dimension: qudits and modes."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.errors import DataError
from ketfit.limits import require_memory
from ketfit.measurement.base import LinearMap, Measurement
from ketfit.quantum.hermitian import packed, unpacked
from ketfit.quantum.kronecker import interleaved
from ketfit.quantum.metrics import depolarised

_SPARSE = 8  # times the rows: a grid that is larger is not formed whole
_FLAT = 1e-9  # a singular value this far below the largest is rounding


class Site(LinearMap):
    """Every effect that was used on one subsystem of `size` levels. Setting s owns the next `sizes[s]` of them."""

    size: int
    sizes: Array
    effects: Array

    def forward(self, rho: Array) -> Array:
        return packed(rho) @ self.born.T

    def adjoint(self, weights: Array) -> Array:
        return unpacked(weights @ self.born)

    def __len__(self) -> int:
        return len(self.setting)

    @abstractmethod
    def name(self, setting: int) -> str: ...

    def outcome_name(self, effect: int) -> str:
        return str(self.outcome[effect])

    @abstractmethod
    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]: ...

    def described(self) -> str:
        """What a summary should say of it, if anything."""
        return ""

    @property
    def stiffness(self) -> float:
        """As for a `Measurement`."""
        return 1.0

    @cached_property
    def born(self) -> Array:
        """Shape (effects, size²), for packed matrices."""
        return packed(self.effects)

    @cached_property
    def setting(self) -> Array:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def first(self) -> Array:
        """The first effect of each setting."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def outcome(self) -> Array:
        return np.arange(len(self)) - self.first[self.setting]


@dataclass(frozen=True, eq=False)
class Qudit(Site):
    """`effects` has shape (m, d, d). Each setting has one of the `names`."""

    effects: Array
    names: tuple[str, ...]
    sizes: Array

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.effects.shape[1]

    def name(self, setting: int) -> str:
        return self.names[setting]

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"names": self.names}, {"effects": self.effects, "sizes": self.sizes}


class Factored(Measurement):
    """Row k is the product of each site's effect `table[k]`. The rows are distinct, and sorted."""

    def __init__(self, sites: Sequence[Site], table: Array) -> None:
        self.sites = tuple(sites)
        self.table = table
        self.dims = tuple(site.size for site in sites)
        self.rows = len(table)
        self._shape = tuple(map(len, sites))
        self._is_grid = self.rows == prod(self._shape)

    @classmethod
    def of_settings(cls, sites: Sequence[Site], table: Array) -> tuple[Factored, Array]:
        """With every outcome of each setting in `table`, shape (entries, n); and the row of each of its entries."""
        settings, _ = unique_rows(
            np.stack([site.setting[column] for site, column in zip(sites, table.T, strict=True)], 1)
        )
        sizes = np.stack([site.sizes[column] for site, column in zip(sites, settings.T, strict=True)], axis=1)
        require_memory(
            int(sizes.astype(float).prod(axis=1).sum()) * 40 * (1 + len(sites)), "all outcomes of these settings"
        )
        rows = np.zeros((len(settings), 0), np.intp)
        owner = np.arange(len(settings))
        for place, site in enumerate(sites):
            each = sizes[owner, place]
            outcome = np.arange(each.sum()) - np.repeat(each.cumsum() - each, each)
            owner = np.repeat(owner, each)
            rows = np.column_stack([np.repeat(rows, each, axis=0), site.first[settings[owner, place]] + outcome])
        shape = tuple(map(len, sites))
        if prod(shape) >= 2**62:
            raise DataError("there are too many subsystems for a density matrix")
        codes = np.sort(np.ravel_multi_index(tuple(rows.T), shape))
        whole = cls(sites, np.stack(np.unravel_index(codes, shape), axis=1))
        return whole, np.searchsorted(codes, np.ravel_multi_index(tuple(table.T), shape))

    def with_sites(self, sites: Sequence[Site]) -> Factored:
        """The same rows."""
        other = type(self)(sites, self.table)
        vars(other)["setting"] = self.setting
        return other

    @cached_property
    def setting(self) -> Array:
        return unique_rows(np.stack([site.setting[column] for site, column in self._columns], axis=1))[1]

    @property
    def workspace(self) -> int:
        return 48 * self.rows * (1 if self._is_grid else _SPARSE)

    @property
    def has_single_precision(self) -> bool:
        return self._is_grid and len(self.sites) > 1 and all(isinstance(site, Qudit) for site in self.sites)

    @property
    def has_cheap_gram(self) -> bool:
        return True

    def described(self) -> str:
        return self.sites[0].described()

    @property
    def stiffness(self) -> float:
        return prod(site.stiffness for site in self.sites)

    def matrices(self) -> Array:
        require_memory(32 * self.rows * self.dimension**2, f"{self.rows:,} effects as whole matrices")

        def kron(left: Array, right: Array) -> Array:
            return np.einsum("kab,kcd->kacbd", left, right).reshape(self.rows, left.shape[1] * right.shape[1], -1)

        return reduce(kron, (site.effects[column] for site, column in self._columns))

    def label(self, row: int, inputs: int, together: bool) -> tuple[str, str]:
        own = list(zip(self.sites, self.table[row].tolist(), strict=True))
        names = [site.name(site.setting[effect]) for site, effect in own]
        outcomes = [site.outcome_name(effect) for site, effect in own[inputs:] if site.sizes.max() > 1]
        setting = " ".join([*names[:inputs], *["→"] * bool(inputs), *names[inputs:]])
        return setting, ("" if all(len(each) == 1 for each in outcomes) else " ").join(outcomes)

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        descriptions, arrays = zip(*(site.packed() for site in self.sites), strict=True)
        named = {f"site{number}_{name}": array for number, own in enumerate(arrays) for name, array in own.items()}
        return {"sites": descriptions}, named | {"rows": self.table}

    @property
    def batch_key(self) -> Hashable | None:
        description, arrays = self.packed()
        return repr(description), self.dims, *(array.tobytes() for array in arrays.values())

    def blurred(self, shares: Sequence[float]) -> Measurement:
        if not any(shares):
            return self
        pairs = zip(self.sites, shares, strict=True)
        return self.with_sites([_like(site, depolarised(site.effects, (site.size,), [share])) for site, share in pairs])

    @cached_property
    def exact_dual(self) -> LinearMap | None:
        """Not for modes, whose weakest directions would drown the rest in noise."""
        if not self._is_grid or not all(isinstance(site, Qudit) for site in self.sites):
            return None
        return self.with_sites([_like(site, unpacked(np.linalg.pinv(site.born, rtol=_FLAT).T)) for site in self.sites])

    def marginal(self, qubits: Sequence[int], counts: Array) -> tuple[Measurement, Array]:
        part, place = Factored.of_settings([self.sites[q] for q in qubits], self.table[:, qubits])
        return part, np.bincount(place, counts, part.rows)

    def forward(self, rho: Array) -> Array:
        rho = np.asarray(rho)
        if len(self.sites) == 1:
            grid = self.sites[0].forward(rho)
            return grid if self._is_grid else grid[..., self._places]
        tensor = self._coefficients(rho.reshape(-1, self.dimension, self.dimension))
        *firsts, last = self._borns(tensor.dtype)
        for born in firsts:
            tensor = born @ tensor.reshape(-1, born.shape[1], tensor.shape[-1] // born.shape[1])
        if self._is_sparse:
            heads, tails = np.divmod(self._places, len(last))
            partial: Array = tensor.reshape(-1, prod(self._shape[:-1]), last.shape[1])[:, heads]
            own: Array = last[tails]
            values = np.vecdot(partial, own)
        else:
            values = (tensor.reshape(-1, last.shape[1]) @ last.T).reshape(-1, prod(self._shape))
            values = values if self._is_grid else values[:, self._places]
        return values.reshape(*rho.shape[:-2], self.rows)

    def adjoint(self, weights: Array) -> Array:
        weights = np.asarray(weights)
        batch = weights.reshape(-1, self.rows)
        *firsts, last = self._borns(np.result_type(weights, np.float32)) if len(self.sites) > 1 else [np.zeros(0)]
        if self._is_sparse:
            heads, tails = np.divmod(self._places, len(last))
            starts = np.flatnonzero(np.diff(heads, prepend=-1))
            tensor: Array = np.zeros((len(batch), prod(self._shape[:-1]), last.shape[1]))
            tensor[:, heads[starts]] = np.add.reduceat(batch[:, :, None] * last[tails], starts, axis=1)
        else:
            grid = batch
            if not self._is_grid:
                grid = np.zeros((len(batch), prod(self._shape)))
                grid[:, self._places] = batch
            if len(self.sites) == 1:
                return self.sites[0].adjoint(grid.reshape(*weights.shape[:-1], -1))
            tensor = grid.reshape(-1, len(last)) @ last
        width = last.shape[1]
        for born in firsts[::-1]:
            tensor = born.T @ tensor.reshape(-1, len(born), width)
            width *= born.shape[1]
        return self._matrices(tensor.reshape(len(batch), -1)).reshape(*weights.shape[:-1], self.dimension, -1)

    def _borns(self, precision: np.dtype[Any]) -> list[Array]:
        return [site.born.astype(precision, copy=False) for site in self.sites]

    @property
    def _columns(self) -> zip[tuple[Site, Array]]:
        return zip(self.sites, self.table.T, strict=True)

    @cached_property
    def _places(self) -> Array:
        return np.ravel_multi_index(tuple(self.table.T), self._shape)

    @cached_property
    def _is_sparse(self) -> bool:
        return len(self.sites) > 1 and prod(self._shape) > _SPARSE * self.rows

    def _coefficients(self, rho: Array) -> Array:
        """Real, in the product of each site's packed basis: shape (batch, d²).

        A packed entry is ((1 - i) X_ab + (1 + i) X_ba) / 2, which is linear in X, and so can be taken site by site.
        """
        tensor = rho.reshape(len(rho), -1).take(self._interleaving, axis=1)
        tensor = _site_by_site(tensor, [_packing(size) for size in self.dims])
        return np.ascontiguousarray(tensor.real)

    def _matrices(self, coefficients: Array) -> Array:
        tensor = _site_by_site(coefficients, [_packing(size).conj().T for size in self.dims])
        return tensor.take(self._separating, axis=1)

    @cached_property
    def _interleaving(self) -> Array:
        """From a matrix's entries to the order in which each site's row and column are neighbours."""
        axes = interleaved(len(self.dims))
        return np.arange(self.dimension**2).reshape(self.dims * 2).transpose(axes).ravel()

    @cached_property
    def _separating(self) -> Array:
        return np.argsort(self._interleaving)


class JointParity(Factored):
    """Two modes, of whose parities only the product is seen. `table` has the first mode even.

    Each effect is that product, plus the one with both parities flipped.
    """

    def forward(self, rho: Array) -> Array:
        return super().forward(rho) + self._flipped.forward(rho)

    def adjoint(self, weights: Array) -> Array:
        return super().adjoint(weights) + self._flipped.adjoint(weights)

    def matrices(self) -> Array:
        return super().matrices() + self._flipped.matrices()

    def label(self, row: int, inputs: int, together: bool) -> tuple[str, str]:
        return super().label(row, inputs, together)[0], self.sites[1].outcome_name(self.table[row, 1])

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        description, arrays = super().packed()
        return description | {"joint": True}, arrays

    def marginal(self, qubits: Sequence[int], counts: Array) -> tuple[Measurement, Array]:
        raise DataError("only the product of the parities was seen")

    @cached_property
    def _flipped(self) -> Factored:
        return Factored(self.sites, self.table ^ 1)


def _site_by_site(vectors: Array, matrices: Sequence[Array]) -> Array:
    """The Kronecker product of square `matrices` on each row of `vectors`, in their precision."""
    tensor = vectors.astype(np.result_type(vectors, np.complex64), copy=False)
    for matrix in matrices:  # each product moves its axis to the back, so that all are plain and large
        tensor = tensor.reshape(len(vectors), len(matrix), -1).mT @ matrix.T.astype(tensor.dtype)
    return tensor.reshape(len(vectors), -1)


@cache
def _packing(size: int) -> Array:
    """The matrix of X → ((1 - i) X + (1 + i) Xᵀ) / 2, which for a Hermitian X is `packed`."""
    identity = np.eye(size**2)
    transposing = identity.reshape(size, size, -1).swapaxes(0, 1).reshape(size**2, -1)
    return ((1 - 1j) * identity + (1 + 1j) * transposing) / 2


def _like(site: Site, effects: Array) -> Qudit:
    return Qudit(effects, tuple(map(site.name, range(len(site.sizes)))), site.sizes)
