"""Counts as a bare array, whose labels the user states: in HDF5, MATLAB, JSON, NumPy or text files, or in memory."""

import re
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.projectors import label_columns, projector_letters, refuse_reversed_outcomes
from ketfit.data.tally import checked_counts, letter_codes
from ketfit.errors import DataError, expected, listed, option, quoted, whole_number
from ketfit.files.containers import Tree, is_container, leaves, tree_of
from ketfit.files.numpy_files import Archive, is_npy, is_npz, load_npy
from ketfit.formats.assembly import Amounts, assemble, from_outcomes
from ketfit.formats.base import Content, Format, Found
from ketfit.formats.json_counts import is_json, parse_json, read_dict
from ketfit.formats.options import Pieces, ReadOptions
from ketfit.quantum.amplitudes import patterns
from ketfit.quantum.conventions import KET_LETTERS

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_MOST_QUBITS = 12


class _Side(NamedTuple):
    """What the inputs or the analysers run through: a list of labels for each factor, the first changing slowest."""

    factors: list[list[str]]

    @property
    def size(self) -> int:
        return prod(map(len, self.factors)) * self.outcomes

    @property
    def qubits(self) -> int:
        return sum(len(factor[0]) for factor in self.factors)

    @property
    def outcomes(self) -> int:
        return 2**self.qubits if self.factors and self.factors[0][0][0] in "XYZ" else 1

    def codes(self, letters: str) -> Array:
        return letter_codes(["".join(each) for each in product(*self.factors)], letters)


def read_array(values: object, options: ReadOptions) -> Counts | Pieces:
    """The last axes run through the labels, and one before them is a sweep."""
    order = options.use("order")
    array = np.atleast_1d(np.squeeze(numeric("the counts", values, real=True)))
    if order is None:
        raise DataError(
            f"expected the labels of this array of shape {array.shape}, as with {option('order', 'HVDARL')}"
        )
    before, _, after = (order if isinstance(order, str) else ",".join(map(str, order))).rpartition(">")
    readings = [
        (is_sweep, inputs, analysers)
        for is_sweep in (False, True)[: array.ndim]
        for analysers in _sides(after, None)
        for inputs in (_sides(before, analysers.qubits) if before else [_Side([])])
        if inputs.size * analysers.size == prod(array.shape[is_sweep:])
    ]
    if not readings:
        raise DataError(f"an array of shape {array.shape} does not hold every combination of {quoted(order)}")
    is_sweep, inputs, analysers = readings[0]
    if len({each[0] for each in readings}) > 1 and not _has_an_axis_each(array.shape, inputs, analysers):
        raise DataError(
            f"an array of shape {array.shape} may be of {analysers.qubits} qubits, or a sweep. Give the labels once "
            f"for each qubit, as with {option('order', ','.join([after] * readings[-1][2].qubits))}"
        )
    notes = [f"The array is read as {analysers.qubits} qubits. If its first axis is a sweep, give each qubit's order."]
    read = partial(_counts, inputs=inputs, analysers=analysers, options=options)
    if not is_sweep:
        return read(array).with_notes(*notes * readings[-1][0])
    child = options.use("child")
    if child is None:
        return Pieces("index", {index: partial(read, each) for index, each in enumerate(array)})
    if whole_number("child", child) >= len(array):
        raise expected(f"child to be from 0 to {len(array) - 1}", child)
    return read(array[child])


def _sides(order: str, qubits: int | None) -> list[_Side]:
    """One word serves any number of qubits. Several are one for each qubit, or else the labels themselves."""
    parts = re.findall(r"[^\s,;]+", order)
    are_bases = all(not part.upper().strip("XYZ") for part in parts)
    words = [part.upper() if are_bases else projector_letters(part) for part in parts]
    if not words:
        raise expected("an order of labels, such as HVDARL", order)
    sides = []
    if all(len(set(word)) == len(word) > 1 for word in words):
        counts = range(1, _MOST_QUBITS + 1) if len(words) == 1 else [1]
        sides += [_Side([list(word) for word in words] * count) for count in counts]
    if len(set(words)) == len(words) > 1 and len(set(map(len, words))) == 1:
        counts = range(1, _MOST_QUBITS + 1) if len(words[0]) == 1 else [1]
        sides += [_Side([words] * count) for count in counts]
    return [side for side in sides if qubits in (None, side.qubits)]


