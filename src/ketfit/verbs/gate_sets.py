"""`fit_gate_set`, `plan_gate_set` and `simulate_gate_set`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np

from ketfit.data.provenance import Provenance
from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.data.simulation import checked_shots, generator
from ketfit.errors import ConvergenceWarning, DataError, expected, number_between, verb, whole_number
from ketfit.estimators.gate_sets import design
from ketfit.estimators.gate_sets.design import Gates
from ketfit.estimators.gate_sets.fit import fitted_set
from ketfit.limits import require_memory
from ketfit.measurement.circuits import Circuits
from ketfit.quantum.gate_set import GateSet
from ketfit.quantum.sequence_text import LONGEST_SEQUENCE, Run, parsed, written
from ketfit.results.gate_set_fit import GateSetFit
from ketfit.results.gate_set_plan import GateSetPlan
from ketfit.targets.gate_labels import ideal_gates
from ketfit.targets.gates import Gate
from ketfit.training.trainer import Progress, checked_progress

_CURVATURES = 8  # matrices of parameters × parameters that a fit holds at once
_ORTHOGONAL = 1e-6


def fit_gate_set(
    data: Sequences,
    gates: Mapping[str, Gate] | None = None,
    *,
    positive: bool = True,
    longest: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> GateSetFit:
    """The state, gates and measurement of greatest likelihood, for one or two qubits or one qutrit.

    Args:
        data: Gate sequences with their counts, from `ketfit.read` or `Sequences.from_counts`.
        gates: What each gate should be, by name. Standard names, such as Gxpi2 and Gcnot, need no entry.
        positive: False asks only that the set preserves the trace, and not that it is completely positive.
        longest: Leave out sequences with more gates than this.
        seed, progress: As in `fit_state`.

    >>> import ketfit as kf
    >>> kf.fit_gate_set(kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 8), noise=0.01))
    <GateSetFit: Gx, Gy, converged=True>
    """
    if not isinstance(data, Sequences):
        raise DataError(
            "expected gate sequences: a data set of pyGSTi, or a table sequence,outcome,counts. For counts with "
            f"input states, use {verb('fit_process')}"
        )
    if not isinstance(positive, bool):
        raise expected("positive to be true or false", positive)
    seed = whole_number("seed", seed)
    transfers = dict(zip(data.gates, ideal_gates(data.gates, gates, data.dimension, data.lines), strict=True))
    if longest is not None:
        data = data.up_to(whole_number("longest", longest, 1))
    ideal = GateSet.ideal(np.array([transfers[label] for label in data.gates]))
    require_memory(8 * _CURVATURES * len(ideal.parameters) ** 2, "this gate set")
    fit = GateSetFit(data, ideal, fitted_set(data, ideal, positive, checked_progress(progress)), positive, seed)
    if not fit.converged:
        warnings.warn(fit.failure, ConvergenceWarning, stacklevel=2)
    return fit


def plan_gate_set(
    gates: str | Sequence[str] | Mapping[str, Gate],
    longest: int,
    *,
    germs: Sequence[str] | None = None,
    fiducials: Sequence[str] | None = None,
) -> GateSetPlan:
    """Choose the sequences of a gate set experiment, so that they amplify every error that can be amplified.

    Args:
        gates: Standard names, in a list or with commas, as "Gx,Gy,Gi"; or unitaries by name. On two qubits, each name
            ends in its qubits, as Gxpi2:0 and Gcnot:0:1. An entry of None stands for the standard gate.
        longest: Each germ is repeated to about 1, 2, 4, ... gates, and to this many at last.
        germs, fiducials: Your own, as sequences, to be checked in place of a search. "{}" is no gate at all.

    >>> import ketfit as kf
    >>> kf.plan_gate_set("Gx,Gy", 16, germs=["Gx", "Gy"]).warnings
    ('The germs leave 5 errors unamplified, so long sequences will not sharpen those.',)
    """
    labels, ideal = _planned_gates(gates)
    longest = int(number_between("longest", whole_number("longest", longest, 1), 1, LONGEST_SEQUENCE // 2))

    def numbered(texts: Sequence[str]) -> list[Gates]:
        words = [parsed(str(text))[0] for text in (texts.split(",") if isinstance(texts, str) else texts)]
        if any(not set(run.germ) <= set(labels) or run.power > longest for word in words for run in word):
            raise expected(f"short sequences of the gates {', '.join(labels)}", texts)
        return [tuple(labels.index(gate) for run in word for gate in run.germ * run.power) for word in words]

    def text(*runs: tuple[Gates, int]) -> str:
        return written(Run(tuple(labels[gate] for gate in own), power) for own, power in runs)

    before, after = design.fiducials_for(ideal) if fiducials is None else [numbered(fiducials)] * 2
    states, effects = design.prepared(before, ideal), design.measured(after, ideal)
    if not (design.is_complete(states) and design.is_complete(effects)):
        what = "these gates" if fiducials is None else "these fiducials"
        raise DataError(f"{what} do not make a complete set of states and measurements")
    chosen = design.germs_for(ideal, None if germs is None else list(filter(None, numbered(germs))))

    def middles() -> Iterator[tuple[Gates, int, Sequence[tuple[int, int]]]]:
        every_pair = list(product(range(len(before)), range(len(after))))
        yield from ((own, 1, every_pair) for own in [(), *product(range(len(labels)))])
        for length in dict.fromkeys([*(2**k for k in range(longest.bit_length())), longest]):
            for germ in (germ for germ in chosen if len(germ.gates) <= length):
                power = length // len(germ.gates)
                yield germ.gates, power, design.pairs_for(germ, power, ideal, states, effects)

    texts = (text((before[i], 1), (own, power), (after[j], 1)) for own, power, pairs in middles() for i, j in pairs)

    def in_words(own: Sequence[Gates]) -> tuple[str, ...]:
        return tuple(text((each, 1)) for each in own)

    return GateSetPlan(
        blank=_blank(list(dict.fromkeys(texts)), ideal.dimension),
        ideal=ideal,
        preparations=in_words(before),
        measurements=in_words(after),
        germs=in_words([germ.gates for germ in chosen]),
        amplified=sum(len(germ.new) for germ in chosen),
        amplifiable=design.amplifiable(ideal),
    )


def simulate_gate_set(
    sequences: GateSetPlan | Sequences,
    gates: Mapping[str, Gate] | None = None,
    *,
    shots: int = 1000,
    noise: float = 0.0,
    readout: float = 0.0,
    seed: int = 0,
) -> Sequences:
    """Draw counts of gate sequences from known gates.

    Args:
        sequences: A plan, or any data whose sequences to use.
        gates: The true gates or channels, by name. The others are ideal.
        shots: Of each sequence.
        noise: The share of white noise after every gate.
        readout: Each qubit's chance to be read wrongly. A qutrit's wrong outcomes are equally likely.
        seed: Of the counts.

    >>> import ketfit as kf
    >>> kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 4), shots=100).counts[0]
    array([100.,   0.])
    """
    if not isinstance(sequences, GateSetPlan | Sequences):
        raise expected("a plan of a gate set, or its data", type(sequences).__name__)
    data = sequences.blank if isinstance(sequences, GateSetPlan) else sequences
    planned = sequences.ideal.gates if isinstance(sequences, GateSetPlan) else None
    truth = GateSet.ideal(ideal_gates(data.gates, gates, data.dimension, data.lines, planned))
    truth = truth.depolarised(number_between("noise", noise, 0, 1), 0)
    wrong = number_between("readout", readout, 0, 1)
    mixings = [np.where(np.eye(size), 1 - wrong, wrong / (size - 1)) for size in data.space.factors]
    chances = (Circuits(data.circuits, truth).probabilities(truth) @ reduce(np.kron, mixings)).clip(min=0)
    counts = generator(seed).multinomial(checked_shots(shots), chances / chances.sum(axis=1, keepdims=True))
    return replace(data, counts=counts.astype(float), provenance=Provenance(simulated=True))


def _planned_gates(gates: str | Sequence[str] | Mapping[str, Gate]) -> tuple[tuple[str, ...], GateSet]:
    """The smallest system that they all suit."""
    names = [str(name).strip() for name in (gates.split(",") if isinstance(gates, str) else gates)]
    given = {name: gate for name, gate in gates.items() if gate is not None} if isinstance(gates, Mapping) else None
    if not names or any(len(word := parsed(name)[0]) != 1 or word[0].power != 1 for name in names):
        raise expected("names of single gates, such as Gx, Gxpi2:0 or x90", ", ".join(names))
    errors = []
    for size in OUTCOMES:
        try:
            blank = _blank(names, size)
            ideal = GateSet.ideal(ideal_gates(blank.gates, given, size, blank.lines))
        except DataError as error:
            errors.append(error)
            continue
        if np.abs(ideal.gates @ ideal.gates.mT - np.eye(size**2)).max() > _ORTHOGONAL:
            raise DataError("a plan needs unitary gates")
        return blank.gates, ideal
    has_two_qubits = len({line for name in names for line in name.split(":")[1:]}) > 1
    raise errors[-1 if has_two_qubits else 0]


def _blank(texts: Sequence[str], size: int) -> Sequences:
    return Sequences.from_table(texts, OUTCOMES[size], np.tile(np.eye(size)[0], (len(texts), 1)))
