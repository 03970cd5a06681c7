"""Slow, plain tomography that shares no code with ketfit: the answers that tests compare against."""

from functools import reduce
from itertools import product

import numpy as np

I2, X, Y, Z = np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
PAULI = {"I": I2, "X": X, "Y": Y, "Z": Z}
KET = {
    name: np.array(v) / np.linalg.norm(v)
    for name, v in {"H": [1, 0], "V": [0, 1], "D": [1, 1], "A": [1, -1], "R": [1, 1j], "L": [1, -1j]}.items()
}
CORNERS = [
    (0, 0, 1),
    (2 * 2**0.5 / 3, 0, -1 / 3),
    (-(2**0.5) / 3, (2 / 3) ** 0.5, -1 / 3),
    (-(2**0.5) / 3, -((2 / 3) ** 0.5), -1 / 3),
]
POVM = {name: [(I2 + PAULI[name]) / 2, (I2 - PAULI[name]) / 2] for name in "XYZ"}
POVM["T"] = [(I2 + x * X + y * Y + z * Z) / 4 for x, y, z in CORNERS]
POVM["F"] = [POVM[name][0] / 3 for name in "XYZ"] + [I2 - sum(POVM[name][0] for name in "XYZ") / 3]


def kron(factors):
    return reduce(np.kron, factors)


def ket(label):
    return kron([KET[letter] for letter in label])


def pauli(label):
    return kron([PAULI[letter] for letter in label])


def outer(vector):
    return np.outer(vector, np.conj(vector))


def words(letters, length):
    return ["".join(word) for word in product(letters, repeat=length)]


def random_rho(dimension, rng, rank=1, noise=0.0):
    g = rng.normal(size=(dimension, rank)) + 1j * rng.normal(size=(dimension, rank))
    rho = g @ g.conj().T
    return (1 - noise) * rho / np.trace(rho).real + noise * np.eye(dimension) / dimension


def random_unitary(dimension, rng):
    q, r = np.linalg.qr(rng.normal(size=(dimension, dimension)) + 1j * rng.normal(size=(dimension, dimension)))
    return q * (np.diag(r) / np.abs(np.diag(r)))


def effects(basis):
    """{outcome: effect} for a basis such as "XT"."""
    digits = product(*(range(len(POVM[letter])) for letter in basis))
    return {"".join(map(str, d)): kron([POVM[b][k] for b, k in zip(basis, d, strict=True)]) for d in digits}


def born(matrices, rho):
    return np.einsum("kab,ba->k", np.array(list(matrices)), rho).real


def measure(rho, bases, shots, rng=None):
    """Rows (basis, outcome, count); without `rng`, the exact means."""
    rows = []
    for basis in bases:
        povm = effects(basis)
        p = born(povm.values(), rho).clip(0)
        counts = shots * p if rng is None else rng.multinomial(shots, p / p.sum())
        rows += [(basis, outcome, count) for outcome, count in zip(povm, counts.tolist(), strict=True)]
    return rows


def pauli_table(rho, shots, rng=None):
    qubits = len(rho).bit_length() - 1
    return np.reshape([count for *_, count in measure(rho, words("XYZ", qubits), shots, rng)], (3**qubits, -1))


def row_effects(rows):
    povms = {basis: effects(basis) for basis in {row[0] for row in rows}}
    return np.array([povms[basis][outcome] for basis, outcome, _ in rows])


def gap(matrices, counts, rho, exposure=None):
    """The concavity bound on how many nats `rho` is below the maximum."""
    matrices, counts = np.array(matrices), np.array(counts, float)
    seen = counts > 0
    r = np.tensordot(counts[seen] / born(matrices[seen], rho), matrices[seen], 1)
    h = np.eye(len(rho)) if exposure is None else np.tensordot(exposure, matrices, 1)
    values, vectors = np.linalg.eigh(h)
    whiten = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    return np.trace(h @ rho).real * np.linalg.eigvalsh(whiten.conj().T @ r @ whiten)[-1] - counts.sum()


