"""The table of methods."""

from collections.abc import Mapping
from dataclasses import fields

from ketfit.data.counts import Counts
from ketfit.errors import DataError, one_of
from ketfit.estimators.base import Method
from ketfit.estimators.chain.methods import PureMPS, PurifiedMPS
from ketfit.estimators.dense.linear import Linear, Projected
from ketfit.estimators.dense.mle import MLE
from ketfit.estimators.neural.methods import Autoregressive, RBMComplex, RBMPositive, RBMPovm, RBMPurified
from ketfit.limits import DENSE_QUBITS

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Linear,
        Projected,
        MLE,
        RBMPositive,
        RBMComplex,
        RBMPurified,
        RBMPovm,
        Autoregressive,
        PureMPS,
        PurifiedMPS,
    )
}


def default_method(data: Counts) -> str:
    """The certified fit while a matrix is affordable, and then the chain."""
    return PurifiedMPS.name if (data.qubits or 0) > DENSE_QUBITS else MLE.name


def method_named(name: str, options: Mapping[str, object]) -> Method:
    """The method `name` with `options`, of which it must know every one."""
    method = METHODS[one_of("method", name, tuple(METHODS))]
    known = [field.name for field in fields(method)]
    for option in options:
        if option not in known:
            instead = f"its options are {', '.join(known)}" if known else "it has no options"
            raise DataError(f"{option} has no effect on the method {method.name}; {instead}")
    return method(**options)
