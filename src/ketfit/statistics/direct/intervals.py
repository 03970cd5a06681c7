"""The way in: each quantity by the best route that the settings allow, or else advice on what to measure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import ceil, exp, sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import for_user
from ketfit.measurement.sight import ALONG
from ketfit.quantum.conventions import projector
from ketfit.quantum.mps import MPS
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.stabilisers import StabiliserState
from ketfit.statistics.direct.calibration import Route, all_alike, calibration_error, one_by_one, with_calibration_error
from ketfit.statistics.direct.ghz import branches, ghz_fidelity
from ketfit.statistics.direct.groups import Jackknife, dealt, shared_numbers
from ketfit.statistics.direct.means import LEAST_SHOTS
from ketfit.statistics.direct.pairs import HOPELESS, paired_overlap, shadow_fidelity
from ketfit.statistics.direct.snapshots import Snapshots, has_unknown_errors
from ketfit.statistics.direct.stabilisers import bounded_fidelity, random_stabiliser_fidelity
from ketfit.statistics.direct.strings import pauli_sum, product_fidelity
from ketfit.statistics.direct.tables import MOST_QUBITS, Tables, has_pauli_settings, measured_tables, shadow_tables
from ketfit.statistics.interval import FAIR_SAMPLE, Interval, Spread, Z

_SHADOW_SQUARE = 7  # the mean square of the overlap of two unrelated shadows of a qubit
_LARGEST_KET = 20  # qubits
_MANY_SETTINGS = 200  # from here on the settings, and not the shots, are dealt into groups
_SPARE_QUBITS = 4  # beside a string, among Pauli bases, for that to lower it by only 1%
_FAR_NARROWER = 2  # the factor by which shadows must beat pairs, where the two are not blended
_SHORT_TAIL = 0.1  # a `_tail_error` below which the scatter between settings shows how to blend them,
_LONG_TAIL = 0.15  # and one from which it no longer shows the error
_LARGEST_LOG = 50  # keeps exp finite
_FEW_QUBITS = 4  # all of whose Pauli bases are soon measured
_ADVISED_SETTINGS = 500
_UNKNOWN_ERRORS = "at this size, intervals cannot allow for errors in the calibration"


def pauli_interval(snapshots: Snapshots, terms: Mapping[str, float]) -> Interval:
    """Σ c_P ⟨P⟩."""
    strings = {letters: weight for letters, weight in terms.items() if letters.strip("I") and weight}
    constant = sum(weight for letters, weight in terms.items() if not letters.strip("I"))
    if not strings:
        return Interval(constant, constant, constant)
    reach = sum(map(abs, strings.values()))
    qubits = sorted({q for letters in strings for q, letter in enumerate(letters) if letter != "I"})
    found = with_calibration_error(partial(pauli_sum, terms=strings), snapshots, qubits, one_by_one)
    if found is not None:
        found = found._replace(value=found.value + constant).extended(-constant, constant)

    def advice() -> str:
        letters = next((each for each in strings if pauli_sum(snapshots, {each: 1}) is None), next(iter(strings)))
        return f"measure at least {LEAST_SHOTS} shots in a basis such as {letters.replace('I', 'Z')}"

    return _interval(snapshots, found, constant - reach, constant + reach, advice)


def overlap_interval(first: Snapshots, second: Snapshots, qubits: Sequence[int]) -> Interval:
    """Tr ρσ on some `qubits`; the purity if `second` is `first`."""
    is_purity = first is second
    found = with_calibration_error(
        lambda mine: _overlap(mine, mine if is_purity else second, qubits), first, qubits, all_alike
    )
    if found is not None and not is_purity:
        half = calibration_error(lambda theirs: _overlap(first, theirs, qubits), second, qubits, all_alike, found.value)
        found = found.with_error(half)

    def advice() -> str:
        shots = ceil(sqrt(2.5 ** len(qubits))) + 50  # then shot noise is about that of the settings
        if len(qubits) > _LARGEST_KET:
            return f"no affordable number of shots gives it for {len(qubits)} qubits; ask for fewer"
        if len(qubits) <= _FEW_QUBITS:
            return "measure each Pauli basis of these qubits, with 100 shots or more"
        same = "" if is_purity else ", the same for both data sets"
        return f"measure {_ADVISED_SETTINGS} or more settings with random axes{same}, with {shots:,} shots in each"

    return _interval(first, found, 0.5 ** len(qubits) if is_purity else 0, 1, advice)


def fidelity_interval(snapshots: Snapshots, target: MPS, *, by_shadows: bool = True) -> Interval:
    """⟨ψ|ρ|ψ⟩. Shadows take seconds from 12 qubits on, so a caller that has something better can do without."""
    found = None
    for route in _routes(target, by_shadows):
        own = with_calibration_error(route, snapshots, list(range(len(target))), all_alike)
        if own is not None and (found is None or own.width < found.width):
            found = own
        if own is not None and not own.is_bound and own.width < 1:
            break
    return _interval(snapshots, found, 0, 1, partial(_fidelity_advice, target))


def _routes(target: MPS, by_shadows: bool) -> Iterator[Route]:
    """Those that assume least come first."""
    yield partial(product_fidelity, target=target)
    if len(target) <= MOST_QUBITS:
        yield partial(_table_fidelity, target=target, shadows=False)
    yield partial(ghz_fidelity, target=target)
    stabiliser = as_stabiliser(target)
    if stabiliser is not None:
        yield partial(random_stabiliser_fidelity, target=stabiliser)
    if by_shadows and len(target) <= _LARGEST_KET:
        yield partial(shadow_fidelity, target=target)
    if len(target) <= MOST_QUBITS:
        yield partial(_table_fidelity, target=target, shadows=True)
    if stabiliser is not None:
        yield partial(bounded_fidelity, target=stabiliser)


def as_stabiliser(target: MPS) -> StabiliserState | None:
    if isinstance(target, StabiliserState):
        return target
    return StabiliserState.matching(target.ket()) if len(target) <= _LARGEST_KET else None


def _table_fidelity(snapshots: Snapshots, target: MPS, shadows: bool) -> Spread | None:
    qubits = list(range(len(target)))
    coefficients = to_pauli(projector(target.ket())) / 2 ** len(target)
    (groups,) = dealt([np.arange(len(snapshots.shots))], snapshots.seed)
    if shadows:
        tables = shadow_tables(snapshots, qubits, groups)
        found = tables and tables.mean_of(coefficients)
        return _spread(found, snapshots).leaning_on(FAIR_SAMPLE) if found else None
    found = next(
        filter(None, (each.mean_of(coefficients) for (each,) in _measured([snapshots], qubits, [groups]))), None
    )
    return found and _spread(found, snapshots)


def _overlap(first: Snapshots, second: Snapshots, qubits: Sequence[int]) -> Spread | None:
    sets = [first] if first is second else [first, second]
    groups = dealt(shared_numbers(sets, range(len(first.sights))), first.seed)
    is_small = len(qubits) <= MOST_QUBITS
    for tables in _measured(sets, qubits, groups) if is_small else ():
        exact = tables[0].overlap(tables[-1])
        if exact is not None:
            return _spread(exact, *sets)
    across = None
    pairs = first.shots.sum() * second.shots.sum()
    # A setting that is drawn twice counts as one, so no two different ones share a string on nearly all qubits.
    are_distinct = first.data.has_many_axes or len(first.sights) - len(qubits) >= _SPARE_QUBITS
    if is_small and are_distinct and sqrt(_SHADOW_SQUARE ** len(qubits) / pairs) < HOPELESS:
        shadows = list(filter(None, map(shadow_tables, sets, [qubits] * len(sets), groups, strict=True)))
        across = shadows[0].overlap(shadows[-1]) if len(shadows) == len(sets) else None
    within = paired_overlap(first, second, qubits, groups[0])
    found = within or across
    if found is None:
        return None
    tail = _tail_error(first, qubits)
    if within and across and tail < _SHORT_TAIL and len(first.shots) >= _MANY_SETTINGS:
        found = within.blended(across)
    elif within and across and _FAR_NARROWER * across.spread().width < within.spread().width:
        found = across
    spread = _spread(found, *sets).leaning_on(FAIR_SAMPLE)
    if tail < _LONG_TAIL:
        return spread
    reach = max(spread.value, spread.width / 2) * exp(min(Z * tail, _LARGEST_LOG))
    return spread._replace(top=max(spread.top, reach))


def _tail_error(snapshots: Snapshots, qubits: Sequence[int]) -> float:
    """The relative error for a product state along X, Y or Z.

    Most of its purity shows in the few settings that lie along it, and a small sample may have none of those.
    """
    squares = 1.0
    for q in qubits:
        along = snapshots.sights[q].projectors[snapshots.setting_columns[q]].diagonal(axis1=1, axis2=2)
        squares *= (((1 + along / along.mean(axis=0)) / 2) ** 2).mean(axis=0).max()
    return sqrt(max(0.0, squares - 1) / len(snapshots.shots))


def _measured(sets: Sequence[Snapshots], qubits: Sequence[int], groups: Sequence[Array]) -> Iterator[list[Tables]]:
    """With the settings as the sample if there are many, and then with the shots."""
    if not all(has_pauli_settings(each, qubits) for each in sets):
        return
    if min(len(each.shots) for each in sets) >= _MANY_SETTINGS:
        yield [measured_tables(each, qubits, own) for each, own in zip(sets, groups, strict=True)]
    yield [measured_tables(each, qubits, None) for each in sets]


def _spread(found: Jackknife, *sets: Snapshots) -> Spread:
    """With room for outcomes that are too rare to have come up."""
    return found.spread().with_error(2 * Z**2 / min(each.shots.sum() for each in sets))


def _fidelity_advice(target: MPS) -> str:
    if target.bond == 1:
        return "measure each qubit along its own state"
    amplitudes = branches(target)
    if amplitudes is not None:
        shift = np.angle(amplitudes[1] / amplitudes[0]) / len(target)
        phases = f"jπ/{len(target)}" + f" {shift:+.5f}" * bool(abs(shift) > ALONG)
        return f"measure all qubits in Z, and in the XY plane at the phases {phases} for j = 1 to {len(target)}"
    if as_stabiliser(target) is not None:
        call = "the target's random_bases(300) lists" if isinstance(target, StabiliserState) else "GraphState lists"
        return f"measure a few hundred of its stabilisers, drawn at random, as {call} them"
    fit = for_user("`ketfit state`", "ketfit.fit_state")
    if len(target) > _LARGEST_KET:
        return f"at this size random bases give it only through a model, as in {fit}"
    return f"measure along random axes, in {10 * 2 ** len(target):,} settings or more; or use a model, as in {fit}"


def _interval(
    snapshots: Snapshots, found: Spread | None, low: float, high: float, advice: Callable[[], str]
) -> Interval:
    """There is no value where the interval spans the whole range, or where it is only a bound."""
    if has_unknown_errors(snapshots.data):
        return Interval(reason=_UNKNOWN_ERRORS)
    if found is None or not np.isfinite(found.width):
        return Interval(None, low, high, advice())
    held = found.within(low, high)
    ends = (float(max(held.bottom, low)), float(min(held.top, high)))
    if not found.is_bound and ends != (low, high):
        return Interval(float(held.value), *ends, leans_on=found.leans_on)
    return Interval(None, *ends, advice(), leans_on=found.leans_on)
