"""What to make of a fit, in a sentence or two."""

from typing import NamedTuple

from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit

_LOCALLY_RIGHT = (
    "The model agrees with Pauli strings taken straight from the shots ({}). Fidelity and purity also rest on its "
    "form, which no local check can prove."
)
_LOCALLY_WRONG = (
    "FLAGGED: the model contradicts Pauli strings taken straight from the shots ({}). The state may be too entangled "
    "or too mixed for it, so do not quote its fidelity."
)


class Verdict(NamedTuple):
    """`level` is "good", "caution" or "bad"."""

    level: str
    text: str


def of_counts(fit: StateFit | ProcessFit) -> Verdict:
    goodness = fit.goodness_of_fit()
    if goodness.p_value is None:
        cover = "shot noise only" if fit.data.shot_noise else "the scatter of the values only"
        level = "caution"
        text = f"Not tested: {goodness.reason}." + f" Intervals cover {cover}." * (fit.is_small and fit.statistics)
    else:
        p = "p < 1e-6" if goodness.p_value < 1e-6 else f"p = {goodness.p_value:.2g}"
        evidence = (
            p
            if goodness.deviance is None
            else f"deviance {goodness.deviance:,.1f} where {goodness.expected:,.1f} is expected, {p}"
        )
        if not fit.is_small:
            level, text = ("bad", _LOCALLY_WRONG.format(p)) if goodness.flagged else ("good", _LOCALLY_RIGHT.format(p))
        elif not goodness.flagged:
            level = "good"
            text = f"The counts agree with shot noise ({evidence}). That does not vouch for the calibration."
        elif goodness.dispersion > 1:
            level = "bad"
            text = (
                f"FLAGGED: the counts scatter more than shot noise allows ({evidence}). Intervals are widened "
                f"{goodness.dispersion**0.5:.3g} times to match; look for drift or misaligned analysers."
            )
        else:
            level = "bad"
            text = f"FLAGGED: the counts do not follow this model ({evidence})."
    if not fit.converged:
        return Verdict("bad", f"The fit did not converge. {text}")
    if not fit.is_determined:
        return Verdict("bad" if level == "bad" else "caution", f"The settings leave the result open. {text}")
    return Verdict(level, text)


def of_pairs(fit: UnitaryFit) -> Verdict:
    if fit.warnings:
        return Verdict(
            "caution" if fit.converged and fit.determined else "bad",
            fit.warnings[0].partition(". ")[0].rstrip(".") + ".",
        )
    return Verdict("good", "The pairs determine the unitary, up to a global phase.")
