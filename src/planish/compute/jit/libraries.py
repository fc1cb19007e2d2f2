"""Spare device functions the work that only a kernel needs.

Numba makes machine code of each function, but ours are only ever inlined. Each is still optimised with its
callees: a kernel that inlines them all as they come can take minutes to optimise.
"""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class _ForInlining(JITCodeLibrary):
    """LLVM code that never reaches the execution engine."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


@contextmanager
def only_inlined(names: Container[str]) -> Iterator[None]:
    """For the functions with these names, while this thread compiles."""
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        create = codegen.create_library
        codegen.create_library = lambda name: _ForInlining(codegen, name) if name in names else create(name)
        try:
            yield
        finally:
            del codegen.create_library
