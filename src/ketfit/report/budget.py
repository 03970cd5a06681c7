"""An error budget as fields of text."""

from math import floor, log10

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
_LEAST_DECIMALS = 4
_MOST_DECIMALS = 10


def budget_fields(budget: ErrorBudget) -> Fields:
    for name, (title, remark) in _TITLES.items():
        estimate = getattr(budget, name)
        if not is_absent(estimate):
            yield title, estimate.text(digits_for(estimate), remark)
    for place, (name, estimate) in enumerate(budget.terms.items()):
        words = name.replace("rotation", "rad")
        yield "" if place else "Largest errors", f"{estimate:{digits_for(estimate)}} {words}"


def digits_for(estimate: Estimate, least: int = _LEAST_DECIMALS) -> str:
    """A format that shows two digits of the interval's width."""
    width = min(1, max(estimate.interval.width, 10.0**-_MOST_DECIMALS))
    return f".{min(max(1 - floor(log10(width)), least), _MOST_DECIMALS)}f"
