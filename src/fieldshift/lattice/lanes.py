"""Short vectors for Numba kernels, which LLVM maps to the SIMD registers of any machine.

Numba does not vectorize a transposition or a table-driven sum by itself. These types let the
kernels say it. Arrays are flat and real; complex numbers are adjacent pairs.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

__all__ = [
    "RUN",
    "TILE",
    "conjugate",
    "inlined",
    "load",
    "load_run",
    "reverse",
    "store",
    "times",
    "times_i",
    "transposed",
]

TILE = 4
"""Complex numbers in the vector that ``load`` gives."""
RUN = 64
"""Real numbers in the vector that ``load_run`` gives."""

inlined: Any = njit(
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


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(lanes).as_pointer())


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        lanes = Lanes(array.dtype, count)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, lanes), align=4)

        return lanes(array, types.intp), emit

    return load


load = _loader(2 * TILE)
load_run = _loader(RUN)


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes), align=4)

    return types.none(array, types.intp, lanes), emit


def _mask(places: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))


def _define_arithmetic(python_operator: Callable[..., Any], instruction: str) -> None:
    """Lanes with lanes, or with a number on the right."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first, second = args
            if not isinstance(right, Lanes):
                second = builder.insert_element(first, second, ir.IntType(32)(0))
                second = builder.shuffle_vector(second, second, _mask([0] * left.count))
            return getattr(builder, instruction)(first, second, flags=["contract"])

        return left(left, right if isinstance(right, Lanes) else left.dtype), emit

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(python_operator, strict=False)
    def choose(left: Any, right: Any) -> Any:
        return implementation if isinstance(left, Lanes) else None


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")


def _shuffler(*places: int) -> Any:
    """Picks real numbers from two tiles laid end to end."""

    @intrinsic
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, _mask(places))

        return first(first, second), emit

    return shuffle


_swap_parts = _shuffler(1, 0, 3, 2, 5, 4, 7, 6)
_backwards = _shuffler(6, 7, 4, 5, 2, 3, 0, 1)
_evens = _shuffler(0, 1, 8, 9, 4, 5, 12, 13)
_odds = _shuffler(2, 3, 10, 11, 6, 7, 14, 15)
_fronts = _shuffler(0, 1, 2, 3, 8, 9, 10, 11)
_backs = _shuffler(4, 5, 6, 7, 12, 13, 14, 15)


@intrinsic
def conjugate(_: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], ir.Constant(args[0].type, [1, -1] * TILE), flags=["contract"])

    return tile(tile), emit


@inlined
def reverse(tile: Any) -> Any:
    return _backwards(tile, tile)


@inlined
def times_i(tile: Any) -> Any:
    flipped = conjugate(tile)
    return _swap_parts(flipped, flipped)


@inlined
def times(tile: Any, factor: Any, is_imaginary: bool) -> Any:
    """The product with a real factor, given once for each part, or with i times that."""
    return times_i(tile) * factor if is_imaginary else tile * factor


@inlined
def transposed(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The columns of the square of complex numbers with these rows."""
    even_ab, odd_ab, even_cd, odd_cd = _evens(a, b), _odds(a, b), _evens(c, d), _odds(c, d)
    return (
        _fronts(even_ab, even_cd),
        _fronts(odd_ab, odd_cd),
        _backs(even_ab, even_cd),
        _backs(odd_ab, odd_cd),
    )
