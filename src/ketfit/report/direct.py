"""Estimates straight from the shots, as text and as plain values."""

from collections.abc import Iterable
from typing import NamedTuple

from ketfit.report import common, text
from ketfit.results.direct import DirectEstimates
from ketfit.results.estimate import Estimate
from ketfit.results.records import Record, data_record


class Finding(NamedTuple):
    """`of` says which string, target or qubits."""

    quantity: str
    of: str
    estimate: Estimate


def of_qubits(direct: DirectEstimates, qubits: list[int] | None) -> list[Finding]:
    return [
        Finding("purity", qubit_names(qubits), direct.purity(qubits)),
        Finding("renyi2", qubit_names(qubits), direct.renyi2(qubits)),
    ]


def qubit_names(qubits: list[int] | None) -> str:
    return "all qubits" if qubits is None else f"qubit{'s' * (len(qubits) > 1)} {','.join(map(str, qubits))}"


def direct_record(direct: DirectEstimates, findings: Iterable[Finding]) -> Record:
    def entry(finding: Finding) -> Record:
        fields = {name: getattr(finding.estimate, name) for name in ("value", "low", "high", "reason", "leans_on")}
        return {"quantity": finding.quantity, "of": finding.of, **fields}

    found = list(map(entry, findings))
    return data_record(direct.data) | {"seed": direct.seed, "estimates": found, "warnings": direct.data.notes}


def direct_summary(direct: DirectEstimates, findings: Iterable[Finding]) -> str:
    method = ("Method", "straight from the shots, with no model; 95% intervals")
    titles = {"renyi2": "Rényi-2 (bits)"}
    rows = [
        (
            titles.get(quantity, quantity.capitalize()),
            estimate.text(remark=f"{'to' if quantity == 'fidelity' else 'of'} {of}"),
        )
        for quantity, of, estimate in findings
    ]
    return "\n\n".join(map(text.fields, ([*common.data_fields(direct.data), method], rows)))
