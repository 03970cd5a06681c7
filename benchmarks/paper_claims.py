"""The figures behind docs/study.md: the simulated two-photon study over 20 seeds.

python benchmarks/paper_claims.py
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
from harness import header, row

import ketfit as kf
from ketfit.quantum import metrics

STUDIES = [kf.study(seed=seed, resamples=0) for seed in range(20)]
THETAS = STUDIES[0].thetas
TRUTH = kf.photon_source(0.91)
TRUE_CURVE = np.array([metrics.expectation(TRUTH, metrics.chsh_operator(theta)) for theta in THETAS])


def show(name: str, panel: str, figure: Callable[..., float]) -> None:
    values = [figure(study.panels[panel]) for study in STUDIES]
    if isinstance(values[0], bool | np.bool_):
        row(name, panel, f"{sum(values)} of {len(values)}", "", "")
    else:
        row(name, panel, *(f"{x:.4g}" for x in (np.median(values), min(values), max(values))))


def shift(curve: np.ndarray) -> float:
    """Where S(θ) crosses zero, in degrees from the true curve's 90°."""
    middle = slice(70, 111)
    return float(np.interp(0, -curve[middle], np.degrees(THETAS[middle]))) - 90


header("Figure", "Data", "Median", "Least", "Most")
for data in ("pauli", "tetrahedral", "synthetic"):
    for key in ("kl", "from_linear", "linear_min_eigenvalue"):
        show(f"four outcomes: {key}", data, lambda panel, key=key: panel.four_outcome[key])
    show("rbm-povm least eigenvalue", data, lambda panel: panel.comparison["rbm-povm"].min_eigenvalue)
    show("rbm-povm unphysical", data, lambda panel: not panel.comparison["rbm-povm"].fit.physical)
    show("rbm-povm above 2√2", data, lambda panel: np.abs(panel.curves["rbm-povm"]).max() > 8**0.5)
for data in ("pauli", "synthetic"):
    show(
        "rbm-purified below mle, nats",
        data,
        lambda panel: panel.comparison["mle"].fit.log_likelihood - panel.comparison["rbm-purified"].fit.log_likelihood,
    )
    show("pure rejected", data, lambda panel: panel.comparison.pure.supported is False)
    for method in ("linear", "rbm-povm", "mle", "rbm-purified", "rbm-complex", "rbm-positive"):
        show(f"{method} fidelity", data, lambda panel, m=method: panel.comparison[m].fidelity)
        show(f"{method} KL", data, lambda panel, m=method: panel.comparison[m].kl)
        show(f"{method} size of shift, °", data, lambda panel, m=method: abs(shift(panel.curves[m])))
        show(f"{method} RMS error of S", data, lambda p, m=method: np.sqrt(np.mean((p.curves[m] - TRUE_CURVE) ** 2)))
print(f"\nTrue fidelity {metrics.fidelity(TRUTH, np.array([1, 0, 0, 1]) / 2**0.5):.4f}. Orders of KL, worst first:")
PAPERS = ("rbm-positive", "rbm-complex", "rbm-povm", "rbm-purified", "mle")
orders = (sorted(PAPERS, key=lambda m: -round(s.panels["pauli"].comparison[m].kl, 5)) for s in STUDIES)
for order, times in Counter(map(" > ".join, orders)).most_common():
    print(times, order)
