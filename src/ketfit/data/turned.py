"""Shots in which most qubits are read in Z, and a few are turned away from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.errors import option
from ketfit.measurement.product import Product
from ketfit.measurement.sight import ALONG

MOST_TOGETHER = 8
"""Turned qubits that are coupled to each other. Each doubles the work."""

_LEAST_USABLE = 0.1  # of the shots
_MOST_UNTURNED = 10**7  # qubits × distinct shots that are all in Z. Of more, a random share is used
_RUNS_FOR_EACH_QUBIT = 16  # at least, since each run predicts only a few of its qubits in Z


@dataclass(frozen=True, eq=False)
class TurnedShots:
    """Rows in runs: each `run` has the same qubits turned, and is a random sample of the shots that have.

    `spins`, shape (n + 1, rows), is ±1 for a qubit read in Z and 0 for a turned one; its last row is all ones.
    `picks`, shape (n, rows), has each qubit's outcome, as its place in that qubit's `born`.
    """

    spins: Array
    picks: Array
    counts: Array
    run: Array
    born: tuple[Array, ...]
    """For each qubit, from ⟨I⟩, ⟨X⟩, ⟨Y⟩, ⟨Z⟩ to the chance of each outcome."""

    @classmethod
    def of(cls, data: Counts, seed: int, counts: Array | None = None) -> TurnedShots:
        """With `counts`, those stand for the data's own. Shots with too many qubits turned are left out."""
        seen = Shots.of(data, counts)
        born = tuple(qubit.born for qubit in seen.product.qubits)
        picks = seen.table.T
        spins = np.ones((len(born) + 1, len(seen.counts)), np.int8)
        for qubit, each in enumerate(born):
            spins[qubit] = _spins(each).take(picks[qubit])
        is_turned = spins[:-1] == 0
        turned = is_turned.sum(axis=0)
        rng = np.random.default_rng(seed)
        shots = np.rint(seen.counts).astype(int) * (turned <= _most_turned(len(born)))
        is_plain = turned == 0
        share = _MOST_UNTURNED / max(1, len(born) * int(is_plain.sum()))
        if share < 1:
            shots[is_plain] = rng.binomial(shots[is_plain], share)
        rows, shots, run = _in_runs(is_turned, shots, rng)
        return cls(spins.take(rows, axis=1), np.ascontiguousarray(picks[:, rows]), shots.astype(float), run, born)

    @property
    def qubits(self) -> int:
        return len(self.born)

    @cached_property
    def turned(self) -> Array:
        """How many qubits are turned in each row."""
        return (self.spins == 0).sum(axis=0)

    @cached_property
    def vectors(self) -> tuple[Array, ...]:
        """For each qubit, the unit Bloch vector of each outcome."""
        return tuple(each[:, 1:] / np.linalg.norm(each[:, 1:], axis=1, keepdims=True) for each in self.born)

    @cached_property
    def bras(self) -> tuple[Array, ...]:
        """For each qubit, ⟨outcome|bit⟩, shape (2, outcomes)."""
        return tuple(
            np.stack([np.sqrt((1 + z) / 2), np.sqrt((1 - z) / 2) * np.exp(-1j * np.arctan2(y, x))]).astype(np.complex64)
            for x, y, z in (each.clip(-1, 1).T for each in self.vectors)
        )

    def drawn(self, count: int, rng: np.random.Generator) -> Array:
        """The rows of so many random shots."""
        return rng.choice(len(self.counts), count, p=self.counts / self.counts.sum())


def is_misread(data: Counts) -> bool:
    """Whether some outcome is no projector, as with readout error."""
    assert isinstance(data.measurement, Product)
    return any(qubit.bras is None for qubit in data.measurement.qubits)


def why_not_turned(data: Counts) -> str | None:
    """Why `data` are not such shots, if they are not."""
    product = data.measurement
    is_counted = data.shot_noise and data.noise.fixes_totals and not data.inputs
    if not is_counted or not isinstance(product, Product) or any(set(qubit.sizes) != {2} for qubit in product.qubits):
        return "a wave function needs shots in whole bases, with two outcomes on each qubit"
    seen = Shots.of(data)
    turned = _turned(seen)
    most = _most_turned(len(product.qubits))
    if seen.counts @ (turned <= most) < _LEAST_USABLE * seen.total:
        return (
            f"a wave function needs shots with at most {most} qubits turned away from Z, and these have about "
            f"{np.median(turned):.0f}. The methods mps, purified-mps and low-rank take any bases"
        )
    if is_misread(data) and turned.any():
        return (
            f"a wave function allows for readout error only if every shot is in Z. Leave out {option('readout', ...)}, "
            "and the shadow overlap will count that error as noise; or use purified-mps or low-rank"
        )
    return None


def are_all_usable(data: Counts) -> bool:
    """For data that are such shots."""
    return bool(_turned(Shots.of(data)).max() <= _most_turned(len(data.factors)))


def _turned(seen: Shots) -> Array:
    columns = zip(seen.product.qubits, seen.table.T, strict=True)
    return sum(((_spins(qubit.born) == 0).take(column) for qubit, column in columns), np.zeros(len(seen.counts), int))


def _in_runs(is_turned: Array, shots: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Rows, their shots and their runs, in order. A row of many shots is shared out at random."""
    packed = np.packbits(is_turned, axis=0)
    order = np.lexsort(packed)
    order = order[shots[order] > 0]
    setting = np.append(0, np.diff(packed[:, order]).any(axis=0)).cumsum()[: len(order)]
    each = -(-_RUNS_FOR_EACH_QUBIT * len(is_turned) // (setting.max(initial=0) + 1))
    is_whole = (each == 1) | ~packed[:, order].any(axis=0)
    is_large = ~is_whole & (shots[order] > each)
    singles = np.repeat(np.arange(len(order)), shots[order] * ~(is_whole | is_large))
    shared = rng.multinomial(shots[order[is_large]], np.full(each, 1 / each))
    large, part = np.nonzero(shared)

    places = np.concatenate([np.flatnonzero(is_whole), singles, np.flatnonzero(is_large)[large]])
    sizes = np.concatenate([shots[order[is_whole]], np.ones_like(singles), shared[large, part]])
    parts = np.concatenate([np.zeros(is_whole.sum(), int), rng.integers(each, size=len(singles)), part])
    run = setting[places] * each + parts
    by_run = np.argsort(run, kind="stable")
    return order[places[by_run]], sizes[by_run], run[by_run]


def _most_turned(qubits: int) -> int:
    """Half of a lattice can be turned with no two of them neighbours."""
    return max(MOST_TOGETHER, (qubits + 1) // 2)


def _spins(born: Array) -> Array:
    """±1 for each outcome along Z, and 0 for any other."""
    is_along = np.hypot(born[:, 1], born[:, 2]) < ALONG
    return (np.sign(born[:, 3]) * is_along).astype(np.int8)
