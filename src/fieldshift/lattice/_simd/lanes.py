"""Short vectors for Numba kernels, which LLVM maps to the SIMD registers of any machine.

Numba does not vectorize across rows by itself. These types let the kernels say it. Arrays are
real and indexed as if flat, with no check of bounds. A tile has 2 × TILE lanes, and a wide
vector WIDE.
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
    "Lanes",
    "address",
    "broadcast",
    "call",
    "inlined",
    "intrinsic",
    "lane",
    "load",
    "load_wide",
    "mask",
    "prefetch",
    "splat",
    "store",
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


def address(context: Any, builder: Any, signature: Any, args: Any, kind: ir.Type) -> Any:
    """Of ``array.flat[index]``, where those are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), kind.as_pointer())


def _makers(count: int) -> tuple[Any, Any]:
    """Vectors of an array's type: its numbers from an index on, or one number in every lane."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = context.get_value_type(signature.return_type)
            return builder.load(address(context, builder, signature, args, kind), align=4)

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
        builder.store(args[2], address(context, builder, signature, args, args[2].type), align=4)

    return types.none(array, types.intp, tile), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch a tile that will soon be read. The index may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flag = cgutils.voidptr_t, cgutils.int32_t
        place = address(context, builder, signature, args, cgutils.int8_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.none(array, types.intp), emit


def mask(places: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))


def splat(builder: Any, number: Any, vector: ir.VectorType) -> Any:
    """Emit a vector with this number in every lane."""
    first = builder.insert_element(vector(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, mask([0] * vector.count))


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


@intrinsic
def call(_: Any, function: Any, array: Any, other: Any) -> Any:
    """Call the machine code at this address with pointers to two arrays of one type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = [context.make_array(array)(context, builder, each).data for each in args[1:]]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in data])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), data)

    return types.none(types.intp, array, array), emit
