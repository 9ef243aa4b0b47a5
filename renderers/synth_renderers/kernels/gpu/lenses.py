"""What a camera does to drawn frames, with a thread for each pixel."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.gpu.kernel import GpuKernel, divide, unravel
from synth_core.lanes import to_float
from synth_renderers.kernels.optics import blurred_across, blurred_down


class Masking(NamedTuple):
    """The job that blackens the pixels that see no ray."""

    frames: Buffer  # (N, H, W)
    lit: Buffer  # (H, W) uint8


class Blurring(NamedTuple):
    """The job that blurs and vignettes frames in place, as `cpu.blur` does."""

    frames: Buffer  # (N, H, W)
    taps: Buffer  # (R + 1,)
    transmission: Buffer  # (H, W)
    between: Buffer  # (N, H, W + 2 R)


class Exposing(NamedTuple):
    """The job that takes the mean of some frames."""

    frames: Buffer  # (N, H, W)
    mean: Buffer  # (H, W)


@GpuKernel
def mask_pixel(job: Masking, item: int) -> None:
    """Blacken a pixel that is not lit."""
    frame, y, x = unravel(item, job.lit.shape[0], job.lit.shape[1])
    if not job.lit[y, x]:
        job.frames[frame, y, x] = f32(0)


@GpuKernel
def blur_down(job: Blurring, item: int) -> None:
    """Fill in a pixel of `between`, in whose margins the border repeats."""
    frame, y, x = unravel(item, job.between.shape[1], job.between.shape[2])
    column = min(max(x - (len(job.taps) - 1), 0), job.frames.shape[2] - 1)
    job.between[frame, y, x] = blurred_down(job.frames, job.taps, frame, y, column)


@GpuKernel
def blur_across(job: Blurring, item: int) -> None:
    """Finish a pixel."""
    frame, y, x = unravel(item, job.frames.shape[1], job.frames.shape[2])
    blurred = blurred_across(job.between[frame], job.taps, y, x + len(job.taps) - 1)
    job.frames[frame, y, x] = blurred * job.transmission[y, x]


@GpuKernel
def expose_pixel(job: Exposing, item: int) -> None:
    """One pixel's mean."""
    y, x = divide(item, job.mean.shape[1])
    total = f32(0)
    for frame in range(len(job.frames)):
        total += job.frames[frame, y, x]
    job.mean[y, x] = total / to_float(len(job.frames))
