"""The table of parts."""

from ketfit.apparatus.backgrounds import Accidentals, Dark
from ketfit.apparatus.base import Option
from ketfit.apparatus.calibrated import ADJUSTABLE, CalibrationOption
from ketfit.apparatus.detector import Detector
from ketfit.apparatus.efficiency import Efficiency
from ketfit.apparatus.levels import GradedReadout, ThirdLevel
from ketfit.apparatus.mixing import Crosstalk, Readout
from ketfit.apparatus.plates import Retardance
from ketfit.apparatus.recorded import Recorded
from ketfit.apparatus.source import Gains, RatePerBasis
from ketfit.apparatus.stated import StatedAnalysers, StatedInputs
from ketfit.measurement.detection import Part

PARTS: dict[str, type[Part]] = {
    part.name: part
    for part in (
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
        Detector,
        *ADJUSTABLE.values(),
    )
}
"""Options that are given together are added in this order."""

OPTIONAL_PARTS: dict[str, type[Option]] = {
    part.name: part for part in (*PARTS.values(), CalibrationOption) if issubclass(part, Option)
}
