"""Pauli strings and their sums, as users give them."""

import re
from collections.abc import Mapping
from typing import Any

from ketfit.errors import expected, number_between
from ketfit.quantum.conventions import pauli_letters
from ketfit.toolkits.incoming import pauli_sum

_NUMBERED = re.compile(r"(?:[IXYZ]\d{1,4}[ ,*]*)+", re.IGNORECASE)
_BETWEEN_TERMS = re.compile(r"(?<=[^eE])(?=[-+])")  # a sign after e belongs to an exponent
_TERM = re.compile(r"(?P<sign>[-+]?)\s*(?P<size>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)?[\s*]*(?P<letters>[^\W\d].*)?")
_LARGEST_COEFFICIENT = 1e100


def pauli_terms(observable: Any, qubits: int) -> dict[str, float]:
    """Each string, with a letter for every qubit, and its coefficient."""
    given = _parsed(observable, qubits) if isinstance(observable, str) else pauli_sum(observable)
    if isinstance(observable, Mapping):
        given = list(observable.items())
    if not given:
        raise expected('a Pauli string such as "XZI", or a dict of them with their coefficients', observable)
    terms: dict[str, float] = {}
    for label, coefficient in given:
        letters = _letters(label, qubits)
        real = coefficient.real if isinstance(coefficient, complex) and not coefficient.imag else coefficient
        weight = number_between(f"the coefficient of {label}", real, -_LARGEST_COEFFICIENT, _LARGEST_COEFFICIENT)
        terms[letters] = terms.get(letters, 0.0) + weight
    return terms


def _parsed(text: str, qubits: int) -> list[tuple[str, complex]]:
    """From a sum such as "ZZI - 0.5*X0 X2 + 1"."""
    terms: list[tuple[str, complex]] = []
    for term in _BETWEEN_TERMS.split(text.replace("−", "-").strip()):
        parts = _TERM.fullmatch(term.strip())
        if parts is None or not (parts["size"] or parts["letters"]):
            raise expected("a Pauli string, or a sum such as 'ZZI - 0.5*XIX'", text)
        terms.append((parts["letters"] or "I" * qubits, float(parts["sign"] + (parts["size"] or "1"))))
    return terms


def _letters(label: object, qubits: int) -> str:
    """From "XIZ", or from "X0 Z2"."""
    if not isinstance(label, str):
        raise expected("a Pauli string", label)
    if not _NUMBERED.fullmatch(label.strip()):
        return pauli_letters(label, qubits)
    factors = re.findall(r"([IXYZ])(\d+)", label.upper())
    letters = {int(qubit): letter for letter, qubit in factors}
    if len(letters) < len(factors) or max(letters) >= qubits:
        raise expected(f"a Pauli string on distinct qubits from 0 to {qubits - 1}", label)
    return "".join(letters.get(qubit, "I") for qubit in range(qubits))
