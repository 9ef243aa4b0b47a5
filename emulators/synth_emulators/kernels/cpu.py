"""The CPU's loop over pixels and frames. The few pixels that may fire are queued, so that they too run in lanes."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from synth_core.backend import CPU, Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, Index, consecutive, lane_bits, load, prefetch, select, store, to_float
from synth_emulators.kernels.pixel import (
    NO_EVENT,
    Block,
    Course,
    Cursor,
    Stop,
    advance,
    begin,
    first_cursor,
    is_valid,
    search,
    settle,
)

TILE_PIXELS = 2048  # A tile's state stays in cache while all the block's frames pass over it.
_COLUMNS = TILE_PIXELS + 80  # Rows that lie a power of two apart would fight over the same cache sets.


class Scratch(NamedTuple):
    flags: Buffer  # a bit for each pixel of the tile
    advanced: Buffer  # for each pixel of the tile, its old CHANGE and its course
    pixels: Buffer  # for each place in the queue, its pixel; and in the next three, its course, cursor and stop
    courses: Buffer
    cursors: Buffer
    stops: Buffer


def make_scratch() -> Scratch:
    advanced, courses, cursors, stops = (CPU.zeros((rows, _COLUMNS), np.float32) for rows in (4, 3, 7, 5))
    return Scratch(
        np.zeros(TILE_PIXELS // 64, np.int64), advanced, np.zeros(_COLUMNS, np.int64), courses, cursors, stops
    )


@rule
def _put(rows: Buffer, place: Index, values: tuple) -> None:
    for row in range(len(values)):
        store(rows, (row, place), values[row])


@rule
def _course(rows: Buffer, place: Index) -> Course:
    return Course(load(rows, (0, place)), load(rows, (1, place)), load(rows, (2, place)))


@rule
def _cursor(rows: Buffer, place: Index) -> Cursor:
    a, b, c = _course(rows, place)
    return Cursor(
        a, b, c, load(rows, (3, place)), load(rows, (4, place)), load(rows, (5, place)), load(rows, (6, place))
    )


@rule
def _stop(rows: Buffer, place: Index) -> Stop:
    a, b, c = _course(rows, place)
    return Stop(a, b, c, load(rows, (3, place)), load(rows, (4, place)))


@rule
def _advance(
    block: Block, frame: int, times_us: tuple[f32, f32], pixel: Index, advanced: Buffer, slot: Index
) -> tuple[int, int]:
    """One bit for each lane that is flagged, and for each that is invalid."""
    value = load(block.frames, (frame, pixel))
    valid = is_valid(value)
    flagged, change, course = advance(block, select(valid, value, f32(0)), pixel, *times_us)
    _put(advanced, slot, course)
    store(advanced, (3, slot), change)
    return lane_bits(flagged), lane_bits(select(valid, False, True))


@rule
def _queue_flagged(block: Block, span_us: tuple[int, int], first: int, scratch: Scratch) -> int:
    queued = 0
    for word in range(len(scratch.flags)):
        remaining, scratch.flags[word] = scratch.flags[word], 0
        while remaining:
            slot = 64 * word + trailing_zeros(remaining)
            remaining &= remaining - 1
            store(scratch.pixels, queued, first + slot)
            _put(scratch.courses, queued, _course(scratch.advanced, slot))
            _put(scratch.cursors, queued, first_cursor(block, span_us, first + slot, load(scratch.advanced, (3, slot))))
            queued += 1
    return queued


@rule
def _drain(block: Block, span_us: tuple[int, int], scratch: Scratch, queued: int, count: int) -> int:
    """Walk the queued pixels to the interval's end. `count` is of the events so far."""
    ordinal, last_key = 0, len(block.keys) - 1
    while queued:
        for start in range(0, queued, LANES):
            places = consecutive(start)
            course, cursor = _course(scratch.courses, places), _cursor(scratch.cursors, places)
            _put(scratch.stops, places, search(course, cursor, to_float(span_us[1] - span_us[0])))
        kept = 0
        for place in range(queued):
            pixel, own_cursor = load(scratch.pixels, place), _cursor(scratch.cursors, place)
            key, own_cursor, goes_on = settle(block, span_us, pixel, own_cursor, _stop(scratch.stops, place), ordinal)
            # Always storing and only sometimes counting spares two branches that no CPU can predict.
            store(block.keys, min(count, last_key), key)
            count += key != NO_EVENT
            store(scratch.pixels, kept, pixel)
            _put(scratch.courses, kept, _course(scratch.courses, place))
            _put(scratch.cursors, kept, own_cursor)
            kept += goes_on
        queued, ordinal = kept, ordinal + 1
    return count


@cpu_kernel
def emulate_pixels(block: Block, first_tile: int, tile_step: int, scratch: Scratch) -> None:
    """The last of `block.keys` is scratch space too."""
    pixels = block.frames.shape[1]
    count = invalid = 0
    for first in range(first_tile * TILE_PIXELS, pixels, tile_step * TILE_PIXELS):
        size = min(TILE_PIXELS, pixels - first)
        if block.starting:
            for pixel in range(first, first + size):
                begin(block, pixel)
            if block.tally[1]:
                return
        for frame in range(len(block.frames)):
            span_us = block.t_us[frame], block.t_us[frame + 1]
            times_us = to_float(span_us[1] - span_us[0]), to_float(span_us[1])
            for slot in range(0, size - LANES + 1, LANES):
                prefetch(block.frames, (frame + 1, first + slot))
                flagged, bad = _advance(
                    block, frame, times_us, consecutive(first + slot), scratch.advanced, consecutive(slot)
                )
                scratch.flags[slot >> 6] |= flagged << (slot & 63)
                invalid |= bad
            for slot in range(size - size % LANES, size):
                flagged, bad = _advance(block, frame, times_us, first + slot, scratch.advanced, slot)
                scratch.flags[slot >> 6] |= flagged << (slot & 63)
                invalid |= bad
            count = _drain(block, span_us, scratch, _queue_flagged(block, span_us, first, scratch), count)
    block.tally[0], block.tally[1] = count, min(invalid, 1)
