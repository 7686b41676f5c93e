"""Calls out of a Numba kernel. A loop that makes them itself can keep its data in cache."""

from typing import Any

from llvmlite import ir
from numba import types

from fieldshift.lattice._simd.lanes import intrinsic

__all__ = ["call", "call_compiled"]


@intrinsic
def call(_: Any, identity: Any) -> Any:
    """Call the Python object with this id, which the caller keeps alive and which cannot fail."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        python = context.get_python_api(builder)
        python.decref(python.call_function_objargs(builder.inttoptr(args[0], python.pyobj), []))

    return types.none(types.intp), emit


@intrinsic
def call_compiled(_: Any, address: Any, array: Any, other: Any) -> Any:
    """Call the machine code at this address with pointers to two arrays of one type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = [context.make_array(array)(context, builder, each).data for each in args[1:]]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in data])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), data)

    return types.none(types.intp, array, array), emit
