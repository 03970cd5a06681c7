"""For any combination and order of parts, the means, the draws and every likelihood are those of the oracle."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit.data.simulation import draw
from ketfit.estimators.base import factor_cost
from ketfit.estimators.methods import METHODS
from ketfit.models.state import FactorState, MatrixState

pytestmark = pytest.mark.filterwarnings("ignore::ketfit.ConvergenceWarning")

LETTERS = "HVDARL"  # in pairs that make a basis, with outcome 0 first
ANGLES = {"H": (0, 0), "V": (0, 45), "D": (45, 22.5), "A": (45, -22.5), "R": (-45, 0), "L": (45, 0)}
MIXINGS = ("crosstalk", "readout", "efficiency")
COLUMNS = ("time", "drift", "accidentals")
PARTS = {
    "bases": (*MIXINGS, *COLUMNS, "dark"),
    "projectors": (*MIXINGS, *COLUMNS, "dark", "rate_per_basis"),
    "plates": (*MIXINGS, *COLUMNS, "dark", "rate_per_basis", "retardance"),
}
RATE = 20_000
DRAWS = 150


@dataclass
class Experiment:
    """Its `data`, and the oracle's account of them, with the rows in the same order."""

    data: kf.Counts
    truth: np.ndarray
    effects: np.ndarray
    background: np.ndarray
    groups: np.ndarray
    multinomial: bool

    def rates(self, rho):
        return oracle.likeliest_rates(oracle.born(self.effects, rho), self.background, self.data.counts, self.groups)

    def means(self, rho):
        return self.rates(rho) * oracle.born(self.effects, rho) + self.background

    @property
    def totals(self):
        return np.bincount(self.groups, self.data.counts)[self.groups]

    @property
    def offset(self):
        """From Σ n ln(μ / N) to Σ n ln p, where each basis has its own fixed total."""
        return self.data.counts @ np.log(self.data.total / self.totals) if self.multinomial else 0

    def log_likelihood(self, rho):
        if oracle.born(self.effects, rho).min() < 0:
            return None
        return oracle.poisson_log_likelihood(self.means(rho), self.data.counts) + self.offset


def stochastic(size, rng):
    matrix = np.eye(size) + rng.uniform(0, 0.3 / size, (size, size))
    return matrix / matrix.sum(axis=0)


def random_mixing(name, qubits, rng):
    """The option's value, and its matrix for all the qubits."""
    joint = rng.random() < 0.4
    if name == "efficiency":
        values = rng.uniform(0.6, 1, 2**qubits if joint else (qubits, 2))
        return values, np.diag(values if joint else oracle.kron(values))
    matrices = np.array([stochastic(2**qubits, rng)] if joint else [stochastic(2, rng) for _ in range(qubits)])
    if name == "crosstalk" and rng.random() < 0.5:
        matrices *= rng.uniform(0.7, 1, matrices.shape[1])
    return matrices[0] if joint else matrices, oracle.kron(matrices)


def random_options(parts, qubits, rng):
    """The options in the order of `parts`, and the one matrix that mixes the outcomes."""
    options = {name: True for name in parts if name not in COLUMNS}
    mixing = np.eye(2**qubits)
    # The splitters come first whenever they are stated, and the detectors' parts in the order given.
    for name in sorted((name for name in parts if name in MIXINGS), key=lambda name: name != "crosstalk"):
        options[name], matrix = random_mixing(name, qubits, rng)
        mixing = matrix @ mixing
    if "dark" in parts:
        options["dark"] = rng.uniform(50, 300)
    if "retardance" in parts:
        options["retardance"] = {"qwp": rng.uniform(80, 100), "hwp": rng.uniform(170, 190)}
    return options, mixing


def random_choi(rng):
    """Of one qubit, with unit trace."""
    kraus = oracle.random_unitary(8, rng)[:, :2].reshape(4, 2, 2)
    return sum(oracle.outer(each.T.ravel()) for each in kraus) / 2


def label_cells(layout, label):
    if layout == "bases":
        return {"basis": basis_of(label), "outcome": outcome_of(label)}
    if layout == "projectors":
        return {"projector": label}
    angles = [ANGLES[letter] for letter in label]
    return {f"{name}{arm + 1}": each[k] for arm, each in enumerate(angles) for k, name in enumerate(("qwp", "hwp"))}


