"""What to make of a fit, in a sentence or two."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ketfit.data.counts import Counts
from ketfit.errors import for_user, option
from ketfit.results import cautions
from ketfit.results.inference import OverlapInference
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.statistics.goodness import GoodnessOfFit, Suspect

_SMALLEST_P = "1e-6"  # further out, the shape of the tail is not known
_TOO_REGULAR = (
    "FLAGGED: the counts scatter far less than shot noise would ({}), so they are not independent counts of these "
    "settings, and the results may be wrong. They may be smoothed, scaled down or computed; or samples may be listed "
    "with a count each, and no rows for what was not seen."
)
_BEATEN = (
    "FLAGGED: the target, with fitted noise, predicts the held-out shots better than the model does ({}). The state is "
    "too entangled for the model, or the shots are too few. The fidelity's value does not rest on it."
)
_NOT_COVERED = "Intervals are widened, which may not cover a fixed error."
_OF_MODES = " Check the scale and the phases, and any efficiency, noise or contrast that was stated."
_NOT_CLAIMED = "The data do not fix the whole state, so only what has an interval is claimed."
_LOCALLY_RIGHT = (
    "The model agrees with Pauli strings taken straight from the shots ({}). What has no interval rests on its "
    "form, which no local check can prove."
)
_LOCALLY_WRONG = (
    "FLAGGED: the model contradicts Pauli strings taken straight from the shots ({}). The state may be too entangled "
    "or too mixed for it, so quote nothing that has no interval."
)
_OVERLAP_WHOLE = (
    "The shadow overlap of the held-out shots does not contradict the model ({}). It bounds the fidelity from above "
    "only, since small errors on many qubits add up."
)
_OVERLAP_SHORT = (
    "FLAGGED: the shadow overlap is below 1, for all qubits or for one ({}). The state is noisy, or the model has "
    "not learned it. A pure model flatters such a state, so quote nothing that has no interval."
)


class Verdict(NamedTuple):
    """`level` is "good", "caution" or "bad". `covers` has the fit's warnings that the text has said already."""

    level: str
    text: str
    covers: tuple[str | None, ...] = ()


def of_counts(fit: StateFit | ProcessFit, goodness: GoodnessOfFit) -> Verdict:
    level, text, _ = _of_goodness(fit, goodness)
    covers = (cautions.flagged(fit.goodness_of_fit()), cautions.REFUTED)
    if not fit.converged:
        return Verdict("bad", f"The fit did not converge. {text}", covers)
    if not fit.is_determined and "model" not in goodness.causes:
        finding = "The settings leave part of the result open." if fit.is_dense else _NOT_CLAIMED
        return Verdict("bad" if level == "bad" else "caution", f"{finding} {text}", covers)
    return Verdict(level, text, covers)


def _of_goodness(fit: StateFit | ProcessFit, goodness: GoodnessOfFit) -> Verdict:
    has_intervals = fit.inference.intervals is not None
    if goodness.p_value is None:
        cover = "shot noise only" if fit.data.shot_noise else "the scatter of the values only"
        return Verdict("caution", f"Not tested: {goodness.reason}." + f" Intervals cover {cover}." * has_intervals)
    name = "χ² between repeats" if goodness.of_repeats else "deviance"
    figures = evidence(goodness.p_value, goodness.deviance, goodness.expected, name)
    widened = " Intervals are widened to allow for it." * has_intervals
    if "model" in goodness.causes:
        return Verdict("bad", _BEATEN.format(figures))
    if "levels" in goodness.causes:
        return Verdict("bad", cautions.too_few_levels())
    if goodness.too_low:
        return Verdict("bad", _TOO_REGULAR.format(figures.rpartition(", p")[0]))
    if goodness.flagged and goodness.of_repeats:
        finding = f"FLAGGED: repeated rows scatter more than shot noise allows ({figures})."
        return Verdict("bad", f"{finding}{widened} The state or the source changed between them.")
    if isinstance(fit.inference, OverlapInference) and fit.inference.overlap:
        level, text = ("bad", _OVERLAP_SHORT) if goodness.flagged else ("good", _OVERLAP_WHOLE)
        return Verdict(level, text.format(figures))
    if not has_intervals:
        level, text = ("bad", _LOCALLY_WRONG) if goodness.flagged else ("good", _LOCALLY_RIGHT)
        return Verdict(level, text.format(figures))
    if not goodness.flagged:
        return Verdict(
            "good", f"The counts agree with shot noise ({figures}). That does not vouch for the calibration."
        )
    if goodness.dispersion > 1:
        finding = f"FLAGGED: the counts scatter more than shot noise allows ({figures})."
        has_simpler_cause = goodness.suspects and not goodness.left_out and "detectors" not in goodness.causes
        explanation = _NOT_COVERED if has_simpler_cause else _explanation(goodness)
        explanation += _OF_MODES * bool(fit.data.space.modes)
        return Verdict("bad", f"{finding} {explanation}{_suspicion(fit.data, goodness.suspects)}")
    return Verdict("bad", f"FLAGGED: the counts do not follow this model ({figures}).")


