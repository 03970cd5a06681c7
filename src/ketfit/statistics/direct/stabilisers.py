"""The fidelity to a stabiliser state, which is the mean of all its stabilisers."""

from collections.abc import Callable
from functools import partial
from math import hypot, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.sight import ALONG
from ketfit.quantum.bit_algebra import all_subsets, as_bits, as_integers, dependencies, rank, sums
from ketfit.quantum.stabilisers import StabiliserState, Subgroup
from ketfit.statistics.direct.means import LEAST_SHOTS, Mean
from ketfit.statistics.direct.snapshots import LEAST_SETTINGS, Snapshots
from ketfit.statistics.interval import RANDOM_STABILISERS, Spread, Z
from ketfit.statistics.streams import Stream

_CANDIDATES = 8  # stabilisers drawn for each setting, where the bases leave open which one was meant
_MOST_REPEATS = 5  # times the usual shots: a setting with more was chosen, and not drawn again and again
_TRIAL_SETTINGS = 40  # are enough to tell how the bases were made
_CLEAR_NATS = 10  # by which random stabilisers must explain them better than random bases do
_LARGEST_BLOCK = 14  # generators, all of whose products are listed
_REFERENCE = 2000  # random stabilisers that the measured ones are compared with
_UNLIKE = 6  # standard deviations, at which they are no random sample. Hundreds of counts are compared
_SUBGROUP_BITS = 10  # a subgroup's projector is a mean over all its elements, or over 2^this random ones
_CHUNK_ROWS = 1024


class _Meant(NamedTuple):
    """The `log_chance` of a basis under some design, and the `subsets` of its subgroup that it may have meant."""

    log_chance: float
    subsets: Array


type _Design = Callable[[Array, Subgroup, np.random.Generator], _Meant | None]


def random_stabiliser_fidelity(snapshots: Snapshots, target: StabiliserState) -> Spread | None:
    """For settings that each measure a random stabiliser.

    Counts do not say which qubits had an identity. Those are taken to be read in one fixed basis or in a random one,
    whichever explains the settings.
    """
    bases, settings = _pauli_bases(snapshots)
    if len(settings) < LEAST_SETTINGS:
        return None
    is_drawn = snapshots.shots[settings] <= _MOST_REPEATS * np.median(snapshots.shots[settings])
    bases = bases[is_drawn]
    settings = settings[is_drawn]
    rng = Stream.STABILISERS.of(snapshots.seed)
    design = _likeliest_design(target, bases[rng.permutation(len(bases))[:_TRIAL_SETTINGS]], rng)
    if design is None:
        return None
    values = np.zeros(len(snapshots.counts))
    used = []
    letters = []
    for setting, basis in zip(settings, bases, strict=True):
        subgroup = target.subgroup(basis)
        meant = design(basis, subgroup, rng)
        if meant is not None:
            rows = snapshots.rows_of[setting]
            values[rows] = _outcomes(snapshots, setting, rows, subgroup, meant.subsets).mean(axis=1)
            letters.append((basis + 1) * sums(meant.subsets[:1], subgroup.supports)[0])
            used.append(setting)
    # Among few qubits a stabiliser may be drawn again, which only its shots show.
    may_repeat = 2 ** len(target) < len(used) ** 2
    weights = np.zeros(len(snapshots.shots))
    weights[used] = snapshots.shots[used] if may_repeat else 1
    if len(used) < LEAST_SETTINGS or not _look_random(target, np.array(letters), weights[used], rng):
        return None
    each = (weights / snapshots.shots)[snapshots.setting]
    mean = Mean.ratio(snapshots, np.arange(len(values)), values * each, each, span=2)
    return mean.spread(snapshots).leaning_on(RANDOM_STABILISERS)


def bounded_fidelity(snapshots: Snapshots, target: StabiliserState) -> Spread | None:
    """1 - Σ (1 - p_s) ≤ F ≤ min p_s, where p_s is the share of a setting's shots that satisfy all its stabilisers.

    The lower bound needs settings whose stabilisers generate the rest, as the two colours of a grid do.
    """
    bases, settings = _pauli_bases(snapshots)
    busiest = np.argsort(-snapshots.shots[settings], kind="stable")[: 2 * len(target)]
    chosen = [k for k in busiest if snapshots.shots[settings[k]] >= LEAST_SHOTS]
    subgroups = sorted(
        ((target.subgroup(bases[k]), settings[k]) for k in chosen), key=lambda each: -len(each[0].members)
    )
    rng = Stream.STABILISERS.of(snapshots.seed)
    members: list[int] = []
    passed = []
    for subgroup, setting in subgroups:
        if rank(members + subgroup.members) > rank(members):
            members += subgroup.members
            passed.append(_passed(snapshots, setting, subgroup, rng))
    if not passed:
        return None
    top = min(each.top for each in passed)
    failed = sum(1 - each.value for each in passed)
    bottom = 1 - failed - hypot(*(each.width / 2 for each in passed)) if rank(members) == len(target) else 0
    bottom = min(max(bottom, 0), top)
    return Spread((bottom + top) / 2, bottom, top, is_bound=True)


