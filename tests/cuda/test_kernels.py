import os
import subprocess
import sys
from pathlib import Path

import pytest

from synth_core.devices import gpu_count


def check(name, simulated):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": str(int(simulated))}
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("checks.py"), name], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-4000:]


def test_the_simulator_agrees_with_the_cpu():
    check("agree", simulated=True)


def test_every_kernel_compiles_to_ptx_without_doubles():
    check("ptx", simulated=False)


@pytest.mark.skipif(not gpu_count(), reason="there is no GPU")
def test_a_real_gpu_agrees_with_the_cpu():
    check("agree", simulated=False)
