"""Runs the files whose GPU has to be chosen before Numba is imported, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from synth_core.devices import gpu_count

from support import COMMAND, ROOT


def run_tests(name, *options, **variables):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options, Path(__file__).with_name(name)]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]


def test_the_simulator_agrees_with_the_cpu_and_keeps_within_its_arrays():
    run_tests("on_a_gpu.py", NUMBA_ENABLE_CUDASIM="1", NUMBA_BOUNDSCHECK="1")


@pytest.mark.skipif(sys.platform != "linux", reason="the stub is a Linux library")
def test_launches_waits_memory_and_cubins_with_the_stub_driver():
    run_tests("on_the_stub.py", "-p", "benchmarks.stub_gpu", NUMBA_ENABLE_CUDASIM="0")


@pytest.mark.skipif(not gpu_count(), reason="there is no GPU")
def test_a_real_gpu_agrees_with_the_cpu():
    run_tests("on_a_gpu.py", NUMBA_ENABLE_CUDASIM="0")
    assert subprocess.run([*COMMAND, "doctor", "--device", "cuda"]).returncode == 0
