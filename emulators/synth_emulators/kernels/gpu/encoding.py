"""Radiance as 0-255 values, with a thread for each pixel."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.color import srgb_of
from synth_core.gpu.kernel import GpuKernel, divide
from synth_core.lanes import sqrt, to_int
from synth_emulators.kernels.gray import noise_variance


class Encoding(NamedTuple):
    """The job that gives a `linlog` sensor its input."""

    radiance: Buffer  # flat
    values: Buffer


class GrayFrame(NamedTuple):
    """The job that makes one gray frame."""

    radiance: Buffer  # (H, W)
    noise_numbers: Buffer  # (H, W) uint16, or no rows for no noise
    normal_quantiles: Buffer
    electrons_at_white: np.float32
    blank_columns: int
    gray: Buffer  # (H, W) uint8


@GpuKernel
def encode_value(job: Encoding, pixel: int) -> None:
    """Encode one pixel."""
    job.values[pixel] = f32(255) * srgb_of(job.radiance[pixel])


@GpuKernel
def gray_pixel(job: GrayFrame, pixel: int) -> None:
    """Add a pixel's noise, and encode it."""
    columns = job.gray.shape[1]
    y, x = divide(pixel, columns)
    radiance, electrons = job.radiance[y, x], job.electrons_at_white
    if len(job.noise_numbers):
        radiance += (
            job.normal_quantiles[job.noise_numbers[y, x]] * sqrt(noise_variance(radiance, electrons)) / electrons
        )
    is_blank = x < job.blank_columns or x >= columns - job.blank_columns
    job.gray[y, x] = 0 if is_blank else to_int(srgb_of(radiance) * f32(255) + f32(0.5))
