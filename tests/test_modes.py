"""Modes, against QuTiP and closed forms."""

import json

import numpy as np
import pytest
import qutip
from scipy.integrate import simpson
from scipy.special import erf
from scipy.stats import poisson
from typer.testing import CliRunner

import ketfit as kf
from ketfit.cli import app

ALPHA = 0.9 - 0.6j
BIG = 260  # levels, in which QuTiP's truncated operators are exact for the first 60


def random_rho(levels, seed=0):
    factor = np.random.default_rng(seed).normal(size=(levels, 6)).view(complex)
    return factor @ factor.conj().T / np.linalg.norm(factor) ** 2


def embedded(rho, levels=BIG):
    return qutip.Qobj(np.pad(rho, (0, levels - len(rho))))


def coherent_samples(alpha, count, seed=0, efficiency=1.0, noise=0.0):
    rng = np.random.default_rng(seed)
    phases = rng.uniform(0, 2 * np.pi, count)
    mean = np.sqrt(2 * efficiency) * (alpha * np.exp(-1j * phases)).real
    return phases, rng.normal(mean, np.sqrt(0.5 + noise))


def grid(reach, side):
    axis = np.linspace(-reach, reach, side)
    return axis + 1j * axis[:, None]


def coherent_parities(points, shots=400, contrast=1.0):
    even = np.random.default_rng(1).binomial(shots, (1 + contrast * np.exp(-2 * np.abs(points - ALPHA) ** 2)) / 2)
    return 2 * even / shots - 1


def amplitude(fit, mode=0):
    return complex(*map(float, fit.amplitude(mode)))


def write_table(path, header, *columns, separator=","):
    np.savetxt(path, np.column_stack([np.ravel(c) for c in columns]), "%.8g", separator, header=header, comments="")
    return path


POINTS = np.array([0, 0.3 - 1.1j, -3 + 4j, 5j, 2.2 + 0.4j])  # at most 5 in size


def test_parity_and_photon_effects_agree_with_qutip_at_60_levels():
    rho = random_rho(60)
    points = np.sort(POINTS)
    moved = [(qutip.displace(BIG, -each) * embedded(rho) * qutip.displace(BIG, each)).diag().real for each in points]
    parity = kf.Counts.from_parity(points, np.zeros(5), 10, 60, contrast=0.9).measurement.forward(rho)
    assert np.abs(parity[::2] - parity[1::2] - 0.9 * np.array(moved) @ (-1) ** np.arange(BIG)).max() < 1e-10
    counted = kf.Counts.from_photon_counts(points, np.ones((5, 70)), levels=60).measurement.forward(rho)
    assert np.abs(counted.reshape(5, 71)[:, :70] - np.array(moved)[:, :70]).max() < 1e-10


def test_lossy_photon_counts_of_a_coherent_state_are_poissonian():
    rho = qutip.coherent_dm(BIG, ALPHA).full()[:30, :30]
    points = np.sort(POINTS)
    data = kf.Counts.from_photon_counts(points, np.ones((5, 40)), levels=30, efficiency=0.7, added_noise=0.2)
    expected = poisson.pmf(np.arange(40), 0.7 * np.abs(ALPHA - points[:, None]) ** 2 + 0.2)
    assert np.abs(data.measurement.forward(rho).reshape(5, 41)[:, :40] - expected).max() < 1e-10


@pytest.mark.parametrize(("efficiency", "noise"), [(1, 0), (0.8, 0.15)])
def test_homodyne_bins_of_a_coherent_state_are_gaussian(efficiency, noise):
    alpha = 3 - 4j
    rho = qutip.coherent_dm(BIG, alpha).full()[:90, :90]
    phases = np.repeat([0.2, 1.3, 2.9], 300)
    x = np.random.default_rng(0).normal(0, 4, 900)
    measurement = kf.Counts.from_homodyne(phases, x, efficiency, 90, added_noise=noise).measurement
    edges = measurement.sites[0].points
    means = np.sqrt(2 * efficiency) * (alpha * np.exp(-1j * np.unique(phases))).real
    below = (1 + erf((edges - means[:, None]) / np.sqrt(1 + 2 * noise))) / 2
    assert np.abs(measurement.forward(rho) - np.diff(below, prepend=0, append=1).ravel()).max() < 1e-10


def test_homodyne_bins_agree_with_qutips_wigner_function():
    rho = random_rho(12)
    measurement = kf.Counts.from_homodyne(
        np.full(500, np.pi / 2), np.linspace(-4, 4, 500) ** 3 / 16, levels=12
    ).measurement
    edges = measurement.sites[0].points[40:42]
    x, p = np.linspace(-10, 10, 401), np.linspace(*edges, 101)
    inside = simpson(simpson(qutip.wigner(qutip.Qobj(rho), x, p), x=x), x=p)
    assert measurement.forward(rho)[41] == pytest.approx(inside, abs=1e-10)


