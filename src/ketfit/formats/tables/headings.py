"""The roles that a table's columns can have, and the headings that give them."""

ROLES = {
    "input": ("input", "inputs", "input state", "preparation", "prepared", "prep"),
    "projector": ("projector", "projectors", "projection", "proj"),
    "basis": ("basis", "bases", "setting", "settings", "rotation", "rotations", "prerotation", "pre-rotation"),
    "outcome": ("outcome", "outcomes", "bitstring", "bits", "bit", "result"),
    "counts": ("counts", "count", "coincidences", "coincidence", "coincidence counts", "coinc", "cc"),
    "rate": ("rate", "rates", "count rate", "coincidence rate"),
    "intensity": ("intensity", "intensities", "frequency", "frequencies", "probability", "probabilities", "power"),
    "time": ("exposure", "duration", "exposure time", "integration time", "counting time", "seconds"),
    "accidentals": ("accidentals", "accidental", "accidental counts", "background"),
    "singles": ("singles", "single"),
    "drift": ("drift", "relative intensity", "source intensity", "monitor"),
    "hwp": ("hwp", "half-wave plate", "half wave plate", "hwp angle"),
    "qwp": ("qwp", "quarter-wave plate", "quarter wave plate", "qwp angle"),
    "polariser": ("polariser", "polarizer", "pol", "polariser angle", "polarizer angle"),
    "angle": ("angle", "theta"),
    "pauli": ("pauli", "observable", "operator", "pauli string"),
    "expectation": ("expectation", "expectation value", "expval", "mean"),
    "shots": ("shots",),
}
