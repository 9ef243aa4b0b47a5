"""Which of a block's frames are drawn, and in what order. `kernels/steps.py` describes the method."""

from collections.abc import Iterator

import numpy as np

from synth_core.projection import pixel_grid
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS
from synth_renderers.cameras import Camera
from synth_renderers.frame_rates import Moments
from synth_renderers.kernels.boxes import BOTTOM, EXTENT_SIZE, LEFT, RIGHT, TOP, BoxViews
from synth_renderers.kernels.steps import AFTER, BEFORE, MIDDLE, NO_FRAME
from synth_renderers.lens_tables import lens_table

_DIMMEST_GAIN = 1e-6


def _middles(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.where(after - before > 1, (before + after) // 2, NO_FRAME)


def blocks_of(moments: Moments, frames_at_once: int) -> Iterator[Moments]:
    """Runs of about so many frames, from one anchor to another. Each starts with the last frame of the one before."""
    first, anchors = 0, moments.anchors
    while first < len(anchors) - 1:
        last = max(first + 1, int(np.searchsorted(anchors, anchors[first] + frames_at_once, "right")) - 1)
        block = slice(anchors[first], anchors[last] + 1)
        yield Moments(moments.t_us[block], anchors[first : last + 1] - anchors[first], moments.motion_rates_hz[block])
        first = last


def rounds_of_spans(anchors: np.ndarray) -> Iterator[np.ndarray]:
    """`Bisection.spans` for each round, from the longest spans on, until no frame between the anchors is left."""
    before, after = anchors[:-1], anchors[1:]
    while (has_middle := after - before > 1).any():
        before, after = before[has_middle], after[has_middle]
        middle = _middles(before, after)
        halves = _middles(before, middle), _middles(middle, after)
        yield np.column_stack([middle, before, after, *halves]).astype(np.int32)
        before, after = np.column_stack([before, middle]).ravel(), np.column_stack([middle, after]).ravel()


def line_weights(spans: np.ndarray, t_s: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """`Bisection.weights`. They follow a flicker of all light exactly, so that it needs no drawing."""
    middle, ends = spans[:, [MIDDLE]], spans[:, [BEFORE, AFTER]]
    nearness = 1 - np.abs(t_s[ends] - t_s[middle]) / np.diff(t_s[ends])
    return (nearness * gains[middle] / np.maximum(gains[ends], _DIMMEST_GAIN)).astype(np.float32)


def frames_with_cast(moments: Moments, rounds: list[np.ndarray]) -> np.ndarray:
    """Whether each frame needs the cast: it halves a span in which the fastest point takes more than a step."""
    needs_cast = np.ones(len(moments.t_us), bool)
    for spans in rounds[1:]:  # The first round's frames are whole.
        length_s = (moments.t_us[spans[:, AFTER]] - moments.t_us[spans[:, BEFORE]]) / 1e6
        needs_cast[spans[:, MIDDLE]] = length_s * moments.motion_rates_hz[spans[:, MIDDLE]] > 1
    return needs_cast


def tile_extents(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest x and y (rows, columns, 2) of each tile, in the pinhole's pixels."""
    pixels = pixel_grid(camera.width, camera.height)
    if not camera.lens.is_pinhole:
        pixels = lens_table(camera.lens, camera.width, camera.height).pinhole_pixels
    tops, lefts = np.arange(0, camera.height, TILE_ROWS), np.arange(0, camera.width, TILE_COLUMNS)
    extents = []
    for extreme in (np.minimum, np.maximum):
        of_tiles = extreme.reduceat(extreme.reduceat(pixels, tops, 0), lefts, 1)
        of_tiles[:, -2:] = extreme.reduce(of_tiles[:, -2:], 1, keepdims=True)  # These may overlap.
        extents.append(of_tiles)
    return extents[0], extents[1]


def tiles_of_boxes(views: BoxViews, numbers: list[int], extents: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The mask of the tiles that these boxes may touch. `extents` are from `tile_extents`."""
    is_chosen = np.isin(views.order, numbers)
    of_boxes = views.extents[is_chosen].reshape(len(is_chosen), -1, 1, 1, EXTENT_SIZE)
    low, high = extents
    overlap = (of_boxes[..., LEFT] <= high[..., 0]) & (of_boxes[..., RIGHT] >= low[..., 0])
    overlap &= (of_boxes[..., TOP] <= high[..., 1]) & (of_boxes[..., BOTTOM] >= low[..., 1])
    return np.any(overlap, axis=1).astype(np.uint8)
