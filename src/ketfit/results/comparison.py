"""Several estimators on the same data."""

from collections.abc import Iterator
from dataclasses import dataclass

from ketfit.data.counts import Counts
from ketfit.results.display import Displayed
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.statistics.assumptions import Verdict


@dataclass(frozen=True)
class Row:
    """One estimator. Figures are plain fitted values, which show its bias; None where they do not apply.

    `kl` is the mean KL divergence over the bases. `held_out` is the log-likelihood per count, of counts that
    a second fit did not see. `negative` is how many predicted probabilities were below zero, and were floored.
    `local_check` is the p-value of that check, above 10 qubits.
    """

    method: str
    kl: float | None
    held_out: float | None
    fidelity: float | None
    purity: float | None
    min_eigenvalue: float | None
    chsh: float | None
    local_check: float | None
    negative: int | None
    seconds: float
    converged: bool
    fit: StateFit | ProcessFit


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """The result of `compare`. Iterate for the rows, or index by a method's name.

    `skipped` says why each other method does not apply. `pure` and `positive_real` are the verdicts on those
    assumptions, or None for a process. `floor` is the least probability that any outcome was given.

    >>> import ketfit as kf
    >>> [row.method for row in kf.compare(kf.simulate("bell"), methods=["linear", "mle"])]
    ['linear', 'mle']
    """

    data: Counts
    rows: tuple[Row, ...]
    skipped: dict[str, str]
    pure: Verdict | None
    positive_real: Verdict | None
    floor: float
    warnings: tuple[str, ...]

    @property
    def assumptions(self) -> dict[str, Verdict]:
        """The verdicts that there are, by title."""
        verdicts = {"Pure": self.pure, "Positive real": self.positive_real}
        return {title: verdict for title, verdict in verdicts.items() if verdict is not None}

    @property
    def state_fits(self) -> dict[str, StateFit]:
        """By method; none for a process."""
        return {row.method: row.fit for row in self.rows if isinstance(row.fit, StateFit)}

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, method: str) -> Row:
        return {row.method: row for row in self.rows}[method]

    def __repr__(self) -> str:
        return str(self)
