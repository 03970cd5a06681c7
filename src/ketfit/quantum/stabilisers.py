"""Stabiliser states of any size and shape. Stim does their algebra, and is imported on first use."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, numeric, unique_rows
from ketfit.errors import DataError, expected, whole_number
from ketfit.limits import require_memory, require_qubits
from ketfit.quantum.bit_algebra import as_bits, as_integers, dependencies, rank, sums
from ketfit.quantum.conventions import EIGENSPACES
from ketfit.quantum.mps import MPS

_SAME_STATE = 1e-6  # in infidelity: a ket in single precision is nearer than this to what it stands for
_SITE_BYTES = 200  # by squared bond: a tensor, and the QR decomposition that makes it canonical
_CODE_OF_PARTS = np.array([[0, 3], [1, 2]], np.uint8)  # a letter's place in IXYZ, by its X part and its Z part
_UNMEASURED_AS = "Z"


class Subgroup(NamedTuple):
    """Generators of the stabilisers that one Pauli basis measures.

    Each is the parity of the qubits in its row of `supports`, shape (r, n), times -1 where it is `negative`. `members`
    says, as bits, which of the state's own generators it is the product of.
    """

    supports: Array
    negative: Array
    members: list[int]


class StabiliserState(MPS):
    """The state that a `stim.Tableau` makes of |0...0⟩. Its chain is built only when that is asked for."""

    def __init__(self, tableau: Any) -> None:
        require_qubits(len(tableau))
        self.tableau = tableau

    @staticmethod
    def matching(ket: Array) -> StabiliserState | None:
        """The stabiliser state with this unit ket, if there is one."""
        weights = np.abs(ket) ** 2
        if weights @ weights < weights.max() * (1 - _SAME_STATE**0.5):  # its amplitudes would all have one size
            return None
        import stim

        try:
            nearest = stim.Tableau.from_state_vector(ket.astype(np.complex64), endian="big")
        except ValueError:
            return None
        state = StabiliserState(nearest.to_circuit("graph_state").to_tableau(ignore_reset=True) * _hadamards(nearest))
        return state if abs(np.vdot(state.ket(), ket)) ** 2 > 1 - _SAME_STATE else None

    def __len__(self) -> int:
        return len(self.tableau)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} qubits>"

    @property
    def key(self) -> bytes:
        return b"".join(part.tobytes() for part in self.tableau.to_numpy())

    @cached_property
    def bond(self) -> int:
        neighbours = self._graph[0]
        return max(2 ** rank([row >> cut for row in neighbours[:cut]]) for cut in range(len(self)))

    @cached_property
    def sites(self) -> tuple[Array, ...]:  # type: ignore[override]
        """A bond holds the parity that the qubits before it give to each later qubit."""
        require_memory(_SITE_BYTES * len(self) * self.bond**2, f"this state as a chain of bond {self.bond:,}")
        tensors = []
        parities = {0: 0}
        for q, (neighbours, gate) in enumerate(zip(*self._graph, strict=True)):
            onward: dict[int, int] = {}
            entries = []
            for before, left in parities.items():
                for bit in (0, 1):
                    right = onward.setdefault((before >> 1) ^ bit * (neighbours >> q + 1), len(onward))
                    entries.append((left, bit, right, (-1) ** (bit & before)))
            *places, signs = np.transpose(entries)
            tensor = np.zeros((len(parities), 2, len(onward)))
            tensor[tuple(places)] = signs
            tensors.append(gate @ tensor)
            parities = onward
        return MPS(tensors).sites

    def amplitudes(self, bits: Array) -> Array:
        """A graph state's need no chain."""
        neighbours, gates = self._graph
        if any(gate[0, 1] for gate in gates):
            return super().amplitudes(bits)
        links = np.array([[row >> qubit & 1 for qubit in range(len(self))] for row in neighbours], np.float32)
        ones = bits.astype(np.float32)
        factors = np.array([gate.diagonal() for gate in gates])[np.arange(len(self)), bits] / np.sqrt(2)
        return (-1.0) ** np.vecdot(ones @ np.triu(links), ones) * factors.prod(axis=1)

    def z_shots(self, shots: int, rng: np.random.Generator) -> Array:
        return self._sample_basis(np.full(len(self), 2, np.uint8), shots, rng)

    def reordered(self, order: Array) -> StabiliserState:
        import stim

        moved = stim.Tableau(len(self))
        moved.append(self.tableau, np.argsort(order).tolist())
        return StabiliserState(moved)

    def generators(self) -> list[str]:
        """Pauli strings, without their signs, whose products are all the stabilisers."""
        return _labels(self.letters(np.eye(len(self), dtype=bool)))

    def letters(self, subsets: Array) -> Array:
        """The products of some `subsets` of the generators, shape (k, n), as places in IXYZ."""
        x, z = (sums(subsets, part).astype(int) for part in self._parts)
        return _CODE_OF_PARTS[x, z]

    def random_stabilisers(self, count: int, rng: np.random.Generator) -> list[tuple[int, str]]:
        """Drawn uniformly, each as its sign and its letters."""
        subsets = rng.random((count, len(self))) < 0.5
        signs = np.where(self._are_negative(subsets), -1, 1).tolist()
        return list(zip(signs, _labels(self.letters(subsets)), strict=True))

    def random_bases(self, count: int, *, seed: int = 0) -> list[str]:
        """Bases that each measure a random stabiliser. A few hundred give the fidelity at any size."""
        drawn = self.random_stabilisers(
            whole_number("count", count, 1), np.random.default_rng(whole_number("seed", seed))
        )
        return [letters.replace("I", _UNMEASURED_AS) for _, letters in drawn]

    def subgroup(self, basis: Array) -> Subgroup:
        """For a `basis` of shape (n,), with 0, 1, 2 for X, Y, Z."""
        has_x, has_z = as_integers(np.array([basis < 2, basis > 0]))
        anticommuting = ((x & has_z) ^ (z & has_x) for x, z in self._packed_parts)
        members = dependencies(anticommuting)
        subsets = as_bits(members, len(self))
        return Subgroup(self.letters(subsets) > 0, self._are_negative(subsets), members)

    def sample_paulis(self, bases: Array, kraus: Array, rng: np.random.Generator) -> Array:
        """An outcome for each row of `bases`, shape (shots, n), behind a channel on every qubit.

        The channel, with the operators `kraus`, must not turn one Pauli axis towards another.
        """
        outcomes = np.empty(bases.shape, np.uint8)
        distinct, place = unique_rows(bases)
        order = np.argsort(place, kind="stable")
        for basis, shots in zip(distinct, np.split(order, np.bincount(place).cumsum()[:-1]), strict=True):
            outcomes[shots] = self._sample_basis(basis, len(shots), rng)
        noisy = np.einsum("kab,pobc,kdc->poad", kraus, EIGENSPACES, kraus.conj())
        stays = np.einsum("poab,poba->po", noisy, EIGENSPACES).real
        return outcomes ^ (rng.random(bases.shape) > stays[bases, outcomes])

    def _sample_basis(self, basis: Array, shots: int, rng: np.random.Generator) -> Array:
        """Outcomes are uniform among those that the stabilisers of the basis allow."""
        supports, negative, _ = self.subgroup(basis)
        columns = as_integers(np.column_stack([supports, negative]).T)
        *free, allowed = as_bits(dependencies(columns), len(self) + 1)[:, :-1]  # only the last one has the signs
        choices = rng.random((shots, len(free))) < 0.5
        return (allowed ^ sums(choices, np.reshape(free, (-1, len(self))))).astype(np.uint8)

    def _are_negative(self, subsets: Array) -> Array:
        import stim

        none = np.zeros(len(self), bool)
        return np.array(
            [self.tableau(stim.PauliString.from_numpy(xs=none, zs=row)).sign == -1 for row in subsets], bool
        )

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        """Where each generator has X or Y, and where it has Z or Y; both of shape (generators, n)."""
        _, _, x, z, _, _ = self.tableau.to_numpy()
        return x, z

    @cached_property
    def _packed_parts(self) -> list[tuple[int, int]]:
        return list(zip(*map(as_integers, self._parts), strict=True))

    @cached_property
    def _graph(self) -> tuple[list[int], list[Array]]:
        """As a graph state followed by a gate on each qubit: each one's neighbours, as bits, and its gate."""
        import stim

        neighbours = [0] * len(self)
        gates = [np.eye(2, dtype=complex)] * len(self)
        for step in self.tableau.to_circuit("graph_state"):
            for group in step.target_groups():
                qubits = [target.value for target in group]
                if step.name == "CZ":
                    neighbours[qubits[0]] |= 1 << qubits[1]
                    neighbours[qubits[1]] |= 1 << qubits[0]
                elif step.name != "RX":
                    gate = stim.gate_data(step.name).unitary_matrix
                    exact = (gate / np.abs(gate).max()).round()  # Stim's are in single precision; MPS normalises
                    gates[qubits[0]] = exact @ gates[qubits[0]]
        return neighbours, gates