def evidence(p_value: float, deviance: float | None, expected: float | None, name: str = "deviance") -> str:
    chance = f"p < {_SMALLEST_P}" if p_value < float(_SMALLEST_P) else f"p = {p_value:.2g}"
    return chance if deviance is None else f"{name} {deviance:,.1f} where {expected:z,.1f} is expected, {chance}"


def _explanation(goodness: GoodnessOfFit) -> str:
    if goodness.causes in (("loss",), ("leakage",)):
        advice = f"Fit again with {option('lossy')}, and do not quote these figures."
        return f"They fit far better with {goodness.causes[0]} that depends on the input. {advice}"
    findings = _findings(goodness)
    if not goodness.left_out:
        return _random_errors(goodness.causes, findings)
    settings = ", ".join(goodness.left_out)
    faulty = f"The rest contradict {settings}, which values and intervals leave out; the fitted matrix does not."
    return f"{faulty} {_random_errors(goodness.causes[1:], findings)}" if findings or goodness.causes[1:] else faulty


def _suspicion(data: Counts, suspects: Sequence[Suspect]) -> str:
    if not suspects:
        return ""
    names = [
        f"wrong {each.name}" if each.value is None else f"{each.name} near {each.value:.3g}{each.unit}"
        for each in suspects
    ]
    first = suspects[0]
    options = [option("pure")] * first.pure + [option("probes", "unknown")] * bool(data.inputs)
    file = shlex.quote(data.source.name) if data.source else "FILE"
    command = for_user(
        " ".join(["ketfit calibrate", file, option("fit", first.name), *options, "--out calibration.npz"]),
        f"ketfit.calibrate({', '.join(['data', repr(first.name), *options])})",
    )
    if first.pure:  # positivity is strained by many errors alike
        return (
            f" The counts ask for more than a physical result can give, as they would with {', or '.join(names)}. "
            f"Known probes can tell. If this one is {'unitary' if data.inputs else 'pure'}, so can `{command}`."
        )
    return (
        f" The apparatus would explain it all, with {', or '.join(names)}. To measure that, run `{command}`. "
        f"Then fit with {option('calibration', ...)}."
    )


def of_apparatus(goodness: GoodnessOfFit, converged: bool, doubts: str) -> Verdict:
    """For a fit of the apparatus itself. `doubts` says what a misfit would call into question."""
    covers = (cautions.flagged(goodness),)
    if not converged:
        return Verdict("bad", "The fit did not converge, so quote nothing of it.")
    if goodness.p_value is None:
        return Verdict("caution", f"Not tested: {goodness.reason}.")
    figures = evidence(goodness.p_value, goodness.deviance, goodness.expected)
    if goodness.too_low:
        return Verdict("bad", _TOO_REGULAR.format(figures.rpartition(", p")[0]), covers)
    if not goodness.flagged:
        return Verdict("good", f"The counts agree with shot noise ({figures}).")
    finding = f"FLAGGED: the counts scatter more than shot noise allows ({figures})."
    return Verdict("bad", f"{finding} {doubts} {_NOT_COVERED}", covers)


def _findings(goodness: GoodnessOfFit) -> dict[str, str]:
    """The size of each cause that is possible."""
    findings = {}
    if goodness.angle_error:
        angles = f"{goodness.angle_error:.2g}° a setting ({2 * goodness.angle_error:.2g}° on the Bloch sphere)"
        findings["analysers"] = f"the analysers are off by about {angles}"
    if goodness.rate_error:
        findings["source"] = f"the source varies by {100 * goodness.rate_error:.2g}%"
    if goodness.efficiency_error:
        advice = f"if known, state it with {option('efficiency', ...)}"
        findings["detectors"] = (
            f"the detectors' efficiencies differ by {100 * goodness.efficiency_error:.2g}% ({advice})"
        )
    return findings


def _random_errors(causes: tuple[str, ...], findings: dict[str, str]) -> str:
    named = [text for cause, text in findings.items() if cause in causes]
    if named:
        rest = " Some scatter is left unexplained." * ("other" in causes)
        return (
            f"It looks as if {', and '.join(named)}.{rest} Values and intervals allow for that, and for nothing else."
        )
    if causes or not findings:
        return "No known cause fits. Intervals are widened to match the scatter, which may not cover a fixed error."
    return f"Perhaps {', or '.join(findings.values())}. These data cannot tell, so intervals are widened for each."


def of_pairs(fit: UnitaryFit) -> Verdict:
    if not fit.warnings:
        return Verdict("good", "The pairs determine the unitary, up to a global phase.")
    return Verdict("caution" if fit.converged and fit.determined else "bad", fit.warnings[0], fit.warnings[:1])
