"""Compiles a stage's products to one loop of SIMD code.

Each field is then read once for all products, where a general table-driven loop would read two
for each term. It takes some milliseconds, so any user's operators get it.
"""

from collections.abc import Mapping, Sequence
from ctypes import PYFUNCTYPE, c_void_p
from typing import Any

import numpy as np
from llvmlite import ir

from fieldshift.lattice._simd.lanes import WIDE, splat
from fieldshift.lattice._simd.machine_code import address_of, new_function
from fieldshift.operators.expression import Atom, Expression, numbers_in
from fieldshift.operators.horner import ONE, Operand, factorized

__all__ = ["ProductLoop"]


class ProductLoop:
    """Machine code at ``address`` that takes pointers to slots of real numbers, and to the
    expressions' run-time numbers.

    Args:
        atoms: The slot that holds each field.
        products: Each slot to fill, with what. It may be that of an atom.
        dtype: Of the real numbers.
        stride: From one slot to the next.
        count: How many numbers of each slot to fill: whole vectors.
    """

    def __init__(
        self,
        atoms: Mapping[Atom, int],
        products: Sequence[tuple[int, Expression]],
        dtype: np.dtype,
        *,
        stride: int,
        count: int,
    ) -> None:
        slots = {atom: atoms[atom] for _, product in products for atom in product.atoms}
        key = slots, products, dtype, stride, count
        self.address = address_of(key, lambda: _loop(*key))
        self._function = PYFUNCTYPE(None, c_void_p, c_void_p)(self.address)

    def run(self, slots: int, numbers: int) -> None:
        """Call it with the addresses of the two arrays."""
        self._function(slots, numbers)


def _loop(
    atoms: Mapping[Atom, int],
    products: Sequence[tuple[int, Expression]],
    dtype: np.dtype,
    stride: int,
    count: int,
) -> ir.Module:
    real = ir.FloatType() if dtype == np.float32 else ir.DoubleType()
    vector, index = ir.VectorType(real, 4 * WIDE // dtype.itemsize), ir.IntType(64)
    function = new_function(vector, real)
    entry, loop, end = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(end).ret_void()

    code = ir.IRBuilder(entry)
    known: dict[Operand, Any] = {ONE: vector(1.0)}
    for place, atom in numbers_in(product for _, product in products).items():
        known[atom] = splat(code, code.load(code.gep(function.args[1], [index(place)])), vector)
    code.branch(loop)

    code = ir.IRBuilder(loop)
    step = code.phi(index)
    here = code.gep(function.args[0], [step])

    def slot(number: int) -> Any:
        return code.gep(here, [index(number * stride // vector.count)])

    def value(operand: Any) -> Any:
        return known[operand] if operand in known else code.load(slot(atoms[operand]))

    for polynomial, terms in factorized([product for _, product in products]).items():
        total = vector(-0.0)
        for coefficient, a, b in terms:
            term = code.fmul(value(a), vector(coefficient))
            term = code.fmul(term, value(b), flags=["contract"])
            total = code.fadd(total, term, flags=["contract"])
        known[polynomial] = total
    for number, product in products:
        code.store(known[product], slot(number))
    following = code.add(step, index(1))
    step.add_incoming(index(0), entry)
    step.add_incoming(following, loop)
    code.cbranch(code.icmp_signed("<", following, index(count // vector.count)), loop, end)

    return function.module
