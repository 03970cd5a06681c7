"""A test of two data sets, as text and as plain values."""

from dataclasses import asdict

from ketfit.report import text
from ketfit.report.verdict import evidence
from ketfit.results.difference import Difference
from ketfit.results.records import Record


def difference_record(found: Difference) -> Record:
    return asdict(found) | {"differs": found.differs}


def difference_summary(found: Difference, with_warnings: bool = True) -> str:
    things = "states" if found.kind == "state" else "channels"
    figures = evidence(found.p_value, found.deviance, found.expected)
    if found.differs:
        rows = [("Verdict", f"The two {things} DIFFER ({figures}), or else the apparatus changed between them.")]
    else:
        rows = [("Verdict", f"No difference between the two {things} is seen ({figures}).")]
    if found.distance is not None:
        usual = f"noise alone gives about {found.usual_distance:.4f}"
        rows.append(("Trace distance", f"{found.distance:.4f} between the fits, where {usual}"))
    return text.fields([*rows, *(("Warning", each) for each in found.warnings if with_warnings)])
