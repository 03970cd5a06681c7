"""Modes and qudits drawn at random, for audit.py. The states, and the samples of quadratures, are made here."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np
import qutip
from random_experiments import outer, random_matrix
from scipy.special import eval_hermite, gammaln

import ketfit as kf

LEVELS = 45


def after_loss(rho: qutip.Qobj, loss: float) -> qutip.Qobj:
    n = np.arange(LEVELS)
    lowering = qutip.destroy(LEVELS).full()
    step = np.eye(LEVELS)
    total = 0
    for lost in range(LEVELS):
        kraus = (1 - loss) ** (n[:, None] / 2) * step
        total = total + kraus @ rho.full() @ kraus.conj().T
        step = lowering @ step * np.sqrt(loss / (lost + 1))
    return qutip.Qobj(total)


def cat(alpha: complex, sign: int = 1) -> qutip.Qobj:
    return (qutip.coherent(LEVELS, alpha) + sign * qutip.coherent(LEVELS, -alpha)).unit()


def random_ket(rng: np.random.Generator) -> tuple[str, qutip.Qobj]:
    alpha = rng.uniform(0.5, 2) * np.exp(2j * np.pi * rng.random())
    vacuum = qutip.basis(LEVELS, 0)
    amplitudes = np.pad(rng.normal(size=10).view(complex), (0, LEVELS - 5))
    kets = {
        "cat": cat(alpha, rng.choice([1, -1])),
        "coherent": qutip.coherent(LEVELS, alpha),
        "Fock": qutip.basis(LEVELS, int(rng.integers(5))),
        "squeezed": qutip.displace(LEVELS, alpha / 3) * qutip.squeeze(LEVELS, alpha / 3) * vacuum,
        "random": qutip.Qobj(amplitudes).unit(),
    }
    name = str(rng.choice(list(kets)))
    return name, kets[name]


def homodyne(rho: qutip.Qobj, samples: int, phases: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x, step = np.linspace(-9, 9, 3001, retstep=True)
    n = np.arange(LEVELS)
    waves = eval_hermite(n, x[:, None]) * np.exp(-(x[:, None] ** 2 + n * np.log(2) + gammaln(n + 1)) / 2)
    angles = 2 * np.pi * (np.arange(phases) + rng.random()) / phases
    drawn = []
    for angle in angles:
        turned = waves * np.exp(-1j * angle * n)
        density = np.vecdot(turned, turned @ rho.full()).real.clip(min=0)
        drawn.append(rng.choice(x, samples // phases, p=density / density.sum()))
    return np.repeat(angles, samples // phases), np.ravel(drawn) + step * (rng.random(np.size(drawn)) - 0.5)


def parities(rho: qutip.Qobj, reach: float, side: int, shots: int, contrast: float, rng: np.random.Generator) -> tuple:
    axis = np.linspace(-reach, reach, side)
    means = contrast * np.pi / 2 * qutip.wigner(rho, axis, axis, g=2)
    return axis + 1j * axis[:, None], 2 * rng.binomial(shots, ((1 + means) / 2).clip(0, 1)) / shots - 1, shots


def results(data: kf.Counts, rho: qutip.Qobj, ket: qutip.Qobj) -> Iterator:
    fit = kf.fit_state(data)
    yield fit
    a = qutip.destroy(LEVELS)
    mean, square, photons = (qutip.expect(each, rho) for each in (a, a * a, a.dag() * a))
    axis, step = np.linspace(-6, 6, 161, retstep=True)
    variance = 0.5 + photons - abs(mean) ** 2 - abs(square - mean**2)
    yield "fidelity", fit.fidelity(ket), qutip.expect(rho, ket).real
    yield "purity", fit.purity(), rho.purity()
    yield "mean photons", fit.mean_photons(), photons
    yield "one photon", fit.photon_probability(1), rho[1, 1].real
    yield "parity", fit.parity(), rho.diag().real @ (-1) ** np.arange(LEVELS)
    yield "Im ⟨a⟩", fit.amplitude()[1], mean.imag
    yield "squeezing", fit.squeezing(), -10 * np.log10(2 * variance)
    volume = -qutip.wigner(rho, axis, axis, g=2).clip(max=0).sum() * step**2
    yield "Wigner negativity", fit.wigner_negativity(), round(volume, 5)


def of_cat(measurement: str, rng: np.random.Generator) -> Iterator:
    """|α| = 2, from 100,000 samples at efficiency 0.9, or from 41 × 41 parities of 500 shots at contrast 0.9."""
    yield {"cat": measurement}
    ket = cat(2 * np.exp(2j * np.pi * rng.random()))
    rho = after_loss(ket.proj(), rng.choice([0, 0.005, 0.03]))
    if measurement == "homodyne":
        data = kf.Counts.from_homodyne(*homodyne(after_loss(rho, 0.1), 100_000, 125, rng), efficiency=0.9)
    else:
        data = kf.Counts.from_parity(*parities(rho, rng.uniform(3, 4), 41, 500, 0.9, rng), contrast=0.9)
    yield from results(data, rho, ket)


def of_mode(measurement: str, rng: np.random.Generator) -> Iterator:
    name, ket = random_ket(rng)
    yield {"measurement": measurement, "state": name}
    rho = after_loss(ket.proj(), rng.choice([0, 0.02, 0.2]))
    efficiency = rng.choice([1, 0.9, 0.7])
    samples = int(10 ** rng.uniform(3.7, 5.3))
    if measurement == "homodyne":
        seen = homodyne(after_loss(rho, 1 - efficiency), samples, rng.choice([25, 49, 125]), rng)
        data = kf.Counts.from_homodyne(*seen, efficiency)
    elif measurement == "parity":
        seen = parities(rho, rng.uniform(2.5, 3.5), rng.choice([21, 31]), samples // 100, efficiency, rng)
        data = kf.Counts.from_parity(*seen, contrast=efficiency)
    else:
        shots = samples if measurement == "heterodyne" else samples // 49
        data = kf.simulate_mode(rho, measurement, shots=shots, efficiency=efficiency, seed=int(rng.integers(2**31)))
    yield from results(data, rho, ket)


def of_qudits(rng: np.random.Generator) -> Iterator:
    povm = str(rng.choice(["unbiased", "pairs", "gell-mann", "pulses", "time-bins"]))
    choices = [(2,), (2, 2)] if povm == "time-bins" else [(3,), (4,), (5,), (8,), (3, 3), (2, 3), (3, 4)]
    dims = choices[rng.integers(len(choices))]
    yield {"qudits": povm}
    size = prod(dims)
    ket = kf.random_unitary(size, seed=int(rng.integers(2**31)))[:, 0]
    noise = rng.choice([0, 0.03, 0.3])
    rho = (1 - noise) * outer(ket) + noise * random_matrix(size, size, rng)
    shots = int(10 ** rng.uniform(2, 4))
    fit = kf.fit_state(kf.simulate(rho, dims=dims, povm=povm, shots=shots, seed=int(rng.integers(2**31))))
    yield fit
    yield "fidelity", fit.fidelity(ket), np.vdot(ket, rho @ ket).real
    yield "purity", fit.purity(), np.vdot(rho, rho).real
    if len(dims) == 2:
        turned = rho.reshape(dims * 2).swapaxes(0, 2).reshape(size, size)
        yield "negativity", fit.negativity(), (np.linalg.norm(turned, "nuc") - 1) / 2


KINDS = {
    "cats": [partial(of_cat, each) for each in ("homodyne", "parity")],
    "modes": [partial(of_mode, each) for each in ("homodyne", "heterodyne", "parity", "photon-counts")],
    "qudits": [of_qudits],
}
