"""Counts as bare arrays, frames and Bloch vectors."""

import json

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from scipy.io import savemat

import ketfit as kf

ORDER = "HVRLDA"
RNG = np.random.default_rng(0)
RHO = 0.9 * oracle.outer(oracle.random_unitary(4, RNG)[:, 0]) + 0.025 * np.eye(4)


def counts_of(labels, rho=RHO):
    return np.array([round(10**5 * np.vdot(ket, rho @ ket).real) for ket in map(oracle.ket, labels)])


FLAT = counts_of(oracle.words(ORDER, 2))


def assert_is_rho(data, rho=RHO):
    assert np.abs(kf.fit_state(data).rho - rho).max() < 1e-3


def hdf5(path, array, **options):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", **options) as file:
        file.create_dataset("run/counts", data=array, compression="gzip")
        file["run/delay"] = [1.5]


def matlab_73(path, array):
    hdf5(path, array.T, userblock_size=512)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "h5": hdf5,
    "7.3.mat": matlab_73,
    "mat": lambda path, array: savemat(path, {"run": {"counts": array, "delay": 1.5}}),
    "json": lambda path, array: path.write_text(json.dumps({"run": {"counts": array.tolist(), "by": "me"}})),
    "npz": lambda path, array: np.savez(path, **{"run/counts": array, "delay": 1.5}),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("shape", [(36,), (6, 6)])
def test_an_array_inside_a_file(tmp_path, suffix, shape):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](path, FLAT.reshape(shape))
    assert_is_rho(kf.read(path, order=ORDER, inside="run.counts"))
    with pytest.raises(kf.DataError, match=r"Choose among .*run/counts"):
        kf.read(path, order=ORDER)


def test_text_memory_and_whole_labels(tmp_path):
    path = tmp_path / "data.txt"
    np.savetxt(path, FLAT.reshape(6, 6), delimiter=";", header="Run 7 of Tuesday", comments="")
    assert_is_rho(kf.read(path, order=ORDER.lower()))
    assert_is_rho(kf.read(FLAT.tolist(), order=list(ORDER)))
    labels = oracle.words("HVDR", 2)[::-1]
    assert_is_rho(kf.read(counts_of(labels), order=",".join(labels)))
    assert_is_rho(kf.read(counts_of([a + b for a in "HVDR" for b in "RDVHA"]), order="HVDR,RDVHA"))


def test_bases_in_another_order():
    table = dict(zip(oracle.words("XYZ", 2), oracle.pauli_table(RHO, 10**5).round(), strict=True))
    assert_is_rho(kf.read(np.array([table[basis] for basis in oracle.words("ZXY", 2)]), order="ZXY"))


def test_a_process():
    gate = oracle.random_unitary(2, RNG)
    array = [counts_of(ORDER, oracle.outer(gate @ oracle.ket(label))) for label in "HVDL"]
    assert kf.fit_process(kf.read(array, order=f"HVDL>{ORDER}")).fidelity(gate).fitted > 0.999


def test_a_leading_axis_is_a_sweep(command, tmp_path):
    other = counts_of(oracle.words(ORDER, 2), RHO.conj())
    groups = kf.read_groups(np.array([FLAT, other, FLAT]), order=ORDER)
    assert list(groups) == [0, 1, 2]
    assert_is_rho(groups[1], RHO.conj())
    np.save(tmp_path / "sweep.npy", [FLAT, other])
    assert len(command("state", tmp_path / "sweep.npy", "--order", ORDER, "--json").records) == 2
    six = np.array([FLAT] * 6)
    with pytest.raises(kf.DataError, match="3 qubits, or a sweep"):
        kf.read(six, order=ORDER)
    assert_is_rho(kf.read(six, order=f"{ORDER},{ORDER}", child=4))


@pytest.mark.parametrize("shape", [(5,), (6, 7), (2, 2, 6, 6)])
def test_a_shape_that_suits_no_reading_is_refused(shape):
    with pytest.raises(kf.DataError, match="every combination"):
        kf.read(np.ones(shape), order=ORDER)


def test_a_damaged_file_is_refused(tmp_path):
    hdf5(tmp_path / "whole.h5", FLAT)
    (tmp_path / "cut.h5").write_bytes((tmp_path / "whole.h5").read_bytes()[:300])
    with pytest.raises(kf.DataError, match="cannot read this HDF5"):
        kf.read(tmp_path / "cut.h5", order=ORDER)


def test_frames():
    columns = {"projector": oracle.words(ORDER, 2), "counts": FLAT}
    matrix = pd.DataFrame(FLAT.reshape(6, 6), index=list(ORDER), columns=list(ORDER))
    for frame in (pd.DataFrame(columns), pd.DataFrame(columns).set_index("projector"), pl.DataFrame(columns), matrix):
        assert_is_rho(kf.read(frame))


def test_a_shadow_in_memory():
    bits, recipes = RNG.integers(2, size=(50, 3)), RNG.integers(3, size=(50, 3))
    shadow = type("ClassicalShadow", (), {"bits": bits, "recipes": recipes})()
    for form in ((bits, recipes), np.array([bits, recipes]), shadow):
        assert np.array_equal(kf.read(form).counts, kf.Counts.from_shots(recipes, bits).counts)


@pytest.mark.parametrize("header", ["x1,y1,z1,x2,y2,z2", "nx_a,ny_a,nz_a,nx_b,ny_b,nz_b", "ax,ay,az,bx,by,bz"])
def test_bloch_vectors(tmp_path, header):
    vectors = RNG.normal(size=(30, 2, 3))
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    along = np.tensordot(vectors, [oracle.PAULI[letter] for letter in "XYZ"], 1)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    effects = [[np.kron(np.eye(2) + s * a, np.eye(2) + t * b) / 4 for s, t in signs] for a, b in along]
    counts = (10**6 * np.einsum("koab,ba->ko", effects, RHO).real).round()
    assert_is_rho(kf.Counts.from_bloch(vectors, counts))
    assert_is_rho(kf.Counts.from_bloch(vectors, counts[:, 0]))
    for names, values in (("counts", counts[:, :1]), ("00,01,10,11", counts)):
        table = np.hstack([vectors.reshape(30, 6), values])
        np.savetxt(tmp_path / "data.csv", table, "%.9g", ",", header=f"{header},{names}", comments="")
        assert_is_rho(kf.read(tmp_path / "data.csv"))
    with pytest.raises(kf.DataError, match="length 1"):
        kf.Counts.from_bloch(vectors / 2, counts)
