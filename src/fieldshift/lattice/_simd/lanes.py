"""Short vectors for Numba kernels, which LLVM maps to the SIMD registers of any machine.

Numba does not vectorize a transposition by itself. These types let the kernels say it. Arrays are
real and indexed as if flat, with no check of bounds; complex numbers are adjacent pairs.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from fieldshift.lattice.sphere import TILE

__all__ = [
    "TILE",
    "WIDE",
    "Array",
    "broadcast",
    "halves",
    "inlined",
    "interleaved",
    "intrinsic",
    "joined",
    "lane",
    "load",
    "load_parts",
    "load_transposed",
    "load_wide",
    "prefetch",
    "splat",
    "store",
    "sums",
    "wide",
]

Array = np.ndarray

WIDE = 16 if binding.get_host_cpu_features().get("avx512f") else 8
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


def _shuffler(*places: int) -> Any:
    """Picks real numbers from two tiles laid end to end."""

    @intrinsic
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, _mask(places))

        return Lanes(first.dtype, len(places))(first, second), emit

    return shuffle


def _in_fours(*places: int) -> Any:
    """The same shuffle of each four lanes of two wide vectors, which any machine does quickly."""
    return _shuffler(*(start + place for start in range(0, WIDE, 4) for place in places))


_real_parts = _in_fours(0, 2, WIDE, WIDE + 2)
_imaginary_parts = _in_fours(1, 3, WIDE + 1, WIDE + 3)
_first_numbers = _in_fours(0, WIDE, 1, WIDE + 1)
_last_numbers = _in_fours(2, WIDE + 2, 3, WIDE + 3)
_evens = _shuffler(0, 1, 8, 9, 4, 5, 12, 13)
_odds = _shuffler(2, 3, 10, 11, 6, 7, 14, 15)
_fronts = _shuffler(0, 1, 2, 3, 8, 9, 10, 11)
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
    """The real and the imaginary parts of WIDE complex numbers, in some order."""
    first, second = load_wide(array, index), load_wide(array, index + WIDE)
    return _real_parts(first, second), _imaginary_parts(first, second)


@inlined
def interleaved(real: Any, imaginary: Any) -> Any:
    """The two vectors of which ``load_parts`` would give these."""
    return _first_numbers(real, imaginary), _last_numbers(real, imaginary)


@inlined
def _transposed(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The columns of the square of complex numbers with these rows."""
    even_ab, odd_ab, even_cd, odd_cd = _evens(a, b), _odds(a, b), _evens(c, d), _odds(c, d)
    return (
        _fronts(even_ab, even_cd),
        _fronts(odd_ab, odd_cd),
        _backs(even_ab, even_cd),
        _backs(odd_ab, odd_cd),
    )


@inlined
def load_transposed(array: Array, index: int, down: int) -> Any:
    """The columns of the square of complex numbers whose rows are ``down`` apart."""
    a, b = load(array, index), load(array, index + down)
    return _transposed(a, b, load(array, index + 2 * down), load(array, index + 3 * down))
