"""Where a gate's error comes from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from math import isqrt
from statistics import NormalDist
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, listed
from ketfit.quantum.channels import unitary_of_ket
from ketfit.quantum.conventions import projector
from ketfit.quantum.diamond import diamond_distance
from ketfit.quantum.error_generator import ErrorGenerator, Term
from ketfit.quantum.metrics import expectation
from ketfit.quantum.states import density_matrix
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.results.fit import Fit
from ketfit.statistics.coherence import Coherence
from ketfit.statistics.goodness import FLAG_BELOW
from ketfit.statistics.interval import Interval, Quantity, Z

QUANTITIES = ("infidelity", "coherent", "incoherent", "leakage", "seepage", "diamond_distance")
_MOST_TERMS = 6
_LARGEST_DIAMOND = 81  # rows of a Choi matrix, or two qutrits. Beyond, its interval would take minutes
_ROUGH_DIAMOND = 3e-3  # the slope at which a refit's distance is far more exact than its noise
_LARGEST_RATE = 10.0  # leaves nothing of a state
_RATE_MARGIN = 1.5
"""On the upper half of a rate's interval. Positivity shares one error's rate among others, more than refits show."""


@dataclass(frozen=True, eq=False, repr=False)
class ErrorBudget(Displayed):
    """The result of `error_budget`. Each quantity is an `Estimate`, worked out when first asked for.

    The process `infidelity` is the sum of `coherent`, `incoherent` and `leakage`. Multiply by d / (d + 1) for the
    share of the first two in the average gate infidelity.

    >>> import ketfit as kf
    >>> budget = kf.fit_process(kf.simulate_process("rx(0.2)", shots=10**5)).error_budget("i")
    >>> round(budget.coherent.value, 2), list(budget.terms)
    (0.01, ['rotation about X'])
    """

    fit: Fit
    target: Array
    """The gate's Choi matrix over its trace, or the unit ket of that, on the qubits' own levels."""
    survival: Estimate | None = None
    """For a fit of the shots that did not leak, their share."""

    @cached_property
    def infidelity(self) -> Estimate:
        if self.target.ndim == 2:
            return _absent("it needs a unitary target")
        return self._surviving(self._of_block(projector(self.target), 0, 1)).mapped(_complement)

    def average_fidelity(self) -> Estimate:
        """(d F + 1 - leakage) / (d + 1), over the states of the qubits' own levels."""
        observable = self._size * density_matrix(self.target) + np.eye(len(self.target))
        return self._surviving(self._of_block(observable / (self._size + 1), 0, 1))

    @cached_property
    def coherent(self) -> Estimate:
        """What the best unitary correction would remove. It is 0 unless it stands out from the noise."""
        if self.target.ndim == 2:
            return self.infidelity

        def interval() -> Interval:
            along = self._of_block(self._coherence.observable, -1, 1).interval
            return along if along.value is None else self._coherence.interval(along)

        fitted = Coherence(self._block(self._state), self.target, np.zeros(0))
        return self._surviving(self._whole(float(expectation(fitted.state, fitted.observable)), interval))

    @cached_property
    def incoherent(self) -> Estimate:
        """What no unitary correction would remove, apart from leakage."""
        if self.target.ndim == 2:
            return self.infidelity
        identity = np.eye(len(self.target))

        def interval() -> Interval:
            own = self._of_block(identity - self._coherence.best, 0, 1).interval
            if own.value is None or own.high is None:
                return own
            return own._replace(value=own.value + self._coherence.bias, high=own.high + self._coherence.bias)

        fitted = Coherence(self._block(self._state), self.target, np.zeros(0))
        return self._surviving(self._whole(float(expectation(fitted.state, identity - fitted.best)), interval))

    @cached_property
    def leakage(self) -> Estimate:
        """The chance to leave the qubits' levels, averaged over their states."""
        if self._is_own[1].all():
            return (
                _absent("no leaked shots were counted") if self.survival is None else self.survival.mapped(_complement)
            )
        return self._crossing(self._is_own[0], ~self._is_own[1])

    @cached_property
    def seepage(self) -> Estimate:
        """The chance to come back, averaged over the other levels."""
        if self._is_own[0].all():
            return _absent("no input lay outside the qubits' levels")
        return self._crossing(~self._is_own[0], self._is_own[1])

    @cached_property
    def diamond_distance(self) -> Estimate:
        """Half the diamond norm of the difference: the most by which one use can change any outcome's chance."""
        sent = np.flatnonzero(np.repeat(self._is_own[0], len(self._is_own[1])))
        if len(sent) > _LARGEST_DIAMOND:
            return _absent("it is worked out for up to three qubits")
        ideal = self._embedded(density_matrix(self.target))[np.ix_(sent, sent)] / self._scale
        kept = 1 if self.survival is None else self.survival.fitted

        def of(states: Array, **precision: float) -> Array:
            actual = kept * self._scale * states[..., sent[:, None], sent]
            return diamond_distance(self._size * (ideal - actual), self._size, **precision)

        quantity = Quantity(lambda states: of(states, settled=_ROUGH_DIAMOND), 0, 1, kinks=(1,))
        found = self.fit._estimate(of(self._state), (0, 1), lambda intervals: intervals.nonlinear(quantity))
        if self.survival is not None:
            found = found.combined(self.leakage, lambda distance, lost: min(1, max(0, distance + lost - (1 - kept))))
        return (
            found
            if self.target.ndim == 2
            else Estimate(found.fitted, (0, 1), lambda: self._floored(found), lambda: found.determined)
        )

    @cached_property
    def terms(self) -> dict[str, Estimate]:
        """The largest terms of the error generator that stand out from the noise, largest first. See `term`."""
        generator = self._generator
        if generator is None or not self.fit.is_determined:
            return {}
        clear = NormalDist().inv_cdf(1 - FLAG_BELOW / (2 * len(generator.terms))) / Z  # half-widths, for all terms
        ranked = sorted(generator.terms, key=generator.infidelity, reverse=True)
        # A rotation costs little, and would be crowded out by rates that are only noise.
        rotations = [term for term in ranked if term.is_rotation][:_MOST_TERMS]
        rates = [term for term in ranked if not term.is_rotation][:_MOST_TERMS]
        found = ((term.name, self._term(generator, term)) for term in ranked if term in rotations or term in rates)
        return dict(islice(((name, each) for name, each in found if _stands_out(each, clear)), _MOST_TERMS))

    def term(self, name: str) -> Estimate:
        """Any term of the generator L of the error after the gate, E = exp(L) ∘ U.

        "rotation about ZX" is the angle θ of exp(-iθ ZX / 2). "damping of qubit 0" and "dephasing of qubit 0" are
        strengths, as `simulate` has them. "X errors of qubit 0" and "ZZ errors" are rates for each gate.
        """
        generator = self._generator
        if generator is None:
            raise DataError("the error generator needs data that determine a channel on qubits, near a unitary target")
        terms = {term.name.lower(): term for term in generator.terms}
        if name.lower() not in terms:
            raise DataError(f"expected a term among {listed([term.name for term in generator.terms])}, got {name!r}")
        return self._term(generator, terms[name.lower()])

    def as_dict(self) -> dict[str, Any]:
        terms = {name: estimate.as_dict() for name, estimate in self.terms.items()}
        quantities = {name: getattr(self, name) for name in QUANTITIES}
        return {name: None if is_absent(each) else each.as_dict() for name, each in quantities.items()} | {
            "terms": terms
        }

    def __repr__(self) -> str:
        return str(self)

    # The qubits' own levels, within the fitted space.

    @property
    def _state(self) -> Array:
        return self.fit.solution.state.matrix

    @property
    def _size(self) -> int:
        return isqrt(len(self.target))

    @cached_property
    def _is_own(self) -> tuple[Array, Array]:
        """For each level of the input, and of the output, whether the target has it."""
        space = self.fit.data.space
        sides = (space.factors[: space.inputs], space.outputs)
        inputs, outputs = (own_levels(dims, self._size) for dims in sides)
        return inputs, outputs

    @cached_property
    def _rows(self) -> Array:
        return np.flatnonzero(np.outer(*self._is_own))

    @property
    def _scale(self) -> float:
        return len(self._is_own[0]) / self._size

    def _block(self, states: Array) -> Array:
        return self._scale * states[..., self._rows[:, None], self._rows]

    def _embedded(self, observable: Array) -> Array:
        """The adjoint of `_block`."""
        whole = np.zeros_like(self._state, complex)
        whole[np.ix_(self._rows, self._rows)] = self._scale * observable
        return whole

    def _of_block(self, observable: Array, low: float, high: float) -> Estimate:
        whole = self._embedded(observable)
        return self.fit._linear(expectation(self._state, whole), low, high, lambda: whole)

    def _crossing(self, inputs: Array, outputs: Array) -> Estimate:
        observable = np.diag(np.kron(inputs / inputs.mean(), outputs))
        return self.fit._linear(expectation(self._state, observable), 0, 1, lambda: observable)

    def _whole(self, fitted: float, interval: Callable[[], Interval]) -> Estimate:
        """For a quantity that needs the whole channel."""
        found = self.fit._estimate(fitted, (0, 1), lambda _: interval())
        return found if self.fit.is_determined else found.withheld()

    def _floored(self, diamond: Estimate) -> Interval:
        """The distance is at least the infidelity, and with a rotation about √(infidelity² + coherent) or more."""
        own = diamond.interval
        infidelity = self.infidelity
        if own.value is None or own.low is None or own.high is None or infidelity.low is None:
            return own
        value = max(own.value, min(diamond.fitted, (float(infidelity) ** 2 + float(self.coherent)) ** 0.5))
        return own._replace(value=value, low=min(value, max(own.low, infidelity.low)), high=max(value, own.high))

    def _surviving(self, share: Estimate) -> Estimate:
        return share if self.survival is None else share.combined(self.survival, lambda own, kept: own * kept)

    @cached_property
    def _coherence(self) -> Coherence:
        intervals = self.fit._intervals
        assert intervals is not None
        centre, errors = intervals.error_draws()
        return Coherence(self._block(centre), self.target, self._block(errors))

    @cached_property
    def _generator(self) -> ErrorGenerator | None:
        if self.target.ndim == 2 or self._size.bit_count() != 1:
            return None
        generator = ErrorGenerator(self._block(self._state), unitary_of_ket(self.target))
        return generator if generator.exists else None

    def _term(self, generator: ErrorGenerator, term: Term) -> Estimate:
        value = generator.value(term)
        whole = self._embedded(generator.slope(term))
        whole += (value - expectation(self._state, whole)) * np.eye(len(whole))
        if term.is_rotation:
            return self.fit._linear(value, -np.pi, np.pi, lambda: whole)
        rate = self.fit._linear(value, 0, _LARGEST_RATE, lambda: whole)

        def widened() -> Interval:
            own = rate.interval
            if own.value is None or own.high is None:
                return own
            return own._replace(high=own.value + _RATE_MARGIN * (own.high - own.value))

        return Estimate(value, (0, _LARGEST_RATE), widened, lambda: rate.determined).mapped(term.shown)


def own_levels(dims: tuple[int, ...], size: int) -> Array:
    """Which levels of subsystems `dims` a gate of dimension `size` acts on: all, or the lowest two of each."""
    if size == np.prod(dims):
        return np.ones(size, bool)
    return reduce(np.kron, [np.arange(each) < 2 for each in dims])


def is_absent(estimate: Estimate) -> bool:
    """Whether these data, or this target, do not have the quantity at all."""
    return bool(np.isnan(estimate.fitted))


def _absent(reason: str) -> Estimate:
    return Estimate.of(np.nan, (0, 1), Interval(reason=reason), determined=False)


def _complement(share: float) -> float:
    return 1 - share


def _stands_out(estimate: Estimate, half_widths: float) -> bool:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return False
    nearer = estimate.low if estimate.value > 0 else estimate.high
    return abs(estimate.value) > half_widths * abs(estimate.value - nearer)
