"""What to make of a fit, in a sentence or two."""

from typing import NamedTuple

from ketfit.results import cautions
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit

_SMALLEST_P = "1e-6"  # further out, the shape of the tail is not known
_LOCALLY_RIGHT = (
    "The model agrees with Pauli strings taken straight from the shots ({}). Fidelity and purity also rest on its "
    "form, which no local check can prove."
)
_LOCALLY_WRONG = (
    "FLAGGED: the model contradicts Pauli strings taken straight from the shots ({}). The state may be too entangled "
    "or too mixed for it, so do not quote its fidelity."
)


class Verdict(NamedTuple):
    """`level` is "good", "caution" or "bad". `covers` has the fit's warnings that the text has said already."""

    level: str
    text: str
    covers: tuple[str | None, ...] = ()


def of_counts(fit: StateFit | ProcessFit) -> Verdict:
    level, text, _ = _of_goodness(fit)
    covers = (cautions.flagged(fit.goodness_of_fit()),)
    if not fit.converged:
        return Verdict("bad", f"The fit did not converge. {text}", covers)
    if not fit.is_determined:
        return Verdict("bad" if level == "bad" else "caution", f"The settings leave the result open. {text}", covers)
    return Verdict(level, text, covers)


def _of_goodness(fit: StateFit | ProcessFit) -> Verdict:
    goodness = fit.goodness_of_fit()
    has_intervals = fit.inference.intervals is not None
    if goodness.p_value is None:
        cover = "shot noise only" if fit.data.shot_noise else "the scatter of the values only"
        return Verdict("caution", f"Not tested: {goodness.reason}." + f" Intervals cover {cover}." * has_intervals)
    evidence = f"p < {_SMALLEST_P}" if goodness.p_value < float(_SMALLEST_P) else f"p = {goodness.p_value:.2g}"
    if goodness.deviance is not None:
        name = "χ² between repeats" if goodness.of_repeats else "deviance"
        evidence = f"{name} {goodness.deviance:,.1f} where {goodness.expected:,.1f} is expected, {evidence}"
    widened = f" Intervals are widened {goodness.dispersion**0.5:.3g} times to match." * has_intervals
    if goodness.flagged and goodness.of_repeats:
        finding = f"FLAGGED: repeated rows scatter more than shot noise allows ({evidence})."
        return Verdict("bad", f"{finding}{widened} The state or the source changed between them.")
    if not has_intervals:
        level, text = ("bad", _LOCALLY_WRONG) if goodness.flagged else ("good", _LOCALLY_RIGHT)
        return Verdict(level, text.format(evidence))
    if not goodness.flagged:
        return Verdict(
            "good", f"The counts agree with shot noise ({evidence}). That does not vouch for the calibration."
        )
    if goodness.dispersion > 1:
        finding = f"FLAGGED: the counts scatter more than shot noise allows ({evidence})."
        return Verdict("bad", f"{finding}{widened} Look for drift or misaligned analysers.")
    return Verdict("bad", f"FLAGGED: the counts do not follow this model ({evidence}).")


def of_pairs(fit: UnitaryFit) -> Verdict:
    if not fit.warnings:
        return Verdict("good", "The pairs determine the unitary, up to a global phase.")
    return Verdict("caution" if fit.converged and fit.determined else "bad", fit.warnings[0], fit.warnings[:1])
