"""Many-qubit states to test with, as chains."""

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import number_between, whole_number
from ketfit.limits import require_memory, require_qubits
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import MPS, halves

_ISING_BOND = 16
"""Exact up to 9 qubits. Beyond, it trades the entanglement that is kept against time, which grows as its cube."""

_SWEEPS = 4
"""More converge further. It must be even, since each sweep leaves the chain mirrored."""

# Outside this range one of the Hamiltonian's two terms is negligible. At a field of 0 the ground state is not unique.
_LEAST_FIELD = 1e-6
_MOST_FIELD = 1e6

_LANCZOS_TOLERANCE = 1e-9
"""The relative accuracy of each local energy. It trades iterations against an error that later sweeps reduce."""

_GATE_BYTES = 256
"""The memory to ask for, by qubit and squared bond: 16 complex numbers, for a tensor and the SVD that splits a pair."""

# The bond of the Hamiltonian as a chain says how much of a term lies to its left.
_NOTHING_YET = 0
_Z_WAITING = 1
_DONE = 2


def shallow_state(qubits: int, *, depth: int = 2, seed: int = 0) -> MPS:
    """`depth` layers of Haar-random gates on neighbours, laid like bricks, acting on |0...0⟩.

    Args:
        qubits: The length of the chain, at least 2.
        depth: The number of layers. The first pairs the qubits (0, 1), (2, 3), ..., and the next (1, 2), (3, 4), ...
        seed: Decides the gates.

    >>> import ketfit as kf
    >>> state = kf.shallow_state(6, depth=2)
    >>> [tensor.shape[-1] for tensor in state.tensors]
    [2, 4, 2, 4, 2, 1]
    """
    from scipy.stats import unitary_group

    qubits = whole_number("qubits", qubits, 2)
    require_qubits(qubits)
    layers = whole_number("depth", depth, 1)
    squared_bond = 4 ** min(layers + 1, qubits)  # an upper bound
    require_memory(_GATE_BYTES * qubits * squared_bond, f"a circuit of depth {depth}")
    rng = np.random.default_rng(whole_number("seed", seed))
    zero = np.array([1.0, 0.0]).reshape(1, 2, 1)
    tensors = [zero] * qubits
    for layer in range(depth):
        for q in range(layer % 2, qubits - 1, 2):
            gate = unitary_group.rvs(4, random_state=rng).reshape(2, 2, 2, 2)
            pair = np.tensordot(tensors[q], tensors[q + 1], 1)
            pair = np.einsum("stuv,auvc->astc", gate, pair)
            tensors[q : q + 2] = halves(pair, bond=None)
    return MPS(tensors)


def ising_state(qubits: int, *, field: float = 1.0) -> MPS:
    """The ground state of -Σ Z_q Z_(q+1) - field Σ X_q on an open chain, by DMRG at bond 16. It is critical at 1.

    Args:
        qubits: The length of the chain, at least 2.
        field: The transverse field in units of the coupling, from 1e-6 to 1e6.

    >>> import ketfit as kf
    >>> state = kf.ising_state(2, field=1.0)
    >>> (abs(state.ket()) ** 2).round(3).tolist()
    [0.362, 0.138, 0.138, 0.362]
    """
    qubits = whole_number("qubits", qubits, 2)
    require_qubits(qubits)
    field = number_between("field", field, _LEAST_FIELD, _MOST_FIELD)
    one, x, _, z = PAULIS.real
    term = np.zeros((3, 3, 2, 2))  # the Hamiltonian as a chain: left bond, right bond, operator
    term[_NOTHING_YET, _NOTHING_YET] = one
    term[_NOTHING_YET, _Z_WAITING] = z
    term[_Z_WAITING, _DONE] = -z
    term[_DONE, _DONE] = one
    term[_NOTHING_YET, _DONE] = -field * x
    plus = np.full((1, 2, 1), 0.5**0.5)
    tensors = [plus] * qubits
    left_end = np.eye(3)[_NOTHING_YET][None, :, None]
    right_end = np.eye(3)[_DONE][None, :, None]
    # `behind` and `ahead` hold, for each pair of qubits, the Hamiltonian contracted with the state on either side.
    behind = [right_end]
    for tensor in reversed(tensors[2:]):
        behind.append(_extended(behind[-1], tensor, term.swapaxes(0, 1)))
    for sweep in range(_SWEEPS):
        ahead = behind[::-1]
        behind = [left_end if sweep % 2 == 0 else right_end]
        for q in range(qubits - 1):
            pair = np.tensordot(tensors[q], tensors[q + 1], 1)
            pair = _lowest(behind[-1], term, ahead[q], pair)
            tensors[q : q + 2] = halves(pair, _ISING_BOND)
            if q < qubits - 2:
                behind.append(_extended(behind[-1], tensors[q], term))
        # Mirrored, the sweep back is another sweep forwards.
        tensors = [tensor.T for tensor in tensors[::-1]]
        term = term.swapaxes(0, 1)
    return MPS(tensors)


def _extended(side: Array, tensor: Array, term: Array) -> Array:
    return np.einsum("awc,asb,wvst,ctd->bvd", side, tensor, term, tensor, optimize=True)


def _lowest(left: Array, term: Array, right: Array, start: Array) -> Array:
    """The tensor of a pair with the least energy, between the sides `left` and `right`."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    before = np.einsum("awc,wvst->asvct", left, term).reshape(-1, 2 * len(left))
    after = np.einsum("vwst,bwd->vtdsb", term, right).reshape(-1, 2 * len(right))

    def apply(vector: Array) -> Array:
        half = before @ vector.reshape(2 * len(left), -1)
        return (half.reshape(2 * len(left), -1) @ after).ravel()

    hamiltonian = LinearOperator((start.size, start.size), apply, dtype=float)
    _, ground = eigsh(hamiltonian, 1, which="SA", v0=start.ravel(), tol=_LANCZOS_TOLERANCE)
    return ground.reshape(start.shape)
