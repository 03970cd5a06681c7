"""The probabilities of gate sequences, and their derivatives in the parameters of a gate set.

A sequence is walked a block at a time, and a block is a gate or a whole power of a germ. Sequences that begin alike
share their first states. A power is built, and its derivative taken, by repeated squaring.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.gate_set import GateSet

type Circuit = tuple[tuple[tuple[int, ...], int], ...]
"""Each run of a sequence in turn: the numbers of its germ's gates, and its power."""

_CHUNK_ENTRIES = 2**21  # of the derivatives of the sequences that are walked together


class Circuits:
    """Chunks of sequences with about as many blocks each. `rows` of a chunk are its places among all."""

    def __init__(self, circuits: Sequence[Circuit], like: GateSet) -> None:
        gates, size, _ = like.gates.shape
        powers: dict[tuple[tuple[int, ...], int], int] = {}
        blocks = [list(_blocks(circuit, gates, size, powers)) for circuit in circuits]
        listed = list(powers)
        steps = np.array(list(map(len, blocks)))
        order = np.argsort(steps, kind="stable")
        costs = (steps[order] + 1) * size * (gates + len(like.effects)) + (len(like.effects) - 1) * like.gates.size
        groups = np.split(order, np.flatnonzero(np.diff(costs.cumsum() // _CHUNK_ENTRIES)) + 1)
        self.count = len(circuits)
        self.longest = max(sum(len(germ) * power for germ, power in circuit) for circuit in set(circuits))
        self.chunks = [Chunk(rows, [blocks[row] for row in rows], gates, listed) for rows in groups]

    def probabilities(self, model: GateSet) -> Array:
        """Shape (sequences, outcomes)."""
        found = np.empty((self.count, len(model.effects)))
        for chunk in self.chunks:
            found[chunk.rows] = chunk.walked(model).probabilities
        return found


def _blocks(circuit: Circuit, gates: int, size: int, powers: dict[tuple[tuple[int, ...], int], int]) -> Iterator[int]:
    """Gates have their own numbers, the next is the identity, and powers follow. A short power is quicker walked."""
    for germ, power in circuit:
        if power == 1 or len(germ) * power <= size:
            yield from germ * power
        else:
            yield gates + 1 + powers.setdefault((germ, power), len(powers))


class Powers(NamedTuple):
    """`germs`, (powers, D, D), are raised to `matrices`. `halves[b]` is each to the power p >> (b + 1).

    `before[t]` is the product of a germ's gates before its place t.
    """

    germs: Array
    before: list[Array]
    halves: list[Array]
    matrices: Array


class Walk(NamedTuple):
    """`blocks` has every block's matrix. `states[t]` are the distinct states before step t; see `Chunk.nodes`."""

    model: GateSet
    powers: Powers
    blocks: Array
    states: list[Array]
    probabilities: Array


class Chunk:
    """`table` has each sequence's blocks, (steps, sequences), and `nodes[t]` its state's number before step t."""

    def __init__(
        self, rows: Array, blocks: list[list[int]], gates: int, powers: list[tuple[tuple[int, ...], int]]
    ) -> None:
        self.rows = rows
        table = _padded(blocks, gates)
        is_power = table > gates
        used, own = np.unique(table[is_power] - gates - 1, return_inverse=True)
        table[is_power] = own + gates + 1
        self.table = table
        self._germs = _padded([powers[number][0] for number in used], gates)
        self._exponents = np.array([powers[number][1] for number in used], int)
        steps, circuits = np.nonzero(is_power)
        order = np.argsort(-self._exponents[own], kind="stable")
        self._uses = (steps[order], circuits[order], own[order])  # highest power first

        kinds = gates + 1 + len(used)
        self.nodes = [np.zeros(len(rows), int)]
        self._branches = []
        for column in table:
            distinct, node = np.unique(self.nodes[-1] * kinds + column, return_inverse=True)
            self._branches.append(np.divmod(distinct, kinds))
            self.nodes.append(node)

    def walked(self, model: GateSet) -> Walk:
        single = np.concatenate([model.gates, np.eye(len(model.state))[None]])
        powers = self._raised(single)
        blocks = np.concatenate([single, powers.matrices])
        states = [model.state[None]]
        for parent, block in self._branches:
            states.append(np.matvec(blocks[block], states[-1][parent]))
        return Walk(model, powers, blocks, states, (states[-1] @ model.effects.T)[self.nodes[-1]])

    def derivatives(self, walk: Walk, mixing: Array) -> Array:
        """Those of Σ_k mixing[c, r, k] p[c, k], over all outcomes but the last: shape (sequences, r, parameters)."""
        model = walk.model
        gates, size, _ = model.gates.shape
        count, mixes, _ = mixing.shape
        steps = len(self.table)
        later = np.empty((steps + 1, count, mixes, size))  # the mixed effects, taken back to before each step
        later[steps] = mixing @ model.effects[:-1]
        for step in reversed(range(steps)):
            blocks: Array = walk.blocks.take(self.table[step], axis=0)
            later[step] = later[step + 1] @ blocks
        states = np.array([own[node] for own, node in zip(walk.states, self.nodes, strict=True)])

        by_gate = np.zeros((count, steps, gates, size))
        when, which = np.nonzero(self.table < gates)
        by_gate[which, when, self.table[when, which]] = states[when, which]
        after = later[1:, ..., 1:].transpose(1, 2, 3, 0).reshape(count, mixes * (size - 1), steps)
        of_gates = (after @ by_gate.reshape(count, steps, gates * size)).reshape(count, mixes, size - 1, gates, size)
        when, which, _ = self._uses
        if len(which):
            of_uses = self._through_powers(walk, later[when + 1, which, ..., None] * states[when, which, None, None])
            order = np.argsort(which, kind="stable")
            owners, starts = np.unique(which[order], return_index=True)
            of_gates[owners] += np.add.reduceat(of_uses[order], starts)[:, :, 1:, :gates]

        of_effects = mixing[..., None] * states[-1][:, None, None]
        parts = (later[0, ..., 1:], of_gates, of_effects)
        return np.concatenate([part.reshape(count, mixes, -1) for part in parts], axis=2)

    def _raised(self, single: Array) -> Powers:
        identity = np.broadcast_to(single[-1], (len(self._exponents), *single.shape[1:]))
        before = [identity]
        for column in self._germs:
            before.append(single[column] @ before[-1])
        germs = before.pop()
        halves = [identity]
        for bit in reversed(range(int(self._exponents.max(initial=0)).bit_length())):
            is_set = (self._exponents >> bit & 1).astype(bool)
            square = halves[0] @ halves[0]
            square[is_set] = square[is_set] @ germs[is_set]
            halves.insert(0, square)
        return Powers(germs, before, halves[1:], halves[0])

    def _through_powers(self, walk: Walk, slopes: Array) -> Array:
        """From the slopes in each use of a power, (uses, r, D, D), to those in the gates, (uses, r, D, gates, D)."""
        powers = walk.powers
        own = self._uses[2]
        exponents = self._exponents[own]
        germs = np.ascontiguousarray(powers.germs.mT)
        in_germ = np.zeros_like(slopes)
        for bit, half in enumerate(powers.halves):  # M = half · half · germ, or without the germ if this bit is 0
            half = np.ascontiguousarray(half.mT)
            odd = np.flatnonzero(exponents >> bit & 1)
            in_germ[odd] += (half @ half)[own[odd], None] @ slopes[odd]
            slopes[odd] = slopes[odd] @ germs[own[odd], None]
            slopes = slopes[: np.count_nonzero(exponents >> bit > 1)]
            each = half[own[: len(slopes)], None]
            slopes = slopes @ each + each @ slopes

        uses, mixes, size, _ = in_germ.shape
        in_gates = np.zeros((uses, mixes, size, len(walk.model.gates) + 1, size))
        for column, before in zip(self._germs[::-1], powers.before[::-1], strict=True):
            active = np.flatnonzero(column[own] < len(walk.model.gates))
            gate = column[own[active]]
            slope = in_germ[active]
            in_gates[active, :, :, gate] += slope @ before.mT[own[active], None]
            in_germ[active] = walk.blocks.mT[gate, None] @ slope
        return in_gates


def _padded(rows: Sequence[Sequence[int]], filler: int) -> Array:
    """Shape (longest, rows)."""
    sizes = np.array(list(map(len, rows)), int)
    table = np.full((len(rows), sizes.max(initial=0)), filler)
    table[np.arange(table.shape[1]) < sizes[:, None]] = [entry for row in rows for entry in row]
    return np.ascontiguousarray(table.T)
