"""Spare LLVM the work that Numba repeats for each function.

Numba optimises every function three times and makes machine code of it, but device functions are only ever
inlined. Each is still tidied with its callees: a kernel that inlines them as they come can take minutes.
"""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class _OptimisedOnce(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _ForInlining(_OptimisedOnce):
    """LLVM code that never reaches the execution engine."""

    def _optimize_final_module(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


@contextmanager
def lean_libraries(inlined: Container[str], entry: str) -> Iterator[None]:
    """For the functions with these names, while this thread compiles."""
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        create = codegen.create_library

        def library(name: str) -> Any:
            kind = _ForInlining if name in inlined else _OptimisedOnce if name == entry else None
            return kind(codegen, name) if kind else create(name)

        codegen.create_library = library
        try:
            yield
        finally:
            del codegen.create_library
