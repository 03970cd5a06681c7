"""What the views of all fits to counts share, as fields of text and as JSON."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import wraps
from math import isfinite
from typing import Any, TypeVar, cast

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import expected, printable
from ketfit.measurement.product import Product
from ketfit.models.state import Unavailable
from ketfit.report.text import Fields
from ketfit.results.estimate import Estimate
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.statistics.goodness import GoodnessOfFit

Record = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

_MATRIX_UP_TO = 64
_METHOD_TITLES = {"mle": "maximum likelihood", "linear": "linear inversion", "projected": "projected linear inversion"}
_ORDERS = {
    "outcomes": "bases as written, outcomes reversed",
    "bases": "bases reversed, outcomes as written",
    "both": "all labels reversed",
}


def takes(*kinds: type) -> Callable[[F], F]:
    """The function refuses a first argument of any other kind."""

    def decorate(function: F) -> F:
        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            if arguments and not isinstance(arguments[0], kinds):
                raise expected(f"a {' or '.join(kind.__name__ for kind in kinds)}", type(arguments[0]).__name__)
            return function(*arguments, **options)

        return cast(F, checked)

    return decorate


def describe_data(data: Counts) -> str:
    size = f"{data.qubits} qubit{'s' * (data.qubits > 1)}" if data.qubits else f"dimensions {data.dims[data.inputs :]}"
    size = f"a process on {size}" if data.inputs else size
    amount = f"{data.total:,.0f} counts" if data.shot_noise else f"values summing to {data.total:,.6g}"
    if data.own_rates:
        return f"{size}, {amount} in {data.settings:,} settings (Poisson, each with its own source rate)"
    if data.exposure is not None:
        return f"{size}, {amount} in {data.settings:,} rows counted one at a time (Poisson)"
    settings = "settings" if data.inputs else "basis" if data.settings == 1 else "bases"
    return f"{size}, {amount} in {data.settings:,} {settings} (multinomial)"


def data_fields(data: Counts) -> Fields:
    if data.source:
        yield "File", data.source.name + (f", rows with {data.source.rows}" if data.source.rows else "")
    yield "Data", describe_data(data)
    if data.part:
        numbers = ", ".join(map(str, data.part.qubits))
        yield "Subset", f"qubits {numbers} of the {data.part.out_of} measured, numbered from 0 below"
    order = _ORDERS.get(data.conventions.reverse or "", "order as written")
    zero = ", outcome 0 is +1" if isinstance(data.measurement, Product) and data.measurement.bases else ""
    hand = f"handedness {data.conventions.handedness}, R = (H {'-' if data.conventions.conjugates else '+'} iV)/√2"
    yield "Conventions", f"{order}, qubit 0 leftmost{zero}; {hand}"
    if data.apparatus:
        yield "Apparatus", ", ".join(data.apparatus)


def fit_fields(fit: StateFit | ProcessFit) -> Fields:
    yield from data_fields(fit.data)
    method = _METHOD_TITLES.get(fit.method.name, fit.method.name)
    sizes = fit.solution.sizes
    if sizes:
        method += f" ({', '.join(f'{name} {size}' for name, size in sizes.items())}), {fit.solution.iterations:,} steps"
    if not fit.converged:
        method += ", NOT CONVERGED"
    if fit.gap is not None:
        method += f", certified within {fit.gap:.2g} nats of the optimum" + " at the fitted rates" * fit.data.own_rates
    yield "Method", method
    if fit.data.angle_error:
        yield "Angle error", f"{fit.data.angle_error:g}° on each analyser setting, as stated"
    if fit.log_likelihood == fit.log_likelihood:  # not NaN
        yield "Log-likelihood", format(fit.log_likelihood, ",.2f" if fit.data.shot_noise else ".8g")


def target_name(target: object) -> str:
    return target if isinstance(target, str) else "the target"


def available(quantity: Callable[[], Estimate]) -> Estimate | None:
    """The quantity, unless this kind of state cannot give it."""
    try:
        return quantity()
    except Unavailable:
        return None


def data_record(data: Counts) -> Record:
    return {
        "file": data.source and data.source.name,
        "sha256": data.source and data.source.sha256,
        "qubits": data.qubits,
        "subset": data.part and data.part.qubits,
        "dims": data.dims[data.inputs :],
        "counts": data.total,
        "shot_noise": data.shot_noise,
        "apparatus": data.apparatus,
        "conventions": {"reverse": data.conventions.reverse or "none", "handedness": data.conventions.handedness},
    }


def fit_record(fit: StateFit | ProcessFit) -> Record:
    return {
        **data_record(fit.data),
        "method": fit.method.name,
        "options": fit.method.options,
        "sizes": fit.solution.sizes,
        "seed": fit.seed,
        "converged": fit.converged,
        "gap": fit.gap,
        "log_likelihood": fit.log_likelihood if isfinite(fit.log_likelihood) else None,
        "complete": fit.is_determined,
        "goodness_of_fit": goodness_record(fit.goodness_of_fit()),
    }


def goodness_record(goodness: GoodnessOfFit) -> Record:
    return {**asdict(goodness), "flagged": goodness.flagged, "worst": [each._asdict() for each in goodness.worst]}


def estimate_record(estimate: Estimate | None) -> Record | None:
    return None if estimate is None else estimate.as_dict()


def matrix_record(matrix: Array) -> Record | None:
    return {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()} if len(matrix) <= _MATRIX_UP_TO else None


def json_line(record: Record) -> str:
    return json.dumps(record, allow_nan=False)


def csv_text(columns: Mapping[str, Sequence[object]]) -> str:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""

    def cell(value: object) -> object:
        if not isinstance(value, str) or re.fullmatch(r"-[\d.]+(e[-+]\d+)?", value):
            return value
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)

    rows = zip(*columns.values(), strict=True)
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([columns, *(map(cell, row) for row in rows)])
    return buffer.getvalue()
