"""Light, textures and blur."""

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix
from synth_core.kernels import rule
from synth_core.lanes import (
    Float,
    Index,
    Int,
    bits_to_float,
    float_to_bits,
    load,
    load_quad,
    shifted,
    sqrt,
    to_float,
    to_int,
)
from synth_renderers.kernels.vectors import Vector, add_scaled, dot, row

TEXTURE_LEVELS = 6
TEXEL_WHITE = 16_000  # Texels are 16 bits, so they reach four times white.
NEAR_M = 0.05


@rule
def irradiance(lights: Buffer, point: Vector, normal: Vector) -> Float:
    """The light on a surface. `lights` (1 + L, 4) has the ambient level, then each lamp's place and strength."""
    total = lights[0, 3] * (f32(0.85) + f32(0.15) * normal[1])
    for light in range(1, len(lights)):
        towards = add_scaled(row(lights, light), point, f32(-1))
        squared = dot(towards, towards) + f32(0.05)
        total += lights[light, 3] * max(dot(towards, normal), f32(0)) / (squared * sqrt(squared))
    return total


@rule
def rough_log2(value: Float) -> Float:
    """A logarithm that is continuous, and within 0.09."""
    return to_float(float_to_bits(value)) * f32(2.0**-23) - f32(127)


@rule
def halves(word: Int) -> tuple[Float, Float]:
    """The low and the high 16 bits."""
    return to_float(word & 0xFFFF), to_float((word >> 16) & 0xFFFF)


@rule
def _between_levels(texel: Int, coarseness: Float) -> Float:
    fine, coarse = halves(texel)
    return mix(fine, coarse, coarseness)


@rule
def sample_texture(texels: Buffer, textures: Buffer, texture: int, u: Float, v: Float, level: Float) -> Float:
    """A trilinear lookup, in one load. `textures` (K, 3) int32 holds each one's start, width and height.

    `texels` holds pairs of int32: a packed texel and the one below it. A level of n pairs begins n after the start.
    A packed texel has its level's value in the low half, and the next coarser one's in the high half.
    """
    width, height = to_float(load(textures, (texture, 1))), to_float(load(textures, (texture, 2)))
    level = clamp(level, f32(0), f32(TEXTURE_LEVELS - 1.001))
    finer = to_int(level)
    shrink, coarseness = bits_to_float((127 - finer) << 23), level - to_float(finer)
    columns, rows = width * shrink, height * shrink
    x = clamp((u * width - f32(0.5)) * shrink, f32(0), columns - f32(1))
    y = clamp((v * height - f32(0.5)) * shrink, f32(0), rows - f32(1))
    left, top = to_float(to_int(x)), to_float(to_int(y))
    around = load_quad(texels, 2 * (to_int((rows + top) * columns + left) + load(textures, (texture, 0))))
    west = mix(_between_levels(around[0], coarseness), _between_levels(around[1], coarseness), y - top)
    east = mix(_between_levels(around[2], coarseness), _between_levels(around[3], coarseness), y - top)
    return mix(west, east, x - left) * f32(1 / TEXEL_WHITE)


@rule
def blurred_down(frames: Buffer, taps: Buffer, frame: int, y: int, x: Index) -> Float:
    """A pixel, filtered down its column. `taps` run from the centre outwards, and the border repeats."""
    total = load(frames, (frame, y, x)) * load(taps, 0)
    for step in range(1, len(taps)):
        above = load(frames, (frame, max(y - step, 0), x))
        below = load(frames, (frame, min(y + step, frames.shape[1] - 1), x))
        total += (above + below) * load(taps, step)
    return total


@rule
def blurred_across(image: Buffer, taps: Buffer, y: int, x: Index) -> Float:
    """A pixel, filtered along its row, which must go on to either side as far as the taps reach."""
    total = load(image, (y, x)) * load(taps, 0)
    for step in range(1, len(taps)):
        total += (load(image, (y, shifted(x, -step))) + load(image, (y, shifted(x, step)))) * load(taps, step)
    return total