def basis_of(label):
    return "".join("ZXY"[LETTERS.index(letter) // 2] for letter in label)


def outcome_of(label):
    return "".join(str(LETTERS.index(letter) % 2) for letter in label)


def read_table(layout, rows, columns):
    cells = [({"input": state} if state else {}) | label_cells(layout, label) for state, label in rows]
    lines = [[*each.values(), *values] for each, *values in zip(cells, *columns.values(), strict=True)]
    with TemporaryDirectory() as folder:
        path = Path(folder, "counts.csv")
        path.write_text(oracle.csv(",".join([*cells[0], *columns]), lines))
        return kf.read(path, reverse="none", plates="qwp,hwp" if layout == "plates" else None)


def distinct(counts):
    """So that a count tells which row it is, in whatever order ketfit keeps them."""
    order = np.argsort(counts)
    steps = np.arange(len(counts))
    counts[order] = np.maximum.accumulate(counts[order] - steps) + steps
    return counts


@cache
def experiment(layout, qubits, parts, seed, process=False):
    rng = np.random.default_rng(seed)
    options, mixing = random_options(parts, qubits, rng)
    in_bases = layout == "bases" or "rate_per_basis" in parts
    retardance = options.get("retardance", {"qwp": 90, "hwp": 180})
    kets = {name: oracle.behind_plates(*ANGLES[name], retardance) for name in LETTERS}
    rows = list(product("HVDR" if process else [""], oracle.words(LETTERS, qubits)))
    settings = np.unique([state + basis_of(label) for state, label in rows], return_inverse=True)[1]
    groups = settings if in_bases else np.zeros(len(rows), int)
    seen = np.array(
        [
            oracle.detected([kets[x] for x in label], outcome_of(label) if in_bases else "0" * qubits, mixing)
            for _, label in rows
        ]
    )
    columns = {
        "time": rng.integers(1, 4, len(rows))[settings if in_bases else slice(None)],
        "drift": rng.uniform(0.7, 1.3, len(rows))[settings if rng.random() < 0.3 else slice(None)].round(3),
        "accidentals": rng.integers(20, 400, len(rows)),
    }
    columns = {name: values for name, values in columns.items() if name in parts}
    time = columns.get("time", np.ones(len(rows)))
    exposure = time * columns.get("drift", 1)
    background = options.get("dark", 0) * time + columns.get("accidentals", 0)
    multinomial = not background.any() and all(
        np.allclose(seen[groups == group].sum(axis=0), np.eye(2**qubits)) and np.ptp(exposure[groups == group]) == 0
        for group in set(groups)
    )
    if process:
        inputs = [2 * oracle.outer(oracle.ket(state)).T for state, _ in rows]
        seen = np.array([np.kron(state, effect) for state, effect in zip(inputs, seen, strict=True)])
    effects = exposure[:, None, None] * seen
    truth = random_choi(rng) if process else oracle.random_rho(2**qubits, rng, 2, 0.2)
    rates = RATE * rng.uniform(0.5, 2, len(rows))[groups]
    counts = distinct(rng.poisson(rates * oracle.born(effects, truth) + background))
    data = read_table(layout, rows, {"counts": counts, **columns})
    for name, value in options.items():
        data = kf.with_apparatus(data, **{name: value})
    assert sorted(data.counts) == sorted(counts)
    order = [counts.tolist().index(count) for count in data.counts]
    return Experiment(data, truth, effects[order], background[order], groups[order], multinomial)


def random_case(seed):
    rng = np.random.default_rng([seed, 1])
    layout = list(PARTS)[seed % 3]
    process = seed % 5 == 4
    share = rng.choice([0.25, 0.5, 0.8])
    parts = [name for name in rng.permutation(PARTS[layout]).tolist() if rng.random() < share]
    if layout != "bases" and "efficiency" in parts:  # it needs two detectors, and so the projectors as bases
        parts = [name for name in parts if name != "rate_per_basis"]
        parts.insert(rng.integers(parts.index("efficiency") + 1), "rate_per_basis")
    return layout, 1 if process else int(rng.choice([1, 2, 3], p=[0.3, 0.5, 0.2])), tuple(parts), seed, process


def name_of(case):
    layout, qubits, parts, seed, process = case
    return "-".join([str(seed), layout, "process" if process else str(qubits), *parts])


CASES = [random_case(seed) for seed in range(90)]


def test_the_cases_have_every_pair_of_parts_in_both_orders():
    found = {pair for _, _, parts, _, _ in CASES for pair in combinations(parts, 2)}
    wanted = {(a, b) for a in PARTS["plates"] for b in PARTS["plates"] if a != b}
    assert wanted - found == {("efficiency", "rate_per_basis")}


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_means_draws_and_likelihood(case):
    known = experiment(*case)
    data = known.data
    rng = np.random.default_rng(0)
    assert data.noise.fixes_totals == known.multinomial
    other = random_choi(rng) if data.inputs else oracle.random_rho(len(known.truth), rng, 2, 0.5)
    for rho in (known.truth, other):
        assert data.means(rho) == pytest.approx(known.means(rho), rel=1e-9)
        assert data.log_likelihood(rho) == pytest.approx(known.log_likelihood(rho), rel=1e-11)

    means = known.means(known.truth)
    variances = means * (1 - means / known.totals) if known.multinomial else means
    draws = np.array([draw(data, known.truth, rng).counts for _ in range(DRAWS)])
    scores = (draws - means) / np.sqrt(variances)
    assert np.abs(scores.mean(axis=0)).max() < 5 / np.sqrt(DRAWS)
    assert np.abs(scores.std(axis=0) - 1).max() < 5 / np.sqrt(2 * DRAWS)
    assert (np.ptp(draws.sum(axis=1)) == 0) == known.multinomial


@pytest.mark.parametrize("case", [case for case in CASES if not case[-1]], ids=name_of)
def test_a_state_has_one_likelihood_as_a_factor_and_as_a_matrix(case):
    known = experiment(*case)
    data = known.data
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(3, len(known.truth), 4)).view(complex)
    factors /= np.linalg.norm(factors, axis=(1, 2), keepdims=True)
    matrices = factors @ factors.conj().mT
    wanted = np.array([known.log_likelihood(rho) for rho in matrices])
    for state in (FactorState(data.factors, factors[0]), MatrixState(data.factors, matrices[0])):
        found = data.noise.log_likelihood(state.probabilities(data.measurement), data.counts)
        assert found == pytest.approx(wanted[0], rel=1e-11)

    # What the networks are trained on is -L/N up to a constant, with its true gradient.
    cost = factor_cost(data, 2)
    costs, slopes = cost(factors)
    assert np.ptp(costs + wanted / data.total) < 1e-10
    step = 1e-6 * factors[1]
    ahead, behind = (known.log_likelihood(a @ a.conj().T) for a in (factors[0] + step, factors[0] - step))
    assert 2 * np.vdot(slopes[0], step).real == pytest.approx((behind - ahead) / data.total, rel=1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if not case[-1]], ids=name_of)
