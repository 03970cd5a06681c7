"""A bad request gets a clear error, in the names of the interface that was called."""

import pytest

import ketfit as kf


@pytest.mark.parametrize(
    "call",
    [
        lambda: kf.MLE(max_iterations=None),
        lambda: kf.MLE(tolerance="tight"),
        lambda: kf.Counts.from_pauli([[1e19, 1], [1, 1], [1, 1]]),
        lambda: kf.simulate("bell", shots=10**19),
        lambda: kf.simulate("ghz"),
        lambda: kf.plan(2, minimal=True),
        lambda: kf.simulate_pairs("x", seed=-1),
    ],
)
def test_a_python_error_is_clear_and_uses_python_names(call):
    with pytest.raises(kf.DataError) as caught:
        call()
    assert "--" not in str(caught.value)


@pytest.mark.parametrize(
    "words", ["cnot --inputs HVDR --seed -1", "x --pairs 9 --povm nonsense", "x --pairs 9 --shots 5", "bell --seed -3"]
)
def test_a_bad_simulation_is_refused(command, tmp_path, words):
    assert command("simulate", *words.split(), "--out", tmp_path / "a.npz", status=2).stderr.startswith("error")
    assert not list(tmp_path.iterdir())
