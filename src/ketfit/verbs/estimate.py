"""`estimate`."""

from ketfit.data.counts import Counts
from ketfit.errors import whole_number
from ketfit.results.direct import DirectEstimates


def estimate(data: Counts, *, seed: int = 0) -> DirectEstimates:
    """Results straight from the shots, with no model, for any number and layout of qubits.

    Args:
        data: Shots in bases of single qubits, along any axes. Readout error on each qubit is allowed for.
        seed: Of the way in which settings are dealt into groups for the intervals.

    Returns:
        A `DirectEstimates`, with the methods `expect`, `fidelity`, `purity`, `renyi2` and `overlap`.

    >>> import ketfit as kf
    >>> ring = kf.GraphState(40, [(q, (q + 1) % 40) for q in range(40)])
    >>> data = kf.simulate(ring, bases=ring.random_bases(200), shots=100, noise=0.3)
    >>> round(kf.estimate(data).fidelity(ring).value, 1)
    0.7
    """
    return DirectEstimates(data, whole_number("seed", seed))
