"""The tail of the gamma distribution. Every verdict needs it, and importing SciPy's takes longer than a small run."""

from itertools import count
from math import exp, inf, lgamma, log

_CONVERGED = 1e-15  # the relative size of the last term


def gamma_tail(shape: float, x: float) -> float:
    """Q(a, x), the chance of at least x at unit scale: by a series below the mean, and a continued fraction above."""
    if not 0 < x < inf:
        return 1.0 if x <= 0 else exp(-x)
    front = exp(shape * log(x) - x - lgamma(shape))
    return max(0.0, 1 - front * _series(shape, x)) if x < shape + 1 else front * _fraction(shape, x)


def _series(shape: float, x: float) -> float:
    """Σ xⁿ / (a (a + 1) ... (a + n))."""
    total = term = 1 / shape
    steps = count(1)
    while term > _CONVERGED * total:
        term *= x / (shape + next(steps))
        total += term
    return total


def _fraction(shape: float, x: float) -> float:
    """1 / (x + 1 - a - 1 (1 - a) / (x + 3 - a - 2 (2 - a) / ...)), as a sum of its corrections (Steed's method)."""
    total = correction = ratio = 1 / (x + 1 - shape)
    steps = count(1)
    while abs(correction) > _CONVERGED * total:
        step = next(steps)
        numerator = step * (shape - step)
        previous = ratio
        ratio = 1 / (x + 2 * step + 1 - shape + numerator * previous)
        correction *= -numerator * previous * ratio
        total += correction
    return total
