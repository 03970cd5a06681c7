"""From a fit to the state that repeats of the experiment are drawn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, from_spectrum, gram
from ketfit.data.counts import Counts
from ketfit.data.pieces import pieces
from ketfit.quantum.metrics import depolarised, expectation
from ketfit.quantum.states import add_noise

PSEUDO_EVENTS = 4  # an outcome that was never seen may have a mean of up to 3.7, at 97.5% confidence
_MOST_NOISE = 0.5  # of a state that a handful of counts gave
_ZERO_EIGENVALUE = 1e-5  # of the mean eigenvalue: what the solver leaves of one that is zero
_NOISE_EXPONENT = 1.3
"""Linear inversion of N Pauli shots errs by 5ⁿ/N in its squared norm. That is 2.5ⁿ = d^1.3 for each eigenvalue."""
_SHARE_STEPS = 3  # that find the local noise which has a given weight. Each gains a digit or so
_LEAST_MEAN = 0.01  # of a row, so that one stray count does not decide the kind of noise
_LEAST_STRENGTH = 0.25  # of the noise, relative to the fitted one
_LEAST_WEIGHT = 1e-100  # keeps 0/0 at 0


@dataclass(frozen=True, eq=False)
class Fitted:
    """`data` are tabulated. `rho` is their maximum-likelihood state, or Choi matrix over its trace."""

    data: Counts
    rho: Array

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues, in rising order, and the eigenvectors."""
        return np.linalg.eigh(self.rho)

    @cached_property
    def rank(self) -> int:
        return int((self.spectrum[0] > _ZERO_EIGENVALUE / len(self.rho)).sum())

    @cached_property
    def faint(self) -> Array:
        """Which eigenvalues lie within the spectrum of the noise: a semicircle, of radius twice their deviation."""
        values = self.spectrum[0]
        radius = 2 * np.sqrt(len(values) ** _NOISE_EXPONENT / self.data.total)
        return values < min(values[-1], radius)

    def with_spectrum(self, values: Array) -> Array:
        """The state, or channel, that has the fit's eigenvectors and about these eigenvalues."""
        matrix = from_spectrum(values, self.spectrum[1])
        return self.data.likelihood.state(matrix[None])[0] if self.data.space.preserves_trace else matrix

    def noisier(self, rho: Array, events: float) -> Array:
        """`rho` with white noise worth so many events, since what was never seen is not impossible."""
        return add_noise(rho, "white", min(_MOST_NOISE, events / self.data.total))

    def with_local_noise(self, values: Array, weight: float) -> Array:
        """The state with these eigenvalues, after noise on each subsystem that gives its zero ones so much `weight`."""
        space = self.data.space
        bare = self.with_spectrum(values)
        empty = gram(self.spectrum[1][:, values == 0])
        share = min(1, weight / len(space.outputs))
        for _ in range(_SHARE_STEPS):
            noisy = depolarised(bare, space.factors, [0] * space.inputs + [share] * len(space.outputs))
            share = min(1, share * weight / max(_LEAST_WEIGHT, float(expectation(noisy, empty))))
        return noisy

    @cached_property
    def source(self) -> Array:
        """The fitted state, with plain noise in place of the eigenvalues that shot noise alone could have made.

        Left as they are, they would pass for signal, and refits would have more freedom than the real fit had. The
        noise is white, or on each subsystem as far as the counts favour that. The two give very different biases.
        """
        white, *others = self._plain_noises
        return self.noisier(white + self.local_share * (others[0] - white) if others else white, PSEUDO_EVENTS)

    @cached_property
    def local_share(self) -> float:
        """How far the counts lie from white towards local noise, less chance. The noise's strength is free too."""
        if len(self._plain_noises) == 1:
            return 0.0
        white, local, bare = self._plain_noises
        information = np.zeros((2, 2))
        score = np.zeros(2)
        for piece in pieces(self.data):
            means = piece.means(white)
            changes = np.array([means - piece.means(bare), piece.means(local) - means])
            weighted = changes / np.maximum(means, _LEAST_MEAN)
            information += weighted @ changes.T
            score += weighted @ (piece.counts - means)
        covariance = np.linalg.pinv(information)
        stronger, towards = covariance @ score
        chance = np.sqrt(covariance[1, 1].clip(min=0))
        return float(np.clip((towards - chance) / max(1 + stronger, _LEAST_STRENGTH), 0, 1))

    @cached_property
    def _plain_noises(self) -> list[Array]:
        """The fit with white noise in place of its faint eigenvalues; then any with local noise, and with none."""
        values = self.spectrum[0]
        weight = values[self.faint].sum().clip(min=0)
        white = self.with_spectrum(np.where(self.faint, weight / max(1, self.faint.sum()), values))
        if weight < _ZERO_EIGENVALUE or len(self.data.space.outputs) == 1:
            return [white]
        bare = np.where(self.faint, 0, values / (1 - weight))
        return [white, self.with_local_noise(bare, weight), self.with_spectrum(bare)]
