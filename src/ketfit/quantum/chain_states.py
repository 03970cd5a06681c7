"""Many-qubit states to test with, as chains."""

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import number_between, whole_number
from ketfit.limits import require_memory, require_qubits
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import MPS

_ISING_BOND = 16
_SWEEPS = 4


def shallow_state(qubits: int, *, depth: int = 2, seed: int = 0) -> MPS:
    """`depth` layers of Haar-random gates on neighbours, laid like bricks, acting on |0...0⟩."""
    from scipy.stats import unitary_group

    qubits = whole_number("qubits", qubits, 2)
    require_qubits(qubits)
    require_memory(256 * qubits * 4 ** min(whole_number("depth", depth, 1) + 1, qubits), f"a circuit of depth {depth}")
    rng = np.random.default_rng(whole_number("seed", seed))
    tensors = [np.eye(2)[:1, :, None]] * qubits
    for layer in range(depth):
        for q in range(layer % 2, qubits - 1, 2):
            gate = unitary_group.rvs(4, random_state=rng).reshape(2, 2, 2, 2)
            pair = np.einsum("stuv,auvc->astc", gate, np.tensordot(tensors[q], tensors[q + 1], 1))
            tensors[q : q + 2] = _halves(pair, None)
    return MPS(tensors)


def ising_state(qubits: int, *, field: float = 1.0) -> MPS:
    """The ground state of -Σ Z_q Z_(q+1) - field Σ X_q on an open chain, by DMRG at bond 16. It is critical at 1."""
    qubits = whole_number("qubits", qubits, 2)
    require_qubits(qubits)
    one, x, _, z = PAULIS.real
    term = np.zeros((3, 3, 2, 2))  # the Hamiltonian as a chain: nothing yet, a Z waiting, or done
    term[0, 0] = one
    term[0, 1] = z
    term[1, 2] = -z
    term[2, 2] = one
    term[0, 2] = -number_between("field", field, 1e-6, 1e6) * x
    tensors = [np.full((1, 2, 1), 0.5**0.5)] * qubits
    ends = [np.eye(3)[0][None, :, None], np.eye(3)[2][None, :, None]]
    behind = [ends[1]]
    for tensor in tensors[:1:-1]:
        behind.append(_extended(behind[-1], tensor, term.swapaxes(0, 1)))
    for sweep in range(_SWEEPS):
        ahead = behind[::-1]
        behind = [ends[sweep % 2]]
        for q in range(qubits - 1):
            pair = _lowest(behind[-1], term, ahead[q], np.tensordot(tensors[q], tensors[q + 1], 1))
            tensors[q : q + 2] = _halves(pair, _ISING_BOND)
            behind += [_extended(behind[-1], tensors[q], term)] * (q < qubits - 2)
        # Mirrored, the sweep back is another sweep forwards.
        tensors = [tensor.T for tensor in tensors[::-1]]
        term = term.swapaxes(0, 1)
    return MPS(tensors)


def _halves(pair: Array, bond: int | None) -> list[Array]:
    left, values, right = np.linalg.svd(pair.reshape(2 * len(pair), -1), full_matrices=False)
    kept = min(int((values > 1e-10 * values[0]).sum()), bond or len(values))
    return [left[:, :kept].reshape(len(pair), 2, kept), (values[:kept, None] * right[:kept]).reshape(kept, 2, -1)]


def _extended(side: Array, tensor: Array, term: Array) -> Array:
    return np.einsum("awc,asb,wvst,ctd->bvd", side, tensor, term, tensor, optimize=True)


def _lowest(left: Array, term: Array, right: Array, start: Array) -> Array:
    from scipy.sparse.linalg import LinearOperator, eigsh

    before = np.einsum("awc,wvst->asvct", left, term).reshape(-1, 2 * len(left))
    after = np.einsum("vwst,bwd->vtdsb", term, right).reshape(-1, 2 * len(right))

    def apply(vector: Array) -> Array:
        return ((before @ vector.reshape(2 * len(left), -1)).reshape(2 * len(left), -1) @ after).ravel()

    hamiltonian = LinearOperator((start.size, start.size), apply, dtype=float)
    return eigsh(hamiltonian, 1, which="SA", v0=start.ravel(), tol=1e-9)[1].reshape(start.shape)