def test_heterodyne_cells_agree_with_qutips_q_function():
    rho = random_rho(60)
    measurement = kf.Counts.from_heterodyne(
        np.random.default_rng(0).normal(0, 2, 2000).view(complex), levels=60
    ).measurement
    mode = measurement.sites[0]
    nodes, weights = np.polynomial.legendre.leggauss(10)
    chances = measurement.forward(rho)
    for ring, sector in [(2, 5), (30, 41)]:
        half_width, half_angle = np.diff(mode.points)[0] / 2, np.pi / len(mode.angles)
        radii = mode.points[ring] + half_width * (1 + nodes)
        points = radii[:, None] * np.exp(1j * (mode.angles[sector] + half_angle * nodes))
        q = np.vectorize(lambda point: qutip.qfunc(qutip.Qobj(rho), [point.real], [point.imag], g=2)[0, 0])(points)
        inside = (weights * radii) @ q @ weights * half_width * half_angle
        assert chances[ring * len(mode.angles) + sector] == pytest.approx(inside, abs=1e-10)
    assert chances.sum() == pytest.approx(1)


def two_mode_data():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30, 4)).view(complex)
    yield kf.Counts.from_parity(points, rng.uniform(-1, 1, 30), 50, 3, contrast=0.8)
    yield kf.Counts.from_photon_counts(points, rng.integers(9, size=(30, 3, 2)), levels=3)


@pytest.mark.parametrize("data", list(two_mode_data()))
def test_the_fast_maps_of_two_modes_are_those_of_their_effects(data):
    measurement = data.measurement
    effects = measurement.matrices()
    rho = random_rho(9)
    weights = np.random.default_rng(1).normal(size=(2, measurement.rows))
    assert np.allclose(measurement.forward(rho), np.einsum("kab,ba->k", effects, rho).real)
    assert np.allclose(measurement.adjoint(weights), np.tensordot(weights, effects, 1))
    assert np.allclose(measurement.per_setting(measurement.forward(rho)), 1)


def of_coherent_state(kind):
    rng = np.random.default_rng(2)
    if kind == "homodyne":
        return kf.Counts.from_homodyne(*coherent_samples(ALPHA, 20_000, 0, 0.8, 0.1), 0.8, added_noise=0.1)
    if kind == "heterodyne":
        samples = np.sqrt(0.8) * ALPHA + rng.normal(0, np.sqrt(1.3 / 2), 60_000).view(complex)
        return kf.Counts.from_heterodyne(samples, 0.8, added_noise=0.3)
    if kind == "parity":
        return kf.Counts.from_parity(grid(2.5, 21), coherent_parities(grid(2.5, 21), contrast=0.9), 400, contrast=0.9)
    chances = poisson.pmf(np.arange(6), np.abs(grid(1.5, 5) - ALPHA)[..., None] ** 2)
    counts = rng.multinomial(1000, np.concatenate([chances, np.zeros((5, 5, 1))], axis=-1))
    return kf.Counts.from_photon_counts(grid(1.5, 5), counts[..., :6], 1000)


@pytest.mark.parametrize("kind", ["homodyne", "heterodyne", "parity", "photons"])
def test_a_coherent_state_comes_back_through_every_measurement(kind, tmp_path):
    fit = kf.fit_state(of_coherent_state(kind))
    assert fit.converged
    assert not fit.goodness_of_fit().flagged
    assert abs(amplitude(fit) - ALPHA) < 0.05
    fidelity = fit.fidelity(f"coherent({ALPHA.real}{ALPHA.imag}i)")
    assert fidelity.high > 0.995
    assert fidelity.fitted == pytest.approx(fit.fidelity(qutip.coherent(80, ALPHA)).fitted)
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").log_likelihood == pytest.approx(fit.log_likelihood)


