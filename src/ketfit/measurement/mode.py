"""Measurements of one mode. Each effect is a real matrix that is turned about the origin of phase space:

    E[m, n] = radial[m, n] × mean of e^(i (m - n) φ) over its cell of angles.

So the map costs d² for each radius, and only d for each effect.
"""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import factorial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.limits import require_memory
from ketfit.measurement.factored import Site
from ketfit.quantum import fock

_NODES = 5  # of Gauss's rule across a ring, which is exact to rounding for rings as thin as those of `data.modes`
_FLOOR = 1e-13  # of a probability: above rounding, so that a stray sample far out is unlikely, and not impossible
# Loss blurs the fine details of a state. These stiffnesses took the fewest steps on cat, Fock and thermal states.
_SOFTENING = 6  # the power of the efficiency
_SOFTEST = 0.04
_MOST_DARK = 100  # counts in one shot
_SAME_RADIUS = 11  # decimals
_SPARE = 7  # standard deviations of a displaced state's photon number, beyond which its weight is lost in rounding


@dataclass(frozen=True, eq=False)
class Mode(Site):
    """`points` are the edges of the bins, or the distinct radii. `angles` has φ of each setting or cell.

    `efficiency` is the share that is detected, and `noise` the mean number of photons that the detector adds.
    """

    kind: ClassVar[str]
    size: int
    points: Array
    angles: Array
    efficiency: float
    noise: float

    @abstractmethod
    def _radial(self) -> Array:
        """Shape (radial effects, size, size)."""

    @property
    @abstractmethod
    def _places(self) -> tuple[Array, Array]:
        """For each effect: which of the radial ones it is, and which row of `_angular` it has."""

    def _floored(self) -> Array:
        return self._radial() + _FLOOR * np.eye(self.size)

    def _angular(self) -> Array:
        """The mean of e^(ikφ) for k from 0, shape (cells, size)."""
        return np.exp(1j * np.outer(self.angles, np.arange(self.size)))

    def described(self) -> str:
        parts = [f"efficiency {self.efficiency:g}"] * (self.efficiency != 1)
        return ", ".join([self.kind, *parts, *[f"added noise of {self.noise:g} photons"] * (self.noise > 0)])

    def packed(self) -> tuple[dict[str, Any], dict[str, Array]]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return {"kind": self.kind} | {name: values[name] for name in values if name not in arrays}, arrays

    @cached_property
    def effects(self) -> Array:  # type: ignore[override]
        require_memory(64 * len(self) * self.size**2, f"the effects of {self.size} levels")
        radial, cell = self._places
        offsets = np.subtract.outer(np.arange(self.size), np.arange(self.size))
        turns = self._angular()[:, np.abs(offsets)]
        return self._floored()[radial] * np.where(offsets < 0, turns.conj(), turns)[cell]

    def forward(self, rho: Array) -> Array:
        (row, column), diagonals, turns, slots = self._plan
        entries = rho.reshape(-1, self.size, self.size)[:, row, column]  # (batch, k, n)
        parts = np.ascontiguousarray(entries.transpose(1, 2, 0), complex).view(float)
        sums = (diagonals @ parts).view(complex)  # (k, radial, batch)
        # Whole complex numbers are moved several times faster than their parts.
        values = np.ascontiguousarray(sums.transpose(1, 2, 0)).view(float) @ turns
        return values.swapaxes(0, 1).reshape(len(entries), -1).take(slots, axis=1).reshape(*rho.shape[:-2], -1)

    def adjoint(self, weights: Array) -> Array:
        (row, _), diagonals, turns, slots = self._plan
        batch = weights.reshape(-1, len(self))
        padded = np.zeros((len(batch), len(turns), turns.shape[2]))
        padded.reshape(len(batch), -1)[:, slots] = batch
        sums = (padded.swapaxes(0, 1) @ turns.mT).view(complex)  # (radial, batch, k)
        parts = diagonals.mT @ np.ascontiguousarray(sums.transpose(2, 0, 1)).view(float)
        upper = np.zeros((len(batch), self.size, 2 * self.size), complex)
        upper[:, row, row + np.arange(self.size)[:, None]] = parts.view(complex).transpose(2, 0, 1) / 2
        half = upper[:, :, : self.size]
        return (half + half.conj().mT).reshape(*weights.shape[:-1], self.size, self.size)

    @cached_property
    def _plan(self) -> tuple[tuple[Array, Array], Array, Array, Array]:
        """Effects that share a radial one are taken in groups of one width.

        It gives the places of ρ[n, n + k]; each group's radial[n + k, n], as (k, groups, n); its angular factors, as
        (groups, 2k, width); and each effect's slot among the groups.
        """
        k, n = np.indices((self.size,) * 2)
        column = (n + k).clip(max=self.size - 1)
        radial, cell = self._places
        require_memory(64 * (radial.max() + 1) * self.size**2, f"the effects of {self.size} levels")
        sharing = np.bincount(radial)
        width = int(np.median(sharing[radial]))
        groups = -(-sharing // width)
        order = np.argsort(radial, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(radial[order], radial[order])
        slots = (groups.cumsum() - groups)[radial] * width + rank

        diagonals = np.repeat(self._floored()[:, column, n] * (n + k < self.size), groups, axis=0)
        turns = np.zeros((groups.sum(), 2 * self.size, width))
        both_sides = np.where(np.arange(self.size) > 0, 2, 1)  # of the main diagonal
        turns[slots // width, :, slots % width] = (self._angular().conj() * both_sides).view(float)[cell]
        return (n, column), np.ascontiguousarray(diagonals.swapaxes(0, 1)), turns, slots


@dataclass(frozen=True, eq=False)
class Homodyne(Mode):
    """Each cell of phases is a setting. `harmonics`, shape (cells, orders), has the mean e^(ikφ) of its samples."""

    kind = "homodyne"
    harmonics: Array

    @cached_property
    def sizes(self) -> Array:  # type: ignore[override]
        return np.full(len(self.angles), len(self.points) + 1)

    def name(self, setting: int) -> str:
        return f"phase {self.angles[setting]:.3g}"

    def outcome_name(self, effect: int) -> str:
        edge = self.outcome[effect]
        return f"x below {self.points[edge]:.3g}" if edge < len(self.points) else f"x above {self.points[-1]:.3g}"

    @property
    def stiffness(self) -> float:
        return max(_SOFTEST, (self.efficiency / (1 + 2 * self.noise)) ** _SOFTENING / 2)

    def _radial(self) -> Array:
        gain = 1 + 2 * self.noise  # added noise is more loss, followed by amplification
        return fock.behind_loss(fock.quadrature_bins(self.points / np.sqrt(gain), self.size), self.efficiency / gain)

    @property
    def _places(self) -> tuple[Array, Array]:
        return self.outcome, self.setting

    def _angular(self) -> Array:
        return self.harmonics[:, : self.size]


@dataclass(frozen=True, eq=False)
class Heterodyne(Mode):
    """One setting. Its outcomes are the equal sectors of each ring, and then all that lies outside."""

    kind = "heterodyne"

    @cached_property
    def sizes(self) -> Array:  # type: ignore[override]
        return np.array([(len(self.points) - 1) * len(self.angles) + 1])

    def name(self, setting: int) -> str:
        return self.kind

    def outcome_name(self, effect: int) -> str:
        ring, sector = divmod(effect, len(self.angles))
        return f"radius {self.points[ring]:.3g}, angle {self.angles[sector]:.3g}"

    @property
    def stiffness(self) -> float:
        return _SOFTEST

    def _radial(self) -> Array:
        """The density at β is D(β/√η) ρ_thermal D† / πη, with (1 + noise)/η - 1 thermal photons."""
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        edges = self.points / np.sqrt(self.efficiency)
        halves = np.diff(edges)[:, None] / 2
        radii = edges[:-1, None] + halves * (1 + nodes)
        base = 1 - self.efficiency / (1 + self.noise)
        densities = fock.displaced_power(radii.ravel(), base, self.size).reshape(*radii.shape, self.size, -1)
        rings = np.einsum("rn,rnab->rab", 2 * (1 - base) * radii * halves * weights, densities)
        return np.concatenate([rings, np.diag((1 - rings.sum(axis=0).diagonal()).clip(min=0))[None]])

    @property
    def _places(self) -> tuple[Array, Array]:
        ring, sector = np.divmod(self.outcome, len(self.angles))
        sector[-1] = len(self.angles)
        return ring, sector

    def _angular(self) -> Array:
        share = 1 / len(self.angles)
        return np.vstack([super()._angular() * share * np.sinc(share * np.arange(self.size)), np.eye(1, self.size)])


class Points(NamedTuple):
    """The distinct `radii`; each distinct point's angle and `radius` among those; and each given point's `setting`."""

    radii: Array
    angles: Array
    radius: Array
    setting: Array

    @classmethod
    def of(cls, points: Array) -> Points:
        distinct, setting = np.unique(points, return_inverse=True)
        _, first, radius = np.unique(np.abs(distinct).round(_SAME_RADIUS), return_index=True, return_inverse=True)
        return cls(np.abs(distinct)[first], np.angle(distinct), radius, setting)


@dataclass(frozen=True, eq=False)
class _Displaced(Mode):
    """Each setting is a point α of phase space, with the radius `points[radius]`."""

    radius: Array
    outcomes: int

    @cached_property
    def sizes(self) -> Array:  # type: ignore[override]
        return np.full(len(self.angles), self.outcomes)

    def name(self, setting: int) -> str:
        return f"α = {self.points[self.radius[setting]] * np.exp(1j * self.angles[setting]):z.3f}".replace("j", "i")

    @property
    def _places(self) -> tuple[Array, Array]:
        return self.radius[self.setting] * self.outcomes + self.outcome, self.setting


@dataclass(frozen=True, eq=False)
class Parity(_Displaced):
    """Even and odd: (I ± contrast D(α) P D(α)†)/2."""

    kind = "displaced parity"
    contrast: float

    def outcome_name(self, effect: int) -> str:
        return ("even", "odd")[self.outcome[effect]]

    def described(self) -> str:
        return super().described() + f", contrast {self.contrast:g}" * (self.contrast != 1)

    def _radial(self) -> Array:
        parity = self.contrast * fock.displaced_power(self.points, 1 - 2 * self.efficiency, self.size)
        signed = np.stack([parity, -parity][: self.outcomes], axis=1)
        return ((np.eye(self.size) + signed) / 2).reshape(-1, self.size, self.size)

    def forward(self, rho: Array) -> Array:
        """The odd outcome is the rest, which halves the work."""
        even = Mode.forward(self._even, rho)
        whole = trace(rho)[..., None] * (1 + 2 * _FLOOR)
        return np.stack([even, whole - even], axis=-1).reshape(*even.shape[:-1], -1)

    def adjoint(self, weights: Array) -> Array:
        even = weights[..., ::2]
        odd = weights[..., 1::2]
        whole = odd.sum(axis=-1)[..., None, None] * (1 + 2 * _FLOOR) * np.eye(self.size)
        return Mode.adjoint(self._even, even - odd) + whole

    @property
    def stiffness(self) -> float:
        """The square of a change in the parity has the integral π/4, and the points share the counts evenly."""
        area = 1 + float(self.points.max()) ** 2
        return self.contrast**2 * np.pi / 4 / area

    @cached_property
    def _even(self) -> Parity:
        return replace(self, outcomes=1)


@dataclass(frozen=True, eq=False)
class PhotonCounts(_Displaced):
    """0, 1, 2 and so on, once α has been moved to the origin. The last outcome is any larger number."""

    kind = "displaced photon counts"

    def _radial(self) -> Array:
        reach = self.points.max() + np.sqrt(self.size)
        photons = self.outcomes if self.efficiency == 1 else int(reach**2 + _SPARE * reach) + self.outcomes
        rows = max(photons, self.size)
        require_memory(24 * len(self.points) * rows * self.size * self.outcomes, "the effects of these photon counts")
        moved = fock.displacement(-self.points, rows, self.size)
        dark = [
            np.exp(-self.noise) * self.noise**count / factorial(count)
            for count in range(min(self.outcomes, _MOST_DARK))
        ]
        added: Array = np.sum([chance * np.eye(self.outcomes - 1, k=-count) for count, chance in enumerate(dark)], 0)
        response = added @ fock.binomial_table(self.outcomes - 1, rows, self.efficiency)
        counted = (moved[:, None].mT * response[:, None]) @ moved[:, None]
        rest = np.eye(self.size) - counted.sum(axis=1, keepdims=True)
        return np.concatenate([counted, rest], axis=1).reshape(-1, self.size, self.size)


MODE_KINDS: dict[str, type[Mode]] = {kind.kind: kind for kind in (Homodyne, Heterodyne, Parity, PhotonCounts)}
