"""The check itself. `make test` runs it on the product's kernels, once the tests have compiled them."""

import importlib
import platform
import runpy
from pathlib import Path

import numpy as np
import pytest

check = runpy.run_path(Path(__file__).parents[2] / "tools" / "check_aarch64.py")["main"]

SOURCE = """
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from synth_core.kernels import cpu_kernel, rule

@intrinsic
def special(context):
    def generate(context, builder, signature, arguments):
        builder.call(builder.module.declare_intrinsic("INTRINSIC", fnty=ir.FunctionType(ir.VoidType(), [])), [])
    return types.none(), generate

@rule
def inner():
    special()

@cpu_kernel
def double(values):
    inner()
    values[0] *= 2
"""


@pytest.fixture
def kernel_with(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))

    def make(package, intrinsic):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
        (tmp_path / package / "loops.py").write_text(SOURCE.replace("INTRINSIC", intrinsic))
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(f"{package}.loops").double

    return make


def test_a_new_kernel_is_found_and_must_have_been_compiled(kernel_with, capsys):
    kernel = kernel_with("portable", "llvm.donothing")
    with pytest.raises(SystemExit, match=r"Not in the cache: portable\.loops\.double"):
        check(["portable"])
    kernel(np.ones(1))
    check(["portable"])
    assert "All 1 kernels compile" in capsys.readouterr().out


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel compiles only for x86")
def test_an_x86_intrinsic_in_a_rule_fails(kernel_with):
    kernel_with("x86_only", "llvm.x86.sse2.pause")(np.ones(1))
    with pytest.raises(RuntimeError, match=r"llvm\.x86\.sse2\.pause"):
        check(["x86_only"])
