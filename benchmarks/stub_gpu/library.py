"""A shared library with the name of NVIDIA's driver, whose functions only jump to given addresses."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import llvmlite.binding as llvm

_NAME = "libcuda.so.1"
_EXPORTS = ("cuGetProcAddress_v2", "cuInit", "cuDriverGetVersion")  # Callers ask the first for all others.
_JUMP = """
define i32 @{name}(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) {{
  %target = inttoptr i64 {address} to ptr
  %status = call i32 %target(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e)
  ret i32 %status
}}"""


def load_as_libcuda(address_of: Callable[[str], int]) -> None:
    """From now on, whatever asks for the driver in this process gets the functions at these addresses."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly("".join(_JUMP.format(name=name, address=address_of(name)) for name in _EXPORTS))
    machine = llvm.Target.from_default_triple().create_target_machine(reloc="pic", codemodel="small")
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "jumps.o"), Path(folder, _NAME)
        code.write_bytes(machine.emit_object(module))
        subprocess.run(["ld", "-shared", "-z", "noexecstack", "-soname", _NAME, code, "-o", library], check=True)
        ours = ctypes.CDLL(str(library))
    if ctypes.CDLL(_NAME)._handle != ours._handle:
        raise RuntimeError("NVIDIA's driver is loaded already. Import benchmarks.stub_gpu before torch.")