class GraphState(StabiliserState):
    """Π CZ_ab |+...+⟩ over the `edges` (a, b): a target of any size and shape.

    Args:
        qubits: Their number.
        edges: Pairs of qubits, numbered from 0. A pair that is listed twice counts once.

    >>> import ketfit as kf
    >>> kf.GraphState(3, [(0, 1), (1, 2)]).generators()
    ['XZI', 'ZXZ', 'IZX']
    """

    def __init__(self, qubits: int, edges: Iterable[Iterable[int]]) -> None:
        import stim

        qubits = whole_number("qubits", qubits, 1)
        require_qubits(qubits)
        circuit = stim.Circuit()
        circuit.append("H", range(qubits))
        circuit.append("CZ", checked_edges(edges, qubits).ravel().tolist())
        super().__init__(circuit.to_tableau())


def ghz_state(qubits: int) -> StabiliserState:
    import stim

    circuit = stim.Circuit("H 0")
    circuit.append("CX", [qubit for pair in grid_edges(1, qubits) for qubit in pair])
    return StabiliserState(circuit.to_tableau())


def checked_edges(edges: object, qubits: int) -> Array:
    """A user's pairs of qubits, each once, shape (pairs, 2)."""
    if not isinstance(edges, Iterable):
        raise expected("edges as a list of pairs of qubits", edges)
    pairs = numeric("edges", list(edges) or np.zeros((0, 2)), real=True)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise DataError(f"expected edges as a list of pairs of qubits, got an array of shape {pairs.shape}")
    faulty = ~np.isin(pairs, np.arange(qubits)).all(axis=1) | (pairs[:, 0] == pairs[:, 1])
    if faulty.any():
        raise expected(f"each edge to join two of the qubits 0 to {qubits - 1}", tuple(pairs[faulty][0].tolist()))
    return np.unique(np.sort(pairs.astype(int), axis=1), axis=0)


def grid_edges(rows: int, columns: int) -> list[tuple[int, int]]:
    """The neighbours on a grid whose qubits are numbered row by row."""
    across = [(q, q + 1) for q in range(rows * columns) if (q + 1) % columns]
    return across + [(q, q + columns) for q in range((rows - 1) * columns)]


def _hadamards(tableau: Any) -> Any:
    import stim

    return stim.Circuit("H " + " ".join(map(str, range(len(tableau))))).to_tableau()


def _labels(letters: Array) -> list[str]:
    return [row.tobytes().decode() for row in np.frombuffer(b"IXYZ", np.uint8)[letters]]
