"""Stabiliser targets as users give them: a Clifford circuit, a file of one, or the name of a grid."""

import os
import re
from math import prod
from pathlib import Path
from typing import Any

from ketfit.errors import DataError, located
from ketfit.files.reading import read_bytes
from ketfit.limits import require_qubits
from ketfit.quantum.stabilisers import GraphState, StabiliserState, grid_edges
from ketfit.toolkits.incoming import tableau

_GRID = re.compile(r"cluster[-_ :]?(\d{1,4})[x×](\d{1,4})", re.IGNORECASE)
_MOST_REPEATS = 10**5  # Stim runs every turn of a loop


def stabiliser_in(target: Any) -> StabiliserState | None:
    """The stabiliser state that `target` names or prepares, if it has one of these forms."""
    grid = _GRID.fullmatch(target.strip()) if isinstance(target, str) else None
    if grid:
        rows, columns = map(int, grid.groups())
        require_qubits(rows * columns)
        return GraphState(rows * columns, grid_edges(rows, columns))
    if isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == ".stim":
        with located(target):
            return StabiliserState(tableau(_circuit(read_bytes(target))))
    found = tableau(target)
    return None if found is None else StabiliserState(found)


def _circuit(content: bytes) -> Any:
    import stim

    text = content.decode("utf-8-sig", errors="replace")
    if prod(map(int, re.findall(r"(?i)repeat\D*?(\d{1,20})\s*\{", text))) > _MOST_REPEATS:
        raise DataError(f"expected a circuit whose loops run at most {_MOST_REPEATS:,} times")
    try:
        return stim.Circuit(text)
    except (ValueError, IndexError) as error:
        raise DataError(f"expected a circuit in Stim's format: {str(error).partition(chr(10))[0]}") from None
