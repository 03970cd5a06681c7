"""The remarks that a fit makes about itself."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import for_user, option
from ketfit.estimators.base import Solution
from ketfit.measurement.product import Product
from ketfit.quantum import metrics
from ketfit.quantum.conventions import ket_letters, pauli_name
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.targets.states import Target, is_label, part_of_target
from ketfit.toolkits.order import mirrored

NEGATIVE = 1e-10  # an eigenvalue further below zero is not rounding
REFUTED = "The fit is flagged: the target, with fitted noise, predicts the held-out shots better than this model."
_CLEAR_GAIN = 0.05  # in fidelity: more than shot noise or a small misalignment gives to another reading
_NAMED_STRINGS = 15  # all those of two qubits
_WITH_BOTH_REVERSED = {None: "both", "none": "both", "both": "none", "outcomes": "bases", "bases": "outcomes"}


def unconverged(solution: Solution) -> str | None:
    if solution.converged:
        return None
    if solution.gap is None:
        cause = f"the log-likelihood was still gaining more than {solution.tolerance:.3g} nats at a time"
    else:
        cause = f"the log-likelihood may be {solution.gap:.3g} nats below its maximum, and the tolerance is "
        cause += f"{solution.tolerance:.3g}"
    advice = f"Allow more steps with {option('max_iterations', ...)}, or ask for less with {option('tolerance', ...)}"
    return f"Not converged after {solution.iterations:,} steps: {cause}. {advice}."


def unphysical(eigenvalues: Array | None) -> str:
    if eigenvalues is None:
        return "This model does not enforce positivity, so it may predict impossible values."
    negative = int((eigenvalues < -NEGATIVE).sum())
    return (
        f"The estimate is not a physical state: it has {negative} negative eigenvalue{'s' * (negative > 1)}, "
        f"down to {eigenvalues[-1]:.3g}. The method mle always gives a state."
    )


def flagged(goodness: GoodnessOfFit) -> str | None:
    if not goodness.flagged:
        return None
    if "levels" in goodness.causes:
        return too_few_levels()
    if goodness.too_low:
        return "The fit is flagged: the counts scatter far less than shot noise would."
    if goodness.dispersion == 1 and not goodness.of_repeats:
        return "The fit is flagged: the counts do not follow this model."
    what = "repeated rows" if goodness.of_repeats else "the counts"
    return f"The fit is flagged: {what} scatter {goodness.dispersion**0.5:.3g} times more than shot noise allows."


def too_few_levels() -> str:
    return (
        "FLAGGED: the cut-off is too small, since more levels fit the data far better. Do not quote these figures; "
        f"raise {option('levels', ...)}, or leave it out so that the data choose."
    )


def uncounted(data: Counts) -> str | None:
    if data.shot_noise:
        return None
    return "The values are not counts of events, so nothing is claimed about shot noise."


def unmeasured(data: Counts, name_them: bool) -> str:
    consequence = "Other matrices may fit the data equally well; a quantity that they leave open gets no value."
    if data.inputs:
        need = "it needs d² independent inputs, each with complete tomography"
        return f"The inputs and settings do not determine the channel; {need}. {consequence}"
    if data.space.modes:
        return f"The data see some fine details of the state faintly, or not at all. {consequence}"
    qubits = data.qubits
    if qubits is None or not name_them:
        return f"The settings do not determine the state. {consequence}"
    missing = data.frame.open_paulis()
    if missing.size and missing[0] == 0:
        return f"The settings fix neither the state nor the source rate: they hold no whole basis. {consequence}"
    names = ", ".join(pauli_name(index, qubits) for index in missing[:_NAMED_STRINGS])
    rest = f" and {len(missing) - _NAMED_STRINGS:,} more" * (len(missing) > _NAMED_STRINGS)
    return (
        f"The settings leave {len(missing):,} of {4**qubits - 1:,} Pauli expectations unmeasured: {names}{rest}. "
        f"{consequence}"
    )


def part_hint(rho: Array, data: Counts, target: Target, state: Array) -> str | None:
    """A name such as ghz, or a target for a reordering of all qubits, could stand for the part or for the whole."""
    other = part_of_target(data, target)
    if data.subset is None or other is None:
        return None
    as_read, as_whole = (float(metrics.fidelity(rho, each)) for each in (state, other))
    if as_whole < as_read + _CLEAR_GAIN:
        return None
    reordered = len(data.factors) == data.subset.out_of
    return (
        f"The fidelity is {as_read:.4f} to the target as a state of the chosen qubits, but would be {as_whole:.4f} if "
        f"it described all {data.subset.out_of} as measured. For that, "
        + (
            for_user("leave out --qubits.", "fit the data as measured.")
            if reordered
            else "give it as a matrix, or a file of one."
        )
    )


def convention_hint(rho: Array, data: Counts, target: Target, state: Array) -> str | None:
    """Reversing every label or flipping the handedness leaves the likelihood as it is. Only a target can tell."""
    readings = [(False, True, rho.conj())]
    if len(data.factors) - data.inputs > 1 and data.factors == data.factors[::-1]:
        turned = mirrored(rho, data.factors, data.inputs)
        readings += [(True, False, turned), (True, True, turned.conj())]
    as_read = best = float(metrics.fidelity(rho, state))
    found = None
    for reverses, conjugates, matrix in readings:
        fidelity = float(metrics.fidelity(matrix, state))
        # One change is preferred to two unless the second gains as clearly as the first.
        margin = _CLEAR_GAIN if reverses and conjugates and found else 1e-9
        if fidelity > max(best + margin, as_read + _CLEAR_GAIN, as_read + (1 - as_read) / 3):
            best = fidelity
            found = (reverses, conjugates)
    if found is None:
        return None
    parts, sign = ("qubits", "handedness") if data.qubits else ("subsystems", "sign of the phases")
    changes = np.array([f"the {parts} in reverse order", f"the opposite {sign} (complex conjugate)"])[list(found)]
    return (
        f"The fidelity is {as_read:.4f} as read, but would be {best:.4f} with {' and '.join(changes)}. "
        f"Nothing was changed. {_remedy(data, target, *found)}"
    )


def _remedy(data: Counts, target: Target, reverses: bool, conjugates: bool) -> str:
    measurement = data.setup.nominal.measurement
    if not isinstance(measurement, Product) or (data.source is None and measurement.qubits[-1].names[0][0] == "["):
        return "Check that the effects and the target follow the same convention."
    options = []
    if reverses:
        undoes = not measurement.bases and data.conventions.reverses_bases
        options.append(option("reverse", "none" if undoes else _WITH_BOTH_REVERSED[data.conventions.reverse]))
    if conjugates and is_label(target):  # its R and L would flip together with the data's
        options.append(option("target", ket_letters(target).translate(str.maketrans("RL", "LR"))))
    elif conjugates:
        options.append(option("handedness", "plus" if data.conventions.conjugates else "minus"))
    return f"If that is the lab's convention, use {for_user(' ', ' and ').join(options)}"
