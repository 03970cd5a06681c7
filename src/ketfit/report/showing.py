"""What a result calls in order to show itself."""

from typing import Any

from ketfit.report import text
from ketfit.report.budget import budget_fields, digits_for
from ketfit.report.comparison import comparison_summary
from ketfit.report.difference import difference_summary
from ketfit.report.direct import direct_summary, of_qubits
from ketfit.report.page import REPORTABLE, fragment
from ketfit.report.study import study_summary
from ketfit.report.sweep import sweep_summary
from ketfit.report.views import view
from ketfit.results.comparison import Comparison
from ketfit.results.difference import Difference
from ketfit.results.direct import DirectEstimates
from ketfit.results.error_budget import ErrorBudget
from ketfit.results.study import Study
from ketfit.results.sweep import Sweep
from ketfit.results.unitary_fit import UnitaryFit


def as_text(result: object) -> str:
    if isinstance(result, Comparison):
        return comparison_summary(result)
    if isinstance(result, Difference):
        return difference_summary(result)
    if isinstance(result, DirectEstimates):
        return direct_summary(result, of_qubits(result, None))
    if isinstance(result, ErrorBudget):
        return text.fields(
            [("Infidelity", result.infidelity.text(digits_for(result.infidelity))), *budget_fields(result)]
        )
    if isinstance(result, Study):
        return study_summary(result)
    if isinstance(result, Sweep):
        return sweep_summary(result.records())
    return view(result).summary()


def as_html(result: object) -> str | None:
    """None makes a notebook fall back on text."""
    return fragment(result) if isinstance(result, REPORTABLE) else None


def history(fit: UnitaryFit, ax: Any) -> Any:
    from ketfit.report.plots import plot_history

    return plot_history(fit, ax)