def test_the_dense_fits_and_their_certificate(case):
    known = experiment(*case)
    data = known.data
    for method in ("linear", "projected"):
        fit = kf.fit_state(data, method)
        assert np.abs(fit.rho - known.truth).max() < 0.05
        assert fit.log_likelihood == pytest.approx(known.log_likelihood(fit.rho), rel=1e-11)
    for method in (kf.MLE(max_iterations=2), kf.MLE(tolerance=0.01)):
        fit = kf.fit_state(data, method)
        assert fit.log_likelihood == pytest.approx(known.log_likelihood(fit.rho), rel=1e-11)
        # With a rate for each basis, the certificate holds at the fitted ratios of the rates.
        at_rates = known.rates(fit.rho)[:, None, None] * known.effects
        best = oracle.best_poisson_log_likelihood(at_rates, known.background, data.counts) + known.offset
        assert -1e-4 < best - fit.log_likelihood < fit.gap + 1e-6
    assert fit.converged and fit.log_likelihood > known.log_likelihood(known.truth)


@pytest.mark.parametrize("case", [case for case in CASES if case[-1]], ids=name_of)
def test_a_process_and_its_certificate(case):
    known = experiment(*case)
    fit = kf.fit_process(known.data)
    assert fit.converged and np.abs(fit.choi / 2 - known.truth).max() < 0.05
    assert fit.log_likelihood == pytest.approx(known.log_likelihood(fit.choi / 2), rel=1e-11)
    assert fit.log_likelihood + fit.gap > known.log_likelihood(known.truth)


QUICK = {"max_iterations": 20}
MODELS = {
    "low-rank": kf.LowRank(rank=2),
    "rbm-positive": kf.RBMPositive(restarts=1, **QUICK),
    "rbm-povm": kf.RBMPovm(restarts=1, hidden=3, **QUICK),
    "rbm-complex": kf.RBMComplex(restarts=1, hidden=2, **QUICK),
    "rbm-purified": kf.RBMPurified(restarts=1, hidden=2, **QUICK),
    "autoregressive": kf.Autoregressive(hidden=4, **QUICK),
    "mps": kf.PureMPS(bond=2, **QUICK),
    "purified-mps": kf.PurifiedMPS(bond=2, kraus=4, **QUICK),
}
# One size, since JAX compiles a model anew for each.
CHOSEN_CASES = [
    ("bases", 2, ("readout", "crosstalk"), 108, False),  # per qubit and without loss, as a chain needs them
    ("projectors", 2, ("crosstalk", "rate_per_basis", "time"), 107, False),  # likewise
    ("plates", 2, ("retardance", "rate_per_basis", "readout"), 101, False),
    ("bases", 2, ("efficiency", "drift"), 102, False),
    ("projectors", 2, ("time", "drift"), 103, False),
]
MODEL_CASES = [*[case for case in CASES if case[1] == 2][:12], *CHOSEN_CASES]


