"""Ways to move numbers between the lanes of vectors."""

from typing import Any

from numba import types

from fieldshift.lattice._simd.lanes import (
    TILE,
    WIDE,
    Array,
    Lanes,
    address,
    inlined,
    intrinsic,
    load_wide,
    mask,
    store,
)

__all__ = ["halves", "joined", "load_parts", "store_parts", "sums", "transpose"]


def _shuffler(*places: int) -> Any:
    """Picks real numbers from two tiles laid end to end."""

    @intrinsic
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, mask(places))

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
            return address(context, builder, signature, (array, index), kind)

        rows = [builder.load(row(args[:3], n), align=4) for n in range(WIDE)]
        for bit in (1 << n for n in range(2, WIDE.bit_length() - 1)):
            # Swap this bit between the number of the row and that of the lane.
            low = [n + (WIDE - bit if n & bit else 0) for n in range(WIDE)]
            masks = mask(low), mask([n + bit for n in low])
            rows = [
                builder.shuffle_vector(rows[n & ~bit], rows[n | bit], masks[bool(n & bit)])
                for n in range(WIDE)
            ]
        # Interleaving twice transposes the 4 × 4 blocks, at one instruction for each row and time.
        low = [n - n % 4 + n % 4 // 2 + n % 2 * WIDE for n in range(WIDE)]
        masks = mask(low), mask([n + 2 for n in low])
        for _ in range(2):
            firsts = (n - n % 4 + n % 4 // 2 for n in range(WIDE))
            rows = [
                builder.shuffle_vector(rows[first], rows[first + 2], masks[n % 2])
                for n, first in enumerate(firsts)
            ]
        for n, values in enumerate(rows):
            builder.store(values, row(args[3:], n), align=4)

    return types.none(*(source, types.intp, types.intp) * 2), emit
