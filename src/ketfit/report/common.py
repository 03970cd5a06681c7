"""What the views of all fits to counts share, as fields of text."""

from collections.abc import Callable
from functools import wraps
from math import isnan
from typing import Any, cast

from ketfit.data.counts import Counts
from ketfit.errors import expected
from ketfit.quantum.space import CutOff
from ketfit.report.text import Fields
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit

_METHOD_TITLES = {"mle": "maximum likelihood", "linear": "linear inversion", "projected": "projected linear inversion"}
_ORDERS = {
    "outcomes": "bases as written, outcomes reversed",
    "bases": "bases reversed, outcomes as written",
    "both": "all labels reversed",
}


def takes[F: Callable[..., Any]](*kinds: type) -> Callable[[F], F]:
    """The function refuses a first argument of any other kind."""

    def decorate(function: F) -> F:
        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            if arguments and not isinstance(arguments[0], kinds):
                raise expected(f"a {' or '.join(kind.__name__ for kind in kinds)}", type(arguments[0]).__name__)
            return function(*arguments, **options)

        return cast(F, checked)

    return decorate


def data_fields(data: Counts) -> Fields:
    if data.source:
        yield "File", data.source.name + (f", rows with {data.source.rows}" if data.source.rows else "")
    yield "Data", f"{data}, simulated" if data.simulated else str(data)
    if data.subset:
        numbers = ", ".join(map(str, data.subset.qubits))
        parts = "qubits" if data.qubits else "subsystems"
        yield (
            "Subset",
            f"{parts} {numbers} of the {data.subset.out_of} measured, numbered from 0 below",
        )
    order = _ORDERS.get(data.conventions.reverse or "", "order as written")
    zero = ", outcome 0 is +1" if data.setup.nominal.measurement.bases else ""
    hand = f"handedness {data.conventions.handedness}, R = (H {'-' if data.conventions.conjugates else '+'} iV)/√2"
    if data.space.modes:
        levels = "as stated" if data.space.cut_off is CutOff.STATED else "chosen by the data"
        yield "Conventions", f"x = (a + a†)/√2, so the vacuum has the variance 1/2; levels {levels}"
    elif data.qubits is None and data.space.divided and len(data.space.outputs) > 1:
        yield "Conventions", "subsystem 0 leftmost"
    if data.qubits is not None:
        yield "Conventions", f"{order}, qubit 0 leftmost{zero}; {hand}"
    if data.apparatus:
        yield "Apparatus", ", ".join(data.apparatus)


def fit_fields(fit: StateFit | ProcessFit) -> Fields:
    yield from data_fields(fit.data)
    method = method_title(fit.method.name)
    sizes = fit.solution.sizes
    if sizes:
        method += f" ({', '.join(f'{name} {size}' for name, size in sizes.items())}), {fit.solution.iterations:,} steps"
    if not fit.converged:
        method += ", NOT CONVERGED"
    if fit.gap is not None:
        method += (
            f", certified within {fit.gap:.2g} nats of the optimum"
            + " at the fitted rates" * fit.data.noise.has_hidden_rates
        )
    yield "Method", method
    if fit.data.setup.angle_error:
        yield "Angle error", f"{fit.data.setup.angle_error:g}° on each analyser setting, as stated"
    if not isnan(fit.log_likelihood):
        yield "Log-likelihood", format(fit.log_likelihood, ",.2f" if fit.data.shot_noise else ".8g")


def method_title(name: str) -> str:
    return _METHOD_TITLES.get(name, name)


def target_name(target: object) -> str:
    return target if isinstance(target, str) else "the target"
