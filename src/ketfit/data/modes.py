"""The data of one or two modes, from a user's arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, numeric, require_all, unique_rows
from ketfit.data.quadratures import first_levels, heterodyne_bins, homodyne_bins
from ketfit.data.tally import are_whole, checked_counts
from ketfit.errors import DataError, expected, number_between, option, option_name, whole_number
from ketfit.measurement.factored import Factored, JointParity
from ketfit.measurement.mode import Mode, Parity, PhotonCounts, Points
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.setup import Setup
from ketfit.quantum.fock import MOST_LEVELS
from ketfit.quantum.space import CutOff, Space

MOST_CHOSEN = {1: 64, 2: 12}
"""By the number of modes: the most levels of each that the data may choose."""

_FINENESS = {1: 1.0, 2: 0.5}  # the bins of two modes multiply
_LEAST_VACUUM = 100  # samples
_LARGEST_RADIUS = 15  # a state of MOST_LEVELS has ended long before
MOST_PHOTONS = 500  # as an outcome
_OVERSHOOT = 1e-6  # of a parity beyond 1, by rounding
_LEAST_DEGREES = 45
_WIDE = 1.5  # in |α|, from the centre of a grid. Beyond it, and
_OUTER = 0.8  # beyond this share of the points,
_LEAST_FAR = 12  # so many
_OFFSET = 0.2  # cannot nearly all have a larger parity than this
_BULK = 0.7  # of the points that stand out lie within the radius that gives the first guess. They have
_CLEAR_SHARE = 0.2  # of the largest parity,
_CLEAR_SIGMAS = 4  # and so many deviations of the shot noise


class ModeData(NamedTuple):
    setup: Setup
    counts: Array
    notes: tuple[str, ...] = ()


class Detector(NamedTuple):
    """`levels` is None if the data are to choose them."""

    efficiency: float
    noise: float
    levels: int | None

    @classmethod
    def checked(cls, efficiency: object, noise: object, levels: object) -> Detector:
        return cls(
            number_between("efficiency", efficiency, 0.01, 1),
            number_between(option_name("added_noise"), noise, 0, 100),
            None
            if levels is None
            else int(number_between("levels", whole_number("levels", levels, 2), 2, MOST_LEVELS)),
        )


def homodyne_data(phases: object, quadratures: object, counts: object, vacuum: object, detector: Detector) -> ModeData:
    x = numeric("quadratures", quadratures, real=True).astype(float)
    angles = numeric("phases", phases, real=True).astype(float)
    if x.ndim == 2 and angles.shape == x.shape[:1]:  # a row of samples for each phase
        angles, x = np.repeat(angles, x.shape[1]), x.ravel()
    if angles.shape != x.shape or x.shape[1:] not in ((), (2,)) or not x.size or not x.ndim:
        raise DataError(
            "expected a phase for each quadrature, of shape (samples,) or for two modes (samples, 2); "
            f"got {angles.shape} and {x.shape}"
        )
    if np.abs(angles).max() >= _LEAST_DEGREES and (angles == angles.round()).all():
        raise DataError("expected phases in radians, and these look like degrees")
    x, notes = _on_scale(x.reshape(len(x), -1), vacuum, 0.5 + detector.noise)
    weights = _weights(counts, len(x))
    pairs = zip(angles.reshape(x.shape).T, x.T, strict=True)
    found = [
        homodyne_bins(*pair, weights, detector.efficiency, detector.noise, _FINENESS[x.shape[1]]) for pair in pairs
    ]
    return _assembled(found, weights, detector, notes)


def heterodyne_data(samples: object, vacuum: object, detector: Detector) -> ModeData:
    points = numeric("samples", samples)
    if points.dtype.kind != "c" or points.shape[1:] not in ((), (2,)) or not points.size or not points.ndim:
        raise expected(
            "complex samples, of shape (samples,) or for two modes (samples, 2)", f"{points.dtype} {points.shape}"
        )
    points, notes = _on_scale(points.reshape(len(points), -1), vacuum, 1 + detector.noise)
    weights = np.ones(len(points))
    fineness = _FINENESS[points.shape[1]]
    found = [heterodyne_bins(each, weights, detector.efficiency, detector.noise, fineness) for each in points.T]
    return _assembled(found, weights, detector, notes)


def parity_data(
    displacements: object, parities: object, shots: object, contrast: object, detector: Detector
) -> ModeData:
    means = numeric("parities", parities, real=True).astype(float)
    points = _points(displacements, means.shape)
    counts = _even_and_odd(means, shots)
    _refuse_chances(points[:, 0], means.ravel())
    own = number_between("contrast", contrast, 0.01, 1)
    is_clear = _stands_out(means.ravel(), None if shots is None else counts.sum(axis=1))
    modes = []
    settings = []
    for column in points.T:
        distinct = Points.of(column)
        photons = float(np.quantile(np.abs(column[is_clear]) ** 2, _BULK)) if is_clear.any() else 0
        levels = first_levels(photons)
        modes.append(Parity(levels, distinct.radii, distinct.angles, detector.efficiency, 0.0, distinct.radius, 2, own))
        settings.append(distinct.setting)
    if len(modes) > 1:
        return _joint_parity(modes, settings, counts, detector)
    return _assembled([(modes[0], (2 * settings[0][:, None] + [0, 1]).ravel())], counts.ravel(), detector)


def _refuse_chances(points: Array, means: Array) -> None:
    """No state has a parity well above zero all around a wide grid."""
    distances = np.abs(points - points.mean())
    is_far = distances > max(_WIDE, np.quantile(distances, _OUTER))
    if is_far.sum() >= _LEAST_FAR and np.quantile(means[is_far], 1 - _OUTER) > _OFFSET:
        raise DataError(
            f"the parities far from the centre are near {np.median(means[is_far]):.2f}, where any state gives about 0. "
            "If they are chances P of an even outcome, give 2P - 1; if they have an offset, take it off"
        )


def _stands_out(means: Array, shots: Array | None) -> Array:
    """Which mean parities show where the state lies in phase space."""
    is_large = np.abs(means) > _CLEAR_SHARE * np.abs(means).max()
    return is_large if shots is None else is_large & (np.abs(means) * np.sqrt(shots) > _CLEAR_SIGMAS)


def photon_data(displacements: object, counts: object, shots: object, detector: Detector) -> ModeData:
    table = checked_counts(counts).astype(float)
    shape = numeric("displacements", displacements).shape
    modes = 2 if table.ndim == len(shape) + 1 and shape[-1:] == (2,) and table.shape[: len(shape)] != shape else 1
    points = _points(displacements, table.shape[:-modes])
    table = table.reshape(len(points), *table.shape[-modes:])
    if max(table.shape[1:]) > MOST_PHOTONS:
        raise DataError(f"expected counts of up to {MOST_PHOTONS} photons")
    padded = np.pad(table, [(0, 0), *[(0, 1)] * modes])
    if shots is not None:
        if modes > 1:
            raise DataError("shots has an effect only for one mode")
        padded[:, -1] = _shots(shots, shape).ravel() - table.sum(axis=1)
        require_all(padded[:, -1] >= 0, "shots less the counts", padded[:, -1], "zero or more")
    point, *photons = np.indices(padded.shape).reshape(modes + 1, -1)
    found = []
    for column, number, outcomes in zip(points.T, photons, padded.shape[1:], strict=True):
        own = Points.of(column)
        mode = PhotonCounts(
            first_levels(0), own.radii, own.angles, detector.efficiency, detector.noise, own.radius, outcomes
        )
        found.append((mode, own.setting[point] * outcomes + number))
    return _assembled(found, padded.ravel(), detector)


def too_bright(most: int) -> str:
    return (
        f"this state needs more than the {most} levels that the data may choose. Check the scale. If that is right, "
        f"move the data nearer to the origin of phase space, or state up to {MOST_LEVELS} with {option('levels', ...)}"
    )


def with_levels(setup: Setup, levels: int, cut_off: CutOff) -> Setup:
    """The same experiment, with another cut-off for each mode."""
    measurement = setup.nominal.measurement
    assert isinstance(measurement, Factored)
    other = measurement.with_sites([replace(site, size=levels) for site in measurement.sites])  # type: ignore[type-var]
    return replace(setup, space=Space(other.dims, cut_off=cut_off), nominal=replace(setup.nominal, measurement=other))


def _assembled(
    found: Sequence[tuple[Mode, Array]], counts: Array, detector: Detector, notes: tuple[str, ...] = ()
) -> ModeData:
    """From each mode, with the effect that each entry has on it."""
    modes, effects = zip(*found, strict=True)
    shape = tuple(map(len, modes))
    if len(modes) == 1:
        counts = np.bincount(effects[0], counts, shape[0])
        effects = (np.arange(shape[0]),)
    measurement, place = Factored.of_settings(modes, np.stack(effects, axis=1))
    return _mode_data(measurement, np.bincount(place, counts, measurement.rows), detector)._replace(notes=notes)


def _mode_data(measurement: Factored, counts: Array, detector: Detector) -> ModeData:
    noise = Multinomial(measurement, shot_noise=are_whole(counts))
    levels = detector.levels or max(measurement.dims)
    most = MOST_CHOSEN[len(measurement.dims)]
    if detector.levels is None and levels > most:
        raise DataError(too_bright(most))
    cut_off = CutOff.OPEN if detector.levels is None else CutOff.STATED
    return ModeData(with_levels(Setup(Space(measurement.dims), noise), levels, cut_off), counts)


def _weights(counts: object, rows: int) -> Array:
    weights = np.ones(rows) if counts is None else checked_counts(counts).astype(float).ravel()
    if len(weights) != rows:
        raise expected(f"{rows:,} counts, one for each sample", len(weights))
    return weights


def _on_scale(samples: Array, vacuum: object, usual: float) -> tuple[Array, tuple[str, ...]]:
    """`vacuum` is its variance on the samples' scale, or samples of it. Either includes any added noise."""
    if vacuum is None:
        return samples, ()
    given = numeric("vacuum", vacuum)
    notes: tuple[str, ...] = ()
    if given.size <= samples.shape[1]:
        offset: Array | float = 0
        variance = np.array(
            [number_between("the vacuum's variance", each, 1e-30, 1e30) for each in given.ravel().tolist()]
        )
    elif given.size < _LEAST_VACUUM or given.ndim > 2 or given.shape[1:] not in ((), samples.shape[1:]):
        raise expected(f"the vacuum's variance, or at least {_LEAST_VACUUM} samples of it", f"shape {given.shape}")
    elif np.iscomplexobj(given) != np.iscomplexobj(samples) or not given.var(axis=0).all():
        raise DataError("expected samples of the vacuum that scatter, and that are real or complex as the others are")
    else:
        offset, variance = given.mean(axis=0), given.var(axis=0, ddof=1)
        error = np.sqrt((1 if np.iscomplexobj(given) else 2) / len(given))
        note = f"The scale comes from {len(given):,} samples of the vacuum. "
        note += f"Intervals leave out its error, {error:.2%} in a variance."
        notes = (note,)
    return (samples - offset) * np.sqrt(usual / variance), notes