def test_two_modes_keep_their_order(tmp_path):
    first, second = coherent_samples(0.5j, 20_000, 1), coherent_samples(-0.3, 20_000, 2)
    phases, x = (np.column_stack(pair) for pair in zip(first, second, strict=True))
    fit = kf.fit_state(kf.Counts.from_homodyne(phases, x, levels=4))
    assert fit.fidelity("coherent(0.5j),coherent(-0.3)").fitted > 0.95

    points = np.random.default_rng(0).normal(0, 0.5, (600, 4)).view(complex)
    means = np.exp(-2 * (np.abs(points - [0.5j, -0.3]) ** 2).sum(axis=1))
    joint = kf.fit_state(kf.Counts.from_parity(points, means, 10**5, 4))
    assert joint.fidelity("coherent(0.5j),coherent(-0.3)").fitted > 0.99
    joint.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").log_likelihood == pytest.approx(joint.log_likelihood)


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("fock(3)", qutip.fock_dm(60, 3)),
        ("cat(1+0.5j)", (qutip.coherent(60, 1 + 0.5j) + qutip.coherent(60, -1 - 0.5j)).unit().proj()),
        ("odd-cat(0.8j)", (qutip.coherent(60, 0.8j) - qutip.coherent(60, -0.8j)).unit().proj()),
        ("squeezed(0.3+0.4j)", (qutip.squeeze(60, 0.3 + 0.4j) * qutip.basis(60, 0)).proj()),
        ("thermal(0.7)", qutip.thermal_dm(60, 0.7)),
    ],
)
def test_named_states_and_their_quantities_agree_with_qutip(name, state):
    fit = kf.fit_state(kf.simulate_mode(name, "parity", shots=10**7))
    assert fit.fidelity(state).fitted > 0.998
    assert fit.fidelity(name).fitted == pytest.approx(fit.fidelity(state).fitted, abs=1e-5)
    rho = embedded(fit.rho, fit.levels + 2)
    axis, step = np.linspace(-6, 6, 301, retstep=True)
    wigner = qutip.wigner(rho, axis, axis, g=2)
    assert np.abs(fit.wigner(axis[::30] + 1j * axis[::30, None]) - wigner[::30, ::30]).max() < 1e-10
    assert fit.wigner_negativity().fitted == pytest.approx(-wigner.clip(max=0).sum() * step**2, abs=1e-3)
    a = qutip.destroy(fit.levels + 2)
    turned = (a * np.exp(-1j * angle) for angle in np.linspace(0, np.pi, 400))
    least = min(qutip.variance(each + each.dag(), rho) for each in turned)
    assert fit.squeezing().fitted == pytest.approx(-10 * np.log10(least), abs=2e-3)
    assert fit.mean_photons().fitted == pytest.approx(qutip.expect(a.dag() * a, rho))


def test_a_cut_off_that_is_too_small_is_flagged():
    samples = coherent_samples(1.5, 30_000)
    short = kf.fit_state(kf.Counts.from_homodyne(*samples, levels=6))
    assert short.goodness_of_fit().flagged
    assert "cut-off is too small" in str(short)
    assert not kf.fit_state(kf.Counts.from_homodyne(*samples, levels=14)).goodness_of_fit().flagged


def test_the_levels_reach_a_small_part_that_lies_far_out():
    rho = 0.93 * qutip.fock_dm(60, 0) + 0.07 * qutip.coherent_dm(60, 3.5j)
    fitted = kf.fit_state(kf.simulate_mode(rho, "parity", shots=50_000)).fidelity("coherent(3.5j)").fitted
    assert fitted == pytest.approx(0.07, abs=0.01)


def test_the_scale_is_stated_or_taken_from_the_vacuum():
    phases, x = coherent_samples(ALPHA, 20_000)
    with pytest.raises(kf.DataError, match="scale"):
        kf.Counts.from_homodyne(phases, x / np.sqrt(2))
    with pytest.raises(kf.DataError, match="scale"):
        kf.Counts.from_homodyne(phases, x * 1000)
    stated = kf.Counts.from_homodyne(phases, x / np.sqrt(2), vacuum=0.25)
    assert abs(amplitude(kf.fit_state(stated)) - ALPHA) < 0.03
    measured = kf.Counts.from_homodyne(phases, 30 * x + 4, vacuum=30 * coherent_samples(0, 100_000, 5)[1] + 4)
    assert abs(amplitude(kf.fit_state(measured)) - ALPHA) < 0.03


def test_tables_give_the_same_counts_as_arrays(tmp_path):
    phases, x = coherent_samples(ALPHA, 3000)
    expected = kf.Counts.from_homodyne(phases, x).counts
    path = tmp_path / "table.csv"
    assert np.array_equal(kf.read(write_table(path, "phase,quadrature", phases, x)).counts, expected)
    table = write_table(path, "Run 7\nX;LO phase (deg)", x, np.degrees(phases), separator=";")
    assert np.array_equal(kf.read(table).counts, expected)
    with pytest.raises(kf.DataError, match="unit is not clear"):
        kf.read(write_table(path, "theta,x", 4 * phases, x))

    points = grid(2, 9)
    means = coherent_parities(points)
    expected = kf.Counts.from_parity(points, means, 400).counts
    assert np.array_equal(
        kf.read(write_table(path, "re,im,parity", points.real, points.imag, means), shots=400).counts, expected
    )
    table = write_table(
        path, "Im(alpha),Re(alpha),even,odd", points.imag, points.real, 200 + 200 * means, 200 - 200 * means
    )
    assert np.array_equal(kf.read(table).counts, expected)
    axis = points[0].real
    for corner, values in (("im\\re", means.T), ("re\\im", means)):
        table = write_table(path, ",".join([corner, *map(str, axis)]), axis, *values)
        assert np.array_equal(kf.read(table, shots=400).counts, expected)
    with pytest.raises(kf.DataError, match="parities from -1 to 1"):
        kf.read(write_table(path, "re,im,wigner", points.real, points.imag, means))


