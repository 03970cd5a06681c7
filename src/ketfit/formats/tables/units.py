"""The units that a heading may name."""

import re
from math import pi
from typing import NamedTuple


class Unit(NamedTuple):
    """`size` is in seconds, hertz, degrees, watts or events, by `kind`. For "decibels" it is the power at 0 dB."""

    kind: str
    size: float


_PREFIXES = {"": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "micro": 1e-6, "n": 1e-9, "nano": 1e-9, "p": 1e-12}


def _prefixed(kind: str, *names: str) -> dict[str, Unit]:
    return {prefix + name: Unit(kind, size) for prefix, size in _PREFIXES.items() for name in names}


def _named(kind: str, size: float, names: str) -> dict[str, Unit]:
    return dict.fromkeys(names.split(), Unit(kind, size))


_UNITS = {
    **_prefixed("time", "s", "sec", "secs", "second", "seconds"),
    **_named("time", 60, "min mins minute minutes"),
    **_named("time", 3600, "h hr hrs hour hours"),
    **_named("rate", 1, "hz hertz cps s-1 s^-1"),
    **_named("rate", 1e3, "khz kcps"),
    **_named("rate", 1e6, "mhz mcps"),  # nobody counts in millihertz
    **_named("rate", 1 / 60, "cpm"),
    **_named("angle", 1, "deg degs degree degrees °"),
    **_named("angle", 180 / pi, "rad rads radian radians"),
    **_named("angle", 0.18 / pi, "mrad"),
    **_named("angle", 1e-3, "mdeg millidegrees"),
    **_named("angle", 360, "turn turns rev revs revolutions"),
    **_named("angle", 180, "pi π pirad πrad"),
    **_prefixed("level", "w", "watt", "watts", "v", "a"),
    **_named("level", 1, "au a.u arbunits arb.units arb"),
    **_named("level", 0.01, "% percent"),
    **_named("decibels", 1e-3, "dbm"),
    **_named("decibels", 1, "db dbw"),
    **_named("events", 1, "# counts count cts"),
    **_named("events", 1e3, "k kcounts kcts thousands x1000 ×1000"),
}
_PER = re.compile(r"(?:1|#|(k)?(?:counts?|cts|cnts?|c)|coincidences|events|photons)?per(\d+(?:\.\d+)?)?(.+)")


def unit_of(text: str) -> Unit | None:
    """For "ms", "in kHz", "counts / 10 s" and the like."""
    name = re.sub(r"^in\s+|\s", "", text.lower()).replace("μ", "u").replace("−", "-").replace("/", "per").rstrip(".")
    if name in _UNITS:
        return _UNITS[name]
    per = _PER.fullmatch(name)
    time = _UNITS.get(per[3]) if per else None
    if per is None or time is None or time.kind != "time" or not float(per[2] or 1):
        return None
    return Unit("rate", (1e3 if per[1] else 1) / (float(per[2] or 1) * time.size))
