"""Shots along any axes: each qubit is turned by a unitary, and then read in Z."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger, numeric
from ketfit.data.analysers import with_both_ports
from ketfit.data.outcomes import checked_digits, outcome_columns
from ketfit.data.projectors import distinct_effects
from ketfit.data.tally import Columns
from ketfit.errors import DataError
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import POVM_TABLE
from ketfit.quantum.conventions import Conventions, projector

_TYPED = 2e-3  # how far from unitary a matrix with three decimals can be
_SAME_AXIS = 1e-6  # in the entries of a projector: single precision rounds them by less


class Rotations(NamedTuple):
    """`turns` has shape (settings, n, 2, 2). Row k of `outcomes`, shape (rows, n), was seen in `setting[k]`."""

    turns: Array
    setting: Array
    outcomes: Array

    @classmethod
    def checked(cls, turns: object, outcomes: object) -> Rotations:
        """A user's arrays. The outcomes have shape (settings, shots, n) or (settings, n), or are a list of tables."""
        unitaries = checked_turns(turns)
        settings, qubits = unitaries.shape[:2]
        if isinstance(outcomes, list | tuple):
            tables = [np.atleast_2d(numeric("outcomes", each)) for each in outcomes]
        else:
            tables = [np.atleast_2d(each) for each in np.atleast_1d(numeric("outcomes", outcomes))]
        if len(tables) != settings or any(table.shape[1:] != (qubits,) for table in tables):
            first = f", the first of shape {tables[0].shape}" if tables else ""
            raise DataError(
                f"expected outcomes of shape ({settings}, shots, {qubits}), to match the turns; "
                f"got {len(tables):,} settings{first}"
            )
        setting = np.repeat(np.arange(settings), [len(table) for table in tables])
        return cls(unitaries, setting, checked_digits(np.concatenate(tables), largest=1))

    @classmethod
    def of_rows(cls, product: Measurement, rows: Array) -> Rotations | None:
        """The inverse of `columns`, up to a phase on each outcome. None unless every setting is a basis."""
        if not isinstance(product, Product) or product.bras is None:
            return None
        if not all(set(qubit.sizes) == {2} and qubit.has_whole_settings for qubit in product.qubits):
            return None
        settings, outcomes = product.settings_and_outcomes(rows)
        _, first, setting = np.unique(product.setting[rows], return_index=True, return_inverse=True)
        turns = [bras.reshape(-1, 2, 2)[own] for bras, own in zip(product.bras, settings[first].T, strict=True)]
        return cls(np.stack(turns, axis=1), setting, outcomes.astype(np.uint8))

    def columns(self, conventions: Conventions) -> Columns:
        """Turns that all measure X, Y or Z are taken as those bases, for which fits are faster."""
        turns = self.turns[:, ::-1] if conventions.reverses_bases else self.turns
        outcomes = self.outcomes[:, ::-1] if conventions.reverses_outcomes else self.outcomes
        kets = turns[:, :, 0] if conventions.conjugates else turns[:, :, 0].conj()  # U†|0⟩ gives the outcome 0
        effects = projector(kets / np.linalg.norm(kets, axis=-1, keepdims=True))
        is_pauli = np.array([np.abs(effects - pauli).max(axis=(2, 3)) < _SAME_AXIS for pauli in POVM_TABLE[:3, 0]])
        if is_pauli.any(axis=0).all():
            bases = is_pauli.argmax(axis=0).astype(np.uint8)
            return outcome_columns(bases[self.setting], outcomes, Conventions())
        qubits, axes = distinct_effects(list(effects.swapaxes(0, 1)))
        firsts = (2 * axes).astype(np.min_scalar_type(2 * len(turns)))
        return list(map(with_both_ports, qubits)), firsts[self.setting] + outcomes


def checked_turns(turns: object) -> Array:
    unitaries = numeric("turns", turns).astype(complex)
    if unitaries.ndim != 4 or unitaries.shape[2:] != (2, 2) or not unitaries.size:
        raise DataError(f"expected turns of shape (settings, qubits, 2, 2), got {unitaries.shape}")
    errors = np.abs(unitaries @ dagger(unitaries) - np.eye(2)).max(axis=(2, 3))
    if errors.max() > _TYPED:
        setting, qubit = np.unravel_index(errors.argmax(), errors.shape)
        raise DataError(f"expected turns[{setting}, {qubit}] to be unitary, but U U† is {errors.max():.2g} from I")
    return unitaries


def haar_turns(settings: int, qubits: int, rng: np.random.Generator) -> Array:
    """Unitaries whose axes are uniform on the Bloch sphere, shape (settings, n, 2, 2)."""
    first = rng.normal(size=(settings, qubits, 4)).view(complex)
    first /= np.linalg.norm(first, axis=-1, keepdims=True)
    second = first[..., ::-1].conj() * [-1, 1]
    return np.stack([first, second], axis=2)