@pytest.mark.parametrize("kind", ["homodyne", "heterodyne", "parity", "photon-counts"])
def test_the_command_goes_from_a_table_to_a_report_that_speaks_of_no_qubits(kind, tmp_path):
    table, report = str(tmp_path / "mode.csv"), tmp_path / "mode.html"
    target = "coherent(0.5-0.3j)"
    shots = "300" if kind == "parity" else "5000"
    assert CliRunner().invoke(app, ["simulate", target, "--povm", kind, "--shots", shots, "-o", table]).exit_code == 0
    result = CliRunner().invoke(app, ["state", table, "--target", target, "--json", "--report", str(report)])
    record = json.loads(result.stdout)
    assert record["fidelity"]["value"] > 0.95
    assert record["modes"][0]["amplitude_imag"]["value"] == pytest.approx(-0.3, abs=0.05)
    assert "Wigner" in report.read_text()
    assert "qubit" not in report.read_text()


def test_a_state_that_the_grid_misses_gets_no_values():
    points = grid(1.5, 15)
    means = 0.7 * np.exp(-2 * np.abs(points - 0.3) ** 2) + 0.3 * np.exp(-2 * np.abs(points - 3.5j) ** 2)
    for seed in range(3):
        even = np.random.default_rng(seed).binomial(1000, (1 + means) / 2)
        fit = kf.fit_state(kf.Counts.from_parity(points, even / 500 - 1, 1000))
        assert fit.mean_photons().value is None
        assert any("outside the grid" in warning for warning in fit.warnings)
    assert fit.fidelity("coherent(3.5j)").high > 0.3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kf.Counts.from_homodyne(*coherent_samples(8, 3000)), "more than the 64 levels"),
        (lambda: kf.Counts.from_homodyne(np.arange(3000) % 180, coherent_samples(0, 3000)[1]), "degrees"),
        (lambda: kf.Counts.from_parity(grid(3, 15), (1 + coherent_parities(grid(3, 15))) / 2), "2P - 1"),
    ],
)
def test_data_on_another_scale_are_refused(build, message):
    with pytest.raises(kf.DataError, match=message):
        build()


@pytest.mark.parametrize("header", ["", "quadrature", "time,Voltage (V)"])
def test_a_file_of_the_vacuum_may_have_a_header(header, tmp_path):
    phases, x = coherent_samples(ALPHA, 2000)
    vacuum = 0.25 * coherent_samples(0, 2000, 3)[1]
    write_table(tmp_path / "vacuum.csv", header, *[np.arange(2000)] * header.count(","), vacuum)
    table = write_table(tmp_path / "data.csv", "LO phase,Voltage (V)", phases, 0.25 * x)
    expected = kf.Counts.from_homodyne(phases, 0.25 * x, vacuum=vacuum).counts
    assert np.array_equal(kf.read(table, vacuum=tmp_path / "vacuum.csv").counts, expected)


def test_named_arrays_give_the_same_counts(tmp_path):
    path = tmp_path / "mode.npz"
    phases, x = coherent_samples(ALPHA, 2000)
    np.savez(path, phase=phases, quadrature=x)
    assert np.array_equal(kf.read(path).counts, kf.Counts.from_homodyne(phases, x).counts)
    points = grid(2, 9)
    np.savez(path, displacements=points, parities=coherent_parities(points), shots=400)
    assert abs(amplitude(kf.fit_state(kf.read(path))) - ALPHA) < 0.15
    np.savez(path, samples=ALPHA + np.random.default_rng(0).normal(0, 0.5**0.5, 4000).view(complex))
    assert abs(amplitude(kf.fit_state(kf.read(path, levels=8))) - ALPHA) < 0.1


def test_states_beyond_the_cut_off_are_far_and_two_data_sets_are_compared():
    first, again, other = (
        kf.Counts.from_homodyne(*coherent_samples(alpha, 3000, seed)) for seed, alpha in enumerate((0.3, 0.3, 1.2j))
    )
    fit = kf.fit_state(first)
    assert fit.trace_distance("coherent(4)").fitted > 0.99
    assert fit.trace_distance("fock(80)").fitted == pytest.approx(1)
    assert not kf.difference(first, again).differs
    assert kf.difference(fit, other).differs
