"""`--figure KIND=FILE`."""

import inspect
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from ketfit.errors import expected, one_of

_KINDS = (
    *("bars", "bloch", "paulis", "channel", "matrix", "pauli-transfer"),
    *("eigenvalues", "residuals", "chsh", "correlations", "lattice", "history", "wigner", "photons"),
)

FigureOption = Annotated[
    list[str] | None,
    typer.Option(
        "--figure",
        metavar="KIND=FILE",
        help=f"Draw one of {', '.join(_KINDS)}, as .pdf, .svg or .png; may be repeated.",
    ),
]
PaperOption = Annotated[
    str | None, typer.Option(metavar="FILE.tex|.md", help="Write the results, the matrix and the methods for a paper.")
]


def named_figures(words: Iterable[str] | None) -> tuple[tuple[str, str], ...]:
    """Each one's kind and file."""
    figures = []
    for word in words or ():
        kind, equals, path = word.partition("=")
        if not equals:
            raise expected("a figure as KIND=FILE, such as bars=rho.pdf", word)
        figures.append((one_of("a figure's kind", kind, _KINDS), path))
    return tuple(figures)


def draw(fit: Any, kind: str, path: str, target: str | None, overwrite: bool) -> None:
    from ketfit import plots

    plot = getattr(plots, f"plot_{kind.replace('-', '_')}")
    own = {"target": target} if "target" in inspect.signature(plot).parameters else {}
    plot(fit, path=path, overwrite=overwrite, **own)
