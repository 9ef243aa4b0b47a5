import platform

import psutil
import pytest
import torch

from synth_training.allocator import reusing_freed_memory

BYTES = 200 << 20


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It tunes glibc alone.")
def test_freed_memory_is_kept_for_the_next_tensor_and_given_back_at_the_end():
    def resident_after_a_tensor():
        torch.ones(BYTES, dtype=torch.uint8)
        return psutil.Process().memory_info().rss

    with reusing_freed_memory():
        kept = resident_after_a_tensor()
    assert kept - resident_after_a_tensor() > 0.8 * BYTES
