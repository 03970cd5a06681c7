"""The table of parts."""

from ketfit.apparatus.backgrounds import Accidentals, Dark
from ketfit.apparatus.base import Option, OptionalPart
from ketfit.apparatus.calibrated import ADJUSTABLE, CalibrationOption
from ketfit.apparatus.detector import Detector
from ketfit.apparatus.efficiency import Efficiency
from ketfit.apparatus.levels import GradedReadout, ThirdLevel
from ketfit.apparatus.mixing import Crosstalk, Readout
from ketfit.apparatus.plates import Retardance
from ketfit.apparatus.qudit_readout import QuditReadout
from ketfit.apparatus.recorded import Recorded
from ketfit.apparatus.source import Gains, RatePerBasis
from ketfit.apparatus.stated import StatedAnalysers, StatedInputs
from ketfit.measurement.detection import Part

_IN_ORDER: tuple[type[Part], ...] = (
    RatePerBasis,
    Gains,
    StatedInputs,
    StatedAnalysers,
    Retardance,
    Crosstalk,
    Readout,
    Efficiency,
    Accidentals,
    Dark,
    Recorded,
    GradedReadout,
    ThirdLevel,
    QuditReadout,
    Detector,
    *ADJUSTABLE.values(),
)
PARTS = {part.name: part for part in _IN_ORDER}
"""Options that are given together are added in this order."""

OPTIONAL_PARTS: dict[str, type[Option]] = {
    **{name: part for name, part in PARTS.items() if issubclass(part, OptionalPart)},
    CalibrationOption.name: CalibrationOption,
}
