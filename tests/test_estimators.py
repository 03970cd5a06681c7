"""Linear, projected and maximum-likelihood estimates on every kind of measurement."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ketfit as kf
from ketfit.estimators.dense.ascent import maximise

METHODS = ("linear", "projected", "mle")
SEEDS = st.integers(0, 2**32)
SHOTS = st.sampled_from([1, 2, 10, 100, 10**4, 10**6, 10**9])


def from_rows(rows, **options):
    return kf.Counts.from_shots(*zip(*rows, strict=True), **options)


def draw_state(kind, qubits, rng):
    dimension = 2**qubits
    if kind in ("pure", "deficient", "full"):
        return oracle.random_rho(dimension, rng, {"pure": 1, "deficient": max(1, qubits), "full": dimension}[kind])
    ghz = oracle.outer(oracle.ket("H" * qubits) + oracle.ket("V" * qubits)) / 2
    ideal = ghz if "ghz" in kind else oracle.outer(oracle.ket("RHDV"[:qubits]))
    noise = 1 if kind == "mixed" else 10 ** -rng.uniform(2, 9) if "nearly" in kind else 0
    return (1 - noise) * ideal + noise * np.eye(dimension) / dimension


KINDS = st.sampled_from(["pure", "deficient", "full", "mixed", "ghz", "product", "nearly ghz", "nearly product"])


def assert_certified(fit, effects, counts, exposure=None):
    oracle.assert_state(fit.rho)
    allowed = oracle.tolerance(sum(counts))
    assert fit.converged and 0 <= fit.gap <= allowed
    assert oracle.gap(effects, counts, fit.rho, exposure) <= allowed


@settings(max_examples=250)
@given(KINDS, st.integers(1, 4), SHOTS, st.sampled_from(["XYZ", "XYZ", "T", "F", "XZ", "XYZT"]), SEEDS)
def test_every_multinomial_mle_is_a_certified_state(kind, qubits, shots, letters, seed):
    rng, qubits = np.random.default_rng(seed), min(qubits, 2 if len(letters) > 3 else 4)
    rows = oracle.measure(draw_state(kind, qubits, rng), oracle.words(letters, qubits), shots, rng)
    assert_certified(kf.fit_state(from_rows(rows)), oracle.row_effects(rows), [row[2] for row in rows])


@settings(max_examples=120)
@given(KINDS, st.integers(1, 3), SHOTS, st.sampled_from(["HVDARL", "HVDR", "HD"]), SEEDS)
def test_every_poisson_mle_is_a_certified_state(kind, qubits, rate, letters, seed):
    rng, labels = np.random.default_rng(seed), oracle.words(letters, qubits)
    effects, time = [oracle.outer(oracle.ket(label)) for label in labels], rng.uniform(0.2, 5, len(labels))
    counts = rng.poisson(rate * time * oracle.born(effects, draw_state(kind, qubits, rng)).clip(0))
    counts[0] += not counts.any()
    assert_certified(kf.fit_state(kf.Counts.from_projectors(labels, counts, time)), effects, counts, time)


@settings(max_examples=60)
@given(st.integers(2, 7), st.integers(1, 3), st.integers(1, 9), SHOTS, SEEDS)
def test_every_qudit_mle_is_a_certified_state(dimension, rank, bases, shots, seed):
    rng = np.random.default_rng(seed)
    rho = oracle.random_rho(dimension, rng, rank)
    povms = [[oracle.outer(v) for v in oracle.random_unitary(dimension, rng)] for _ in range(bases)]
    counts = np.concatenate([rng.multinomial(shots, oracle.born(povm, rho)) for povm in povms])
    effects, groups = np.concatenate(povms), np.repeat(range(bases), dimension)
    assert_certified(kf.fit_state(kf.Counts.from_effects(effects, counts, groups)), effects, counts)


@pytest.mark.parametrize(("noise", "shots"), [(0, 10**9), (0.1, 1000), (0.1, 1), (1, 1000), (1e-7, 10**9)])
def test_five_qubits_where_the_rank_adapts(noise, shots):
    rng = np.random.default_rng(5)
    rows = oracle.measure(oracle.random_rho(32, rng, 2, noise), oracle.words("XYZ", 5), shots, rng)
    assert_certified(kf.fit_state(from_rows(rows)), oracle.row_effects(rows), [row[2] for row in rows])


@pytest.mark.parametrize("letters", ["HVDR", "HVDARL"])
def test_five_qubits_counted_one_projector_at_a_time(letters):
    rng, labels = np.random.default_rng(6), oracle.words(letters, 5)
    effects = [oracle.outer(oracle.ket(label)) for label in labels]
    counts = rng.poisson(1000 * oracle.born(effects, oracle.random_rho(32, rng, 1, 0.1)))
    assert_certified(kf.fit_state(kf.Counts.from_projectors(labels, counts)), effects, counts, np.ones(len(labels)))


def test_the_gap_bounds_what_a_longer_fit_gains():
    data = kf.simulate("haar", 3, noise=0.05, seed=1)
    rough, fine = kf.fit_state(data, kf.MLE(tolerance=50)), kf.fit_state(data, kf.MLE(tolerance=1e-6))
    assert 0 < fine.log_likelihood - rough.log_likelihood <= rough.gap <= 50


def test_a_batch_gives_what_single_fits_give():
    sets = [kf.simulate("haar", 2, noise=0.1 * (seed % 3), shots=10**seed, seed=seed) for seed in range(6)]
    likelihood = sets[0].likelihood.with_counts(np.array([data.counts for data in sets]))
    start = np.tile(np.eye(4, dtype=complex) / 2, (len(sets), 1, 1))
    ascent = maximise(likelihood, start, 1e-8 * likelihood.total, 5000)
    assert (ascent.gap <= 1e-8 * likelihood.total).all()
    for data, rho in zip(sets, ascent.rho, strict=True):
        assert data.log_likelihood(rho) == pytest.approx(kf.fit_state(data).log_likelihood, 1e-6)


@pytest.mark.parametrize("method", [kf.MLE(max_iterations=2), kf.MLE(tolerance=1e-30, max_iterations=300)])
def test_a_fit_that_misses_its_tolerance_says_so(method):
    with pytest.warns(kf.ConvergenceWarning, match="Not converged"):
        fit = kf.fit_state(kf.simulate("haar", 3, noise=0.1), method)
    oracle.assert_state(fit.rho)
    assert not fit.converged and fit.gap > fit.solution.tolerance and "Not converged" in fit.warnings[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "bases",
    [
        oracle.words("XYZ", 2),
        oracle.words("XYZ", 3),
        oracle.words("XYZ", 4),
        ["TTT"],
        ["FFFF"],
        ["TX", "TY", "TZ"],
        ["XFT", "YFT", "ZFT"],
        ["TT", "XZ", "FY"],
    ],
    ids=lambda bases: f"{bases[0]}-{len(bases)}",
)
def test_exact_probabilities_give_the_state_back(method, bases):
    rho = oracle.random_rho(2 ** len(bases[0]), np.random.default_rng(1), 2, 0.3)
    fit = kf.fit_state(from_rows(oracle.measure(rho, bases, 1)), kf.MLE(1e-10) if method == "mle" else method)
    assert np.abs(fit.rho - rho).max() < (1e-5 if method == "mle" else 1e-10)
    assert not fit.data.shot_noise and fit.data.frame.is_complete


@pytest.mark.parametrize("method", METHODS)
def test_sign_of_y(method):
    fit = kf.fit_state(kf.Counts.from_pauli([[50, 50], [100, 0], [50, 50]]), method)
    assert oracle.bloch(fit.rho) == pytest.approx([0, 1, 0], abs=1e-5)


def test_a_projection_is_not_passed_off_as_mle():
    data = kf.Counts.from_pauli([[60, 40], [50, 50], [100, 0]])
    assert oracle.bloch(kf.fit_state(data).rho) == pytest.approx([0.1335, 0, 0.9910], abs=2e-4)
    assert oracle.bloch(kf.fit_state(data, "projected").rho) == pytest.approx([0.196, 0, 0.981], abs=1e-3)
    assert oracle.bloch(kf.fit_state(data, "linear").rho) == pytest.approx([0.2, 0, 1], abs=1e-12)


def test_unequal_shots_are_weighed_by_the_likelihood():
    """With x² + z² = 1 binding, the basis with more shots gives way less."""
    fit = kf.fit_state(kf.Counts.from_pauli([[9000, 1000], [1, 1], [10, 0]]))
    angles = np.linspace(0.01, 1.5, 100_001)
    x, z = np.sin(angles), np.cos(angles)
    best = (9000 * np.log1p(x) + 1000 * np.log1p(-x) + 10 * np.log1p(z)).argmax()
    assert oracle.bloch(fit.rho) == pytest.approx([x[best], 0, z[best]], abs=1e-4)


def test_log_likelihoods_follow_their_formulas():
    rng = np.random.default_rng(2)
    rho = oracle.random_rho(4, rng, 2)
    rows = oracle.measure(rho, oracle.words("XYZ", 2), 50, rng)
    fit, counts = kf.fit_state(from_rows(rows)), np.array([row[2] for row in rows])
    assert fit.log_likelihood == pytest.approx(counts @ np.log(oracle.born(oracle.row_effects(rows), fit.rho)))
    labels, time, counts = oracle.words("HVDR", 2), rng.uniform(1, 3, 16), rng.integers(1, 99, 16)
    fit = kf.fit_state(kf.Counts.from_projectors(labels, counts, time))
    means = time * oracle.born([oracle.outer(oracle.ket(label)) for label in labels], fit.rho)
    assert fit.log_likelihood == pytest.approx(counts @ np.log(means / means.sum()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", ["labels", "kets", "factors", "phases", "effects", "exposure", "entangled"])
def test_every_form_of_projectors_gives_the_state(method, form):
    rng = np.random.default_rng(3)
    rho, labels = oracle.random_rho(8, rng, 2, 0.2), oracle.words("HVDR", 3)
    kets = np.array([oracle.ket(label) for label in labels])
    kets = kets @ oracle.random_unitary(8, rng) if form == "entangled" else kets
    effects, time = [oracle.outer(ket) for ket in kets], rng.uniform(1, 4, 64) if form == "exposure" else np.ones(64)
    counts = (1e11 * time * oracle.born(effects, rho)).round()
    projectors = {
        "labels": labels,
        "factors": [[oracle.KET[letter] for letter in label] for label in labels],
        "phases": kets * np.exp(2j * np.pi * rng.random((64, 1))) * rng.uniform(1, 2, (64, 1)),
    }.get(form, kets)
    if form == "effects":
        data = kf.Counts.from_effects(effects, counts)
    else:
        data = kf.Counts.from_projectors(projectors, counts, time)
    assert np.abs(kf.fit_state(data, method).rho - rho).max() < 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_a_list_of_rows_too_sparse_for_a_grid(method):
    rng = np.random.default_rng(4)
    rho, factors = oracle.random_rho(8, rng, 3, 0.2), rng.normal(size=(200, 3, 4)).view(complex)
    kets = [oracle.kron(list(row / np.linalg.norm(row, axis=1, keepdims=True))) for row in factors]
    counts = (1e11 * oracle.born(map(oracle.outer, kets), rho)).round()
    assert np.abs(kf.fit_state(kf.Counts.from_projectors(factors, counts), method).rho - rho).max() < 1e-5


def test_few_bases_of_seven_qubits():
    rng = np.random.default_rng(5)
    bases = ["XYZXYZX", "YZXYZXY", "ZXYZXYZ"]
    rows = [row for row in oracle.measure(oracle.random_rho(128, rng), bases, 100, rng) if row[2]]
    data = from_rows(rows)
    assert_certified(kf.fit_state(data), oracle.row_effects(rows), [row[2] for row in rows])
    parity = sum(count * (-1) ** outcome.count("1") for basis, outcome, count in rows if basis == bases[1]) / 100
    linear = kf.fit_state(data, "linear")
    assert linear.expect(bases[1]).fitted == pytest.approx(parity) and linear.expect(bases[1]).determined
    assert not linear.expect("XXXXXXX").determined


def test_the_blocked_sweep_of_seven_qubits_is_the_whole_map():
    data = kf.simulate("haar", 7, noise=0.1, shots=20)
    measurement, fit = data.measurement, kf.fit_state(data)
    ratios = measurement.adjoint(data.counts / measurement.forward(fit.rho))
    assert np.linalg.eigvalsh(ratios)[-1] - data.total == pytest.approx(fit.gap, abs=1e-6)
    assert fit.converged


@pytest.mark.parametrize("method", METHODS)
def test_a_qutrit_beside_a_qubit_with_groups_that_miss_the_identity(method):
    rng = np.random.default_rng(6)
    rho, loss = oracle.random_rho(6, rng, 2, 0.2), np.diag(np.linspace(0.5, 1, 6))
    povms = [[(k + 1) * oracle.outer(loss @ v) for v in oracle.random_unitary(6, rng)] for k in range(9)]
    effects, groups = np.concatenate(povms), np.repeat(list("abcdefghi"), 6)
    data = kf.Counts.from_effects(effects, (1e11 * oracle.born(effects, rho)).round(), groups, dims=(3, 2))
    fit = kf.fit_state(data, method)
    assert np.abs(fit.rho - rho).max() < 1e-5
    assert np.abs(fit.reduced(0) - np.einsum("aibi->ab", rho.reshape(3, 2, 3, 2))).max() < 1e-5


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e40])
def test_the_scale_of_intensities_and_effects_does_not_matter(scale):
    rho, labels = oracle.random_rho(4, np.random.default_rng(7), 2, 0.1), oracle.words("HVDARL", 2)
    effects = np.array([oracle.outer(oracle.ket(label)) for label in labels])
    values = oracle.born(effects, rho)
    for data in (
        kf.Counts.from_projectors(labels, scale * values, shot_noise=False),
        kf.Counts.from_effects(effects / scale, values),
    ):
        assert np.abs(kf.fit_state(data).rho - rho).max() < 1e-4


@pytest.mark.parametrize("method", METHODS)
def test_too_few_settings_are_named_and_nothing_is_claimed(method):
    fit = kf.fit_state(from_rows([("ZZ", "00", 480), ("ZZ", "11", 520)]), method)
    assert "12 of 15" in fit.warnings[0] and "IX, IY, XI, XX, XY, XZ, YI, YX, YY, YZ, ZX, ZY." in fit.warnings[0]
    assert fit.expect("ZI").determined and fit.expect("ZI").fitted == pytest.approx(-0.04, abs=1e-5)
    assert fit.fidelity("HH").determined
    for quantity in (fit.expect("XX"), fit.fidelity("bell"), fit.purity(), fit.concurrence(), fit.chsh(0.7)):
        assert not quantity.determined and "not determine" in quantity.reason


def test_projectors_with_no_whole_basis_fix_no_probability():
    fit = kf.fit_state(kf.Counts.from_projectors(["HH", "DD", "RR"], [50, 40, 3]))
    assert not fit.fidelity("HH").determined and "source rate" in fit.warnings[0]


def test_a_job_too_large_for_memory_is_refused_with_its_size():
    data = kf.Counts.from_shots(np.zeros((5, 40), int), np.zeros((5, 40), int))
    for method in METHODS:
        with pytest.raises(kf.DataError, match=r"40 qubits would need about [\d.]+e\+1\d GB"):
            kf.fit_state(data, method)


def test_progress_is_reported_and_ends_complete():
    shares = []
    kf.fit_state(kf.simulate("haar", 4, noise=0.1), progress=lambda share, text: shares.append(share))
    assert shares == sorted(shares) and len(shares) > 1 and shares[-1] == 1


@pytest.mark.parametrize("is_product", [False, True])
def test_many_kets_give_the_fit_and_the_errors_of_their_matrices(is_product, tmp_path):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(2500, 5, 4)).view(complex)
    kets = np.einsum("ka,kb,kc,kd,ke->kabcde", *parts.swapaxes(0, 1)).reshape(-1, 32)
    kets = kets if is_product else rng.normal(size=(2500, 64)).view(complex)
    kets /= np.linalg.norm(kets, axis=1, keepdims=True)
    state = kf.random_state(5)
    counts = rng.poisson(3000 * np.abs(kets.conj() @ state) ** 2 + 10)
    data = kf.Counts.from_projectors(kets, counts)
    fit = kf.fit_state(data)
    whole = kf.Counts.from_effects(kets[:, :, None] * kets[:, None].conj(), counts)
    assert fit.converged
    assert whole.log_likelihood(fit.rho) == pytest.approx(kf.fit_state(whole).log_likelihood, abs=0.5)
    exact = data.frame.dual.forward(fit.rho)
    assert np.abs(data.frame.rough_dual.forward(fit.rho) - exact).max() < 0.01 * np.abs(exact).max()
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").log_likelihood == pytest.approx(fit.log_likelihood)
