"""The effects of qudits from their labels, and the usual designs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import prod

import numpy as np

from ketfit.arrays import Array, dagger, numeric
from ketfit.data.tally import Tally
from ketfit.errors import DataError, expected, one_of, whole_number
from ketfit.limits import require_memory
from ketfit.measurement.factored import Factored, Qudit
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.quantum.conventions import projector
from ketfit.quantum.qudits import (
    basis_named,
    ket_named,
    pair_labels,
    prime_power,
    pulse_labels,
    time_bin_effects,
    unbiased_labels,
)
from ketfit.quantum.states import TYPED

QUDIT_POVMS = ("unbiased", "pairs", "gell-mann", "pulses", "time-bins")
WINDOWS = ("early", "middle", "late")
_MOST_LEVELS = 64  # of one qudit: all its unbiased bases then take a quarter of a gigabyte
_LARGEST_DIMENSION = 2**12
_TIME_BIN = re.compile(r"t(-?\d{1,4}(?:\.\d+)?(?:e-\d+)?)", re.IGNORECASE)


def checked_dims(dims: object) -> tuple[int, ...]:
    """From one number, a list, or a text such as 3,3."""
    if isinstance(dims, str):
        given: list[object] = [int(each) if each.isdecimal() else each for each in re.split(r"[\s,;x×]+", dims.strip())]
    else:
        given = numeric("dims", dims, real=True).ravel().tolist()
    sizes = tuple(whole_number("each of dims", each, 2) for each in given)
    if not sizes or max(sizes) > _MOST_LEVELS or prod(sizes) > _LARGEST_DIMENSION:
        raise expected(f"dims of up to {_MOST_LEVELS} each, and up to {_LARGEST_DIMENSION:,} together", sizes)
    return sizes


@dataclass(frozen=True)
class Labels:
    """What the labels mean. A file may define `kets`, and `bases` as lists of ket labels. Case does not matter."""

    kets: Mapping[str, Array] = field(default_factory=dict)
    bases: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def of_ket(self, label: str, size: int) -> Array:
        """Its effect, shape (1, d, d)."""
        return projector(ket_named(label, size, self.kets))[None]

    def of_input(self, label: str, size: int) -> Array:
        """A Choi matrix sees the transpose."""
        return self.of_ket(label, size).conj()

    def of_basis(self, label: str, size: int) -> Array:
        """Its effects, shape (outcomes, d, d)."""
        text = label.strip().lower()
        if text in self.bases:
            kets = np.array([ket_named(each, size, self.kets) for each in self.bases[text]])
            if len(kets) != size or np.abs(kets @ dagger(kets) - np.eye(size)).max() > 5 * TYPED:
                raise DataError(f"expected the basis {label} to have {size} orthogonal kets")
            left, _, right = np.linalg.svd(kets)  # takes out the rounding of typed numbers
            return projector(left @ right)
        if phase := _TIME_BIN.fullmatch(text):
            if size != 2:
                raise DataError("a time bin with three windows has two levels")
            return time_bin_effects(float(phase[1]))
        return projector(basis_named(label, size))


def qudit_of(names: Sequence[str], effects: Sequence[Array]) -> Qudit:
    """From each setting's name and effects."""
    require_memory(64 * sum(each.size for each in effects), "the effects of these settings")
    return Qudit(np.concatenate(effects), tuple(names), np.array([len(each) for each in effects]))


def are_whole_bases(qudit: Qudit) -> bool:
    """Those of time bins are not: half of the light leaves by the other port."""
    totals = np.add.reduceat(qudit.effects, qudit.first)
    return bool(np.allclose(totals, np.eye(qudit.size)))


def qudit_design(dims: tuple[int, ...], povm: str | None, shots: int, process: bool) -> Tally:
    """Placeholder counts that hold the shots of each setting. A process has d² inputs on each qudit."""
    labels = Labels()
    sites = []
    for size in dims if process else ():
        names = [*map(str, range(size)), *(f"{j}+{i}{k}" for j, k in combinations(range(size), 2) for i in ("", "i"))]
        sites.append(qudit_of(names, [labels.of_input(name, size) for name in names]))
    for size in dims:
        names = _setting_labels(povm, size)
        sites.append(qudit_of(names, [labels.of_basis(name, size) for name in names]))
    shape = tuple(map(len, sites))
    require_memory(80 * (1 + len(shape)) * prod(shape), "every setting of these qudits")
    measurement = Factored(sites, np.indices(shape).reshape(len(shape), -1).T)
    if not are_whole_bases(sites[-1]):
        return Tally(Poisson(measurement, np.ones(measurement.rows)), np.zeros(measurement.rows))
    return Tally(Multinomial(measurement), np.where(measurement.outcome == 0, float(shots), 0))


def _setting_labels(povm: str | None, size: int) -> list[str]:
    match one_of("povm", povm or ("unbiased" if prime_power(size) else "pairs"), QUDIT_POVMS):
        case "unbiased":
            return unbiased_labels(size)
        case "pairs":
            return pair_labels(size)
        case "gell-mann":
            return [f"G{number}" for number in range(1, size**2)]
        case "pulses":
            return pulse_labels(size)
    return ["T0", "T90"]
