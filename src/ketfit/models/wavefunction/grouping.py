"""Which qubits of a shot are predicted together, given the others.

Turned qubits that no term couples are independent once the rest are known, so they fall into small groups. Outcomes on
the equator cannot tell up from down, so some qubits in Z are predicted too, at most one in each group.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import MOST_TOGETHER, TurnedShots
from ketfit.models.wavefunction.network import Polynomial

_TRIED_IN_Z = 6  # for each run. With four turned, that gives amplitudes as many outcomes as phases
_RANDOM_PARTNERS = 2


class Group(NamedTuple):
    """`repeats` is how many groups of the same shots hold each of these qubits; 0 if no others can share a term."""

    qubits: Array
    rows: Array
    repeats: int = 0


def groups_of(shots: TurnedShots, network: Polynomial, seed: int) -> Iterator[Group]:
    rng = np.random.default_rng(seed)
    unturned = np.flatnonzero(shots.turned == 0)
    if len(unturned):
        yield from _of_unturned(unturned, network, rng)
    if len(unturned) < len(shots.counts):
        yield from _of_turned(shots, network.links, rng)


def _of_unturned(rows: Array, network: Polynomial, rng: np.random.Generator) -> Iterator[Group]:
    """Each qubit in turn. Where the number of ones is fixed that tells nothing, so pairs take their place."""
    qubits = np.arange(network.qubits)
    members = qubits[:, None]
    if network.centre is not None:
        rings = [qubits, *(rng.permutation(qubits) for _ in range(_RANDOM_PARTNERS))]
        members = np.concatenate([np.stack([ring, np.roll(ring, 1)], axis=1) for ring in rings])
    return (Group(each, rows, members.size // len(qubits)) for each in members)


def _of_turned(shots: TurnedShots, links: Array, rng: np.random.Generator) -> Iterator[Group]:
    starts = np.flatnonzero(np.diff(shots.run, prepend=-1))
    lengths = np.diff(starts, append=len(shots.run))
    has_turned = shots.turned[starts] > 0
    starts, lengths = starts[has_turned], lengths[has_turned]
    members, labels = _connected(shots.spins[:-1, starts].T == 0, links, rng)

    runs, leaders = np.nonzero(labels == np.arange(labels.shape[1]))
    table = np.sort(np.where(labels[runs] == leaders[:, None], members[runs], -1), axis=1)
    is_small = (table >= 0).sum(axis=1) <= MOST_TOGETHER
    table = table[is_small, -MOST_TOGETHER:]
    order = np.lexsort(table.T)
    table, runs = table[order], runs[is_small][order]
    edges = np.flatnonzero(np.diff(table, axis=0, prepend=-2).any(axis=1))
    for qubits, own in zip(table[edges], np.split(runs, edges[1:]), strict=False):
        before = lengths[own].cumsum() - lengths[own]
        rows = np.repeat(starts[own] - before, lengths[own]) + np.arange(lengths[own].sum())
        yield Group(qubits[qubits >= 0], rows)


def _connected(is_turned: Array, links: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """For each run, some qubits and the label of each one's group, which is the place of its last member; or -1."""
    runs, qubits = is_turned.shape
    most = int(is_turned.sum(axis=1).max())
    turned = np.argsort(~is_turned, axis=1, kind="stable")[:, :most].astype(np.int16)
    members = np.hstack([turned, rng.integers(qubits, size=(runs, _TRIED_IN_Z), dtype=np.int16)])
    is_in_z = np.arange(members.shape[1]) >= most
    is_wanted = np.take_along_axis(is_turned, members, axis=1) != is_in_z
    labels = np.full(members.shape, -1, np.int16)
    run = np.arange(runs)[:, None]
    for place, qubit in enumerate(members.T):
        is_linked = links[qubit[:, None], members] | (members == qubit[:, None])
        is_touched = np.zeros((runs, members.shape[1] + 1), bool)
        is_touched[run, np.where(is_linked, labels, -1)] = True
        joins = is_touched[run, labels] & (labels >= 0)
        is_taken = is_wanted[:, place]
        if is_in_z[place]:
            is_taken = is_taken & ~(joins & is_in_z).any(axis=1) & (joins.sum(axis=1) < MOST_TOGETHER)
        joins[:, place] = True
        labels[joins & is_taken[:, None]] = place
    return members, labels
