"""`calibrate`: the parameters of an apparatus, fitted together with the states that it measured."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ketfit.apparatus.adjustable import Parameter
from ketfit.apparatus.calibrated import ADJUSTABLE, nominal_values, parameters_named, parameters_of, stated_values
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import ConvergenceWarning, DataError, expected, option
from ketfit.estimators.calibration.batches import LARGEST_DIMENSION, batched
from ketfit.estimators.calibration.gauge import Settled, settled
from ketfit.estimators.calibration.joint import Joint, Point
from ketfit.quantum.states import density_matrix
from ketfit.results.calibration import HELD_SPREAD, Calibration, Role, Runs
from ketfit.statistics.calibration import assessed
from ketfit.targets.gates import resolve_gate
from ketfit.targets.states import resolve_state
from ketfit.verbs.gathering import DataSet, gathered
from ketfit.verbs.reading import read_all

UNKNOWN = "unknown"
BY_KEY = "keys"


def calibrate(
    datasets: Any,
    parameters: str | Sequence[str],
    *,
    probes: Any = None,
    pure: bool = False,
    known: Mapping[str, float] | None = None,
) -> Calibration:
    """Fit parameters of the apparatus, together with whatever is not known of the states that it measured.

    Args:
        datasets: Counts or paths, in a list or by key, as for `fit_many`. All come from one apparatus.
        parameters: One or more of "retardance", "zero", "efficiency", "readout", "axes", "input-axes" and
            "preparation"; or single ones, as "qwp" or "q1 X phase".
        probes: The state or gate behind each data set, in a list or by key, with "unknown" where it is not known.
            "keys" takes each key as its name. By default a state is unknown, and a process does nothing.
        pure: The unknown states are known to be pure, and unknown gates to be unitary.
        known: Values to hold, by name, as {"preparation": 0.02}.

    Returns:
        A `Calibration`, to print, to save, or to give to `read` as `calibration=`.

    >>> import ketfit as kf
    >>> lab = kf.with_apparatus(kf.simulate("H", shots=10**6), calibration={"X over-rotation": 3})
    >>> runs = {label: kf.simulate_like(lab, label) for label in "HDR"}
    >>> round(kf.calibrate(runs, "axes", probes="keys")["X over-rotation"].value)
    3
    """
    return calibrate_gathered(
        list(gathered(datasets, read_all, None, 0.0, process=None)), parameters, probes, pure, known
    )


def calibrate_gathered(
    found: Sequence[DataSet], words: str | Sequence[str], probes: Any, pure: bool, known: Mapping[str, Any] | None
) -> Calibration:
    datasets = _checked(found)
    roles, start = _roles(words, known or {}, datasets)
    parameters = list(roles)
    wanted = np.flatnonzero([role is Role.FITTED for role in roles.values()])
    matrices = _probe_matrices(found, datasets, probes)
    if pure and all(matrix is not None for matrix in matrices):
        raise DataError(f"{option('pure')} has no effect where every probe is known")

    batches, guesses = batched(datasets, matrices, pure, len(wanted))
    joint = Joint.of(parameters, batches)
    fit = settled(joint, Point(joint.offsets(start), guesses), wanted)
    errors, quantile, goodness = assessed(fit, [each.label for each in found])

    roles |= {parameters[number]: Role.HELD for number in fit.held}
    ties = np.zeros((len(parameters),) * 2)
    ties[np.ix_(fit.free, fit.held)] = fit.ties * joint.reaches[fit.free, None] / joint.reaches[fit.held]
    calibration = Calibration(
        _runs(datasets, matrices, pure),
        tuple(parameters),
        tuple(roles.values()),
        joint.values(fit.point.offsets),
        _all_errors(fit, errors),
        ties,
        None if errors is None else quantile,
        goodness,
        fit.converged,
    )
    if not fit.converged:
        warnings.warn(calibration.warnings[0], ConvergenceWarning, stacklevel=3)
    return calibration


def _all_errors(fit: Settled, of_free: Array | None) -> Array:
    """In every parameter. One that is held only for want of counts could be anywhere in its usual range."""
    free = np.zeros((0, len(fit.free))) if of_free is None else of_free
    faint = HELD_SPREAD * np.eye(len(fit.held))[fit.is_faint]
    errors = np.zeros((len(free) + len(faint), len(fit.joint.parameters)))
    errors[:, fit.free] = np.vstack([free, -faint @ fit.ties.T])
    errors[len(free) :, fit.held] = faint
    return errors * fit.joint.reaches


def _checked(found: Sequence[DataSet]) -> list[Counts]:
    """A calibration is one result, so a data set that is faulty stops it."""
    datasets = []
    for each in found:
        if isinstance(each.data, DataError):
            raise each.data
        datasets.append(each.data)
    if not datasets:
        raise DataError("expected at least one data set")
    if len({(len(data.space.outputs), data.shot_noise, data.conventions.handedness) for data in datasets}) > 1:
        raise DataError("expected data sets with the same qubits and handedness, and all counts or all intensities")
    if max(data.measurement.dimension for data in datasets) > LARGEST_DIMENSION:
        raise DataError("a calibration takes up to 8 qubits, or a process on 4. Calibrate fewer at a time")
    return datasets


def _roles(
    words: str | Sequence[str], known: Mapping[str, Any], datasets: Sequence[Counts]
) -> tuple[dict[Parameter, Role], Array]:
    """Every parameter of the kinds that were named, in the order in which they are kept, and its starting value."""
    if not isinstance(known, Mapping):
        raise expected('known values by name, as {"preparation": 0.02}', known)
    if not isinstance(words, str | list | tuple) or not words:
        raise expected(f"parameters to fit, among {', '.join(ADJUSTABLE)}", words)
    names = ",".join(map(str, [words] if isinstance(words, str) else words)).split(",")
    asked = {parameter for name in names for parameter in parameters_named(name, datasets)}
    stated = stated_values(known, datasets)
    kinds = {parameter.kind for parameter in (*asked, *stated)}
    every = [parameter for kind in ADJUSTABLE if kind in kinds for parameter in parameters_of(kind, datasets)]
    roles = {
        each: Role.STATED if each in stated else Role.FITTED if each in asked else Role.NOT_ASKED for each in every
    }
    values = [stated.get(each, nominal) for each, nominal in zip(every, nominal_values(every), strict=True)]
    return roles, np.array(values)


def _probe_matrices(found: Sequence[DataSet], datasets: Sequence[Counts], probes: Any) -> list[Array | None]:
    keys = [each.key for each in found]
    given: list[Any]
    if isinstance(probes, str) and probes.lower() == BY_KEY:
        given = [str(key[-1] if isinstance(key, tuple) else key) for key in keys]
    elif isinstance(probes, Mapping):
        strangers = [key for key in probes if key not in keys]
        if strangers:
            raise expected("probes for the keys of the data sets", strangers[0])
        given = [probes.get(key) for key in keys]
    elif isinstance(probes, list | tuple) and len(probes) == len(keys):
        given = list(probes)
    elif isinstance(probes, list | tuple):
        raise expected(f"a probe for each of {len(keys)} data sets", len(probes))
    else:
        given = [probes] * len(keys)
    return list(map(_probe_matrix, given, datasets, strict=True))


def _probe_matrix(probe: Any, data: Counts) -> Array | None:
    if isinstance(probe, str) and probe.lower() == UNKNOWN:
        return None
    if not data.inputs:
        return None if probe is None else density_matrix(resolve_state(probe, data.factors, data.conventions))
    sizes = (data.space.input_size, data.space.output_size)
    return density_matrix(resolve_gate("identity" if probe is None else probe, sizes))


def _runs(datasets: Sequence[Counts], matrices: Sequence[Array | None], pure: bool) -> Runs:
    unknown = sum(matrix is None for matrix in matrices)
    kinds = {"known": len(matrices) - unknown, "pure but unknown" if pure else "unknown": unknown}
    return Runs(
        count=len(datasets),
        qubits=len(datasets[0].space.outputs),
        total=sum(data.total for data in datasets),
        shot_noise=datasets[0].shot_noise,
        simulated=all(data.simulated for data in datasets),
        handedness=datasets[0].conventions.handedness,
        probes=", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count),
        apparatus=tuple(part.name for part in datasets[0].setup.parts if part.suits_any_rows),
        sources=tuple(dict.fromkeys(replace(data.source, rows=None) for data in datasets if data.source)),
        notes=tuple(dict.fromkeys(note for data in datasets for note in data.notes)),
    )