def _has_an_axis_each(shape: tuple[int, ...], inputs: _Side, analysers: _Side) -> bool:
    return list(shape) == [len(factor) for factor in (*inputs.factors, *analysers.factors)]


def _counts(array: Array, inputs: _Side, analysers: _Side, options: ReadOptions) -> Counts:
    counts = checked_counts(array.ravel())
    state, setting, outcome = np.unravel_index(
        np.arange(len(counts)), (inputs.size, analysers.size // analysers.outcomes, analysers.outcomes)
    )
    before = input_columns(inputs.codes(KET_LETTERS)[state], options.conventions) if inputs.factors else None
    if analysers.outcomes > 1:
        if analysers.outcomes not in (array.shape[-1], array.shape[-1] ** analysers.qubits) and array.ndim > 1:
            raise DataError(f"expected the last axis to hold the {analysers.outcomes} outcomes, got {array.shape}")
        bits = patterns(analysers.qubits)[outcome]
        return from_outcomes(analysers.codes("XYZ")[setting], bits, Amounts(counts), options, before)
    refuse_reversed_outcomes(options.conventions)
    return assemble(
        label_columns(analysers.codes(KET_LETTERS)[setting], options.conventions), Amounts(counts), options, before
    )


def _chosen(tree: Tree, path: str | None) -> Array:
    if path is None and len(tree) == 1:
        return next(iter(tree.values()))()
    names = [name for name in tree if path and _same_path(name, path)]
    if len(names) != 1:
        problem = "expected one array" if path is None else f"there is no array at {quoted(path)}"
        raise DataError(f"{problem}. Choose among {listed(list(tree))}, with {option('inside', ...)}")
    return tree[names[0]]()


def _same_path(name: str, given: str) -> bool:
    """MATLAB's users write dots, and Python's brackets."""
    return name == given.strip("/") or name.split("/") == re.findall(r"[^./\[\]'\"]+", given)


def _of_text(text: str) -> Array:
    """Lines of numbers. Any above them are a title."""
    lines = [re.findall(r"[^\s,;\"]+", line.partition("#")[0]) for line in text.splitlines()]
    rows = [(number, cells) for number, cells in enumerate(lines, 1) if cells]
    while rows and not all(map(_NUMBER.fullmatch, rows[0][1])):
        rows.pop(0)
    for number, cells in rows:
        if len(cells) != len(rows[0][1]) or not all(map(_NUMBER.fullmatch, cells)):
            raise DataError(f"expected {len(rows[0][1])} numbers, as in the first row, and no labels", line=number)
    if not rows:
        raise DataError(f"expected rows of numbers and no labels, since {option('order', ...)} gives those")
    return np.array([cells for _, cells in rows], float)


def _recognises(content: Content, options: ReadOptions) -> bool:
    return is_container(content.raw) or not options.given.keys().isdisjoint({"order", "inside"})


def _read(content: Content, options: ReadOptions) -> Found:
    path = options.use("inside")
    if is_container(content.raw):
        tree = tree_of(content.raw)
    elif is_npz(content.raw):
        archive = Archive(content.raw)
        tree = {name: partial(archive.__getitem__, name) for name in archive}
    elif is_npy(content.raw):
        tree = {"": partial(load_npy, content.raw)}
    elif is_json(content.text):
        document = parse_json(content.text, dict)
        if path is not None and "order" not in options.given:
            return read_dict(_object_at(document, path), options)
        tree = {name.partition("/")[2]: read for name, read in leaves({"": document}, lambda value: value).items()}
    else:
        tree = {"": partial(_of_text, content.text)}
    return read_array(_chosen(tree, path), options)


def _object_at(document: object, path: str) -> dict[str, object]:
    for step in re.findall(r"[^./\[\]'\"]+", path):
        places = {str(key): value for key, value in enumerate(document)} if isinstance(document, list) else document
        if not isinstance(places, dict) or step not in places:
            raise DataError(f"there is nothing at {quoted(path)}")
        document = places[step]
    if not isinstance(document, dict):
        raise DataError(f"expected the labels of the array at {quoted(path)}, as with {option('order', 'HVDARL')}")
    return document


FORMAT = Format("array", _recognises, _read)
