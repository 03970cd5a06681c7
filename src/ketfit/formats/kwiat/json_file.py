"""The JSON files of Kwiat's Quantum-Tomography, and their TOML configuration."""

import tomllib
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.data.analysers import Analysers
from ketfit.data.counts import Counts
from ketfit.errors import DataError, whole_number
from ketfit.formats.assembly import Amounts
from ketfit.formats.companions import companion
from ketfit.formats.kwiat.apparatus import assembled, positive, with_accidentals
from ketfit.formats.kwiat.grammar import complex_number
from ketfit.formats.options import ReadOptions
from ketfit.quantum.conventions import KET_LETTERS, KETS

_SWITCH = "do_accidental_correction"


def read_kwiat_json(document: Any, options: ReadOptions) -> Counts:
    """`measurement_states` names the kets, and each entry's `counts` have its singles before its coincidences."""
    usual = [options.path.with_suffix(".toml").name, "conf.toml", "pythonConf.toml"] if options.path else []
    other = companion(options, usual)
    try:
        switch = None if other is None else tomllib.loads(other[1]).get(_SWITCH)
        data = _from_json(document, None if switch is None else bool(switch), options)
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"not valid TOML: {error}", other and str(other[0])) from None
    except DataError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        what = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"expected entries with a basis of named states, and counts, but {what}") from None
    return data.with_notes(f"{other[0].name} was read too.") if other and switch else data


def _from_json(document: dict[str, Any], switch: bool | None, options: ReadOptions) -> Counts:
    entries = document["data"]

    def column(name: str) -> Array:
        return numeric(name, [entry.get(name, 1) for entry in entries], real=True)

    kets = _kets(document)
    qubits = kets.shape[1]
    counts = numeric("counts", [entry["counts"] for entry in entries], real=True)
    if counts.ndim != 2 or counts.shape[1] not in (1, qubits + 1, 2**qubits - 1):
        raise DataError("expected the counts of each entry to be its singles, if any, and then its coincidences")
    # One qubit has no coincidences: its singles are the counts.
    amounts = Amounts(counts[:, 0 if qubits == 1 else -1], positive("integration_time", column("integration_time")))
    ports = detectors = efficiency = None
    if whole_number("n_detectors_per_qubit", document.get("n_detectors_per_qubit", 1), 1) > 1:
        used = numeric("detectors_used", [entry["detectors_used"] for entry in entries], real=True).astype(int)
        ports = (used > used.min(axis=0)).astype(int)
        detectors = tuple(used.T)
        orthogonal = (kets[..., ::-1] * [1, -1]).conj()
        kets = np.where(ports[..., None], orthogonal, kets)
        if document.get("relative_efficiency"):
            efficiency = numeric("relative_efficiency", document["relative_efficiency"])[detectors]
    if qubits > 1:
        window = None
        if "coincidence_window" in document and switch is not False:
            window = numeric("coincidence_window", document["coincidence_window"], real=True)
            window = window.ravel()[:1] if not np.ptp(window) else window[detectors]
        singles = counts[:, :qubits] if counts.shape[1] > 1 else np.zeros((len(counts), qubits))
        if switch and counts.shape[1] == 1:
            raise DataError("expected singles before the coincidences, for the accidental correction")
        amounts = with_accidentals(amounts, singles, window, switch, options, f"{_SWITCH} = true to its .toml file")
    return assembled(
        Analysers(kets),
        ports,
        amounts,
        intensity=column("relative_intensity") if ports is None else None,
        efficiency=efficiency,
        crosstalk=None if document.get("crosstalk") is None else numeric("crosstalk", document["crosstalk"]),
        options=options,
    )


def _kets(document: dict[str, Any]) -> Array:
    """Shape (entries, n, 2)."""
    states = document.get("measurement_states") or dict(zip(KET_LETTERS, KETS, strict=True))
    named = {name: [complex_number(str(entry)) for entry in ket] for name, ket in states.items()}
    kets = numeric("the bases", [[named[name] for name in entry["basis"]] for entry in document["data"]])
    if kets.ndim != 3 or kets.shape[1:] != (document.get("n_qubits", kets.shape[1]), 2):
        raise DataError("expected n_qubits states of two entries each in every basis")
    return kets
