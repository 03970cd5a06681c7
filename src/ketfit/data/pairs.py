"""Pairs of kets, before and after a unitary."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, frozen, numeric, require_all
from ketfit.data.provenance import Source
from ketfit.errors import DataError
from ketfit.toolkits.incoming import plain


@dataclass(frozen=True, eq=False)
class KetPairs:
    """Unit kets as rows, shape (pairs, d) each. `KetPairs.checked` takes any arrays, and normalises them.

    Args:
        inputs: The kets that were sent in.
        outputs: The kets that came out, in the same order.
        source: The file that they were read from, if any.
        simulated: Whether ketfit made them up.

    >>> import ketfit as kf
    >>> pairs = kf.KetPairs.checked([[1, 0], [0, 2]], [[0, 1], [1, 0]])
    >>> len(pairs), pairs.inputs[1].real
    (2, array([0., 1.]))
    """

    inputs: Array
    outputs: Array
    source: Source | None = None
    simulated: bool = False

    @classmethod
    def checked(cls, inputs: object, outputs: object, source: Source | None = None) -> KetPairs:
        before = _unit_rows("inputs", inputs)
        after = _unit_rows("outputs", outputs)
        if before.shape != after.shape:
            raise DataError(f"expected inputs and outputs of one shape, got {before.shape} and {after.shape}")
        return cls(before, after, source)

    def __len__(self) -> int:
        return len(self.inputs)

    def select(self, rows: Array) -> KetPairs:
        return KetPairs(self.inputs[rows], self.outputs[rows], self.source)

    def overlaps(self, unitary: Array) -> Array:
        """⟨out|U|in⟩ for each pair. It works on JAX's arrays too."""
        return (self.outputs.conj() * (self.inputs @ unitary.T)).sum(axis=1)

    def fidelity(self, unitary: Array) -> float:
        """The mean of |⟨out|U|in⟩|²."""
        return float(np.mean(np.abs(self.overlaps(unitary)) ** 2))


def _unit_rows(name: str, values: object) -> Array:
    kets = numeric(name, plain(values, as_state=True)).astype(complex)
    kets = kets[..., 0] if kets.ndim == 3 and kets.shape[2] == 1 else kets
    if kets.ndim != 2 or not len(kets) or kets.shape[1] < 2:
        raise DataError(f"expected {name} of shape (pairs, d), with one ket in each row, got {kets.shape}")
    lengths = np.linalg.norm(kets, axis=1)
    require_all((lengths > 0) & np.isfinite(lengths), f"the length of {name}", lengths, "above zero")
    if len(kets) != kets.shape[1] and np.allclose(np.linalg.norm(kets, axis=0), 1, atol=1e-3):
        raise DataError(f"expected one ket in each row of {name}, but it is the columns that are kets; transpose it")
    return frozen(kets / lengths[:, None])
