"""An error budget as fields of text."""

from ketfit.report.text import Fields
from ketfit.results.error_budget import ErrorBudget, is_absent
from ketfit.results.estimate import Estimate

_TITLES = {
    "coherent": ("Coherent", "of process infidelity, which a unitary would undo"),
    "incoherent": ("Incoherent", "of process infidelity"),
    "leakage": ("Leakage", ""),
    "seepage": ("Seepage", ""),
    "diamond_distance": ("Diamond", "distance"),
}
_FINE = 1e-3  # an interval narrower than this needs more than four decimals


def budget_fields(budget: ErrorBudget) -> Fields:
    for name, (title, remark) in _TITLES.items():
        estimate = getattr(budget, name)
        if not is_absent(estimate):
            yield title, estimate.text(digits_for(estimate), remark)
    for place, (name, estimate) in enumerate(budget.terms.items()):
        words = name.replace("rotation", "rad")
        yield "" if place else "Largest errors", f"{estimate:{digits_for(estimate)}} {words}"


def digits_for(estimate: Estimate) -> str:
    return ".6f" if estimate.interval.width < _FINE else ".4f"
