"""The table of parts."""

from ketfit.apparatus.backgrounds import Accidentals, Dark
from ketfit.apparatus.base import OptionalPart
from ketfit.apparatus.efficiency import Efficiency
from ketfit.apparatus.mixing import Crosstalk, Readout
from ketfit.apparatus.plates import Retardance
from ketfit.apparatus.recorded import Recorded
from ketfit.apparatus.source import Gains, RatePerBasis
from ketfit.measurement.detection import Part

PARTS: dict[str, type[Part]] = {
    part.name: part
    for part in (
        RatePerBasis,
        Gains,
        Retardance,
        Crosstalk,
        Readout,
        Efficiency,
        Accidentals,
        Dark,
        Recorded,
    )
}
"""Options that are given together are added in this order."""

OPTIONAL_PARTS = {name: part for name, part in PARTS.items() if issubclass(part, OptionalPart)}
