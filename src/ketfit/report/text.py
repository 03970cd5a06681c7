"""Pieces of terminal text: fields, tables, matrices and estimates."""

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import printable

WIDTH = 100
_NAME_WIDTH = 14
_WIDEST_NAME = 36  # a longer one pushes only its own text aside
_WHOLE_MATRIX_UP_TO = 8

Fields = Iterable[tuple[str, str]]


def fields(rows: Fields) -> str:
    """Names and texts in two columns."""
    rows = [(printable(name), printable(text)) for name, text in rows]
    width = max([_NAME_WIDTH, *(len(name) for name, _ in rows if len(name) <= _WIDEST_NAME)])
    indent = " " * (width + 1)
    return "\n".join(
        textwrap.fill(text, WIDTH, initial_indent=f"{name:<{width}} ", subsequent_indent=indent, break_on_hyphens=False)
        for name, text in rows
    )


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}" + "s" * (number != 1)


def table(cells: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=False)] for row in cells)
    return "\n".join(printable("  ".join(line)) for line in lines)


def leading(values: Array) -> str:
    """The first few of `values`, and the last."""
    texts = [f"{value:z.4f}" for value in (values if len(values) <= 8 else values[[0, 1, 2, 3, 4, 5, -1]])]
    return "  ".join(texts if len(values) <= 8 else [*texts[:-1], "...", texts[-1]])


def basis_label(index: int, dims: Sequence[int]) -> str:
    return ("" if max(dims) <= 10 else ",").join(map(str, np.unravel_index(index, dims)))


def complex_matrix(name: str, matrix: Array, dims: Sequence[int]) -> str:
    """The real and imaginary parts, or the largest elements of a large matrix."""
    if len(matrix) > _WHOLE_MATRIX_UP_TO:
        sizes = np.abs(np.triu(matrix) if name == "ρ" else matrix).round(10).ravel()
        largest = np.flatnonzero(sizes >= np.partition(sizes, -8)[-8])
        largest = largest[np.argsort(-sizes[largest], kind="stable")[:8]]
        rows = [
            f"  ⟨{basis_label(i, dims)}|{name}|{basis_label(j, dims)}⟩  {matrix[i, j]: z.4f}".replace("j", "i")
            for i, j in (divmod(place, len(matrix)) for place in largest.tolist())
        ]
        return "\n".join(["Largest elements", *rows])
    labels = [basis_label(index, dims) for index in range(len(matrix))]
    real = real_matrix(f"Re {name}", matrix.real, labels)
    imaginary = real_matrix(f"Im {name}", matrix.imag, labels)
    if 2 * len(real[0]) + 6 <= WIDTH:
        return "\n".join(f"{left}      {right}" for left, right in zip(real, imaginary, strict=True))
    return "\n".join([*real, "", *imaginary])


def real_matrix(title: str, values: Array, labels: Sequence[str]) -> list[str]:
    rows = [f"{label:>4}" + "".join(f"{x:z9.4f}" for x in row) for label, row in zip(labels, values, strict=True)]
    return [f"{title:<4}" + "".join(f"{label:>9}" for label in labels), *rows]
