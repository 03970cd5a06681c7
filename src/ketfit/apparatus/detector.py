"""A detector whose effects were measured as whole matrices, by `fit_detector`."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from ketfit.arrays import Array, dagger, trace
from ketfit.data.counts import Counts
from ketfit.data.probing import input_and_effect
from ketfit.errors import DataError
from ketfit.limits import require_memory
from ketfit.measurement.base import Relaid
from ketfit.measurement.detection import Detection, Part, Stage
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.noise.base import placed
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects, basis_effects
from ketfit.quantum.channels import polar
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.hermitian import packed, unpacked

_SIGNIFICANT = 3  # times their noise, that the effects must differ along a direction to measure it
_SAME = 1e-6  # effects that differ by less are the same nominal one


@dataclass(frozen=True, eq=False)
class Detector(Part):
    """Row k has the effect `effects[outcome[k]]`, of shape (d, d). `errors` are changes to the `effects`.

    With `behind_pulses` the detector is a readout in Z, and each qubit is turned to it by the shortest rotation.
    """

    name = "detector"
    stage = Stage.DETECTORS
    suits_any_rows = False

    effects: Array
    errors: Array
    outcome: Array
    behind_pulses: bool

    @classmethod
    def added_to(cls, data: Counts, effects: Array, errors: Array, nominal: Array | None) -> Counts:
        """`effects` has the shape (settings, outcomes, d, d), as has any `nominal` meaning that they had."""
        if any(part.stage is not Stage.RECORD and not part.of_inputs for part in data.setup.parts):
            raise DataError("a detector's effects describe the whole measurement, so they go with no other apparatus")
        size = effects.shape[-1]
        if data.space.output_size != size:
            raise DataError(f"this detector measures a system of dimension {size}, and the data have {data.space}")
        if not data.noise.fixes_totals:
            raise DataError("this detector needs all outcomes of each setting to be counted together")
        data = data.tabulated
        measurement = data.measurement
        require_memory(64 * measurement.rows * measurement.dimension**2, "a detector's effects for every row")
        outcome = None if nominal is None else _by_meaning(data, nominal.reshape(-1, size, size))
        behind_pulses = outcome is None and len(effects) == 1 and _is_behind_pulses(data, effects[0])
        is_one_povm = len(effects) == 1 and measurement.outcome.max() + 1 == effects.shape[1]
        if behind_pulses or (outcome is None and is_one_povm and _has_one_setting(data)):
            outcome = measurement.outcome
        if outcome is None:
            raise DataError("these data have settings or outcomes for which the detector was not measured")
        return data.with_part(cls.of(effects, errors, outcome, behind_pulses))

    @classmethod
    def of(cls, effects: Array, errors: Array, outcome: Array, behind_pulses: bool = False) -> Self:
        """Without what the effects show of a state by their own noise alone, which would pass for a measurement."""
        size = effects.shape[-1]
        effects = effects.reshape(-1, size, size)
        errors = errors.reshape(-1, *effects.shape)
        white = trace(effects)[:, None, None] * np.eye(size) / size
        left, strengths, right = np.linalg.svd(packed(effects - white), full_matrices=False)
        noise = np.linalg.norm(packed(errors) @ right.T, axis=(0, 1)) if len(errors) else 0
        is_noise = np.less(strengths, _SIGNIFICANT * noise)
        effects = effects - unpacked(left * (strengths * is_noise) @ right)
        # As little white noise as makes them positive again.
        lacking = (-np.linalg.eigvalsh(effects)[:, 0]).clip(min=0)
        share = float((lacking / (lacking + trace(white) / size).clip(min=_SAME)).max())
        return cls(effects + share * (white - effects), errors, outcome, behind_pulses)

    def applied(self, detection: Detection) -> Detection:
        nominal = detection.analysers
        effects = self.effects[self.outcome]
        if self.behind_pulses:
            pulses = _pulses(detection.product, detection.inputs)
            effects = dagger(pulses) @ effects @ pulses
        if detection.inputs:
            sent = input_and_effect(nominal.matrices(), nominal.dimension // effects.shape[-1])[0]
            effects = np.einsum("kji,kab->kiajb", sent, effects).reshape(nominal.rows, nominal.dimension, -1)
        return replace(detection, analysers=Matrices(effects, nominal.dims, nominal.setting))

    def describe(self, detection: Detection, total: float) -> list[str]:
        return ["the detector's measured effects" + ", behind ideal pulses" * self.behind_pulses]

    @property
    def error_count(self) -> int:
        return len(self.errors)

    def shifted(self, direction: int, size: float) -> Self:
        if direction >= self.error_count:
            return self
        return replace(self, effects=self.effects + size * self.errors[direction])

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        return replace(self, outcome=placed(self.outcome, rows, to).astype(int))


def _nominal_effects(data: Counts) -> Array:
    return input_and_effect(data.measurement.matrices(), data.space.input_size)[1]


def _by_meaning(data: Counts, nominal: Array) -> Array | None:
    """For each row, the effect that has the same nominal one; None unless there is just one."""
    own = _nominal_effects(data).reshape(data.measurement.rows, -1)
    theirs = nominal.reshape(len(nominal), -1)
    squares = np.vecdot(own, own).real[:, None] + np.vecdot(theirs, theirs).real - 2 * (own @ theirs.conj().T).real
    same = squares < _SAME**2
    return same.argmax(axis=1) if (same.sum(axis=1) == 1).all() else None


def _has_one_setting(data: Counts) -> bool:
    """The same one after every input."""
    effects = _nominal_effects(data)
    outcome = data.measurement.outcome
    first = np.unique(outcome, return_index=True)[1]
    return bool(np.abs(effects - effects[first][outcome]).max() < _SAME)


def _is_behind_pulses(data: Counts, effects: Array) -> bool:
    """Whether the data are bases of qubits, and outcome k of the detector is mostly the basis state k."""
    product = data.measurement
    if not isinstance(product, Product) or len(effects) != len(effects[0]):
        return False
    are_bases = all(
        set(qubit.sizes) == {2} and qubit.bras is not None and qubit.plates is None
        for qubit in product.qubits[data.inputs :]
    )
    return are_bases and bool((np.einsum("kkk->k", effects).real > trace(effects) / 2).all())


def _pulses(product: Product, inputs: int) -> Array:
    """For each row, the unitary before the readout."""
    settings = product.settings_and_outcomes(np.arange(product.rows))[0][:, inputs:]
    factors = [_shortest_turns(qubit)[own] for qubit, own in zip(product.qubits[inputs:], settings.T, strict=True)]

    def kron(left: Array, right: Array) -> Array:
        return np.einsum("kij,kab->kiajb", left, right).reshape(product.rows, 2 * left.shape[1], -1)

    return reduce(kron, factors)


def _shortest_turns(qubit: QubitEffects) -> Array:
    """For each basis with the projectors P, the unitary part of Σ |t⟩⟨t| P_t. A flip is about x."""
    overlap = (basis_effects("Z").effects @ qubit.effects.reshape(-1, 2, 2, 2)).sum(axis=1)
    return polar(overlap + _SAME * 1j * PAULIS[1])
