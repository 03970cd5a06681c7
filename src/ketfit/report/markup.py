"""Tables and text in LaTeX and in Markdown."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ketfit.errors import printable

type Cells = Sequence[Sequence[str]]

_NARROW = 5  # columns that fit one of a journal's


class Markup(ABC):
    """Whatever comes from a user must pass through `text`."""

    @abstractmethod
    def text(self, words: str) -> str: ...

    @abstractmethod
    def comment(self, words: str) -> str: ...

    @abstractmethod
    def table(self, caption: str, cells: Cells) -> str:
        """The first row is the header."""

    def number(self, digits: str) -> str:
        return digits.replace("-", "−")


class Latex(Markup):
    """It needs no package."""

    _SPECIAL = str.maketrans(
        {
            **{letter: f"\\{letter}" for letter in "#$%&_{}"},
            "\\": r"\textbackslash{}",
            "~": r"\textasciitilde{}",
            "^": r"\textasciicircum{}",
            **{letter: f"${letter}$" for letter in "<>|"},
            "[": "{[}",
            "]": "{]}",
            "*": "{*}",  # after a line break they would be its argument
            "°": r"$^\circ$",
            "±": r"$\pm$",
            "×": r"$\times$",
            "⟨": r"$\langle$",
            "⟩": r"$\rangle$",
            "−": "$-$",
            "ρ": r"$\rho$",
            "χ": r"$\chi$",
            "θ": r"$\theta$",
            "π": r"$\pi$",
            "√": r"$\surd$",
            "²": "$^2$",
        }
    )

    def text(self, words: str) -> str:
        return printable(words).translate(self._SPECIAL)

    def comment(self, words: str) -> str:
        return f"% {words}"

    def number(self, digits: str) -> str:
        return f"${digits}$"

    def table(self, caption: str, cells: Cells) -> str:
        header, *rows = (" & ".join(row) + r" \\" for row in cells)
        columns = "l" + "r" * (len(cells[0]) - 1)
        kind = "table*" if len(cells[0]) > _NARROW else "table"
        lines = [rf"\begin{{{kind}}}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
        return "\n".join([*lines, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", rf"\end{{{kind}}}"])


class Markdown(Markup):
    def text(self, words: str) -> str:
        return re.sub(r"[][\\`*_<>|#$&~@]|:(?=//)", r"\\\g<0>", printable(words))

    def comment(self, words: str) -> str:
        return f"<!-- {words} -->"

    def table(self, caption: str, cells: Cells) -> str:
        header, *rows = (f"| {' | '.join(row)} |" for row in cells)
        return "\n".join([caption, "", header, "|---" + "|--:" * (len(cells[0]) - 1) + "|", *rows])


MARKUPS = {"tex": Latex(), "md": Markdown()}
