"""Shots along any axes: from arrays, files and tables."""

import tracemalloc

import numpy as np
import oracle
import pytest

import ketfit as kf

KET = kf.random_state(3, seed=4)


@pytest.fixture(scope="module")
def shots():
    rng = np.random.default_rng(0)
    turns = oracle.haar_turns(60, 3, rng)
    return turns, oracle.ket_shots(KET, turns, 50, rng)


def likelihood(data):
    return data.log_likelihood(0.9 * oracle.outer(KET) + 0.1 * np.eye(8) / 8)


def test_the_likelihood_is_the_born_rule(shots):
    turns, bits = shots
    amplitudes = [(oracle.kron(setting) @ KET)[own @ [4, 2, 1]] for setting, own in zip(turns, bits, strict=True)]
    expected = np.log(0.9 * np.abs(amplitudes) ** 2 + 0.1 / 8).sum()
    assert likelihood(kf.Counts.from_rotations(turns, bits)) == pytest.approx(expected)
    assert likelihood(kf.Counts.from_rotations(turns, bits[..., ::-1], reverse="outcomes")) == pytest.approx(expected)
    assert likelihood(kf.Counts.from_rotations(turns.conj(), list(bits), handedness="minus")) == pytest.approx(expected)


def test_every_file_gives_the_same(shots, tmp_path, write):
    turns, bits = shots
    data = kf.Counts.from_rotations(turns, bits)
    np.savez(tmp_path / "a.npz", turns=turns, outcomes=bits)
    np.savez(tmp_path / "b.npz", measurement_settings=turns, measurement_results=1 - bits)
    kf.write(data, tmp_path / "c.npz")
    kets = turns[:, :, 0].conj()
    angles = np.stack([2 * np.arccos(np.abs(kets[..., 0])), np.angle(kets[..., 1] / kets[..., 0])], axis=2)
    header = ",".join(f"{name}_{q} (rad)" for q in range(3) for name in ("Theta", "phi"))
    rows = [(*own.ravel(), "".join(map(str, shot))) for own, many in zip(angles, bits, strict=True) for shot in many]
    table = write(oracle.csv(header + ",outcome", rows))
    for path in (tmp_path / "a.npz", tmp_path / "b.npz", tmp_path / "c.npz", table):
        assert likelihood(kf.read(path)) == pytest.approx(likelihood(data))


def test_one_phase_serves_all_qubits(write):
    rows = "0,00,50\n0,11,50\n90,01,50\n90,10,50\n45,00,25\n45,01,25\n45,10,25\n45,11,25"
    direct = kf.estimate(kf.read(write("phase,outcome,counts\n" + rows)))
    assert (direct.expect("XX").value, direct.expect("YY").value) == pytest.approx((1, -1))
    with pytest.raises(kf.DataError, match="say which unit"):
        kf.read(write("phase,outcome,counts\n0,00,50\n0.1,11,50"))
    with pytest.raises(kf.DataError, match="say which unit"):
        kf.read(write("theta (deg),phi,outcome,counts\n0,0,00,50\n90,1.57,11,50"))


@pytest.mark.parametrize(
    ("turns", "outcomes", "message"),
    [
        ([[[[1, 1], [1, -1]]]], [[[0]]], r"turns\[0, 0\] to be unitary"),
        ([[np.eye(2)]], [[[0, 1]]], r"shape \(1, shots, 1\)"),
        ([[np.eye(2)]], [[[2]]], "0 or 1"),
        ([np.eye(2)], [[[0]]], "turns of shape"),
    ],
)
def test_bad_arrays_are_refused(turns, outcomes, message):
    with pytest.raises(kf.DataError, match=message):
        kf.Counts.from_rotations(turns, outcomes)


def test_memory_does_not_grow_as_the_square_of_the_axes():
    tracemalloc.start()
    direct = kf.estimate(kf.simulate("plus", 12, povm="haar", shots=3000))
    found = direct.expect("X0"), direct.purity([0, 1]), direct.data.reduced([0]).frequencies()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8 and found[0].value > 0.9 and found[1].value > 0.8


def test_a_dense_fit_takes_its_purity_from_pairs_of_shots():
    fit = kf.fit_state(kf.simulate("shallow", 6, povm="haar", bases=150, shots=100, noise=0.1))
    assert fit.method.name == "mle" and fit.purity().low < 0.813 < fit.purity().high and fit.purity().value


def test_ten_qubits_get_a_summary(tmp_path):
    data = kf.simulate("HDRVALHDRV", povm="haar", bases=100, shots=100)
    fit = kf.fit_state(data, kf.PurifiedMPS(bond=1, kraus=4))
    assert "The model agrees" in str(fit) and fit.fidelity("HDRVALHDRV").low > 0.9
    kf.write_report(fit, tmp_path / "report.html")
