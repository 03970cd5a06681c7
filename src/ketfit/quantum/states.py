"""Named states, random states, noise, and the checks on a state that a user gives."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np

from ketfit.arrays import Array, dagger, from_spectrum, gram, is_above, numeric, trace
from ketfit.errors import DataError, expected, number_between, one_of, option_name, whole_number
from ketfit.limits import require_memory
from ketfit.quantum.chain_states import ising_state
from ketfit.quantum.conventions import PAULIS, ket, ket_letters, projector
from ketfit.quantum.metrics import hermitian_part
from ketfit.quantum.mps import MPS
from ketfit.quantum.stabilisers import GraphState, ghz_state, grid_edges
from ketfit.toolkits.incoming import plain

_BELL = {
    "bell": (1, 0, 0, 1),
    "phi-plus": (1, 0, 0, 1),
    "phi-minus": (1, 0, 0, -1),
    "psi-plus": (0, 1, 1, 0),
    "psi-minus": (0, 1, -1, 0),
}
STATE_NAMES = (*_BELL, "ghz", "w", "cluster", "ising", "zero", "plus", "mixed")
NOISE_MODELS = ("white", "depolarising", "dephasing", "damping")
TYPED = 2e-3  # a matrix copied from a paper has three or four decimals


def state_name(text: str) -> str | None:
    """The entry of STATE_NAMES that `text` spells, as "psi-minus" for "Psi-" or "psi_minus"."""
    name = text.strip().lower().replace("_", "-").replace("φ", "phi").replace("ψ", "psi")
    name = {"phi+": "phi-plus", "phi-": "phi-minus", "psi+": "psi-plus", "psi-": "psi-minus"}.get(name, name)
    return name if name in STATE_NAMES else None


def is_haar(text: object) -> bool:
    """Whether `text` asks for something random. In capitals, HAAR is a ket label."""
    return isinstance(text, str) and text != "HAAR" and text.lower() in ("haar", "random")


def is_state_text(text: str) -> bool:
    """Whether `text` is a state's name or a ket label."""
    try:
        return not is_haar(text) and bool(state_name(text) or ket_letters(text))
    except DataError:
        return False


def implied_qubits(text: str) -> int | None:
    """The size of a Bell state or of a ket label; None for the names that come in every size."""
    name = state_name(text)
    return len(ket_letters(text)) if name is None else 2 if name in _BELL else None


