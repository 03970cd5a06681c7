"""The states that the fit could have come from. They differ in the eigenvalues that the noise hides."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.metrics import nearest_spectrum
from ketfit.statistics.experiment import PSEUDO_EVENTS, Experiment

_HIDDEN_BELOW = 1.5  # times the operator norm of a refit's error: noise lifts an eigenvalue by up to that norm
_DEVIATIONS = 2  # of the hidden weight, either way
_SHARPENING = 3  # a power of the hidden eigenvalues, which gathers their weight in the largest few


class Rivals(NamedTuple):
    """`likely` is the fit with the bias of its eigenvalues taken off.

    In `noisier` the hidden eigenvalues are equal, and their sum is as large as the data allow. In `purer` it is as small,
    and lies in few of them.
    """

    likely: Array
    noisier: Array
    purer: Array


def rival_states(experiment: Experiment, deviation_of: Callable[[Array], float]) -> Rivals | None:
    """None if no eigenvalue is hidden. `deviation_of` gives the standard error of an observable's mean."""
    values, vectors = experiment.spectrum
    refits = experiment.refits
    hidden = experiment.faint | (values < min(values[-1], _HIDDEN_BELOW * refits.error))
    if not hidden.any():
        return None
    bias = np.linalg.eigvalsh(refits.states).mean(axis=0) - np.linalg.eigvalsh(refits.source)
    shown = np.where(hidden, 0, values - bias).clip(min=0)
    weight = 1 - shown.sum()
    margin = _DEVIATIONS * deviation_of(vectors[:, hidden] @ vectors[:, hidden].conj().T)

    def with_hidden(shape: Array, total: float) -> Array:
        total = float(np.clip(total, 0, hidden.mean()))
        shape = np.where(hidden, shape.clip(min=0) + np.finfo(float).tiny, 0)
        rest = shown + ~hidden * np.finfo(float).tiny
        return experiment.with_spectrum(total * (shape / shape.sum()) + (1 - total) * (rest / rest.sum()))

    likely = experiment.with_spectrum(nearest_spectrum(np.sort(values - bias)))
    noisier = experiment.noisier(with_hidden(np.ones(len(values)), max(0, weight) + margin), PSEUDO_EVENTS)
    return Rivals(likely, noisier, with_hidden(values**_SHARPENING, refits.trust * weight - margin))
