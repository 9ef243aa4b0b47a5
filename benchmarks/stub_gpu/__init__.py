"""A GPU that runs nothing, for measuring what the host does. It proves nothing about results or speed on a device.

Importing this package makes `driver.py` the process's CUDA driver, so import it before torch. It needs Linux and `ld`.
numba-cuda is real. torch's tensors are on its `meta` device, where they have no contents, so any attempt to read one
fails. A download is the one way past that, and gives made-up event counts.
"""

from benchmarks.stub_gpu.driver import StubDriver
from benchmarks.stub_gpu.library import load_as_libcuda

DRIVER = StubDriver()
load_as_libcuda(DRIVER.function_address)