def named_state(text: str, dims: Sequence[int]) -> Array:
    """The ket, shape (d,), of a name or ket label; for "mixed" the matrix I/d."""
    name = state_name(text)
    dimension = prod(dims)
    count = len(dims)
    require_memory(32 * dimension ** (2 if name == "mixed" else 1), f"the state {text}")
    if name == "mixed":
        return np.eye(dimension, dtype=complex) / dimension
    vector = np.zeros(dimension, complex)
    if name in ("zero", "plus"):
        vector[: 1 if name == "zero" else None] = 1
    elif len(set(dims)) == 1 and (name == "ghz" or (name in ("bell", "phi-plus") and count == 2)):
        vector[:: (dimension - 1) // (dims[0] - 1)] = 1
    elif set(dims) != {2} or implied_qubits(text) not in (None, count):
        size = f"{count} qubit{'s' * (count > 1)}" if set(dims) == {2} else f"dimensions {tuple(dims)}"
        raise expected(f"a state of {size}", text)
    elif name is None:
        return ket(text)
    elif name not in _BELL:
        return named_chain(text, count).ket()
    else:
        vector[:] = _BELL[name]
    return vector / np.linalg.norm(vector)


@lru_cache(maxsize=8)
def named_chain(text: str, qubits: int) -> MPS:
    """A pure state's name or a ket label as a chain, for any number of qubits."""
    name = state_name(text)
    if name == "mixed" or name in _BELL or implied_qubits(text) not in (None, qubits):
        raise expected(f"a pure state of {qubits} qubits", text)
    if name == "ising":
        return ising_state(qubits)
    if name in (None, "zero", "plus"):
        label = ket_letters(text) if name is None else "HD"[name == "plus"] * qubits
        return MPS([ket(letter)[None, :, None] for letter in label])
    if name == "ghz":
        return ghz_state(qubits)
    if name == "cluster":
        return GraphState(qubits, grid_edges(1, qubits))
    site = np.zeros((2, 2, 2))  # of W, whose bond holds whether a 1 has come yet
    site[0, 0, 0] = site[0, 1, 1] = site[1, 0, 1] = 1
    tensors = [site] * qubits
    return MPS([*tensors[:-1], tensors[-1][:, :, 1:]])


def checked_state(values: object, dimension: int | None = None) -> Array:
    """A user's ket, normalised, with shape (d,); or density matrix, with shape (d, d)."""
    array = numeric("the state", plain(values, as_state=True)).astype(complex)
    array = array.ravel() if array.ndim == 2 and 1 in array.shape else array
    size = dimension or (len(array) if array.ndim else 0)
    if size < 2 or array.shape not in ((size,), (size, size)):
        wanted = f"a ket of length {size} or a {size} × {size} density matrix"
        raise DataError(f"expected {wanted if dimension else 'a ket or a density matrix'}, got shape {array.shape}")
    if array.ndim == 1:
        largest = np.abs(array).max()
        if not largest > 0:
            raise DataError("expected a ket, got only zeros")
        return array / largest / np.linalg.norm(array / largest)
    if np.abs(array - dagger(array)).max() > TYPED:
        raise DataError("expected a density matrix, got a matrix that is not Hermitian")
    if abs(trace(array) - 1) > TYPED * size:
        raise DataError(f"expected a density matrix, got a matrix of trace {trace(array):.4g}")
    if not is_above(hermitian_part(array), -1e-12):  # which is far faster to find out than the spectrum
        values, vectors = np.linalg.eigh(hermitian_part(array))
        if values[0] < -TYPED:
            raise DataError(f"expected a density matrix, got a matrix with the eigenvalue {values[0]:.4g}")
        array = from_spectrum(values.clip(min=0), vectors)
    return hermitian_part(array) / trace(array)


def density_matrix(state: Array) -> Array:
    return projector(state) if state.ndim == 1 else state


def random_state(qubits: int, *, rank: int = 1, seed: int = 0) -> Array:
    """A Haar-random ket, shape (2ⁿ,); with `rank` above 1, the matrix G G† / Tr for a Gaussian G.

    Args:
        qubits: Their number, n.
        rank: The columns of G.
        seed: The same seed gives the same state.

    >>> import ketfit as kf
    >>> kf.random_state(2).shape, kf.random_state(2, rank=3).shape
    ((4,), (4, 4))
    """
    dimension = 2 ** whole_number("qubits", qubits, 1)
    rank = whole_number("rank", rank, 1)
    require_memory(32 * dimension * (1 if rank == 1 else dimension + rank), f"a state of {qubits} qubits")
    factor = np.random.default_rng(whole_number("seed", seed)).normal(size=(dimension, 2 * rank)).view(complex)
    factor /= np.linalg.norm(factor)
    return factor[:, 0] if rank == 1 else gram(factor)


def checked_noise(noise: object, model: object) -> tuple[str, float]:
    """A user's noise model, and its strength."""
    return one_of(option_name("noise_model"), model, NOISE_MODELS), number_between("noise", noise, 0, 1)


def noise_operators(model: str, strength: float) -> Array:
    """The Kraus operators of one qubit's noise, shape (k, 2, 2).

    "depolarising" shrinks the Bloch vector by 1 - p, and "dephasing" its x and y parts. "damping" takes
    |1⟩ to |0⟩ with probability p.
    """
    if model == "damping":
        return np.sqrt(np.array([[[1, 0], [0, 1 - strength]], [[0, strength], [0, 0]]])).astype(complex)
    flips = np.array([0, 0, 0, 2] if model == "dephasing" else [0, 1, 1, 1]) * strength / 4
    flips[0] = 1 - flips.sum()
    return (np.sqrt(flips)[:, None, None] * PAULIS)[flips > 0]


def add_noise(rho: Array, model: str, strength: float, skip: int = 0) -> Array:
    """(1 - p) ρ + p I/d for "white" noise; the other models act on each qubit after the first `skip`."""
    if model == "white":
        return (1 - strength) * rho + strength / len(rho) * np.eye(len(rho))
    if len(rho).bit_count() != 1:
        raise DataError(f"{model} noise acts on qubits; for other dimensions use white noise")
    kraus = noise_operators(model, strength)
    channel = np.einsum("kab,kcd->acbd", kraus, kraus.conj())
    for qubit in range(skip, len(rho).bit_length() - 1):
        sides = (2**qubit, 2, len(rho) >> qubit + 1)
        rho = np.einsum("acbd,ibjkdl->iajkcl", channel, rho.reshape(sides * 2), optimize=True).reshape(rho.shape)
    return rho
