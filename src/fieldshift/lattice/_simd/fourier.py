"""Compiles an FFT of many rows at once, with one row in each lane of the vectors.

Such an FFT needs no shuffles and is about as fast at any length with small factors. It skips the
modes that are known to be zero or unwanted. Arrays are (length, real or imaginary part, WIDE).
"""

from cmath import exp, pi
from collections.abc import Callable, Iterator, Sequence
from math import gcd
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import for_range

from fieldshift.lattice._simd.lanes import WIDE, inlined, splat
from fieldshift.lattice._simd.machine_code import address_of, new_function
from fieldshift.lattice.grid import two_factors

__all__ = ["ROW", "lane_transform", "place_of"]

Value = tuple[Any, Any] | None
"""The real and imaginary parts in the code being written, or None for a known zero."""

INDEX = ir.IntType(64)

ROW = 2 * WIDE
"""The real numbers of one mode or point."""


@inlined
def place_of(k: int, modes: np.ndarray) -> int:
    """Where a mode starts in the flat array. The negative ones are at its end."""
    return k * ROW + (len(modes) if k < 0 else 0)


def lane_transform(length: int, extent: int, dtype: np.dtype, *, forward: bool) -> int:
    """The address of code that takes pointers to modes and to points, and does not normalize.

    Only the modes |k| ≤ ``extent`` count, but their neighbours may be read, or written. The
    ``forward`` transform fills the modes and spoils the points.
    """
    key = length, extent, dtype, forward
    return address_of(key, lambda: _transform(*key))


def _transform(length: int, extent: int, dtype: np.dtype, forward: bool) -> ir.Module:
    """Two passes of short transforms: the mode k = a + outer × b, and x = c + inner × d."""
    (inner, outer), sign = two_factors(length), -1 if forward else 1
    wanted = [b for b in range(inner) if min(outer * b, length - outer * (b + 1) + 1) <= extent]
    code = _Code(dtype, sign)
    modes, points = code.function.args
    turns = np.exp(sign * 2j * np.pi / length * np.outer(np.arange(outer), np.arange(inner)))
    twiddles = code.table(turns.view(float).ravel().tolist())

    def twiddled(value: Value, a: Any, c: int) -> Value:
        return code.times(value, code.load(twiddles, a, inner, c)) if c else value

    def to_modes(a: Any) -> None:
        def read(c: int) -> Value:
            return twiddled(code.load(points, a, inner, c), a, c)

        for b, value in code.dft(read, range(inner)):
            if b in wanted:
                code.store(value, modes, a, 1, outer * b)

    def from_modes(a: Any) -> None:
        def read(b: int) -> Value:
            return code.load(modes, a, 1, outer * b) if b in wanted else None

        for c, value in code.dft(read, range(inner)):
            code.store(twiddled(value, a, c), points, a, inner, c)

    def among_points(c: Any) -> None:
        for d, value in code.dft(lambda a: code.load(points, c, 1, inner * a), range(outer)):
            code.store(value, points, c, 1, inner * d)

    passes = [(to_modes if forward else from_modes, outer), (among_points, inner)]
    for emit, count in passes[::sign]:
        with for_range(code.builder, INDEX(count)) as loop:
            emit(loop.index)
    code.builder.ret_void()
    return code.function.module


