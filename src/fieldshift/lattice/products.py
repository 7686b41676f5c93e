"""Compiles a stage's products to one loop of SIMD code, with Numba's own LLVM bindings.

Each field is then read once for all products, where a general table-driven loop would read two
for each term. It takes some milliseconds, so any user's operators get it, with no files.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import binding, ir

from fieldshift.operators.expression import Atom, Expression
from fieldshift.operators.horner import ONE, Operand, factorized

__all__ = ["ProductLoop"]

VECTOR_BYTES = 32


class ProductLoop:
    """Machine code at ``address`` that takes a pointer to slots of real numbers, ``stride`` apart.

    From the first ``count`` numbers of each atom's slot it fills those of each product's, which
    follow them. ``count`` is a whole number of vectors.
    """

    def __init__(
        self,
        atoms: Sequence[Atom],
        products: Sequence[Expression],
        dtype: np.dtype,
        *,
        stride: int,
        count: int,
    ) -> None:
        real = ir.FloatType() if dtype == np.float32 else ir.DoubleType()
        vector, index = ir.VectorType(real, VECTOR_BYTES // dtype.itemsize), ir.IntType(64)
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()]), "run")
        entry, loop, end = (function.append_basic_block() for _ in range(3))
        ir.IRBuilder(entry).branch(loop)
        ir.IRBuilder(end).ret_void()

        code = ir.IRBuilder(loop)
        step = code.phi(index)
        here = code.gep(function.args[0], [step])
        slots = {
            operand: code.gep(here, [index(slot * stride // vector.count)])
            for slot, operand in enumerate([*atoms, *products])
        }
        sums: dict[Operand, Any] = {ONE: vector(1.0)}
        for polynomial, terms in factorized(products).items():
            total = vector(-0.0)
            for coefficient, *factors in terms:
                a, b = (sums[f] if f in sums else code.load(slots[f]) for f in factors)
                term = code.fmul(code.fmul(a, vector(coefficient)), b, flags=["contract"])
                total = code.fadd(total, term, flags=["contract"])
            sums[polynomial] = total
            if polynomial in slots:
                code.store(total, slots[polynomial])
        following = code.add(step, index(1))
        step.add_incoming(index(0), entry)
        step.add_incoming(following, loop)
        code.cbranch(code.icmp_signed("<", following, index(count // vector.count)), loop, end)

        self._engine = _compiled(str(module))
        self.address: int = self._engine.get_function_address("run")


@lru_cache(maxsize=64)
def _compiled(assembly: str) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(assembly), machine)
    engine.finalize_object()
    return engine
