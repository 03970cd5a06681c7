"""Whether two data sets come from the same state or channel."""

from dataclasses import dataclass

from ketfit.results.display import Displayed
from ketfit.statistics.goodness import FLAG_BELOW


@dataclass(frozen=True)
class Difference(Displayed):
    """The result of `difference`. Print it for a verdict.

    Args:
        kind: "state" or "process".
        p_value: The chance of so large a `deviance`, if both data sets came from one state or channel.
        deviance: Twice the log-likelihood that a fit to each gains over one fit to both.
        expected: Its mean in that case.
        distance: The trace distance between the two fits; None unless the settings of both determine them.
        usual_distance: What noise alone would make of that. A much smaller difference would not be seen.
        warnings: What to know before quoting the test.

    >>> import ketfit as kf
    >>> kf.difference(kf.simulate("bell", noise=0.1), kf.simulate("bell", noise=0.2)).differs
    True
    """

    kind: str
    p_value: float
    deviance: float
    expected: float
    distance: float | None
    usual_distance: float | None
    warnings: tuple[str, ...] = ()

    @property
    def differs(self) -> bool:
        """Whether `p_value` is below 0.01."""
        return self.p_value < FLAG_BELOW
