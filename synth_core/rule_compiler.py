"""Numba's compiler, less the work that is wasted on rules.

Numba makes machine code for every function, so that Python could call it. A rule only ever runs inlined in a kernel.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _InlinedLibrary(JITCodeLibrary):
    """LLVM IR for kernels to link, which never becomes machine code on its own."""

    @property
    def codegen(self) -> Any:
        """Numba uses this to store a function's Python environment in its machine code, of which there is none."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes over each function, as those over the whole module follow."""
        module.data_layout = self._codegen._data_layout

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class RuleCompiler(Compiler):
    """Compiles a function as far as optimised LLVM IR."""

    def define_pipelines(self) -> Any:
        """The usual passes, which write to our kind of library."""
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
