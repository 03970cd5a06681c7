"""Parametrised unitaries, differentiable metrics, and learning from ket pairs."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

import ketfit as kf
from ketfit.report.views import view


def random_kets(count, size, rng):
    kets = rng.normal(size=(count, 2 * size)).view(complex)
    return kets / np.linalg.norm(kets, axis=1, keepdims=True)


def images(unitary, kets, rng):
    return kets @ unitary.T * np.exp(2j * np.pi * rng.random((len(kets), 1)))


def infidelity(a, b):
    return 1 - (abs(np.trace(a.conj().T @ b)) ** 2 + len(a)) / (len(a) * (len(a) + 1))


def hermitian(size, rng):
    matrix = rng.normal(size=(size, 2 * size)).view(complex)
    return matrix + matrix.conj().T


@pytest.mark.parametrize("size", [2, 3, 4, 7])
def test_the_mesh_is_the_product_of_its_rotations(size):
    rng = np.random.default_rng(size)
    (thetas, phis), omegas = rng.uniform(0, 6, (2, size * (size - 1) // 2)), rng.uniform(0, 6, size)
    product = np.eye(size, dtype=complex)
    for m, t, p in zip([m for k in range(size) for m in range(k % 2, size - 1, 2)], thetas, phis, strict=True):
        rotation = np.array([[np.exp(1j * p) * np.cos(t), -np.sin(t)], [np.exp(1j * p) * np.sin(t), np.cos(t)]])
        product[m : m + 2] = rotation @ product[m : m + 2]
    wanted = np.diag(np.exp(1j * omegas)) @ product
    assert np.abs(kf.givens_unitary(thetas, phis, omegas) - wanted).max() < 1e-14
    batch = jax.jit(jax.vmap(kf.givens_unitary))(*(jnp.array([part] * 2) for part in (thetas, phis, omegas)))
    assert np.abs(batch[1] - wanted).max() < 1e-5


def test_the_mesh_has_full_rank():
    def entries(x):
        unitary = kf.givens_unitary(x[:28], x[28:56], x[56:])
        return jnp.concatenate([unitary.real, unitary.imag]).ravel()

    with jax.enable_x64(True):
        jacobian = jax.jacrev(entries)(np.random.default_rng(0).uniform(0.3, 1.2, 64))
    assert np.linalg.matrix_rank(np.array(jacobian), 1e-8) == 64


@settings(max_examples=100)
@given(st.integers(2, 12), st.sampled_from(["haar", "permutation", "diagonal", "blocks"]), st.integers(0, 2**32))
def test_any_unitary_has_angles(size, kind, seed):
    rng = np.random.default_rng(seed)
    unitary = oracle.random_unitary(size, rng) if kind == "haar" else np.diag(np.exp(6j * rng.random(size)))
    if kind == "blocks":
        unitary[:2, :2] = oracle.random_unitary(2, rng)
    unitary = unitary if kind == "diagonal" else unitary[rng.permutation(size)]
    assert np.abs(kf.givens_unitary(*kf.givens_angles(unitary)) - unitary).max() < 1e-12


def test_the_alternating_form_against_matrix_exponentials():
    rng = np.random.default_rng(1)
    a, b, (ts, taus) = hermitian(3, rng), hermitian(3, rng), rng.normal(size=(2, 2))
    wanted = expm(-1j * b * taus[1]) @ expm(-1j * a * ts[1]) @ expm(-1j * b * taus[0]) @ expm(-1j * a * ts[0])
    assert kf.alternating_unitary(a, b, ts, taus) == pytest.approx(wanted)
    slope = jax.jit(jax.grad(lambda x: kf.alternating_unitary(a, b, x, taus)[0, 1].real))(jnp.array(ts))
    assert slope[0] == pytest.approx((wanted @ (-1j * a))[0, 1].real, abs=1e-4)


@pytest.mark.parametrize("first", ["ket", "pure", "mixed", "generic"])
@pytest.mark.parametrize("second", ["ket", "pure", "mixed", "generic"])
def test_fidelity_has_a_finite_gradient_at_the_edges(first, second):
    ket = oracle.ket("HR")
    states = {"ket": ket, "pure": oracle.outer(ket), "mixed": np.eye(4) / 4 + 0j}
    states["generic"] = oracle.random_rho(4, np.random.default_rng(2), 4)
    a, b = jnp.array([states[first]] * 2), jnp.array([states[second]] * 2)
    value, slopes = jax.jit(jax.vmap(jax.value_and_grad(kf.fidelity, (0, 1))))(a, b)
    assert value[0] == pytest.approx(kf.fidelity(states[first], states[second]), abs=1e-5)
    assert all(np.isfinite(slope).all() for slope in slopes)


def test_gradients_against_finite_differences():
    rng = np.random.default_rng(3)
    a, b, c, observable = *(oracle.random_rho(4, rng, 4, 0.1) for _ in range(3)), hermitian(4, rng)

    def figure(t):
        return kf.fidelity(a + t * (c - a), b + 2 * t * (a - b)) + kf.expectation(a + t * (c - a), observable)

    with jax.enable_x64(True):
        assert jax.grad(figure)(0.1) == pytest.approx((figure(0.1 + 1e-6) - figure(0.1 - 1e-6)) / 2e-6, rel=1e-6)
    assert kf.expectation(oracle.ket("R"), oracle.Y) == pytest.approx(1)


@pytest.mark.parametrize(("size", "count"), [(2, 3), (5, 5), (8, 100), (64, 256), (4, 5000)])
def test_the_direct_solution_ignores_every_phase(size, count):
    rng = np.random.default_rng(count)
    unitary, kets = oracle.random_unitary(size, rng), random_kets(count, size, rng)
    fit = kf.fit_unitary(kets, images(unitary, kets, rng))
    assert infidelity(fit.unitary, unitary) < 1e-12 and fit.determined and fit.converged
    assert fit.held_out_fidelity is None if count < 9 else fit.held_out_fidelity == pytest.approx(1)
    assert kf.givens_unitary(*fit.angles) == pytest.approx(fit.unitary)


@pytest.mark.parametrize("link", ["one superposition", "a chain"])
def test_a_basis_with_just_enough_more(link):
    rng, basis = np.random.default_rng(4), np.eye(16)
    kets = np.vstack([basis, np.ones(16) if link == "one superposition" else basis[1:] + basis[:-1]])
    fit = kf.fit_unitary(kets, images(unitary := oracle.random_unitary(16, rng), kets, rng))
    assert fit.determined and infidelity(fit.unitary, unitary) < 1e-12


def test_noisy_kets_are_refined_past_the_truth():
    unitary = kf.random_unitary(8)
    pairs = kf.simulate_pairs(unitary, pairs=200, noise=0.05)
    fit = kf.fit_unitary(pairs)
    assert pairs.fidelity(unitary) == pytest.approx(0.95) and fit.training_fidelity > 0.95
    assert 0.94 < fit.held_out_fidelity < 0.952 and infidelity(fit.unitary, unitary) < 0.003 and not fit.warnings


@pytest.mark.parametrize("noise", [0, 1e-4])
@pytest.mark.parametrize(("kind", "cause"), [("repeated", "1 of 8"), ("few", "too few"), ("basis", "orthogonal")])
def test_pairs_that_leave_the_unitary_open_claim_nothing(kind, cause, noise):
    rng = np.random.default_rng(5)
    unitary = oracle.random_unitary(8, rng)
    kets = {"repeated": random_kets(1, 8, rng).repeat(100, 0), "few": random_kets(6, 8, rng)}
    kets = kets.get(kind, np.tile(oracle.random_unitary(8, rng), (5, 1)))
    inputs, outputs = (x + noise * random_kets(*kets.shape, rng) for x in (kets, images(unitary, kets, rng)))
    fit = kf.fit_unitary(inputs, outputs)
    assert fit.training_fidelity > 0.9999 and not fit.determined and cause in fit.warnings[0]
    assert fit.held_out_fidelity is None and not fit.average_fidelity(unitary).determined


@pytest.mark.parametrize("seed", range(3))
def test_gradient_descent_on_the_mesh(seed):
    unitary = kf.random_unitary(8, seed=seed)
    fit = kf.fit_unitary(kf.simulate_pairs(unitary, seed=seed), parametrisation="givens", seed=seed)
    assert infidelity(fit.unitary, unitary) < 1e-8 and fit.converged and fit.held_out_pairs == 20
    assert kf.givens_unitary(**fit.parameters) == pytest.approx(fit.unitary)
    assert fit.history[0, 3] < 0.9 and fit.history[-1, 3] == pytest.approx(1)


def test_the_real_cost_needs_true_phases():
    rng = np.random.default_rng(6)
    unitary, kets = oracle.random_unitary(4, rng), random_kets(40, 4, rng)
    true = kf.fit_unitary(kets, kets @ unitary.T, parametrisation="givens", cost="real")
    assert min(np.abs(true.unitary - sign * unitary).max() for sign in (1, -1)) < 1e-5
    assert kf.fit_unitary(kets, images(unitary, kets, rng), parametrisation="givens", cost="real").history[-1, 1] > 0.1


def test_the_alternating_form_needs_enough_layers():
    rng, unitary = np.random.default_rng(7), kf.random_unitary(4)
    a, b, pairs = 1e3 * hermitian(4, rng), hermitian(4, rng), kf.simulate_pairs(unitary, pairs=40)
    few, enough = (kf.fit_unitary(pairs, parametrisation=kf.Alternating(a, b, layers)) for layers in (3, 12))
    assert infidelity(few.unitary, unitary) > 0.05 and infidelity(enough.unitary, unitary) < 1e-8
    assert kf.alternating_unitary(**enough.parameters) == pytest.approx(enough.unitary)


def test_a_function_of_ones_own():
    family = kf.Parametrised(lambda x: jax.scipy.linalg.expm(-0.5j * x[0] * oracle.X), [0.1])
    fit = kf.fit_unitary(kf.simulate_pairs("rx(0.7)", pairs=10), parametrisation=family)
    assert fit.parameters["parameters"] == pytest.approx([0.7])
    with pytest.raises(kf.DataError, match="give a unitary"):
        kf.fit_unitary(fit.pairs, parametrisation=kf.Parametrised(lambda x: x * jnp.ones((2, 2)), [0.1]))


def test_the_command_saves_plots_and_shows(command, tmp_path):
    pairs, truth, saved, plot = (tmp_path / name for name in ("pairs.npz", "u.npy", "fit.npz", "history.svg"))
    command("simulate", "haar", "-n", 2, "--pairs", 30, "--out", pairs, "--truth", truth)
    (record,) = command("unitary", pairs, "-t", truth, "-o", saved, "--plot", plot, "--json").records
    assert record["average_fidelity"]["fitted"] == pytest.approx(1) and len(record["angles"]["thetas"]) == 6
    assert view(kf.load(saved), truth).record()["unitary"] == record["unitary"] and "held-out" in plot.read_text()
    assert "Held out" in command("show", saved).stdout
    assert "ketfit unitary" in command("state", pairs, status=2).stderr
    command("unitary", pairs, "--parametrisation", "givens", "--max-iterations", 5, status=1)


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "plot.png")])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/learn_unitary.py"))
    assert capsys.readouterr().out.count("20 held-out kets 1.0000000") == 2 and (tmp_path / "plot.png").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kets: kf.fit_unitary(kets, kets[:-1]), "of one shape"),
        (lambda kets: kf.fit_unitary(kets.T, kets.T), "transpose"),
        (lambda kets: kf.fit_unitary(kets, 0 * kets), "length of outputs"),
        (lambda kets: kf.fit_unitary(kets, kets, cost="real"), "only with a parametrisation"),
        (lambda kets: kf.givens_angles(kets[:4]), "expected a unitary"),
        (lambda kets: kf.givens_unitary([1, 2], [1, 2], [0, 0]), "shapes"),
        (lambda kets: kf.Alternating(kets[:4], np.eye(4)), "Hermitian"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(kf.DataError, match=message):
        call(random_kets(9, 4, np.random.default_rng(8)))