def _pauli_bases(snapshots: Snapshots) -> tuple[Array, Array]:
    """The bases of those settings whose axes all lie along X, Y or Z, either way; and which settings those are."""
    if not snapshots.has_axes:
        return np.zeros((0, len(snapshots.sights)), int), np.zeros(0, int)
    codes = []
    for sight, column in zip(snapshots.sights, snapshots.setting_columns, strict=True):
        sizes = np.abs(sight.axes)
        codes.append(np.where(sizes.max(axis=1) > 1 - ALONG, sizes.argmax(axis=1), -1).astype(np.int8)[column])
    bases = np.transpose(codes)
    settings = np.flatnonzero((bases >= 0).all(axis=1))
    return bases[settings], settings


def _outcomes(snapshots: Snapshots, setting: int, rows: Array, subgroup: Subgroup, subsets: Array) -> Array:
    """The value of some products of a subgroup's generators in some rows of its setting; shape (rows, products)."""
    spins = snapshots.spins(rows) * snapshots.directions[setting]
    supports = sums(subsets, subgroup.supports).T
    is_negative = sums(spins < 0, supports) ^ sums(subsets, subgroup.negative)
    return np.exp(np.log(np.abs(spins)) @ supports) * (1 - 2 * is_negative)


def _passed(snapshots: Snapshots, setting: int, subgroup: Subgroup, rng: np.random.Generator) -> Spread:
    size = len(subgroup.members)
    is_whole = size <= _SUBGROUP_BITS
    subsets = all_subsets(size) if is_whole else rng.random((2**_SUBGROUP_BITS, size)) < 0.5
    rows = snapshots.rows_of[setting]
    of_rows = []
    of_elements = np.zeros(len(subsets))
    for part in np.array_split(rows, len(rows) // _CHUNK_ROWS + 1):
        outcomes = _outcomes(snapshots, setting, part, subgroup, subsets)
        of_rows.append(outcomes.mean(axis=1))
        of_elements += snapshots.counts[part] @ outcomes / snapshots.shots[setting]
    found = Mean.ratio(snapshots, rows, np.concatenate(of_rows), np.ones(len(rows)), span=1).spread(snapshots)
    return found if is_whole else found.with_error(Z * of_elements.std() / sqrt(len(subsets)))


def _likeliest_design(target: StabiliserState, bases: Array, rng: np.random.Generator) -> _Design | None:
    """None unless it explains the bases far better than chance. A few may be there for another purpose."""
    subgroups = [target.subgroup(basis) for basis in bases]
    by_chance = -len(target) * log(3)
    designs: list[_Design] = [*(partial(_filled_with, letter) for letter in range(3)), _filled_at_random]

    def gain(design: _Design) -> float:
        found = [design(basis, subgroup, rng) for basis, subgroup in zip(bases, subgroups, strict=True)]
        gains = [each.log_chance - by_chance for each in found if each is not None]
        return sum(gains) if len(gains) > 0.9 * len(found) else -inf

    gains = list(map(gain, designs))
    return designs[int(np.argmax(gains))] if max(gains) > _CLEAR_NATS else None


def _filled_with(letter: int, basis: Array, subgroup: Subgroup, rng: np.random.Generator) -> _Meant | None:
    """If identities are read in one basis, the stabiliser holds all the other letters."""
    needed = basis != letter
    size = len(subgroup.members)
    solutions = as_bits(dependencies(as_integers(np.vstack([subgroup.supports & needed, needed]))), size + 1)
    if not len(solutions) or not solutions[-1, -1]:
        return None
    free = solutions[:-1, :-1]
    choices = rng.random((_CANDIDATES if len(free) else 1, len(free))) < 0.5
    return _Meant((len(free) - len(basis)) * log(2), solutions[-1, :-1] ^ sums(choices, free))


def _filled_at_random(basis: Array, subgroup: Subgroup, rng: np.random.Generator) -> _Meant | None:
    """If identities are read in random bases, a stabiliser of weight w was meant with a chance that goes as 3^w."""
    log_chance = -len(basis) * log(6)
    subsets = np.zeros((_CANDIDATES, len(subgroup.members)), bool)
    for block in _blocks(subgroup.supports):
        if len(block) > _LARGEST_BLOCK:
            return None
        choices = all_subsets(len(block))
        logs = sums(choices, subgroup.supports[block]).sum(axis=1) * log(3)
        total = np.logaddexp.reduce(logs)
        subsets[:, block] = choices[np.argmax(logs + rng.gumbel(size=(_CANDIDATES, len(logs))), axis=1)]
        log_chance += total
    return _Meant(log_chance, subsets)


def _blocks(supports: Array) -> list[list[int]]:
    """The rows in sets, such that no two sets share a qubit."""
    blocks: dict[int, list[int]] = {}
    for row, qubits in enumerate(as_integers(supports)):
        rows = [row]
        for other in [each for each in blocks if each & qubits]:
            qubits |= other
            rows += blocks.pop(other)
        blocks[qubits] = rows
    return list(blocks.values())


def _look_random(target: StabiliserState, letters: Array, weights: Array, rng: np.random.Generator) -> bool:
    """Whether each qubit has each letter, and the strings their length, as often as in random stabilisers."""

    def features(strings: Array) -> Array:
        each = (strings[:, :, None] == np.arange(4)).reshape(len(strings), -1)
        return np.column_stack([each, (strings > 0).sum(axis=1)])

    reference = features(target.letters(rng.random((_REFERENCE, len(target))) < 0.5))
    shares = weights / weights.sum()
    errors = reference.std(axis=0) * sqrt(shares @ shares + 1 / _REFERENCE)
    return bool((np.abs(shares @ features(letters) - reference.mean(axis=0)) <= _UNLIKE * errors + ALONG).all())
