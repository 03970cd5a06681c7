"""The way in: each quantity by the best route that the settings allow, or else advice on what to measure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import ceil, sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import for_user
from ketfit.quantum.conventions import projector
from ketfit.quantum.mps import MPS
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.stabilisers import StabiliserState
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
_ADVISED_SETTINGS = 500
_UNKNOWN_ERRORS = "at this size, intervals cannot allow for errors in the calibration"

type Route = Callable[[Snapshots], Spread | None]


def pauli_interval(snapshots: Snapshots, terms: Mapping[str, float]) -> Interval:
    """Σ c_P ⟨P⟩."""
    strings = {letters: weight for letters, weight in terms.items() if letters.strip("I") and weight}
    constant = sum(weight for letters, weight in terms.items() if not letters.strip("I"))
    if not strings:
        return Interval(constant, constant, constant)
    reach = sum(map(abs, strings.values()))
    qubits = sorted({q for letters in strings for q, letter in enumerate(letters) if letter != "I"})
    found = snapshots.with_calibration_error(partial(pauli_sum, terms=strings), qubits)
    if found is not None:
        found = found._replace(value=found.value + constant).extended(-constant, constant)

    def advice() -> str:
        letters = next((each for each in strings if pauli_sum(snapshots, {each: 1}) is None), next(iter(strings)))
        return f"measure at least {LEAST_SHOTS} shots in a basis such as {letters.replace('I', 'Z')}"

    return _interval(snapshots, found, constant - reach, constant + reach, advice)


def overlap_interval(first: Snapshots, second: Snapshots, qubits: Sequence[int]) -> Interval:
    """Tr ρσ on some `qubits`; the purity if `second` is `first`."""
    is_purity = first is second
    found = first.with_calibration_error(lambda mine: _overlap(mine, mine if is_purity else second, qubits), qubits)
    if found is not None and not is_purity and second.data.setup.detection.is_calibrated:
        found = found.with_error(
            second.calibration_error(lambda theirs: _overlap(first, theirs, qubits), qubits, found)
        )

    def advice() -> str:
        shots = ceil(sqrt(2.5 ** len(qubits))) + 50  # then shot noise is about that of the settings
        if len(qubits) > _LARGEST_KET:
            return f"no affordable number of shots gives it for {len(qubits)} qubits; ask for fewer"
        same = "" if is_purity else ", the same for both data sets"
        return f"measure {_ADVISED_SETTINGS} or more settings with random axes{same}, with {shots:,} shots in each"

    return _interval(first, found, 0.5 ** len(qubits) if is_purity else 0, 1, advice)


def fidelity_interval(snapshots: Snapshots, target: MPS, *, by_shadows: bool = True) -> Interval:
    """⟨ψ|ρ|ψ⟩. Shadows take seconds from 12 qubits on, so a caller that has something better can do without."""
    found = None
    for route in _routes(target, by_shadows):
        own = snapshots.with_calibration_error(route, list(range(len(target))))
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
    if is_small and sqrt(_SHADOW_SQUARE ** len(qubits) / pairs) < HOPELESS:
        shadows = list(filter(None, map(shadow_tables, sets, [qubits] * len(sets), groups, strict=True)))
        across = shadows[0].overlap(shadows[-1]) if len(shadows) == len(sets) else None
    within = paired_overlap(first, second, qubits, groups[0])
    found = within.blended(across) if within and across else within or across
    return found and _spread(found, *sets).leaning_on(FAIR_SAMPLE)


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
    if branches(target) is not None:
        return f"measure all qubits in Z, and in the XY plane at the phases jπ/{len(target)} for j = 1 to {len(target)}"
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
