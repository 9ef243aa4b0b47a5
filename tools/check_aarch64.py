"""Check that every CPU kernel compiles for 64-bit ARM. Run it after the tests, with their `SYNTH_CACHE`.

It takes each kernel's LLVM IR from the cache, and makes an aarch64 object of it. Nothing is run.
"""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from synth_core.kernel_cache import cached_bitcode

PACKAGES = ("synth", "synth_core", "synth_emulators", "synth_motions", "synth_renderers", "synth_training")
_TRIPLE = "aarch64-unknown-linux-gnu"
_ELF_MACHINE, _ELF_AARCH64 = slice(18, 20), 183
_USES_DECORATOR = re.compile(r"^\s*@cpu_kernel|= cpu_kernel\(", re.MULTILINE)


def kernels_in(package: str) -> dict[str, Any]:
    """Every `cpu_kernel` that a package's modules define, by its full name."""
    root = Path(inspect.getfile(importlib.import_module(package))).parent
    kernels = {}
    for path in sorted(root.rglob("*.py")):
        if _USES_DECORATOR.search(path.read_text("utf-8")):
            module_name = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
            for name, value in vars(importlib.import_module(module_name)).items():
                if getattr(value, "targetoptions", {}).get("nogil") and value.py_func.__module__ == module_name:
                    kernels[f"{module_name}.{name}"] = value
    return kernels


def check_compiles(bitcode: bytes) -> None:
    """Raise unless this becomes an aarch64 object. For what it cannot translate, LLVM itself ends the process."""
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(opt=1)
    module = llvm.parse_bitcode(bitcode)
    if x86_only := [function.name for function in module.functions if function.name.startswith("llvm.x86.")]:
        raise RuntimeError(f"It calls {x86_only[0]}, which only x86 has.")
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    if int.from_bytes(machine.emit_object(module)[_ELF_MACHINE], "little") != _ELF_AARCH64:
        raise RuntimeError("The object is for another processor.")


def main(packages: list[str]) -> None:
    """Check the kernels of these packages, and name each one first, so that a failure follows its name."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    kernels = {name: kernel for package in packages for name, kernel in kernels_in(package).items()}
    if not kernels:
        sys.exit("No kernel was found.")
    not_compiled = []
    for name, kernel in kernels.items():
        signatures = cached_bitcode(kernel)
        print(f"{name}: {len(signatures)} in the cache", flush=True)
        for bitcode in signatures:
            check_compiles(bitcode)
        if not signatures:
            not_compiled.append(name)
    if not_compiled:
        sys.exit(f"Not in the cache: {', '.join(not_compiled)}. Run the tests first, and have one call each kernel.")
    print(f"All {len(kernels)} kernels compile for {_TRIPLE}.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(PACKAGES))
