"""Short vectors for Numba kernels, which LLVM maps to the SIMD registers of any machine.

Numba does not vectorize a transposition by itself. These types let the kernels say it. Arrays are
real and indexed as if flat, with no check of bounds; complex numbers are adjacent pairs.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from fieldshift.lattice.caches import FEATURES
from fieldshift.lattice.sphere import TILE

__all__ = [
    "TILE",
    "WIDE",
    "Array",
    "broadcast",
    "call",
    "halves",
    "inlined",
    "intrinsic",
    "joined",
    "lane",
    "load",
    "load_parts",
    "load_wide",
    "prefetch",
    "splat",
    "store",
    "store_parts",
    "sums",
    "transpose",
    "wide",
]

Array = np.ndarray

WIDE = 16 if "+avx512f" in FEATURES else 8
"""Single-precision numbers in the widest register."""

# Numba's own annotations describe neither these options nor how an intrinsic is called.
_njit: Any = numba.njit
intrinsic: Any = extending.intrinsic

inlined = _njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
"""Marks a function that only kernels call."""


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: ir.Type) -> Any:
    """Of ``array.flat[index]``, where those are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), kind.as_pointer())


def _makers(count: int) -> tuple[Any, Any]:
    """Vectors of an array's type: its numbers from an index on, or one number in every lane."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = context.get_value_type(signature.return_type)
            return builder.load(_address(context, builder, signature, args, kind), align=4)

        return Lanes(array.dtype, count)(array, types.intp), emit

    @intrinsic
    def broadcast(_: Any, array: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = context.cast(builder, args[1], number, array.dtype)
            return splat(builder, value, context.get_value_type(signature.return_type))

        return Lanes(array.dtype, count)(array, number), emit

    return load, broadcast


load, broadcast = _makers(2 * TILE)
load_wide, wide = _makers(WIDE)


@intrinsic
def store(_: Any, array: Any, index: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)

    return types.none(array, types.intp, tile), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch a tile that will soon be read. The index may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flag = cgutils.voidptr_t, cgutils.int32_t
        address = _address(context, builder, signature, args, cgutils.int8_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.none(array, types.intp), emit


def _mask(places: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))


def splat(builder: Any, number: Any, vector: ir.VectorType) -> Any:
    """Emit a vector with this number in every lane."""
    first = builder.insert_element(vector(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _mask([0] * vector.count))


@intrinsic
def lane(_: Any, tile: Any, index: Any) -> Any:
    """One real number of a tile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return tile.dtype(tile, types.intp), emit


def _define_arithmetic(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return left(left, right), emit

    @overload(python_operator, strict=False)
    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


def _shuffler(*places: int) -> Any:
    """Picks real numbers from two tiles laid end to end."""

    @intrinsic
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, _mask(places))

        return Lanes(first.dtype, len(places))(first, second), emit

    return shuffle


_real_parts = _shuffler(*range(0, 2 * WIDE, 2))
_imaginary_parts = _shuffler(*range(1, 2 * WIDE, 2))
_interleaved_first = _shuffler(*(n // 2 + n % 2 * WIDE for n in range(WIDE)))
_interleaved_last = _shuffler(*(n // 2 + n % 2 * WIDE for n in range(WIDE, 2 * WIDE)))
_backs = _shuffler(4, 5, 6, 7, 12, 13, 14, 15)
joined = _shuffler(*range(4 * TILE))
_first_half = _shuffler(*range(2 * TILE))
_second_half = _shuffler(*range(2 * TILE, 4 * TILE))
_left_parts = _shuffler(0, 2, 8, 10, 4, 6, 12, 14)
_right_parts = _shuffler(1, 3, 9, 11, 5, 7, 13, 15)


@inlined
def halves(pair: Any) -> Any:
    """The two tiles that were ``joined``."""
    return _first_half(pair, pair), _second_half(pair, pair)


@inlined
def _pair_sums(first: Any, second: Any) -> Any:
    return _left_parts(first, second) + _right_parts(first, second)


@inlined
def sums(a: Any, b: Any, c: Any, d: Any) -> Any:
    """A tile that starts with the sum over the lanes of each of these."""
    parts = _pair_sums(_pair_sums(a, b), _pair_sums(c, d))
    return parts + _backs(parts, parts)


@inlined
def load_parts(array: Array, index: int) -> Any:
    """The real and the imaginary parts of WIDE complex numbers."""
    first, second = load_wide(array, index), load_wide(array, index + WIDE)
    return _real_parts(first, second), _imaginary_parts(first, second)


@inlined
def store_parts(array: Array, index: int, real: Any, imaginary: Any) -> None:
    """The reverse of ``load_parts``."""
    store(array, index, _interleaved_first(real, imaginary))
    store(array, index + WIDE, _interleaved_last(real, imaginary))


@intrinsic
def transpose(_: Any, source: Any, start: Any, down: Any, target: Any, to: Any, across: Any) -> Any:
    """Copy a square of WIDE² numbers, whose rows are ``down`` apart, to rows ``across`` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = context.get_value_type(Lanes(source.dtype, WIDE))

        def row(arguments: Any, number: int) -> Any:
            array, first, stride = arguments
            index = builder.add(first, builder.mul(stride, stride.type(number)))
            return _address(context, builder, signature, (array, index), kind)

        rows = [builder.load(row(args[:3], n), align=4) for n in range(WIDE)]
        for bit in (1 << n for n in range(WIDE.bit_length() - 1)):
            # Swap this bit between the number of the row and that of the lane.
            low = [n + (WIDE - bit if n & bit else 0) for n in range(WIDE)]
            masks = _mask(low), _mask([n + bit for n in low])
            rows = [
                builder.shuffle_vector(rows[n & ~bit], rows[n | bit], masks[bool(n & bit)])
                for n in range(WIDE)
            ]
        for n, values in enumerate(rows):
            builder.store(values, row(args[3:], n), align=4)

    return types.none(*(source, types.intp, types.intp) * 2), emit


@intrinsic
def call(_: Any, address: Any, array: Any, other: Any) -> Any:
    """Call the machine code at this address with pointers to two arrays of one type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = [context.make_array(array)(context, builder, each).data for each in args[1:]]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in data])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), data)

    return types.none(types.intp, array, array), emit
