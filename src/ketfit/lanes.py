"""Loops over vectors of numbers, compiled to the processor's own vector instructions.

A kernel is a Python function that is run once, on stand-ins for arrays. What it does with them is recorded, and LLVM
compiles that in a few hundredths of a second. So Python's own loops and numbers are unrolled and built in, and only a
loop over `Code.range` is a loop in the result.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from ketfit.arrays import Array

LANES = 8
"""The numbers in a vector: a register of AVX2 in single precision. LLVM splits it where registers are shorter."""

_INDEX = ir.IntType(64)
_NUMBERS = {"uint16": ir.IntType(16), "float32": ir.FloatType(), "float64": ir.DoubleType()}
_FUSED = ("contract",)  # lets a product and a sum be one instruction


@dataclass(frozen=True)
class Vector:
    """`LANES` numbers that are worked on together."""

    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fadd(self.value, other.value, flags=_FUSED))

    def __rmul__(self, number: float) -> Vector:
        return Vector(self.builder, self.builder.fmul(self._filled(number), self.value, flags=_FUSED))

    def __truediv__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fdiv(self.value, other.value))

    def at_least(self, number: float) -> Vector:
        floor = self._filled(number)
        is_above = self.builder.fcmp_ordered(">", self.value, floor)
        return Vector(self.builder, self.builder.select(is_above, self.value, floor))

    def in_precision_of(self, other: Vector) -> Vector:
        own, wanted = self.value.type, other.value.type
        if isinstance(own.element, ir.IntType):
            convert = self.builder.uitofp
        else:
            convert = self.builder.fpext if isinstance(own.element, ir.FloatType) else self.builder.fptrunc
        return self if own == wanted else Vector(self.builder, convert(self.value, wanted))

    def _filled(self, number: float) -> ir.Constant:
        return ir.Constant(self.value.type, [number] * LANES)


@dataclass(frozen=True)
class Memory:
    """Stands for a contiguous array. Indices count its numbers, and a vector is `LANES` of them."""

    builder: ir.IRBuilder
    pointer: ir.Value

    def after(self, size: int, times: ir.Value | int = 1) -> Memory:
        """The array from the index size × times on."""
        count = _INDEX(times) if isinstance(times, int) else times
        return Memory(self.builder, self.builder.gep(self.pointer, [self.builder.mul(count, _INDEX(size))]))

    def load(self, stride: int = 1) -> Vector:
        """The first vector, whose numbers lie `stride` apart."""
        if stride == 1:
            return Vector(self.builder, self.builder.load(self._as_vectors(), align=1))
        value = ir.Constant(self._as_vectors().type.pointee, ir.Undefined)
        for lane in range(LANES):
            value = self.builder.insert_element(
                value, self.builder.load(self.after(stride, lane).pointer), _INDEX(lane)
            )
        return Vector(self.builder, value)

    def store(self, vector: Vector, stride: int = 1) -> None:
        if stride == 1:
            self.builder.store(vector.value, self._as_vectors(), align=1)
            return
        for lane in range(LANES):
            number = self.builder.extract_element(vector.value, _INDEX(lane))
            self.builder.store(number, self.after(stride, lane).pointer)

    def _as_vectors(self) -> ir.Value:
        return self.builder.bitcast(self.pointer, ir.VectorType(self.pointer.type.pointee, LANES).as_pointer())


@dataclass(frozen=True)
class Code:
    builder: ir.IRBuilder

    def range(self, count: int) -> Iterator[ir.Value]:
        """The body of a `for` over this is recorded once, and runs `count` times, which is at least 1."""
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
        builder.cbranch(builder.icmp_signed("<", following, _INDEX(count)), body, after)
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
        signature = ctypes.CFUNCTYPE(None, *(np.ctypeslib.ndpointer(dtype, flags="C") for dtype in dtypes))
        self._run = signature(self._engine.get_function_address("kernel"))

    def __call__(self, *arrays: Array) -> None:
        self._run(*arrays)
