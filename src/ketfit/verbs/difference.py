"""`difference`."""

from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, verb, whole_number
from ketfit.limits import DENSE_QUBITS
from ketfit.quantum.metrics import trace_distance
from ketfit.results.difference import Difference
from ketfit.results.fit import Fit
from ketfit.statistics.cut_off import with_chosen_levels
from ketfit.statistics.goodness import FLAG_BELOW
from ketfit.statistics.intervals import Intervals
from ketfit.statistics.sameness import leakage_p_value, likelihood_ratio
from ketfit.verbs.fitting import fit_state
from ketfit.verbs.gates import fit_process


def difference(first: Counts | Fit, second: Counts | Fit, *, seed: int = 0) -> Difference:
    """Test whether two data sets come from the same state, or the same channel.

    Their settings, shots and apparatus may differ. Each one's misfit and calibration errors are allowed for.

    Args:
        first, second: Counts, or fits of them. For channels that lose particles, give lossy fits.
        seed: Of the repeats that the test is set against.

    Returns:
        A `Difference`. A large p-value says that no difference was seen, and not that there is none.

    >>> import ketfit as kf
    >>> kf.difference(kf.simulate("bell", noise=0.1), kf.simulate("bell", noise=0.1, povm="tetrahedral")).differs
    False
    """
    seed = whole_number("seed", seed)
    if _data_of(first).space.modes and _data_of(second).space.modes:
        first, second = _with_like_levels(_data_of(first), _data_of(second))
    spaces = [_data_of(each).space for each in (first, second)]
    if len({(space.factors, space.inputs, space.modes) for space in spaces}) > 1:
        raise DataError(f"expected two data sets of one kind of system, got {spaces[0]} and {spaces[1]}")
    fits = [_fitted(each, seed) for each in (first, second)]
    both = [_intervals(fit) for fit in fits]
    if both[0].experiment.data.space.lossy != both[1].experiment.data.space.lossy:
        raise DataError("expected both fits to be lossy, or neither")
    ratio = likelihood_ratio(both, seed)
    are_complete = all(each.experiment.data.frame.is_complete for each in both)
    warnings = [
        f"The {place} data set is flagged by its own goodness of fit. The test allows for any excess scatter."
        for place, fit in zip(("first", "second"), fits, strict=True)
        if fit.goodness_of_fit().flagged
    ]
    if not are_complete:
        warnings.append("Some settings are missing, so the two may differ in what was not measured for both.")
    p_value = ratio.p_value
    of_leakage = leakage_p_value(fits[0].data, fits[1].data)
    if of_leakage is not None:
        p_value = min(1.0, 2 * min(p_value, of_leakage))  # two looks at the data
        warnings += ["The shares of shots that leaked differ."] * (2 * of_leakage < FLAG_BELOW)
    distance = float(trace_distance(*(each.measured.weighted.rho for each in both))) if are_complete else None
    usual = ratio.usual_distance if are_complete else None
    return Difference(fits[0].kind, p_value, ratio.deviance, ratio.expected, distance, usual, tuple(warnings))


def _data_of(given: object) -> Counts:
    data = given.data if isinstance(given, Fit) else given
    if not isinstance(data, Counts):
        raise expected("Counts, or a fit of a state or process", type(given).__name__)
    if not data.shot_noise:
        raise DataError("the test needs counts of events, since the noise of other values is not known")
    if data.measurement.dimension > 2**DENSE_QUBITS or not data.suits_dense_intervals:
        raise DataError(
            f"the test needs a dense fit, so at most {DENSE_QUBITS} qubits, and fewer along many axes. Reduce both "
            f"sets, or take their overlap with {verb('estimate')}"
        )
    return data


def _with_like_levels(first: Counts, second: Counts) -> tuple[Counts, Counts]:
    levels = max(with_chosen_levels(each).factors[0] for each in (first, second))
    return first.with_levels(levels), second.with_levels(levels)


def _fitted(given: Counts | Fit, seed: int) -> Fit:
    if isinstance(given, Fit):
        return given
    return fit_process(given, seed=seed) if given.inputs else fit_state(given, seed=seed)


def _intervals(fit: Fit) -> Intervals:
    if fit.inference.intervals is None:
        raise DataError(f"the test is not available: {fit.inference.reason}")
    return fit.inference.intervals
