"""The fitted state of one or two modes."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from math import log10

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array, numeric
from ketfit.data.modes import MOST_CHOSEN
from ketfit.errors import DataError, expected, option, whole_number
from ketfit.measurement.wigner import clear_negative_part, negative_volume, wigner
from ketfit.models.state import Reading
from ketfit.quantum import metrics
from ketfit.quantum.fock import lowering, narrowest_square, squeezing_decibels
from ketfit.quantum.states import density_matrix
from ketfit.results.estimate import Estimate
from ketfit.results.state_fit import StateFit
from ketfit.statistics.beyond_grid import share_beyond_grid
from ketfit.statistics.interval import UNDETERMINED, Interval, IntervalSource, Quantity
from ketfit.targets.states import Target, mode_target


class ModeFit(StateFit):
    """What `fit_state` gives for modes. `rho` is in the Fock basis, and each `mode` below is 0 or 1.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate_mode("fock(1)", "parity"))
    >>> round(fit.mean_photons().value, 1), round(fit.parity().value)
    (1.0, -1)
    """

    @property
    def levels(self) -> int:
        """How many Fock states each mode has in `rho`."""
        return self.data.factors[0]

    @cached_property
    def is_determined(self) -> bool:
        return not self._beyond_grid and super().is_determined

    def fidelity(self, target: Target, *, up_to_z: bool = False) -> Estimate:
        """As for any state. The target is whole, and not cut off. Any part beyond a grid widens the interval."""
        own = super().fidelity(target, up_to_z=up_to_z)
        if not self._beyond_grid:
            return own
        inside = StateFit(self.data, self.method, self.seed, self.solution, self.refit, self.statistics).fidelity(
            target
        )
        # Amplitudes add, so a share w can move the root of a fidelity by √w.
        low, high = np.sqrt([inside.low or 0, 1 if inside.high is None else inside.high])
        reach = self._beyond_grid**0.5
        interval = Interval(None, max(0.0, low - reach) ** 2, min(1.0, high + reach) ** 2, UNDETERMINED)
        return Estimate.of(own.fitted, (0, 1), interval, determined=False)

    def trace_distance(self, target: Target) -> Estimate:
        """½ Tr|ρ - σ|, with the part of the target that lies beyond the cut-off."""
        modes = self.data.space.modes
        roomy = (max(self.levels, MOST_CHOSEN[modes]),) * modes
        whole = density_matrix(mode_target(target, roomy))
        beyond = 1 - whole.trace().real
        embedding = reduce(np.kron, [np.eye(levels, self.levels) for levels in roomy])

        def distance(rho: Array) -> Array:
            return metrics.trace_distance(embedding @ rho @ embedding.T, whole) + beyond / 2

        return self._nonlinear(Quantity(distance, 0, 1, kinks=(1,), target=embedding.T @ whole @ embedding))

    def mean_photons(self, mode: int = 0) -> Estimate:
        """⟨a†a⟩."""
        return self.expect(self._on(mode, np.diag(np.arange(self.levels))))

    def photon_probability(self, photons: int, mode: int = 0) -> Estimate:
        """The chance of so many photons."""
        if whole_number("photons", photons) >= self.levels:
            raise expected(f"fewer photons than the fit's {self.levels} levels", photons)
        return self.expect(self._on(mode, np.diag(np.arange(self.levels) == photons)))

    def photon_distribution(self, mode: int = 0) -> Array:
        """Those chances as fitted, shape (levels,)."""
        return self.reduced(mode).diagonal().real

    def parity(self, mode: int = 0) -> Estimate:
        """⟨(-1)^n⟩."""
        return self.expect(self._on(mode, np.diag((-1.0) ** np.arange(self.levels))))

    def amplitude(self, mode: int = 0) -> tuple[Estimate, Estimate]:
        """The real and imaginary parts of ⟨a⟩."""
        reach = self.levels**0.5
        return self._parts(self._on(mode, lowering(self.levels)), (-reach, reach))

    def squeezing(self, mode: int = 0) -> Estimate:
        """By how many dB the narrowest quadrature's variance is below the vacuum's; negative if it is above."""
        reach = 10 * log10(2 * self.levels)
        own = self._of_mode(squeezing_decibels, mode, -reach, reach)
        variance = self.expect(self._on(mode, narrowest_square(self.reduced(mode))))
        along = variance.mapped(lambda value: min(reach, -10 * log10(max(2 * value, 1 / self.levels**2))))

        def both() -> Interval | None:
            """Noise in the high levels biases the first. The variance at one angle is linear, and has no such bias."""
            if own.low is None or own.high is None or along.low is None or along.high is None or own.value is None:
                return None
            value = own.value if along.low <= own.value <= along.high else along.value
            return own.interval._replace(value=value, low=min(own.low, along.low), high=max(own.high, along.high))

        return own.preferring(both)

    def wigner_negativity(self, mode: int = 0) -> Estimate:
        """The volume of the Wigner function's negative part, (∫|W| - 1)/2. It is 0.213 for one photon."""
        own = self._of_mode(negative_volume, mode, 0, self.levels**0.5 / 2)

        def down_to_the_clear_part() -> Interval | None:
            """Faint ripples may be noise, of which refits show only a part."""
            operator = clear_negative_part(self.reduced(mode))
            least = None if operator is None else self.expect(self._on(mode, operator)).low
            if least is None or own.low is None or own.value is None:
                return None
            return own.interval._replace(value=own.value, low=min(own.low, least))

        return own.preferring(down_to_the_clear_part)

    def wigner(self, points: ArrayLike, mode: int = 0) -> Array:
        """The fitted W(α) at complex `points`. It is 2/π at the vacuum's centre, and its integral is 1."""
        return wigner(self.reduced(mode), numeric("points", points).astype(complex))

    @cached_property
    def _beyond_grid(self) -> float:
        return share_beyond_grid(self.data, self.rho)

    def _estimate(
        self,
        found: Array | float | Reading,
        limits: tuple[float, float],
        work: Callable[[IntervalSource], Interval],
        is_measured: Callable[[], bool] = lambda: False,
    ) -> Estimate:
        own = super()._estimate(found, limits, work, is_measured)
        return own.preferring(lambda: Interval(reason=UNDETERMINED) if self._beyond_grid else None)

    def _own_caution(self) -> str | None:
        if not self._beyond_grid:
            return super()._own_caution()
        return (
            f"Up to {self._beyond_grid:.0%} of the state may lie anywhere outside the grid, so nothing has a value. "
            f"Measure a wider grid; or if the vacuum gives a parity below 1, state that with {option('contrast', ...)}."
        )

    def _subsystems(self, qubits: Sequence[int] | int | None) -> list[int]:
        try:
            return super()._subsystems(qubits)
        except DataError as error:
            raise DataError(error.reason.replace("qubit", "mode")) from None

    def _on(self, mode: int, operator: Array) -> Array:
        return metrics.embedded(operator.astype(complex), self.data.factors, self._subsystems(mode))

    def _of_mode(self, function: Callable[[Array], Array], mode: int, low: float, high: float) -> Estimate:
        """Noise can only raise either quantity from a state that has none of it."""
        chosen = self._subsystems(mode)
        dims = self.data.factors
        return self._nonlinear(
            Quantity(lambda rho: function(metrics.reduced(rho, dims, chosen)), low, high, kinks=(1,))
        )
