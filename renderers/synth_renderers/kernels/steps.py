"""Each tile's own steps in time: a frame is drawn only in the tiles where a straight line in time would be wrong.

Frames are filled in by bisection. A middle frame is drawn in its tiles that are set, and interpolated in the others.
Where a drawn tile strays from the straight line, it is set in the middles of both halves.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.kernels import rule
from synth_core.lanes import Float, Index, load, store
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS

MIDDLE, BEFORE, AFTER, FIRST_HALF, SECOND_HALF = range(5)  # columns of `Bisection.spans`
NO_FRAME = -1
SHOWS_CAST = 2  # what drawing leaves in a tile that has a person or a mesh in it; other set tiles hold 1
_DARK_RADIANCE = f32(0.005)  # about the level below which a sensor no longer sees contrast


class Bisection(NamedTuple):
    """The job that finishes M middle frames, whose set tiles are drawn."""

    frames: Buffer  # (N, H, W)
    tiles: Buffer  # (N, rows, columns) uint8
    spans: Buffer  # (M, 5) int32: a frame, the two that it lies between, and the middles of both halves, or NO_FRAME
    weights: Buffer  # (M, 2): of the frames before and after
    gains: Buffer  # (N,): of all light
    vertex_rows: Buffer  # (N,): NO_FRAME for a frame in which the cast is not drawn
    cast_tolerance: np.float32  # the root mean square by which a tile's log radiance may stray, if it shows the cast
    boxes_tolerance: np.float32  # and if not


@rule
def tile_bounds(frames: Buffer, tile_y: int, tile_x: int) -> tuple[int, int, int]:
    """A tile's left, top and bottom. A row's last tile overlaps the one before it, so as to have its whole width."""
    _, rows, columns = frames.shape
    top = tile_y * TILE_ROWS
    return min(tile_x * TILE_COLUMNS, columns - TILE_COLUMNS), top, min(top + TILE_ROWS, rows)


@rule
def _on_the_line(job: Bisection, span: int, y: int, x: Index) -> Float:
    before = load(job.frames, (load(job.spans, (span, BEFORE)), y, x))
    after = load(job.frames, (load(job.spans, (span, AFTER)), y, x))
    return before * load(job.weights, (span, 0)) + after * load(job.weights, (span, 1))


@rule
def interpolate(job: Bisection, span: int, y: int, x: Index) -> None:
    """Fill in a pixel that was not drawn."""
    store(job.frames, (load(job.spans, (span, MIDDLE)), y, x), _on_the_line(job, span, y, x))


@rule
def squared_error(job: Bisection, span: int, y: int, x: Index) -> Float:
    """How wrong the straight line is for a drawn pixel, as the square of a contrast."""
    frame = load(job.spans, (span, MIDDLE))
    drawn, line = load(job.frames, (frame, y, x)), _on_the_line(job, span, y, x)
    contrast = (drawn - line) / (min(drawn, line) + _DARK_RADIANCE * load(job.gains, frame))
    return contrast * contrast


@rule
def refine(job: Bisection, span: int, tile_y: int, tile_x: int, squared_errors: np.float32) -> None:
    """Set a drawn tile in both halves of its span, if the sum of its pixels' squared errors passes the tolerance."""
    first = last = tile_x
    last_tile = job.tiles.shape[2] - 1
    if job.frames.shape[2] % TILE_COLUMNS and tile_x >= last_tile - 1:  # Two that overlap are drawn together.
        first, last = last_tile - 1, last_tile
    shows_cast = False
    for column in (MIDDLE, BEFORE, AFTER):
        frame = load(job.spans, (span, column))
        shows_cast |= max(load(job.tiles, (frame, tile_y, first)), load(job.tiles, (frame, tile_y, last))) == SHOWS_CAST
    tolerance = job.cast_tolerance if shows_cast else job.boxes_tolerance
    if squared_errors <= tolerance * tolerance * f32(TILE_ROWS * TILE_COLUMNS):
        return
    for half in (FIRST_HALF, SECOND_HALF):
        frame = load(job.spans, (span, half))
        if frame != NO_FRAME and not (shows_cast and load(job.vertex_rows, frame) == NO_FRAME):
            store(job.tiles, (frame, tile_y, first), 1)
            store(job.tiles, (frame, tile_y, last), 1)
