"""Qiskit Experiments' constrained fit of a process, or 100 bootstrap refits of a state. Runs in the peer's environment.

python qiskit_timers.py process|bootstrap counts.npy
"""

import json
import sys
import time
from itertools import product

import cvxpy  # noqa: F401  (its import is not timed)
import numpy as np
from qiskit_experiments.library.tomography import basis, fitters

job = sys.argv[1]
counts = np.load(sys.argv[2])
qubits = counts.shape[-1].bit_length() - 1
inputs = list(product(range(4), repeat=qubits if job == "process" else 0))
# Qiskit lists the least significant qubit first, and numbers the bases Z, X, Y.
settings = [(state[::-1], axes[::-1]) for state in inputs for axes in product((1, 2, 0), repeat=qubits)]
prepared, measured = (np.array(column, int) for column in zip(*settings, strict=True))
options = {"measurement_basis": basis.PauliMeasurementBasis(), "measurement_qubits": tuple(range(qubits))}
if job == "process":
    options |= {"preparation_basis": basis.PauliPreparationBasis(), "preparation_qubits": tuple(range(qubits))}
table = counts.reshape(len(settings), -1)
shots = table.sum(axis=1)
rng = np.random.default_rng(0)

start = time.perf_counter()
for _ in range(1 if job == "process" else 100):
    drawn = table if job == "process" else rng.multinomial(shots, table / shots[:, None])
    raw, metadata = fitters.cvxpy_gaussian_lstsq(drawn[None], shots, measured, prepared, **options)
    fitters.postprocess_fitter(raw, metadata, make_positive=True)
print(json.dumps({"fit_s": time.perf_counter() - start}))