def tolerance(total):
    return max(min(1, 1e-6 * total), 1e-9 * total)


def assert_state(rho):
    assert rho.dtype == np.complex128
    assert np.array_equal(rho, rho.conj().T)
    assert abs(np.trace(rho) - 1) < 1e-12
    assert np.linalg.eigvalsh(rho)[0] > -1e-12


def bloch(rho):
    return [np.trace(rho @ PAULI[letter]).real for letter in "XYZ"]


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def plate(angle, retardance):
    """The Jones matrix of a wave plate, from degrees."""
    c, s = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    turn = np.array([[c, -s], [s, c]])
    return turn @ np.diag([1, np.exp(-1j * np.radians(retardance))]) @ turn.T


def behind_plates(qwp, hwp, retardance):
    """The ket that a quarter-wave plate, a half-wave plate and a polariser at H select."""
    return (plate(hwp, retardance["hwp"]) @ plate(qwp, retardance["qwp"])).conj().T @ KET["H"]


def detected(kets, outcome, mixing):
    """The effect of seeing `outcome`, bits whose ideal kets are `kets`, behind the matrix mixing[seen, true]."""
    effect = 0
    for true in words("01", len(kets)):
        factors = [outer(k) if a == b else I2 - outer(k) for k, a, b in zip(kets, outcome, true, strict=True)]
        effect = effect + mixing[int(outcome, 2), int(true, 2)] * kron(factors)
    return effect


def likeliest_rates(signal, background, counts, groups):
    """Each row's rate r, shared within its group, that makes Poisson means r × signal + background likeliest."""
    whole = np.bincount(groups, signal)
    low, high = np.zeros(len(whole)), np.bincount(groups, counts) / whole
    for _ in range(55):  # bisection on the slope
        middle = (low + high) / 2
        rises = np.bincount(groups, counts * signal / (middle[groups] * signal + background)) > whole
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return high[groups]


def poisson_log_likelihood(means, counts):
    """Σ n ln μ - Σ μ, less N ln N - N."""
    return counts @ np.log(means / counts.sum()) + counts.sum() - means.sum()


def best_poisson_log_likelihood(matrices, background, counts):
    """The maximum over all positive A of that for the means Tr(E A) + background."""
    from scipy.optimize import minimize

    size = matrices.shape[1]
    scaled = matrices * counts.sum() / np.trace(matrices.sum(axis=0)).real

    def loss(x):
        factor = x.view(complex).reshape(size, size)
        means = np.einsum("kab,ba->k", scaled, factor @ factor.conj().T).real + background
        slope = 2 * np.einsum("k,kab->ab", 1 - counts / means, scaled) @ factor
        return -poisson_log_likelihood(means, counts) / counts.sum(), slope.ravel().view(float) / counts.sum()

    start = np.eye(size, dtype=complex).ravel().view(float)
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000}
    return -minimize(loss, start, jac=True, method="L-BFGS-B", options=options).fun * counts.sum()


def ket_shots(ket, turns, shots, rng):
    """Bits (settings, shots, n) of a ket, with each qubit turned and then read in Z."""
    qubits = turns.shape[1]
    found = []
    for setting in turns:
        turned = ket
        for qubit, turn in enumerate(setting):
            turned = turn @ turned.reshape(2**qubit, 2, -1)
        weights = np.abs(turned.ravel()) ** 2
        found.append(rng.choice(len(weights), shots, p=weights / weights.sum()))
    return np.array(found)[..., None] >> np.arange(qubits)[::-1] & 1


def haar_turns(settings, qubits, rng):
    return np.linalg.qr(rng.normal(size=(settings, qubits, 2, 4)).view(complex)).Q.mT


def graph_state(qubits, edges):
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1
    return (-1.0) ** sum(bits[:, a] * bits[:, b] for a, b in edges) / 2 ** (qubits / 2)
