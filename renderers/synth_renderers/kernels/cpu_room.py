"""The CPU's loops that draw the room and its props. A row's last run of lanes overlaps the one before it."""

import numpy as np
from numpy import float32 as f32

from synth_core.backend import CPU, Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import (
    LANES,
    broadcast,
    consecutive,
    load,
    store,
    to_float,
)
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS
from synth_renderers.kernels import boxes, shading
from synth_renderers.kernels.lens import PINHOLE, undistort
from synth_renderers.kernels.vectors import column

_BAND_TILES = 4


def make_scratch(columns: int) -> Buffer:
    """Working memory for a row's `Footprint`s."""
    return CPU.zeros((len(shading.Footprint._fields), columns - columns % LANES + 3 * LANES), np.float32)


@rule
def _shade_lone_face(
    shot: shading.Shot, frame: int, y: int, start: int, end: int, view: Buffer, lookups: Buffer
) -> None:
    """Most of a row shows one wall or the floor."""
    for x in range(start, end, LANES):
        forms = boxes.face_forms(view, to_float(consecutive(x)), to_float(y))
        footprint = shading.face_footprint(shot, frame, view, forms, f32(1))
        for channel in range(len(footprint)):
            store(lookups, (channel, consecutive(x)), footprint[channel])
    for x in range(start, end, LANES):
        xs = consecutive(x)
        u, v, level = column(lookups, 0, xs)
        footprint = shading.Footprint(u, v, level, load(lookups, (3, xs)), load(lookups, (4, xs)))
        light = shading.face_radiance(shot, frame, view, footprint, to_float(xs), broadcast(to_float(y), xs))
        shading.store_radiance(shot, frame, y, consecutive(x), light)


@rule
def _shade_run(
    shot: shading.Shot, frame: int, y: int, start: int, stop: int, lookups: Buffer, empty_room: Buffer
) -> None:
    columns = shot.frames.shape[2]
    while start < stop:
        xs, end, face = consecutive(min(start, columns - LANES)), start, 0
        if len(empty_room):
            pinhole_x, pinhole_y, _ = undistort(shot.lens, to_float(xs), broadcast(to_float(y), xs))
            if not shading.may_change(shot, frame, pinhole_x, pinhole_y):
                store(shot.frames, (frame, y, xs), load(empty_room, (y, xs)) * load(shot.gains, frame))
                start += LANES
                continue
        if shot.lens.model == PINHOLE:  # Through a lens, a row is no straight line on a wall.
            last = min(stop, start + LANES) if len(empty_room) else stop
            face, end = boxes.lone_face(shot.boxes, frame, y, start, last)
            end -= (end - start) % LANES
        if end > start:
            _shade_lone_face(shot, frame, y, start, end, shot.boxes.faces[frame, 0, face], lookups)
            start = end
        else:
            zero = broadcast(f32(0), xs)
            shading.shade_pixel(shot, frame, y, xs, (zero, zero, zero))
            start += LANES


@rule
def _end_of_run(tiles: Buffer, first: int) -> int:
    """The first tile of a row, from `first` on, that is not set."""
    end = first
    while end < len(tiles) and load(tiles, end):
        end += 1
    return end


@cpu_kernel
def render_room(shot: shading.Shot, lookups: Buffer, empty_room: Buffer) -> None:
    """Draw the boxes. `empty_room` (H, W) has them with no people, if the camera is still; else it has no rows."""
    _, rows, columns = shot.frames.shape
    _, tile_rows, tile_columns = shot.tiles.shape
    for band in range(0, tile_rows, _BAND_TILES):  # A band's texels stay in cache from frame to frame.
        for frame in shot.drawn:
            for tile_y in range(band, min(band + _BAND_TILES, tile_rows)):
                first = 0
                while first < tile_columns:
                    end = _end_of_run(shot.tiles[frame, tile_y], first)
                    start, stop = first * TILE_COLUMNS, min(end * TILE_COLUMNS, columns)
                    for y in range(tile_y * TILE_ROWS, min((tile_y + 1) * TILE_ROWS, rows) if end > first else 0):
                        _shade_run(shot, frame, y, start, stop, lookups, empty_room)
                    first = end + 1
