"""What is known of the states, or gates, that a calibration measured. Each kind has coordinates for what is not."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.channels import choi_ket, keeping_trace, polar
from ketfit.quantum.conventions import projector
from ketfit.quantum.hermitian import packed, unpacked
from ketfit.quantum.transfer import operator_basis


class Probes(ABC):
    """A batch of states, or of Choi matrices over their trace."""

    @property
    @abstractmethod
    def matrices(self) -> Array:
        """Shape (batch, d, d)."""

    @property
    @abstractmethod
    def tangents(self) -> Array:
        """How each coordinate changes them, shape (batch or 1, coordinates, d, d)."""

    @abstractmethod
    def moved(self, step: Array) -> Probes:
        """By a `step` of shape (batch, coordinates)."""


@dataclass(frozen=True, eq=False)
class Known(Probes):
    states: Array

    @property
    def matrices(self) -> Array:
        return self.states

    @property
    def tangents(self) -> Array:
        return np.zeros((1, 0, *self.states.shape[1:]))

    def moved(self, step: Array) -> Probes:
        return self


@dataclass(frozen=True, eq=False)
class Unknown(Probes):
    """Any Hermitian matrices that keep the trace. Positivity would bias a parameter, and make it look measured."""

    states: Array
    input_size: int

    @property
    def matrices(self) -> Array:
        return self.states

    @property
    def tangents(self) -> Array:
        return _trace_keeping_basis(self.states.shape[-1], self.input_size)[None]

    def moved(self, step: Array) -> Probes:
        return Unknown(self.states + np.tensordot(step, self.tangents[0], 1), self.input_size)


@dataclass(frozen=True, eq=False)
class Pure(Probes):
    """`kets` has the shape (batch, d)."""

    kets: Array

    @property
    def matrices(self) -> Array:
        return projector(self.kets)

    @property
    def tangents(self) -> Array:
        half = self._directions[..., None] * self.kets.conj()[:, None, None]
        return half + half.conj().mT

    def moved(self, step: Array) -> Probes:
        kets = self.kets + np.einsum("bk,bkd->bd", step, self._directions)
        return Pure(kets / np.linalg.norm(kets, axis=1, keepdims=True))

    @property
    def _directions(self) -> Array:
        """The kets orthogonal to each, and i times those."""
        others = np.linalg.qr(self.kets[..., None], mode="complete").Q[..., 1:].mT
        return np.concatenate([others, 1j * others], axis=1)


@dataclass(frozen=True, eq=False)
class Unitary(Probes):
    """`gates` has the shape (batch, d, d)."""

    gates: Array

    @property
    def matrices(self) -> Array:
        return projector(choi_ket(self.gates)) / self.gates.shape[-1]

    @property
    def tangents(self) -> Array:
        half = choi_ket(self._directions)[..., None] * choi_ket(self.gates).conj()[:, None, None]
        return (half + half.conj().mT) / self.gates.shape[-1]

    def moved(self, step: Array) -> Probes:
        return Unitary(polar(self.gates + np.einsum("bk,bkij->bij", step, self._directions)))

    @property
    def _directions(self) -> Array:
        return 1j * operator_basis(self.gates.shape[-1])[1:] @ self.gates[:, None]


@cache
def _trace_keeping_basis(size: int, input_size: int) -> Array:
    """Orthonormal, of shape (size² - input_size², size, size)."""
    projection = packed(keeping_trace(unpacked(np.eye(size**2)), input_size))
    return unpacked(np.linalg.eigh(projection).eigenvectors[:, input_size**2 :].T)
