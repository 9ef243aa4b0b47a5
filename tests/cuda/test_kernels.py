import os
import subprocess
import sys
from pathlib import Path

import pytest

from synth_core.devices import gpu_count


def check(*arguments, simulated):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": str(int(simulated))}
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("checks.py"), *arguments],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]


def test_the_simulator_agrees_with_the_cpu_and_the_doctor_finds_broken_kernels():
    check("agree", simulated=True)


@pytest.mark.parametrize("model", ["radtan", "equidistant"])
def test_the_simulator_agrees_on_two_people_through_a_lens(model):
    check("lens", model, simulated=True)


def test_every_kernel_compiles_to_ptx_without_doubles():
    check("ptx", simulated=False)


@pytest.mark.skipif(not gpu_count(), reason="there is no GPU")
def test_a_real_gpu_agrees_with_the_cpu():
    check("agree", simulated=False)
    check("lens", "radtan", simulated=False)
    check("lens", "equidistant", simulated=False)
    assert subprocess.run([sys.executable, "-m", "synth", "doctor", "--device", "cuda"]).returncode == 0
