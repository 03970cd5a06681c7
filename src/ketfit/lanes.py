"""Loops over vectors of numbers, compiled to the processor's own vector instructions.

A kernel is a Python function that is run once, on stand-ins for arrays. What it does with them is recorded, and LLVM
compiles that in a few hundredths of a second. So Python's own loops and numbers are unrolled and built in, and only a
loop over `Code.range` is a loop in the result.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from ketfit.arrays import Array

LANES = 8
"""The numbers in a vector: a register of AVX2 in single precision. LLVM splits it where registers are shorter."""

_CACHE_LINE = 64  # bytes
_INDEX = ir.IntType(64)
_NUMBERS = {"uint16": ir.IntType(16), "int32": ir.IntType(32), "float32": ir.FloatType(), "float64": ir.DoubleType()}
_FUSED = ("contract",)  # lets a product and a sum be one instruction


type Index = ir.Value | int
"""A whole number: one that the kernel works out, or one that is built in."""


def _recorded(index: Index) -> ir.Value:
    return _INDEX(index) if isinstance(index, int) else index


@dataclass(frozen=True)
class Vector:
    """`LANES` numbers that are worked on together."""

    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fadd(self.value, other.value, flags=_FUSED))

    def __sub__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fsub(self.value, other.value, flags=_FUSED))

    def __mul__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fmul(self.value, other.value, flags=_FUSED))

    def __rmul__(self, number: float) -> Vector:
        return self.filled(number) * self

    def __abs__(self) -> Vector:
        return self.at_least(-1 * self)

    def __truediv__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fdiv(self.value, other.value))

    def at_least(self, floor: Vector) -> Vector:
        is_above = self.builder.fcmp_ordered(">", self.value, floor.value)
        return Vector(self.builder, self.builder.select(is_above, self.value, floor.value))

    def total(self) -> Vector:
        """The sum of the lanes, in every lane."""
        vector = self
        for bit in range(LANES.bit_length() - 1):
            partners = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [lane ^ 1 << bit for lane in range(LANES)])
            vector += Vector(self.builder, self.builder.shuffle_vector(vector.value, vector.value, partners))
        return vector

    def in_precision_of(self, other: Vector) -> Vector:
        own, wanted = self.value.type, other.value.type
        if isinstance(own.element, ir.IntType):
            convert = self.builder.uitofp
        else:
            convert = self.builder.fpext if isinstance(own.element, ir.FloatType) else self.builder.fptrunc
        return self if own == wanted else Vector(self.builder, convert(self.value, wanted))

    def filled(self, number: float) -> Vector:
        """A vector of this precision, with `number` in every lane."""
        return Vector(self.builder, ir.Constant(self.value.type, [float(number)] * LANES))


@dataclass(frozen=True)
class Complex:
    real: Vector
    imag: Vector

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def __rmul__(self, number: complex) -> Complex:
        """For a number that is real or imaginary."""
        if number.imag:
            return Complex(-number.imag * self.imag, number.imag * self.real)
        return Complex(number.real * self.real, number.real * self.imag)

    def conjugate(self) -> Complex:
        return Complex(self.real, -1 * self.imag)


@dataclass(frozen=True)
class Memory:
    """Stands for a contiguous array. Indices count its numbers, and a vector is `LANES` of them."""

    builder: ir.IRBuilder
    pointer: ir.Value

    def after(self, size: int, times: Index = 1) -> Memory:
        """The array from the index size × times on."""
        if isinstance(times, int) and not size * times:
            return self
        index = _INDEX(size * times) if isinstance(times, int) else self.builder.mul(times, _INDEX(size))
        return Memory(self.builder, self.builder.gep(self.pointer, [index]))

    def load(self, stride: int = 1) -> Vector:
        """The first vector, whose numbers lie `stride` apart. At 0, the first number fills every lane."""
        builder = self.builder
        if stride == 1:
            return Vector(builder, builder.load(self._as_vectors(), align=1))
        value = ir.Constant(self._as_vectors().type.pointee, ir.Undefined)
        for lane in range(LANES if stride else 1):
            value = builder.insert_element(value, builder.load(self.after(stride, lane).pointer), _INDEX(lane))
        firsts = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        return Vector(builder, value if stride else builder.shuffle_vector(value, value, firsts))

    def store(self, vector: Vector, stride: int = 1) -> None:
        """The inverse of `load`."""
        if stride == 1:
            self.builder.store(vector.value, self._as_vectors(), align=1)
            return
        for lane in range(LANES if stride else 1):
            number = self.builder.extract_element(vector.value, _INDEX(lane))
            self.builder.store(number, self.after(stride, lane).pointer)

    def load_all(self, count: int, step: int = LANES) -> list[Vector]:
        """So many vectors, which start `step` numbers apart."""
        return [self.after(step, place).load() for place in range(count)]

    def store_all(self, vectors: Sequence[Vector], step: int = LANES) -> None:
        for place, vector in enumerate(vectors):
            self.after(step, place).store(vector)

    def index(self) -> ir.Value:
        """The first of some integers, for use in `after`."""
        return self.builder.zext(self.builder.load(self.pointer), _INDEX)

    def _as_vectors(self) -> ir.Value:
        return self.builder.bitcast(self.pointer, ir.VectorType(self.pointer.type.pointee, LANES).as_pointer())


@dataclass(frozen=True)
class Code:
    builder: ir.IRBuilder

    def place(self, first: ir.Value, others: Sequence[Index], size: Index) -> ir.Value:
        """The flat index into an array whose axes after the first all have this `size`."""
        for index in others:
            first = self.builder.add(self.builder.mul(first, _recorded(size)), _recorded(index))
        return first

    def range(self, count: Index) -> Iterator[Index]:
        """The body of a `for` over this is recorded once, and runs `count` times, which is at least 1."""
        if isinstance(count, int) and count == 1:
            yield 0
            return
        builder = self.builder
        before = builder.block
        body = builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(_INDEX)
        index.add_incoming(_INDEX(0), before)
        yield index
        following = builder.add(index, _INDEX(1))
        index.add_incoming(following, builder.block)
        after = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", following, _recorded(count)), body, after)
        builder.position_at_end(after)


class Kernel:
    """record(code, *memories), compiled for arrays of these `dtypes`. A call releases Python's lock on threads.

    Nothing checks the indices, so the caller must pass arrays that are large enough.
    """

    def __init__(self, record: Callable[..., None], dtypes: Sequence[np.dtype[Any]]) -> None:
        module = ir.Module()
        pointers = [_NUMBERS[dtype.name].as_pointer() for dtype in dtypes]
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), pointers), "kernel")
        builder = ir.IRBuilder(function.append_basic_block())
        record(Code(builder), *(Memory(builder, pointer) for pointer in function.args))
        builder.ret_void()

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)  # owns the machine code
        self._engine.finalize_object()
        self._dtypes = list(dtypes)
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(dtypes))(
            self._engine.get_function_address("kernel")
        )

    def __call__(self, *arrays: Array) -> None:
        assert [array.dtype for array in arrays] == self._dtypes
        self._run(*map(_address, arrays))


def _address(array: Array) -> int:
    """Several times faster than `array.ctypes`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # refuses one that is not contiguous


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Starting on a line of the cache. A vector that lies across two lines takes twice as long."""
    size = prod(shape)
    roomy = np.zeros(size + _CACHE_LINE, dtype)
    start = -_address(roomy) % _CACHE_LINE // roomy.itemsize
    return roomy[start : start + size].reshape(shape)


def in_lanes(values: Array, dtype: Any) -> Array:
    """From (count, ...) to (groups, numbers, LANES): each eight side by side, with zeros after the last."""
    rows = values.reshape(len(values), -1)
    lanes = aligned_zeros((-(-len(rows) // LANES), rows.shape[1], LANES), dtype)
    for group, start in zip(lanes, range(0, len(rows), LANES), strict=True):
        own = rows[start : start + LANES]
        group[:, : len(own)] = own.T
    return lanes
