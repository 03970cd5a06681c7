"""Which parameters the data fix, and the fit with the others held at their nominal values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.estimators.calibration.joint import Joint, Point, Slopes, reduced
from ketfit.measurement.noise.softened import Softened

_RIDGE = 1.0  # a first fit lets no parameter stray much beyond its reach without evidence
_LEAST_INFORMATION = 0.25  # per reach²: a parameter with less has an error of over twice its reach
_FROM_NOISE = 0.1
"""Noise in the fitted probes looks like information: about reach² in radians, or 0.04, for each coordinate."""
_DEGENERATE = 1e-9  # of the largest information: what finite differences leave of none
_NO_INFORMATION = 1e-5  # per reach²: the same, where no parameter has any
_STEADY = 1.5  # the factor within which an information must stay, for a symmetric interval to hold
_PSEUDO_COUNTS = 2  # as in Wilson's interval, so that an outcome that was never seen has a variance too
_LEAST_SCATTER = 1e-3  # of the usual one: exact values still get finite weights


class Settled(NamedTuple):
    """The fit, in which the parameters `free` moved and those `held` could not be fixed.

    The fitted offset of free[k] is really its own plus Σ ties[k, h] × that of held[h]. `information` is that on the
    free ones, and `slopes` has their derivatives. A held parameter `is_faint` if more counts could have fixed it; if
    not, it is a choice of frame.
    """

    joint: Joint
    point: Point
    converged: bool
    steps: int
    free: Array
    held: Array
    ties: Array
    is_faint: Array
    information: Array
    slopes: list[Slopes]


def settled(joint: Joint, start: Point, wanted: Array) -> Settled:
    """`wanted` are the numbers of the parameters to fit. Of those that cannot be told apart, the later is held."""
    rough = joint.fitted(start, wanted, _RIDGE)
    slopes = joint.slopes(rough.point, wanted)
    at_start = joint.slopes(Point(start.offsets, rough.point.probes), wanted)
    at_start = [each._replace(means=fitted.means) for each, fitted in zip(at_start, slopes, strict=True)]
    scaled = _with_own_scatter(joint, slopes)
    both = np.array([information(scaled, slopes), information(scaled, at_start)])
    least = least_information(slopes, both[0])
    is_free = _measurable(both, least, np.zeros(len(wanted), bool))
    is_doubtful = _measurable(both[:1], least, is_free) & ~is_free
    is_free |= _steadily_measurable(scaled, rough.point, wanted, is_free, is_doubtful, least)
    free = wanted[is_free]

    offsets = rough.point.offsets.copy()
    offsets[wanted[~is_free]] = 0
    # The first fit may have moved along what is now held, and the probes with it.
    starts = (Point(offsets, rough.point.probes), start)
    final = joint.fitted(min(starts, key=joint.cost), free)
    slopes = joint.slopes(final.point, wanted)
    whole = information(joint, slopes)
    own = whole[np.ix_(is_free, is_free)]
    ties = np.linalg.pinv(own, hermitian=True) @ whole[np.ix_(is_free, ~is_free)]
    alone = whole.diagonal()[~is_free] - (whole[np.ix_(is_free, ~is_free)] * ties).sum(axis=0)
    is_faint = alone > _NO_INFORMATION + _DEGENERATE * whole.diagonal().max(initial=0)
    slopes = [each._replace(of_parameters=each.of_parameters[:, is_free]) for each in slopes]
    steps = rough.steps + final.steps
    return Settled(joint, final.point, final.converged, steps, free, wanted[~is_free], ties, is_faint, own, slopes)


def information(joint: Joint, slopes: list[Slopes]) -> Array:
    """Fisher's, on the parameters, once the probes have taken their share."""
    return np.sum([reduced(each, expected_terms(joint, each)).curvature for each in slopes], axis=0)


def expected_terms(joint: Joint, slopes: Slopes, pseudo_counts: float = _PSEUDO_COUNTS) -> Softened:
    """With each row weighted by the variance that the fit expects of it."""
    variances = slopes.means.clip(min=0) + pseudo_counts if joint.scatter is None else joint.scatter**2
    nothing = np.zeros(slopes.means.shape)
    return Softened(nothing, nothing, nothing + 1 / variances)


def least_information(slopes: list[Slopes], whole: Array) -> float:
    """What a combination of parameters must have to count as measured."""
    coordinates = sum(len(each.means) * each.of_probes.shape[1] for each in slopes)
    return _LEAST_INFORMATION + _FROM_NOISE * coordinates + _DEGENERATE * float(whole.diagonal().max(initial=0))


def _with_own_scatter(joint: Joint, slopes: list[Slopes]) -> Joint:
    if joint.scatter is None:
        return joint
    pairs = zip(joint.batches, slopes, strict=True)
    squares = np.concatenate([((batch.counts - each.means) ** 2).ravel() for batch, each in pairs])
    return replace(joint, scatter=max(float(np.sqrt(squares.mean())), _LEAST_SCATTER * joint.scatter))


def _measurable(informations: Array, least: float, taken: Array) -> Array:
    """Those `taken`, and each further parameter with which all `informations` keep their eigenvalues above `least`."""
    is_free = taken.copy()
    for parameter in np.flatnonzero(~taken):
        is_free[parameter] = True
        is_free[parameter] = np.linalg.eigvalsh(informations[:, is_free][..., is_free]).min() > least
    return is_free


def _steadily_measurable(
    joint: Joint, point: Point, wanted: Array, is_free: Array, is_doubtful: Array, least: float
) -> Array:
    """Of the parameters that show only away from the nominal values, those that show alike over their whole range.

    One that shows through another's error does. One that shows by its own square does not, and has two solutions.
    """
    is_taken = is_free | is_doubtful
    found = []
    is_steady = is_doubtful.copy()
    for offset in (0, 1, -1):
        if not is_steady.any():
            break
        offsets = point.offsets.copy()
        offsets[wanted[is_doubtful]] = offset
        there = joint.fitted(Point(joint.within_limits(offsets), point.probes), wanted[is_free]).point
        own = information(joint, joint.slopes(there, wanted[is_taken]))
        found.append(1 / np.linalg.inv(own + _NO_INFORMATION * np.eye(len(own))).diagonal())
        is_steady[is_taken] &= np.min(found, axis=0) > np.maximum(least, np.max(found, axis=0) / _STEADY)
    return is_steady