def test_no_method_is_left_out():
    """A wave function's likelihood is conditional, and has its own tests."""
    assert {*MODELS, "linear", "projected", "mle", "wavefunction"} == set(METHODS)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_the_oracles_likelihood(name):
    accepted = 0
    for case in MODEL_CASES:
        known = experiment(*case)
        if MODELS[name].refusal(known.data):
            continue
        accepted += 1
        fit = kf.fit_state(known.data, MODELS[name])
        wanted = known.log_likelihood(fit.rho)
        assert fit.log_likelihood == pytest.approx(-np.inf if wanted is None else wanted, rel=1e-9), name_of(case)
        assert known.data.log_likelihood(fit.rho) == pytest.approx(fit.log_likelihood, rel=1e-9), name_of(case)
        if fit.chain is not None:  # as it is contracted where there are too many qubits for a matrix
            rows = known.data.measurement
            logs = fit.chain.log_probabilities([each.effects for each in rows.qubits], rows.index(np.arange(rows.rows)))
            assert known.data.counts @ logs.real == pytest.approx(wanted, rel=1e-9), name_of(case)
    assert accepted >= 2


@pytest.mark.parametrize("name", ["rbm-povm", "rbm-purified", "purified-mps"])
def test_a_model_that_can_hold_the_source_is_trained_with_the_apparatus(name):
    method = replace(MODELS[name], max_iterations=1000, **{"hidden": 6} if name.startswith("rbm") else {})
    accepted = [case for case in CHOSEN_CASES if not method.refusal(experiment(*case).data)]
    assert len(accepted) >= 2
    for case in accepted:
        known = experiment(*case)
        fits = (kf.fit_state(known.data, method), kf.fit_state(known.data.raw))
        error, ignoring = (np.abs(fit.rho - known.truth).max() for fit in fits)
        assert error < ignoring / 2, name_of(case)


def test_the_rate_of_a_four_outcome_povm_cannot_follow_a_mixing_of_two_outcomes():
    kets = [np.linalg.eigh(effect)[1][:, -1] for effect in oracle.POVM["T"]]
    data = kf.Counts.from_projectors(np.array(kets)[:, None], [400, 300, 200, 100])
    assert kf.with_apparatus(data, rate_per_basis=True).settings == 1
    with pytest.raises(kf.DataError, match="two outcomes"):
        kf.with_apparatus(kf.with_apparatus(data, crosstalk=[[0.9, 0.1], [0.1, 0.9]]), rate_per_basis=True)


def test_the_study_draws_from_the_mle_with_its_backgrounds(monkeypatch):
    rng = np.random.default_rng(0)
    source = 0.7 * oracle.outer(np.array([1, 0, 0, 1]) / np.sqrt(2)) + 0.3 * np.eye(4) / 4
    counts = rng.poisson(oracle.pauli_table(source, 15_000) + 300)
    data = kf.with_apparatus(kf.Counts.from_pauli(counts), dark=300)
    monkeypatch.setattr("ketfit.verbs.study._METHODS", (kf.MLE(),))  # the networks only cost time here
    panels = kf.study(data, resamples=0).panels
    measured, drawn = (panels[name].comparison["mle"].fit.purity().fitted for name in ("pauli", "synthetic"))
    assert measured == pytest.approx(np.trace(source @ source), abs=0.015)
    assert drawn == pytest.approx(measured, abs=0.015)


@pytest.mark.parametrize("qubits", [1, 2])
def test_a_process_keeps_the_calibration_that_its_inputs_carry(qubits):
    rng = np.random.default_rng(qubits)
    readout = stochastic(2**qubits, rng)
    outcomes = oracle.words("01", qubits)
    seen = [dict(zip(outcomes, rng.multinomial(300, column).tolist(), strict=True)) for column in readout.T]
    calibration = dict(zip(outcomes, seen, strict=True))
    gate = oracle.random_unitary(2**qubits, rng)
    inputs = oracle.words("HVDR", qubits)
    states = [0.8 * oracle.outer(gate @ oracle.ket(label)) + 0.2 * np.eye(2**qubits) / 2**qubits for label in inputs]
    each = [kf.Counts.from_pauli(rng.poisson(oracle.pauli_table(rho, 5000) @ readout.T)) for rho in states]
    plain = kf.Counts.from_process(inputs, each)
    carried = kf.Counts.from_process(inputs, [kf.with_apparatus(data, readout=calibration) for data in each])
    afterwards = kf.with_apparatus(plain, readout=calibration)
    exact = kf.with_apparatus(plain, readout=afterwards.setup.parts[0].matrices[0])
    first, second, narrow = (kf.fit_process(data).fidelity(gate) for data in (carried, afterwards, exact))
    assert (first.value, first.low, first.high) == pytest.approx((second.value, second.low, second.high), abs=1e-9)
    assert first.high - first.low > 1.5 * (narrow.high - narrow.low)
