"""Quantities straight from the shots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2
from typing import Any

import numpy as np

from ketfit.arrays import checked_subsystems
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, option, verb
from ketfit.measurement.product import Product
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.statistics.direct.intervals import fidelity_interval, overlap_interval, pauli_interval
from ketfit.statistics.direct.snapshots import Snapshots, has_snapshots
from ketfit.statistics.interval import Interval
from ketfit.targets.observables import pauli_terms
from ketfit.targets.states import Target, as_pure, target_for

Qubits = Sequence[int] | int | None


@dataclass(frozen=True, eq=False, repr=False)
class DirectEstimates(Displayed):
    """The result of `estimate`. Each method gives an `Estimate`. If that has no value, `reason` says what to measure.

    Args:
        data: The counts.
        seed: Of the way in which settings are dealt into groups for the intervals.

    >>> import ketfit as kf
    >>> direct = kf.estimate(kf.simulate("cluster", 30, shots=5000))
    >>> round(direct.expect("XZ" + "I" * 28).value, 2)
    1.0
    """

    data: Counts
    seed: int = 0

    def __post_init__(self) -> None:
        _require_snapshots(self.data)

    def expect(self, observable: Any) -> Estimate:
        """⟨P⟩ for a Pauli string such as "ZXI" or "Z0 X1", or Σ c ⟨P⟩ for a dict {P: c} or a Qiskit `SparsePauliOp`."""
        terms = pauli_terms(observable, len(self.data.factors))
        reach = sum(map(abs, terms.values()))
        return _estimate(pauli_interval(self._snapshots, terms), -reach, reach)

    def fidelity(self, target: Target) -> Estimate:
        """⟨ψ|ρ|ψ⟩ for a pure target."""
        pure = as_pure(target_for(self.data, target))
        if pure is None:
            raise DataError(
                f"the shots alone give the fidelity to a pure target; for a mixed one, use {verb('fit_state')}"
            )
        return _estimate(fidelity_interval(self._snapshots, pure), 0, 1)

    def purity(self, qubits: Qubits = None) -> Estimate:
        """Tr ρ², of the whole state or of some `qubits`."""
        chosen = self._chosen(qubits)
        if chosen not in self._purities:
            self._purities[chosen] = overlap_interval(self._snapshots, self._snapshots, list(chosen))
        return _estimate(self._purities[chosen], 0.5 ** len(chosen), 1)

    def renyi2(self, qubits: Qubits = None) -> Estimate:
        """-log₂ Tr ρ², in bits."""
        return self.purity(qubits).mapped(lambda purity: 0.0 - log2(purity))

    def overlap(self, other: Counts | DirectEstimates, qubits: Qubits = None) -> Estimate:
        """Tr ρσ with the state σ behind `other`, on all qubits or on some. Equal settings serve best."""
        theirs = other if isinstance(other, DirectEstimates) else DirectEstimates(other, self.seed + 1)
        if theirs.data.factors != self.data.factors:
            raise DataError(f"expected two data sets of one size, got {self.data.space} and {theirs.data.space}")
        if _are_the_same(theirs.data, self.data):  # their shots are not independent
            return self.purity(qubits)
        return _estimate(overlap_interval(self._snapshots, theirs._snapshots, list(self._chosen(qubits))), 0, 1)

    def __repr__(self) -> str:
        return f"<DirectEstimates: {self.data}>"

    @cached_property
    def _snapshots(self) -> Snapshots:
        return Snapshots.of(self.data, self.seed)

    @cached_property
    def _purities(self) -> dict[tuple[int, ...], Interval]:
        return {}

    def _chosen(self, qubits: Qubits) -> tuple[int, ...]:
        count = len(self.data.factors)
        return tuple(range(count) if qubits is None else sorted(checked_subsystems(qubits, count)))


def _estimate(interval: Interval, low: float, high: float) -> Estimate:
    """With no fit, `fitted` repeats the value."""
    fitted = np.nan if interval.value is None else interval.value
    return Estimate(fitted, (low, high), lambda: interval, lambda: interval.value is not None)


def _are_the_same(first: Counts, second: Counts) -> bool:
    if not np.array_equal(first.counts, second.counts):
        return False
    mine, theirs = (each.measurement.packed()[1] for each in (first, second))
    return mine.keys() == theirs.keys() and all(np.array_equal(mine[name], theirs[name]) for name in mine)


def _require_snapshots(data: object) -> None:
    if not isinstance(data, Counts):
        raise expected("Counts, from ketfit.read or a ketfit.Counts.from_ method", type(data).__name__)
    if has_snapshots(data):
        return
    if data.inputs:
        cause = f"these describe a process; use {verb('fit_process')}"
    elif not data.shot_noise:
        cause = f"these are not counts of events. For frequencies, give {option('shots', ...)}"
    elif not isinstance(data.measurement, Product):
        cause = f"these effects, or their readout matrix, tie qubits together. Use {verb('fit_state')}"
    else:
        cause = f"these were counted one at a time, or have backgrounds or efficiencies. Use {verb('fit_state')}"
    raise DataError(f"estimates without a model need shots in whole bases of single qubits, and {cause}")