def _points(displacements: object, shape: tuple[int, ...]) -> Array:
    """Shape (points, modes), for values of this `shape`."""
    points = numeric("displacements", displacements).astype(complex)
    if points.shape not in (shape, (*shape, 2)) or not points.size:
        raise DataError(f"expected displacements of shape {shape}, or for two modes {(*shape, 2)}; got {points.shape}")
    require_all(
        np.abs(points) <= _LARGEST_RADIUS, "displacements", np.abs(points), f"at most {_LARGEST_RADIUS} in size"
    )
    return points.reshape(-1, 1 if points.shape == shape else 2)


def _shots(shots: object, shape: tuple[int, ...]) -> Array:
    values = numeric("shots", shots, real=True).astype(float)
    if values.shape not in ((), shape):
        raise expected(f"one number of shots, or an array of shape {shape}", values.shape)
    require_all((values >= 1) & (values == values.round()), "shots", values, "whole numbers above zero")
    return np.broadcast_to(values, shape)


def _even_and_odd(means: Array, shots: object) -> Array:
    """Shape (points, 2). Without shots they are shares."""
    if np.abs(means).max() > 1 + _OVERSHOOT:
        raise DataError(
            f"expected mean parities from -1 to 1, got {means.ravel()[np.abs(means).argmax()]:.4g}. "
            "Give them as measured, and state the contrast, in place of dividing by it"
        )
    even = ((1 + means) / 2).clip(0, 1).ravel()
    if shots is None:
        return np.column_stack([even, 1 - even]) * np.sqrt(2)  # never whole numbers, so never taken for counts
    totals = _shots(shots, means.shape).ravel()
    return np.column_stack([np.rint(even * totals), totals - np.rint(even * totals)])


def _joint_parity(modes: Sequence[Parity], settings: Sequence[Array], counts: Array, detector: Detector) -> ModeData:
    """`settings` has each point's on each mode, and `counts` its even and odd shots."""
    pairs, pair = unique_rows(np.stack(settings, axis=1))
    table = 2 * np.repeat(pairs, 2, axis=0)
    table[1::2, 1] += 1
    totals = np.bincount((2 * pair[:, None] + [0, 1]).ravel(), counts.ravel())
    first, second = modes
    return _mode_data(JointParity([first, replace(second, contrast=1.0)], table), totals, detector)
