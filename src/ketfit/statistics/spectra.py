"""The states that the fit could have come from. They differ in the eigenvalues that the noise hides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, gram
from ketfit.quantum.metrics import nearest_spectrum
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.source import PSEUDO_EVENTS

_HIDDEN_BELOW = 1.5  # times the operator norm of a refit's error: noise lifts an eigenvalue by up to that norm
_DEVIATIONS = 2  # of the hidden weight, either way
_SHARPENING = 3  # a power of the hidden eigenvalues, which gathers their weight in the largest few
_FLOOR = 0.1  # of the noise, shared among the eigenvalues, so that those near zero have no shape to speak of
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Hidden:
    """What the refits of an `experiment` say of the eigenvalues that their noise would hide."""

    experiment: Experiment

    @cached_property
    def marks(self) -> Array:
        """Which eigenvalues are hidden: those within the noise of the lowest, but for the largest."""
        experiment = self.experiment
        values = experiment.spectrum[0]
        level = values[: len(values) // 2].mean()
        return experiment.faint | (values < min(values[-1], level + _HIDDEN_BELOW * experiment.refits.error))

    @property
    def projector(self) -> Array:
        return gram(self.experiment.spectrum[1][:, self.marks])

    def concentration(self, spectra: Array) -> Array:
        """How unevenly rising `spectra` (..., d) share out their weight over the places of the hidden eigenvalues."""
        if not self.marks.any():
            return np.zeros(spectra.shape[:-1])
        floor = _FLOOR * self.experiment.refits.error / len(self.marks) + _TINY
        values = spectra[..., self.marks].clip(min=0) + floor
        return np.log((values**2).sum(axis=-1) / values.sum(axis=-1) ** 2)

    def rivals(self, deviation: float) -> list[Array]:
        """The purest state that the data allow, and the noisiest: with white noise, and with noise on each subsystem.

        `deviation` is the standard error of the hidden weight.
        """
        experiment = self.experiment
        values = experiment.spectrum[0]
        weight = 1 - self._shown.sum()
        most = max(0, weight) + _DEVIATIONS * deviation
        purer = self._with_hidden(values**_SHARPENING, experiment.refits.trust * weight - _DEVIATIONS * deviation)
        if values[-1] - values.mean() < _HIDDEN_BELOW * experiment.refits.error:
            return [purer, np.eye(len(values), dtype=complex) / len(values)]
        noisier = [self._with_hidden(np.ones(len(values)), most)]
        if len(experiment.data.space.outputs) > 1:
            # Few settings see an error on one qubit, so more of that noise can hide than of white noise.
            noisier.append(experiment.with_local_noise(self._shown / self._shown.sum(), most))
        return [purer, *(experiment.noisier(each, PSEUDO_EVENTS) for each in noisier)]

    @property
    def likely(self) -> Array:
        """The fit, with the bias of its eigenvalues taken off as far as the hidden ones look like the refits' noise."""
        experiment = self.experiment
        values = experiment.spectrum[0]
        spreads = [each[self.marks].var() + _TINY for each in (self._refitted, values)]
        likeness = min(1, spreads[0] / spreads[1]) ** 2
        return experiment.with_spectrum(nearest_spectrum(np.sort(values - likeness * self._bias)))

    @cached_property
    def _refitted(self) -> Array:
        return np.linalg.eigvalsh(self.experiment.refits.states).mean(axis=0)

    @cached_property
    def _bias(self) -> Array:
        return self._refitted - np.linalg.eigvalsh(self.experiment.source)

    @cached_property
    def _shown(self) -> Array:
        """The other eigenvalues less their bias, and zeros."""
        return np.where(self.marks, 0, (self.experiment.spectrum[0] - self._bias).clip(min=_TINY))

    def _with_hidden(self, shape: Array, weight: float) -> Array:
        weight = float(np.clip(weight, 0, self.marks.mean()))
        shape = np.where(self.marks, shape.clip(min=_TINY), 0)
        return self.experiment.with_spectrum(
            weight * shape / shape.sum() + (1 - weight) * self._shown / self._shown.sum()
        )
