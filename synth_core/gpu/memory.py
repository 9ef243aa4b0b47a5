"""Clearing and copying, as kernels, so that a whole batch's take one launch."""

from typing import NamedTuple

import numpy as np

from synth_core.backend import Buffer
from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.kernel import GpuKernel
from synth_core.gpu.plan import Steps


class _Clearing(NamedTuple):
    words: Buffer


class _Copying(NamedTuple):
    source: Buffer
    target: Buffer


@GpuKernel
def clear_words(job: _Clearing, word: int) -> None:
    """Zero one word."""
    job.words[word] = 0


@GpuKernel
def copy_bytes(job: _Copying, byte: int) -> None:
    """Copy one byte."""
    job.target[byte] = job.source[byte]


def clear(steps: Steps, *arrays: DeviceArray) -> None:
    """Add a step that zeroes some arrays, none of which is a part of another: the padding after it is zeroed too."""
    words = [DeviceArray(array.buffer, array.offset_bytes, (-(-array.nbytes // 4),), np.int32) for array in arrays]
    steps.add_all(clear_words, [(len(own), _Clearing(own)) for own in words])


def copy(steps: Steps, pairs: list[tuple[DeviceArray, DeviceArray]]) -> None:
    """Add a step that copies the first array of each pair to the second."""
    jobs = [_Copying(*(array.view((pair[1].nbytes,), np.uint8) for array in pair)) for pair in pairs]
    steps.add_all(copy_bytes, [(len(job.target), job) for job in jobs])
