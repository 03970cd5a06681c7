"""Unitaries and channels: accuracy, compile time, and process fits beside Qiskit's.

    python benchmarks/gates.py unitaries [figure.png]
    python benchmarks/gates.py processes [PYTHON]

PYTHON is the interpreter of an environment with shared/peers/classical.txt installed.
"""

import json
import sys
import tempfile
import time
import timeit
from itertools import product
from pathlib import Path

import numpy as np
from harness import header, median, ratio, row, run, seconds

import ketfit as kf


def infidelity(size: int, pairs: int, seed: int, parametrisation: object = None) -> float:
    target = kf.random_unitary(size, seed=seed)
    data = kf.simulate_pairs(target, pairs=pairs, seed=seed)
    kept = data.select(np.arange(int(0.8 * pairs))) if pairs == 100 else data
    fit = kf.fit_unitary(kept, parametrisation=parametrisation, held_out=0, seed=seed)
    return abs(1 - fit.average_fidelity(target).fitted)


def time_gradient(size: str, form: str) -> None:
    import jax
    import jax.numpy as jnp

    def full_matrices(thetas: jax.Array, phis: jax.Array, omegas: jax.Array) -> jax.Array:
        unitary = jnp.eye(len(omegas), dtype=complex)
        n = len(omegas)
        for k, m in enumerate(m for layer in range(n) for m in range(layer % 2, n - 1, 2)):
            c = jnp.cos(thetas[k])
            s = jnp.sin(thetas[k])
            phase = jnp.exp(1j * phis[k])
            block = jnp.array([[phase * c, -s], [phase * s, c]])
            unitary = jnp.eye(n, dtype=complex).at[m : m + 2, m : m + 2].set(block) @ unitary
        return jnp.exp(1j * omegas)[:, None] * unitary

    build = kf.givens_unitary if form == "mesh" else full_matrices
    target = kf.random_unitary(int(size))
    angles = jax.device_put(tuple(kf.Givens().start(int(size), np.random.default_rng(0))))
    jax.jit(jnp.sin)(1.0)  # the first compilation also starts the compiler
    start = time.perf_counter()
    gradient = jax.jit(jax.grad(lambda x: abs(jnp.vdot(target, build(*x))) ** 2)).lower(angles).compile()
    compiled = time.perf_counter() - start
    best = min(timeit.repeat(lambda: jax.block_until_ready(gradient(angles)), number=50, repeat=7)) / 50
    print(json.dumps({"compile": compiled, "call": best}))


def unitaries(figure: str | None = None) -> None:
    header("Task, over 20 Haar targets", "Worst average gate infidelity", "Median time")
    for name, size, pairs, family in [
        ("N = 8, 80 pairs, direct", 8, 100, None),
        ("N = 64, 256 pairs, direct", 64, 256, None),
        ("N = 8, 80 pairs, gradient descent on the mesh", 8, 100, "givens"),
    ]:
        found = []
        times = []
        for seed in range(100, 120):
            start = time.perf_counter()
            found.append(infidelity(size, pairs, seed, family))
            times.append(time.perf_counter() - start)
        row(name, f"{max(found):.0e}", seconds(float(np.median(times))))
    header("Gradient of", "N", "Compiles in", "One call")
    for size, form in [(8, "mesh"), (16, "mesh"), (64, "mesh"), (16, "full matrices")]:
        runs = [run([sys.executable, __file__, "time_gradient", size, form]) for _ in range(3 if form == "mesh" else 1)]
        row(form, size, seconds(median(runs, "compile")), f"{median(runs, 'call') * 1e6:,.0f} µs")
    if figure:
        from matplotlib.figure import Figure

        a, b = (m + m.conj().T for m in np.random.default_rng(0).normal(size=(2, 4, 8)).view(complex))
        ax = Figure((6, 3.6), layout="constrained").add_subplot()
        layers = np.arange(2, 15)
        errors = np.array(
            [[infidelity(4, 40, s, family) for s in range(8)] for k in layers for family in [kf.Alternating(a, b, k)]]
        )
        ax.semilogy(2 * layers, errors.clip(min=1e-16), "o", color="#0072B2", alpha=0.35, markersize=4)
        ax.semilogy(2 * layers, np.median(errors, axis=1).clip(min=1e-16), color="#0072B2", label="median of 8 targets")
        ax.axvline(16, color="0.4", linestyle="--", label="d² = 16")
        ax.set(xlabel="parameters (two a layer)", ylabel="average gate infidelity", xticks=2 * layers)
        ax.legend()
        ax.figure.savefig(figure, dpi=110)


def time_process(path: str) -> None:
    counts = np.load(path)
    labels = list(map("".join, product("HVDR", repeat=counts.shape[2].bit_length() - 1)))
    start = time.perf_counter()
    fit = kf.fit_process(kf.Counts.from_process(labels, counts))
    if not fit.converged or fit.choi.dtype != complex:
        sys.exit("not certified")
    print(json.dumps({"fit_s": time.perf_counter() - start}))


def processes(qiskit: str | None = None) -> None:
    header("Qubits", "ketfit", "Peak memory", "Qiskit", "Ratio")
    for qubits in range(1, 6):
        ours = []
        theirs = []
        for seed in range(100, 101 if qubits == 5 else 103):
            data = kf.simulate_process("haar", qubits, noise=0.1, seed=seed)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "counts.npy")
                np.save(path, data.measurement.to_table(data.counts).reshape(4**qubits, 3**qubits, -1).astype(int))
                ours.append(run([sys.executable, __file__, "time_process", path]))
                if qiskit and (qubits < 3 or (qubits == 3 and not theirs)):
                    theirs.append(run([qiskit, Path(__file__).with_name("qiskit_timers.py"), "process", path]))
        mine = median(ours, "fit_s")
        peer = (seconds(median(theirs, "fit_s")), ratio(median(theirs, "fit_s"), mine)) if theirs else ("", "")
        row(qubits, seconds(mine), f"{median(ours, 'peak_gb'):.2f} GB", *peer)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (unitaries, processes, time_gradient, time_process)}
    jobs[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in jobs else sys.exit(__doc__)