class _Code:
    """Writes the arithmetic of complex vectors."""

    def __init__(self, dtype: np.dtype, sign: int) -> None:
        self._real = ir.FloatType() if dtype == np.float32 else ir.DoubleType()
        self._vector, self._sign = ir.VectorType(self._real, WIDE), sign
        self.function = new_function(self._vector, self._vector)
        self.builder = ir.IRBuilder(self.function.append_basic_block())

    def dft(
        self, read: Callable[[int], Value], places: Sequence[int]
    ) -> Iterator[tuple[int, Value]]:
        """Each result and its number, by recursion down to prime lengths.

        Inputs are read as late, and results given as early, as can be, which spares registers.
        """
        count = len(places)
        radix = next((p for p in (4, *range(3, count), 2) if count % p == 0 and p < count), None)
        if radix is None:
            yield from enumerate(self._prime_dft(list(map(read, places))))
        elif gcd(radix, rest := count // radix) == 1:
            # Good and Thomas's order of the inputs and results needs no twiddles.
            orders = ([(r * rest + n * radix) % count for n in range(rest)] for r in range(radix))
            parts = [dict(self.dft(read, [places[n] for n in order])) for order in orders]
            for k in range(rest):
                results = {n % radix: n for n in range(k, count, rest)}
                for n, value in self.dft([part[k] for part in parts].__getitem__, range(radix)):
                    yield results[n], value
        else:
            parts = [dict(self.dft(read, places[r::radix])) for r in range(radix)]
            for k in range(rest):
                turned = [self._turned(part[k], r * k, count) for r, part in enumerate(parts)]
                for n, value in self.dft(turned.__getitem__, range(radix)):
                    yield k + n * rest, value

    def times(self, value: Value, factor: Value) -> Value:
        if value is None or factor is None:
            return None
        (a, b), (c, d), multiply = value, factor, self._scalar("fmul")
        return (
            self._scalar("fsub")(multiply(a, c), multiply(b, d)),
            self._scalar("fadd")(multiply(a, d), multiply(b, c)),
        )

    def table(self, numbers: list[float]) -> Any:
        kind = ir.ArrayType(self._real, len(numbers))
        table = ir.GlobalVariable(self.function.module, kind, "table")
        table.initializer, table.global_constant, table.linkage = kind(numbers), True, "private"
        return self.builder.gep(table, [INDEX(0), INDEX(0)])

    def load(self, array: Any, index: Any, stride: int, offset: int) -> Value:
        """The complex number at index × stride + offset; from a table, in every lane."""
        real, imaginary = (
            self.builder.load(p, align=4) for p in self._at(array, index, stride, offset)
        )
        if real.type == self._vector:
            return real, imaginary
        return splat(self.builder, real, self._vector), splat(self.builder, imaginary, self._vector)

    def store(self, value: Value, array: Any, index: Any, stride: int, offset: int) -> None:
        assert value is not None
        for part, place in zip(value, self._at(array, index, stride, offset), strict=True):
            self.builder.store(part, place, align=4)

    def _at(self, array: Any, index: Any, stride: int, offset: int) -> list[Any]:
        first = self.builder.gep(array, [self.builder.mul(index, INDEX(2 * stride))])
        return [self.builder.gep(first, [INDEX(2 * offset + part)]) for part in range(2)]

    def _prime_dft(self, values: Sequence[Value]) -> list[Value]:
        """Terms n and −n have the same cosine and opposite sines."""
        count, first = len(values), values[0]
        if count == 2:
            return [self._sum(first, values[1]), self._sum(first, values[1], "fsub")]
        pairs = [(values[n], values[-n]) for n in range(1, count // 2 + 1)]
        even, odd = ([self._sum(*pair, how) for pair in pairs] for how in ("fadd", "fsub"))
        results: list[Value] = [None] * count
        for k in range(count // 2 + 1):
            cosines, sines = first, None
            for n in range(len(pairs)):
                turn = exp(2j * pi * ((n + 1) * k % count) / count)
                cosines = self._sum(cosines, self._scaled(even[n], turn.real))
                sines = self._sum(sines, self._scaled(odd[n], turn.imag))
            sines = self._turned(sines, 1, 4)
            results[-k], results[k] = self._sum(cosines, sines, "fsub"), self._sum(cosines, sines)
        return results

    def _turned(self, value: Value, numerator: int, denominator: int) -> Value:
        """Times exp(±2πi numerator / denominator)."""
        if value is None or numerator == 0:
            return value
        if 4 * numerator == denominator:
            real, imaginary = value
            negated = self.builder.fneg
            return (negated(imaginary), real) if self._sign > 0 else (imaginary, negated(real))
        turn = exp(self._sign * 2j * pi * numerator / denominator)
        return self.times(value, (self._vector(turn.real), self._vector(turn.imag)))

    def _scaled(self, value: Value, factor: float) -> Value:
        if value is None or factor == 0:
            return None
        real, imaginary = (self._scalar("fmul")(part, self._vector(factor)) for part in value)
        return real, imaginary

    def _sum(self, first: Value, second: Value, how: str = "fadd") -> Value:
        if second is None:
            return first
        if first is None:
            return second if how == "fadd" else self._scaled(second, -1.0)
        return self._scalar(how)(first[0], second[0]), self._scalar(how)(first[1], second[1])

    def _scalar(self, instruction: str) -> Any:
        return lambda a, b: getattr(self.builder, instruction)(a, b, flags=["contract", "nsz"])
