"""What can be measured on one qubit: Pauli bases, four-outcome POVMs and single projectors."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.measurement.optics import PlateAngles
from ketfit.quantum.conventions import EIGENSPACES, KET_LETTERS, KETS, PAULIS, projector

BASIS_LETTERS = "XYZTF"
OUTCOMES_OF_BASIS = frozen(np.array([2, 2, 2, 4, 4], np.uint8))
STANDARD_EFFECTS = int(OUTCOMES_OF_BASIS.sum())
"""A qubit with more effects than all these bases have together was measured along other axes."""

_TETRAHEDRON = np.array([[3, 0, 0, 3], [3, 8**0.5, 0, -1], [3, -(2**0.5), 6**0.5, -1], [3, -(2**0.5), -(6**0.5), -1]])
_POVMS = {
    **dict(zip("XYZ", EIGENSPACES, strict=True)),
    "T": np.tensordot(_TETRAHEDRON / 12, PAULIS, 1),
    "F": np.array([*EIGENSPACES[:, 0], EIGENSPACES[:, 1].sum(axis=0)]) / 3,
}
POVM_TABLE = frozen(np.array([np.pad(_POVMS[b], ((0, 4 - len(_POVMS[b])), (0, 0), (0, 0))) for b in BASIS_LETTERS]))
"""Every basis's effects, shape (5, 4, 2, 2), with zeros for the outcomes that a Pauli basis lacks."""


@dataclass(frozen=True, eq=False)
class QubitEffects:
    """Every effect that an experiment used on one qubit.

    `effects` has shape (m, 2, 2). They come setting by setting: the setting `names[s]` owns the next
    `sizes[s]` of them, one per outcome. A projector counted alone is a setting with one outcome.
    `plates` has the angles behind each effect, where wave plates selected it.
    """

    effects: Array
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    plates: PlateAngles | None = None

    def __len__(self) -> int:
        return len(self.effects)

    @cached_property
    def born(self) -> Array:
        """Shape (m, 4): from the qubit's ⟨I⟩, ⟨X⟩, ⟨Y⟩, ⟨Z⟩ to the probabilities."""
        return np.einsum("mab,pba->mp", self.effects, PAULIS).real / 2

    @cached_property
    def inverse_born(self) -> Array:
        """The pseudo-inverse of `born`, shape (4, m)."""
        return np.linalg.pinv(self.born, rtol=1e-9)

    @cached_property
    def bras(self) -> Array | None:
        """Shape (m, 2), with each effect equal to b†b; None unless all have rank one."""
        values, vectors = np.linalg.eigh(self.effects)
        return None if values[:, 0].max() > 1e-14 else vectors[:, :, 1].conj() * np.sqrt(values[:, 1:])

    @cached_property
    def setting(self) -> Array:
        """The setting of each effect, shape (m,)."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self))), self.sizes)

    @cached_property
    def first(self) -> Array:
        """The first effect of each setting."""
        return (np.cumsum(self.sizes) - self.sizes).astype(self.setting.dtype)

    @cached_property
    def outcome(self) -> Array:
        """The outcome of each effect within its setting, shape (m,)."""
        return np.arange(len(self), dtype=self.setting.dtype) - self.first[self.setting]

    @cached_property
    def membership(self) -> Array:
        """Shape (settings, m): 1 where the effect belongs to the setting."""
        return np.eye(len(self.sizes))[:, self.setting]

    def per_setting(self, values: Array) -> Array:
        """The sum of `values` over each setting's effects: shape (m, ...) to (settings, ...)."""
        return np.add.reduceat(values, self.first, axis=0)

    def effects_of(self, setting: int) -> slice:
        first = int(self.first[setting])
        return slice(first, first + self.sizes[setting])

    def only(self, setting: int) -> QubitEffects:
        return QubitEffects(self.effects[self.effects_of(setting)], (self.names[setting],), (self.sizes[setting],))

    def conjugated(self) -> QubitEffects:
        plates = None if self.plates is None else replace(self.plates, mirrored=not self.plates.mirrored)
        return replace(self, effects=self.effects.conj(), plates=plates)

    def with_plates(self, plates: PlateAngles) -> QubitEffects:
        """The projectors that other plates select, in the same settings."""
        return replace(self, effects=projector(plates.kets()), plates=plates)

    def with_born(self, born: Array) -> QubitEffects:
        """Hermitian operators with the Born matrix `born`, in the same settings."""
        return replace(self, effects=np.tensordot(born, PAULIS, 1))

    @cached_property
    def dual(self) -> QubitEffects:
        """Operators Q_k with Σ Tr(E_k ρ) Q_k = ρ, as far as the effects show ρ."""
        return self.with_born(self.inverse_born.T / 2)

    @property
    def has_whole_settings(self) -> bool:
        """Whether the effects of each setting sum to the identity."""
        return np.allclose(self.per_setting(self.born), [1, 0, 0, 0], atol=1e-6)


@cache
def basis_effects(letters: str) -> QubitEffects:
    """The effects of the bases `letters`, from X, Y, Z, T (tetrahedral) and F (Pauli-4).

    T has the effects (I + sₐ·σ)/4, with s₀ = (0, 0, 1), s₁ = (√8, 0, -1)/3 and s₂,₃ = (-√2, ±√6, -1)/3.
    F has a third of the projectors on +x, +y and +z, and then the rest of the identity.
    """
    povms = [_POVMS[letter] for letter in letters]
    return QubitEffects(frozen(np.concatenate(povms)), tuple(letters), tuple(map(len, povms)))


@cache
def label_effects(letters: str) -> QubitEffects:
    """The projectors on the kets `letters`, from HVDARL."""
    kets = KETS[[KET_LETTERS.index(letter) for letter in letters]]
    return QubitEffects(frozen(projector(kets)), tuple(letters), (1,) * len(letters))
