"""Drawing frames between two real ones, by sampling both along the optical flow. It runs on the CPU only."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix, saturate
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import (
    LANES,
    Float,
    Index,
    Int,
    any_lane,
    consecutive,
    lane_value,
    load,
    load_quad,
    store,
    to_float,
    to_int,
)
from synth_emulators.kernels.pixel import RUN_PIXELS, takes_frame

PADDING = 2  # Images have this border, as the cubic reads two pixels past the place that it samples.
_FORWARD_X, _FORWARD_Y, _BACKWARD_X, _BACKWARD_Y = range(4)
_STRIP_RUNS = 256  # Threads take turns at strips of this many runs, and so share the parts that move.
_LEAST_WEIGHT = f32(1e-3)  # Where both samples lie outside their frames, they are still mixed by time.


class Warp(NamedTuple):
    """Two real frames, the flow between them, and some of the steps from one to the other."""

    before: Buffer  # float32: the square roots of the frame's values, padded and flattened
    after: Buffer
    flow: Buffer  # (4, H * W) float32: x and y of the forward flow, and of the backward flow, in pixels
    width: int
    height: int
    shares: Buffer  # (N,) float32: how far each new frame is from `before` to `after`
    tiles: Buffer  # (N or more, T) uint8: the flattened tile mask
    tiles_of_run: Buffer  # as in the sensor's `Block`, so that just what it reads is drawn
    lane_numbers: Buffer  # (LANES,) int32: 0, 1, 2 and so on
    frames: Buffer  # (N or more, H * W) float32: the result


@rule
def _cubic_weights(share: Float) -> tuple[Float, Float, Float, Float]:
    """Catmull-Rom's weights of four neighbours, for a place `share` of the way from the second to the third."""
    rest = f32(1) - share
    bulge = f32(-0.5) * share * rest
    second = rest + bulge * (f32(3) * share - f32(2))
    third = share + bulge * (f32(3) * rest - f32(2))
    return bulge * rest, second, third, bulge * share


@rule
def _weighted(values: tuple, weights: tuple) -> Float:
    return values[0] * weights[0] + values[1] * weights[1] + values[2] * weights[2] + values[3] * weights[3]


@rule
def _four_from(image: Buffer, first: int) -> tuple[Float, Float, Float, Float]:
    """What `load_quad` gives for consecutive indices."""
    left = load(image, consecutive(first)), load(image, consecutive(first + 1))
    return left[0], left[1], load(image, consecutive(first + 2)), load(image, consecutive(first + 3))


@rule
def _neighbourhood(warp: Warp, image: Buffer, corner: Int, stride: Int) -> tuple:
    """Four rows of four pixels, from each lane's corner on."""
    first = lane_value(corner, 0)
    gap = corner - first - load(warp.lane_numbers, consecutive(0))
    if any_lane((gap < 0) | (gap > 0)):
        top = load_quad(image, corner), load_quad(image, corner + stride)
        bottom = load_quad(image, corner + 2 * stride), load_quad(image, corner + 3 * stride)
    else:  # Most lanes move as their neighbours do, and then plain loads will do.
        top = _four_from(image, first), _four_from(image, first + stride)
        bottom = _four_from(image, first + 2 * stride), _four_from(image, first + 3 * stride)
    return top[0], top[1], bottom[0], bottom[1]


@rule
def _sample(warp: Warp, image: Buffer, x: Float, y: Float) -> tuple[Float, Float]:
    """The image's value at a place, and a weight that falls to nearly 0 where that is outside the frame.

    A linear sample would blur every new frame, and the pulsing sharpness would fire events at the frame rate.
    """
    inside_x = clamp(x, f32(0), to_float(warp.width - 1))
    inside_y = clamp(y, f32(0), to_float(warp.height - 1))
    column, row = to_int(inside_x), to_int(inside_y)
    stride = np.int32(warp.width + 2 * PADDING)
    corner: Int = (row + (PADDING - 1)) * stride + column + (PADDING - 1)
    above, upper, lower, below = _neighbourhood(warp, image, corner, stride)

    across = _cubic_weights(inside_x - to_float(column))
    rows = _weighted(above, across), _weighted(upper, across), _weighted(lower, across), _weighted(below, across)
    value = _weighted(rows, _cubic_weights(inside_y - to_float(row)))

    # A cubic overshoots beside an edge, which would fire events of the wrong polarity.
    darkest = min(min(upper[1], upper[2]), min(lower[1], lower[2]))
    brightest = max(max(upper[1], upper[2]), max(lower[1], lower[2]))
    outside_px = abs(x - inside_x) + abs(y - inside_y)
    return clamp(value, darkest, brightest), saturate(f32(1) - f32(0.5) * outside_px) + _LEAST_WEIGHT


@rule
def _draw(warp: Warp, frame: int, pixel: Index, x: Float, y: Float) -> None:
    # The forward flow describes what the pixel shows at the start, and the backward flow what it shows at the end.
    share = load(warp.shares, frame)
    rest = f32(1) - share
    move_x = load(warp.flow, (_FORWARD_X, pixel)) * rest - load(warp.flow, (_BACKWARD_X, pixel)) * share
    move_y = load(warp.flow, (_FORWARD_Y, pixel)) * rest - load(warp.flow, (_BACKWARD_Y, pixel)) * share

    early, early_weight = _sample(warp, warp.before, x - move_x * share, y - move_y * share)
    late, late_weight = _sample(warp, warp.after, x + move_x * rest, y + move_y * rest)
    share_of_late = late_weight * share / (late_weight * share + early_weight * rest)
    root = mix(early, late, share_of_late)
    store(warp.frames, (frame, pixel), root * root)


@rule
def _draw_lanes(warp: Warp, run: int, first_pixel: int) -> None:
    """Draw a pixel of a run in each lane, in all its frames. The lanes may pass from one row to the next."""
    width = to_float(warp.width)
    unwrapped_x = to_float(load(warp.lane_numbers, consecutive(0))) + to_float(first_pixel % warp.width)
    rows_on = to_float(to_int((unwrapped_x + f32(0.5)) / width))
    x, y = unwrapped_x - rows_on * width, rows_on + to_float(first_pixel // warp.width)
    for frame in range(len(warp.shares)):
        if takes_frame(warp, frame, run):
            _draw(warp, frame, consecutive(first_pixel), x, y)


@cpu_kernel
def draw_between(warp: Warp, first_strip: int, strip_step: int) -> None:
    """Draw every `strip_step`-th strip of pixels in the new frames, where the tile mask asks for it.

    A frame has `LANES` pixels or more.
    """
    runs = len(warp.tiles_of_run)
    last_start = warp.width * warp.height - LANES  # The last lanes overlap those before, and do not pass the end.
    for first_run in range(first_strip * _STRIP_RUNS, runs, strip_step * _STRIP_RUNS):
        for run in range(first_run, min(first_run + _STRIP_RUNS, runs)):
            for offset in range(0, RUN_PIXELS, LANES):
                _draw_lanes(warp, run, min(run * RUN_PIXELS + offset, last_start))
