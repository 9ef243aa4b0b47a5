"""From the keys that sensors leave to events, with a thread for each."""

from typing import NamedTuple

from synth_core.backend import Buffer
from synth_core.gpu.kernel import GpuKernel
from synth_emulators.kernels.pixel import TIME_SHIFT, place_and_flags

# A clip lasts under 2^30 us, which leaves the top of a key for a tag that tells clips apart in one sort.
TAG_SHIFT = TIME_SHIFT + 30
MOST_TAGS = 1 << (63 - TAG_SHIFT)
UNTAGGED = (1 << TAG_SHIFT) - 1


class Tagging(NamedTuple):
    """The job that copies one sensor's keys to their place among a batch's."""

    keys: Buffer
    tag: int
    tagged: Buffer


class Unpacking(NamedTuple):
    """The job that writes the columns of some keys, tagged or not."""

    keys: Buffer
    x: Buffer
    y: Buffer
    t: Buffer
    p: Buffer
    signal: Buffer  # empty, if it is not wanted


@GpuKernel
def tag_key(job: Tagging, event: int) -> None:
    """Copy a key, with the tag."""
    job.tagged[event] = job.keys[event] | (job.tag << TAG_SHIFT)


@GpuKernel
def unpack_key(job: Unpacking, event: int) -> None:
    """Write an event's columns."""
    key = job.keys[event] & UNTAGGED
    job.x[event], job.y[event], job.p[event], signal = place_and_flags(key)
    job.t[event] = key >> TIME_SHIFT
    if len(job.signal):
        job.signal[event] = signal
