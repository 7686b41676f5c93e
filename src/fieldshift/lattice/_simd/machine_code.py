"""Turns generated LLVM code into a function, with Numba's own bindings. The result is cached."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir

from fieldshift.lattice.caches import FEATURES, PROCESSOR, cached

__all__ = ["address_of", "new_function"]

_loaded: dict[str, Any] = {}


def new_function(*targets: ir.Type) -> ir.Function:
    """The empty function "run" of a new module, which takes pointers to these types."""
    kind = ir.FunctionType(ir.VoidType(), [each.as_pointer() for each in targets])
    function = ir.Function(ir.Module(), kind, "run")
    function.attributes.add("nounwind")  # llvmlite writes no alignment without an attribute
    # Or vectors that spill to the stack straddle cache lines, which can double the time.
    function.attributes.alignstack = 64
    return function


def address_of(key: object, write: Callable[[], ir.Module]) -> int:
    """That of the function "run" in the module that ``write`` gives, which ``key`` identifies."""
    if (name := repr(key)) not in _loaded:
        code = cached(name, lambda: _machine().emit_object(binding.parse_assembly(str(write()))))
        _loaded[name] = engine = binding.create_mcjit_compiler(
            binding.parse_assembly(""), _machine()
        )
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return _loaded[name].get_function_address("run")


def _machine() -> Any:
    """A new one each time, because an engine takes it over."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=PROCESSOR, features=FEATURES, jit=True)
