"""The low-rank state, and what wraps a state in white noise or another order."""

import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit.estimators.chain.order import promising_orders
from ketfit.estimators.methods import BestOf, default_method
from ketfit.models.chain import ChainState
from ketfit.models.low_rank import LowRankState
from ketfit.models.restoring import restore_state
from ketfit.models.state import MatrixState
from ketfit.models.wrapped import Reordered, Whitened


def low_rank_and_matrix():
    factor = np.random.default_rng(0).normal(size=(32, 4)).view(complex)
    factor /= np.linalg.norm(factor)
    errors = [oracle.pauli("I" * q + letter + "I" * (4 - q)) @ factor for q in range(5) for letter in "IXYZ"]
    struck = np.mean([each @ each.conj().T for each in errors], axis=0)
    rho = 0.9 * (0.7 * factor @ factor.conj().T + 0.3 * struck) + 0.1 * np.eye(32) / 32
    return Whitened(LowRankState((2,) * 5, factor, 0.3), 0.1), rho


def reordered_and_matrix():
    ket = kf.random_state(5, seed=1)
    order = np.array([2, 0, 4, 1, 3])
    chain = kf.MPS.from_ket(ket.reshape((2,) * 5).transpose(order).ravel())
    return Reordered(Whitened(ChainState(chain), 0.2), order), 0.8 * oracle.outer(ket) + 0.2 * np.eye(32) / 32


@pytest.mark.parametrize("build", [low_rank_and_matrix, reordered_and_matrix])
def test_a_state_agrees_with_its_matrix(build):
    state, rho = build()
    state = restore_state(state.kind, state.dims, state.arrays(), {})
    dense = MatrixState(state.dims, rho)
    target = kf.random_state(5, seed=2)
    measurement = kf.simulate(target, povm="haar", bases=7).measurement
    assert state.matrix == pytest.approx(rho)
    for quantity in (
        lambda each: each.fidelity(target).value,
        lambda each: each.purity().value,
        lambda each: each.purity_of([3, 1]).value,
        lambda each: each.expect("XIYZI").value,
        lambda each: each.reduced([4, 0]),
        lambda each: each.pair_expectations("Y"),
        lambda each: each.probabilities(measurement),
    ):
        assert quantity(state) == pytest.approx(quantity(dense))
    bits = state.sample(np.tile(np.uint8([0, 1, 2, 2, 0]), (20_000, 1)), np.random.default_rng(0))
    expected = oracle.born(oracle.effects("XYZZX").values(), rho)
    assert np.bincount(bits @ 2 ** np.arange(5)[::-1]) / 20_000 == pytest.approx(expected, abs=0.01)


def test_a_long_chain_is_reordered_by_swaps():
    chain = kf.shallow_state(22, seed=3)
    order = np.r_[2, 0, 1, 3:18, 20, 19, 21, 18]
    assert chain.reordered(order).reduced([0, 1, 21]) == pytest.approx(chain.reduced([2, 0, 18]))


def test_any_entanglement_at_the_limit_of_shot_noise(tmp_path):
    ket = kf.random_state(11, seed=1)
    rng = np.random.default_rng(0)
    turns = oracle.haar_turns(400, 11, rng)
    fit = kf.fit_state(kf.Counts.from_rotations(turns, oracle.ket_shots(ket, turns, 150, rng)), kf.LowRank(rank=1))
    assert 1 - abs(np.vdot(ket, fit.factor[:, 0])) ** 2 < 1.25 * 2**11 / 60_000
    fit.save(tmp_path / "fit.npz")
    assert str(kf.load(tmp_path / "fit.npz")) == str(fit) and not fit.goodness_of_fit().flagged


def test_held_out_shots_find_the_rank_from_a_few_bases():
    rho = kf.random_state(5, rank=3)
    fit = kf.fit_state(kf.simulate(rho, bases=50, shots=1000), "low-rank")
    assert fit.factor.shape == (32, 3) and fit.fidelity(rho).fitted > 0.98 and fit.is_determined


def test_noise_is_told_from_readout_error():
    ket = kf.shallow_state(6, seed=1).ket()
    seen = kf.simulate(kf.noisy_state(ket, noise=0.1), noise=0.04, noise_model="depolarising", bases=200, shots=500)
    fit = kf.fit_state(kf.with_apparatus(seen, readout=[[0.98, 0.02], [0.02, 0.98]]), kf.LowRank(rank=1))
    assert fit.fidelity(ket).fitted == pytest.approx(0.9, abs=0.015)


def test_settings_that_hide_a_coherence_claim_no_purity():
    bases = [basis for basis in oracle.words("XYZ", 4) if "Z" in basis]
    fit = kf.fit_state(kf.simulate("ghz", 4, bases=bases), kf.LowRank(rank=1))
    assert not fit.is_determined and fit.purity().value is None


def test_the_default_keeps_the_model_that_predicts_best():
    data = kf.simulate(kf.random_state(11), bases=300, shots=100)
    assert [method.name for method in default_method(data).methods] == ["purified-mps", "low-rank"]
    assert default_method(data, {"bond": 2}).name == "purified-mps"
    fit = kf.fit_state(data, BestOf((kf.PurifiedMPS(bond=1, kraus=2), kf.LowRank())))
    assert fit.method == kf.LowRank() and not fit.is_determined and "too few shots" in str(fit)


def test_a_shuffled_line_is_put_in_order():
    line = np.random.default_rng(0).permutation(40)
    state = kf.GraphState(40, np.column_stack([line[:-1], line[1:]]))
    data = kf.simulate(state, shots=1500)
    assert state.bond > 1000 and state.reordered(promising_orders(data, None)[-1]).bond == 2
    assert promising_orders(data, (2, 20))[0].tolist()[:4] == [0, 20, 1, 21]


def test_distant_pairs_behind_white_noise():
    target = kf.GraphState(12, [(q, 11 - q) for q in range(6)])
    fit = kf.fit_state(kf.simulate(target, shots=10_000, noise=0.2), kf.PurifiedMPS(bond=2))
    assert fit.purity().value == pytest.approx(0.64, abs=0.04) and not fit.goodness_of_fit(target).flagged
    assert fit.fidelity(target).low < 0.8 < fit.fidelity(target).high and fit.chain is None
