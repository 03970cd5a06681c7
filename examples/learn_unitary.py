"""Learn a random 8 × 8 unitary from 80 ket pairs, test it on 20 more, and draw the training curves.

python examples/learn_unitary.py [plot.png]
"""

import sys

import ketfit as kf

target = kf.random_unitary(8, seed=1)
pairs = kf.simulate_pairs(target, pairs=100, seed=1)  # distinct kets, and a random phase on every output

for parametrisation in (None, "givens"):
    fit = kf.fit_unitary(pairs.inputs, pairs.outputs, parametrisation=parametrisation)
    print(
        f"{fit.method:>6}: average gate infidelity {abs(1 - fit.average_fidelity(target).fitted):.1e}, "
        f"fidelity on {fit.held_out_pairs} held-out kets {fit.held_out_fidelity:.12f}"
    )

fit.plot().figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "learn_unitary.png", dpi=130)
