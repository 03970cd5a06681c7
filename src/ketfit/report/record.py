"""A fit as one JSON object."""

import json
from dataclasses import asdict
from math import isfinite
from typing import Any

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.formats.targets import Target
from ketfit.report.summary import available, remarks
from ketfit.results.state_fit import StateFit

_MATRIX_UP_TO = 64


def data_record(data: Counts) -> dict[str, Any]:
    return {
        "file": data.source and data.source.name,
        "sha256": data.source and data.source.sha256,
        "qubits": data.qubits,
        "dims": data.dims,
        "counts": data.total,
        "shot_noise": data.shot_noise,
        "conventions": {"reverse": data.conventions.reverse or "none", "handedness": data.conventions.handedness},
    }


def record(fit: StateFit, target: Target = None) -> dict[str, Any]:
    """The fields that docs/command.md lists. Whatever does not apply, or is not finite, is None."""
    pair = fit.data.qubits == 2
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
        "rho": complex_matrix(fit.rho) if fit.is_small else None,
        "eigenvalues": fit.eigenvalues.tolist() if fit.is_small else None,
        "fidelity": None if target is None else asdict(fit.fidelity(target)),
        "purity": asdict(purity) if (purity := available(fit.purity)) else None,
        "entropy": asdict(fit.entropy()) if fit.is_small else None,
        "concurrence": asdict(fit.concurrence()) if pair else None,
        "chsh_max": asdict(fit.chsh_max()) if pair else None,
        "warnings": remarks(fit, target),
    }


def complex_matrix(matrix: Array) -> dict[str, Any] | None:
    return {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()} if len(matrix) <= _MATRIX_UP_TO else None


def json_line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, allow_nan=False)
