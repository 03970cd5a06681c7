"""The two-photon study: estimators against direct Bell measurements."""

from dataclasses import dataclass

from ketfit.arrays import Array
from ketfit.data.bell import MeasuredCHSH
from ketfit.results.comparison import Comparison
from ketfit.results.display import Displayed


@dataclass(frozen=True, eq=False)
class Panel:
    """One data set. For each method: S at the study's `thetas`, and its standard deviation under resampling.

    `four_outcome` holds the KL divergence of rbm-povm from the four-outcome data that it learned, the largest
    difference between its matrix and their linear inversion, and that inversion's least eigenvalue and largest S.
    """

    title: str
    comparison: Comparison
    curves: dict[str, Array]
    bands: dict[str, Array]
    four_outcome: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    """The result of `study`.

    `panels` may hold "pauli", "tetrahedral", and "synthetic": counts drawn from the first's MLE.
    `thetas` are the angles of the curves, and `bell` is the direct measurement, if there is one.

    >>> import ketfit as kf
    >>> found = kf.study(tetrahedral=kf.simulate("bell", povm="tetrahedral", noise=0.1), resamples=0)
    >>> found.panels["tetrahedral"].curves["mle"].shape == found.thetas.shape
    True
    """

    simulated: bool
    thetas: Array
    panels: dict[str, Panel]
    bell: MeasuredCHSH | None

    def __repr__(self) -> str:
        return str(self)
