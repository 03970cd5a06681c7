"""What any result must say of itself. The same parts feed the terminal, the JSON output and the HTML page."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from ketfit.data.provenance import Source
from ketfit.report import text
from ketfit.report.text import Fields
from ketfit.report.verdict import Verdict
from ketfit.results.records import Record
from ketfit.statistics.goodness import GoodnessOfFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Shown(ABC):
    title: ClassVar[str]

    @property
    @abstractmethod
    def tested(self) -> GoodnessOfFit | None: ...

    @property
    @abstractmethod
    def sources(self) -> tuple[Source, ...]: ...

    @abstractmethod
    def provenance(self) -> Fields: ...

    @abstractmethod
    def verdict(self) -> Verdict: ...

    @abstractmethod
    def figures(self) -> Fields: ...

    @abstractmethod
    def remarks(self) -> list[str]: ...

    @abstractmethod
    def record(self) -> Record: ...

    @abstractmethod
    def plots(self) -> list[Axes]: ...

    def matrix(self) -> str:
        """Text that the page shows as plots."""
        return ""

    def summary(self, with_warnings: bool = True) -> str:
        blocks = [
            text.fields([*self.provenance(), ("Verdict", self.verdict().text), *self._worst()]),
            text.fields(self.figures()),
            self.matrix(),
        ]
        blocks += [text.fields(("Warning", remark) for remark in self.remarks())] if with_warnings else []
        return "\n\n".join(filter(None, blocks))

    def _worst(self) -> Fields:
        goodness = self.tested
        if goodness is not None and goodness.flagged and goodness.worst:
            yield "Worst settings", ", ".join(f"{row.label} ({row.sigma:+.1f}σ)" for row in goodness.worst)
