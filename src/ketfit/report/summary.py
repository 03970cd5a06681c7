"""A fit as text for a terminal."""

import textwrap
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import printable
from ketfit.formats.targets import Target
from ketfit.measurement.product import Product
from ketfit.models.state import Unavailable
from ketfit.results.estimate import Estimate
from ketfit.results.state_fit import StateFit

WIDTH = 100
_WHOLE_MATRIX_UP_TO = 8
_METHOD_TITLES = {"mle": "maximum likelihood", "linear": "linear inversion", "projected": "projected linear inversion"}
_ORDERS = {
    "outcomes": "bases as written, outcomes reversed",
    "bases": "bases reversed, outcomes as written",
    "both": "all labels reversed",
}


def summary(fit: StateFit, target: Target = None, with_warnings: bool = True) -> str:
    """What was read, how it was fitted, the figures of merit and the matrix."""
    blocks = [fields(_provenance(fit)), fields(_figures(fit, target))]
    blocks.append(_matrix(fit.rho, fit.data.dims) if fit.is_small else "")
    if with_warnings:
        blocks.append(fields(("Warning", text) for text in remarks(fit, target)))
    return "\n\n".join(filter(None, blocks))


def remarks(fit: StateFit, target: Target) -> list[str]:
    """The fit's own warnings, and any that the target adds."""
    hint = None if target is None else fit.convention_hint(target)
    return [*fit.warnings, *filter(None, [hint])]


def available(quantity: Callable[[], Estimate]) -> Estimate | None:
    """The quantity, unless this kind of state cannot give it."""
    try:
        return quantity()
    except Unavailable:
        return None


def fields(rows: Iterable[tuple[str, str]]) -> str:
    """Names and texts in two columns."""
    return "\n".join(
        textwrap.fill(
            printable(text), WIDTH, initial_indent=f"{name:<15}", subsequent_indent=" " * 15, break_on_hyphens=False
        )
        for name, text in rows
    )


def describe_data(data: Counts) -> str:
    size = f"{data.qubits} qubit{'s' * (data.qubits > 1)}" if data.qubits else f"dimensions {data.dims}"
    amount = f"{data.total:,.0f} counts" if data.shot_noise else f"values summing to {data.total:,.6g}"
    if data.exposure is not None:
        return f"{size}, {amount} in {data.settings:,} rows counted one at a time (Poisson)"
    return f"{size}, {amount} in {data.settings:,} {'basis' if data.settings == 1 else 'bases'} (multinomial)"


def describe_conventions(data: Counts) -> str:
    order = _ORDERS.get(data.conventions.reverse or "", "order as written")
    sign = "-" if data.conventions.conjugates else "+"
    zero = ", outcome 0 is +1" if isinstance(data.measurement, Product) and data.measurement.bases else ""
    return f"{order}, qubit 0 leftmost{zero}; handedness {data.conventions.handedness}, R = (H {sign} iV)/√2"


def data_fields(data: Counts) -> Iterable[tuple[str, str]]:
    if data.source:
        yield "File", data.source.name
    yield "Data", describe_data(data)
    yield "Conventions", describe_conventions(data)


def table(cells: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells)
    return "\n".join(printable("  ".join(line)) for line in lines)


def _provenance(fit: StateFit) -> Iterable[tuple[str, str]]:
    yield from data_fields(fit.data)
    method = _METHOD_TITLES.get(fit.method.name, fit.method.name)
    if sizes := fit.solution.sizes:
        method += f" ({', '.join(f'{name} {size}' for name, size in sizes.items())}), {fit.solution.iterations:,} steps"
    if not fit.converged:
        method += ", NOT CONVERGED"
    if fit.gap is not None:
        method += f", certified within {fit.gap:.2g} nats of the optimum"
    yield "Method", method
    if not np.isnan(fit.log_likelihood):
        yield "Log-likelihood", format(fit.log_likelihood, ",.2f" if fit.data.shot_noise else ".8g")


def _figures(fit: StateFit, target: Target) -> Iterable[tuple[str, str]]:
    if target is not None:
        name = target if isinstance(target, str) else "the target"
        yield "Fidelity", _shown(fit.fidelity(target), f"to {name}")
    if purity := available(fit.purity):
        yield "Purity", _shown(purity)
    if not fit.is_small:
        return
    yield "Entropy", _shown(fit.entropy(), "bits")
    if fit.data.qubits == 1:
        parts = [fit.expect(letter) for letter in "XYZ"]
        yield ("Bloch vector", ", ".join(f"{part.fitted:z.4f}" if part.determined else "unmeasured" for part in parts))
    if fit.data.qubits == 2:
        yield "Concurrence", _shown(fit.concurrence())
    if len(fit.data.dims) == 2:
        yield "Negativity", _shown(fit.negativity())
    if fit.data.qubits == 2:
        yield "CHSH", _shown(fit.chsh_max(), "at the best settings; classical bound 2")
    if fit.is_determined:
        yield "Eigenvalues", _eigenvalues(fit.eigenvalues)


def _shown(estimate: Estimate, remark: str = "") -> str:
    if not estimate.determined:
        return str(estimate)
    differs = abs(estimate.value - estimate.fitted) >= 1e-4
    remark += f" (sampling error {estimate.sampling_error:.2g})" if estimate.sampling_error else ""
    return f"{estimate} {remark.strip()}".strip() + f" (fitted {estimate.fitted:.4f})" * differs


def _eigenvalues(values: Array) -> str:
    texts = [f"{value:z.4f}" for value in values]
    return "  ".join(texts if len(texts) <= 8 else [*texts[:6], "...", texts[-1]])


def _matrix(rho: Array, dims: Sequence[int]) -> str:
    def label(index: int) -> str:
        return ("" if max(dims) <= 10 else ",").join(map(str, np.unravel_index(index, dims)))

    if len(rho) > _WHOLE_MATRIX_UP_TO:
        largest = np.argsort(-np.abs(np.triu(rho)).round(10), axis=None, kind="stable")[:8]
        rows = [
            f"  ⟨{label(i)}|ρ|{label(j)}⟩  {rho[i, j]: z.4f}"
            for i, j in zip(*np.divmod(largest, len(rho)), strict=True)
        ]
        return "\n".join(["Largest elements", *(row.replace("j", "i") for row in rows)])
    labels = [label(index) for index in range(len(rho))]
    real, imaginary = _part("Re ρ", rho.real, labels), _part("Im ρ", rho.imag, labels)
    if 2 * len(real[0]) + 6 <= WIDTH:
        return "\n".join(f"{left}      {right}" for left, right in zip(real, imaginary, strict=True))
    return "\n".join([*real, "", *imaginary])


def _part(title: str, values: Array, labels: Sequence[str]) -> list[str]:
    rows = [f"{label:>4}" + "".join(f"{x:z9.4f}" for x in row) for label, row in zip(labels, values, strict=True)]
    return [title + "".join(f"{label:>9}" for label in labels), *rows]
