"""The CPU's loop over pixels and frames. The few pixels that may fire are queued, so that they too run in lanes."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from synth_core.backend import CPU, Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, Index, consecutive, lane_bits, load, prefetch, select, store, to_float
from synth_emulators.kernels.pixel import (
    ANY_INVALID,
    EVENT_COUNT,
    NO_EVENT,
    RUN_PIXELS,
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
    takes_frame,
)

STRIP_PIXELS = 2048  # A strip's state stays in cache while all the block's frames pass over it.
_STRIP_RUNS = STRIP_PIXELS // RUN_PIXELS
_COLUMNS = STRIP_PIXELS + 80  # Rows that lie a power of two apart would fight over the same cache sets.
_FLAGS_PER_WORD = 64
_OLD_CHANGE = len(Course._fields)  # the row of `Scratch.advanced` after the course


class Scratch(NamedTuple):
    """One thread's working memory. A named tuple is kept as a column, with a row for each of its fields in order."""

    runs: Buffer  # the runs of the strip that take this frame
    # For each run of the strip:
    last_us: Buffer  # the time of the last frame that it took
    # For each pixel of the strip:
    flags: Buffer  # a bit, set if it may fire
    advanced: Buffer  # its course, and its CHANGE before the interval
    # For each place in the queue:
    pixels: Buffer
    intervals_us: Buffer  # as float32, for the lanes
    starts_us: Buffer
    courses: Buffer
    cursors: Buffer
    stops: Buffer


def make_scratch() -> Scratch:
    """Working memory for `emulate_pixels`."""
    return Scratch(
        runs=np.zeros(_STRIP_RUNS, np.int64),
        last_us=np.zeros(_STRIP_RUNS, np.int64),
        flags=np.zeros(STRIP_PIXELS // _FLAGS_PER_WORD, np.int64),
        advanced=CPU.zeros((_OLD_CHANGE + 1, _COLUMNS), np.float32),
        pixels=np.zeros(_COLUMNS, np.int64),
        intervals_us=CPU.zeros((_COLUMNS,), np.float32),
        starts_us=np.zeros(_COLUMNS, np.int64),
        courses=CPU.zeros((len(Course._fields), _COLUMNS), np.float32),
        cursors=CPU.zeros((len(Cursor._fields), _COLUMNS), np.float32),
        stops=CPU.zeros((len(Stop._fields), _COLUMNS), np.float32),
    )


@rule
def _put(rows: Buffer, place: Index, values: tuple) -> None:
    """Write a named tuple to a column. `_course`, `_cursor` and `_stop` read one back."""
    for row in range(len(values)):
        store(rows, (row, place), values[row])


@rule
def _course(rows: Buffer, place: Index) -> Course:
    return Course(drift=load(rows, (0, place)), transient=load(rows, (1, place)), settling=load(rows, (2, place)))


@rule
def _cursor(rows: Buffer, place: Index) -> Cursor:
    return Cursor(
        position=load(rows, (0, place)),
        gain=load(rows, (1, place)),
        change=load(rows, (2, place)),
        blind_us=load(rows, (3, place)),
        shot_position=load(rows, (4, place)),
        on=load(rows, (5, place)),
        off=load(rows, (6, place)),
    )


@rule
def _stop(rows: Buffer, place: Index) -> Stop:
    return Stop(
        position=load(rows, (0, place)),
        gain=load(rows, (1, place)),
        change=load(rows, (2, place)),
        polarity=load(rows, (3, place)),
        slope=load(rows, (4, place)),
    )


@rule
def _advance(
    block: Block, frame: int, times_us: tuple[f32, f32], pixel: Index, advanced: Buffer, slot: Index
) -> tuple[int, int]:
    """One bit for each lane that is flagged, and for each that is invalid."""
    value = load(block.frames, (frame, pixel))
    valid = is_valid(value)
    flagged, change, course = advance(block, select(valid, value, f32(0)), pixel, *times_us)
    _put(advanced, slot, course)
    store(advanced, (_OLD_CHANGE, slot), change)
    return lane_bits(flagged), lane_bits(select(valid, False, True))


@rule
def _set_flags(flags: Buffer, slot: int, bits: int) -> None:
    flags[slot >> 6] |= bits << (slot & 63)  # The quotient and remainder by _FLAGS_PER_WORD.


@rule
def _list_runs(block: Block, frame: int, first: int, size: int, runs: Buffer) -> int:
    """List the runs of a strip that take this frame, and count them. The strip has `size` pixels from `first` on."""
    count, first_run = 0, first // RUN_PIXELS
    for run in range((size + RUN_PIXELS - 1) // RUN_PIXELS):
        store(runs, count, run)
        count += takes_frame(block, frame, first_run + run)
    return count


@rule
def _advance_runs(block: Block, frame: int, first: int, size: int, scratch: Scratch, run_count: int) -> int:
    """Move the listed runs on to this frame, and flag their pixels. Gives other than 0 if a value is invalid."""
    invalid, end_us = 0, load(block.t_us, frame + 1)
    for entry in range(run_count):
        run = load(scratch.runs, entry)
        times_us = to_float(end_us - load(scratch.last_us, run)), to_float(end_us)
        start = run * RUN_PIXELS
        if start + RUN_PIXELS <= size:
            prefetch(block.frames, (frame + 1, first + start))
            for offset in range(0, RUN_PIXELS, LANES):
                slot = start + offset
                flagged, bad = _advance(
                    block, frame, times_us, consecutive(first + slot), scratch.advanced, consecutive(slot)
                )
                _set_flags(scratch.flags, slot, flagged)
                invalid |= bad
        else:
            for slot in range(start, size):
                flagged, bad = _advance(block, frame, times_us, first + slot, scratch.advanced, slot)
                _set_flags(scratch.flags, slot, flagged)
                invalid |= bad
    return invalid


@rule
def _queue_flagged(block: Block, end_us: int, first: int, scratch: Scratch) -> int:
    """Move the flagged pixels of the strip that starts at `first` to the queue, and count them."""
    queued = 0
    for word in range(len(scratch.flags)):
        remaining, scratch.flags[word] = scratch.flags[word], 0
        while remaining:
            slot = _FLAGS_PER_WORD * word + trailing_zeros(remaining)
            remaining &= remaining - 1  # Clears the lowest bit.
            start_us = load(scratch.last_us, slot // RUN_PIXELS)
            store(scratch.pixels, queued, first + slot)
            store(scratch.starts_us, queued, start_us)
            store(scratch.intervals_us, queued, to_float(end_us - start_us))
            _put(scratch.courses, queued, _course(scratch.advanced, slot))
            old_change = load(scratch.advanced, (_OLD_CHANGE, slot))
            _put(scratch.cursors, queued, first_cursor(block, (start_us, end_us), first + slot, old_change))
            queued += 1
    return queued


@rule
def _drain(block: Block, end_us: int, scratch: Scratch, queued: int, count: int) -> int:
    """Walk the queued pixels to `end_us`, where all their intervals end. `count` is of the events so far."""
    ordinal, last_key = 0, len(block.keys) - 1
    while queued:
        for start in range(0, queued, LANES):
            places = consecutive(start)
            course, cursor = _course(scratch.courses, places), _cursor(scratch.cursors, places)
            _put(scratch.stops, places, search(course, cursor, load(scratch.intervals_us, places)))
        kept = 0
        for place in range(queued):
            pixel, pixel_cursor = load(scratch.pixels, place), _cursor(scratch.cursors, place)
            start_us, stop = load(scratch.starts_us, place), _stop(scratch.stops, place)
            key, pixel_cursor, goes_on = settle(block, (start_us, end_us), pixel, pixel_cursor, stop, ordinal)
            # Always storing and only sometimes counting spares two branches that no CPU can predict.
            store(block.keys, min(count, last_key), key)
            count += key != NO_EVENT
            store(scratch.pixels, kept, pixel)
            store(scratch.starts_us, kept, start_us)
            store(scratch.intervals_us, kept, load(scratch.intervals_us, place))
            _put(scratch.courses, kept, _course(scratch.courses, place))
            _put(scratch.cursors, kept, pixel_cursor)
            kept += goes_on
        queued, ordinal = kept, ordinal + 1
    return count


@cpu_kernel
def emulate_pixels(block: Block, first_strip: int, strip_step: int, scratch: Scratch) -> None:
    """Take every `strip_step`-th strip of pixels through the frames. The last of `block.keys` is scratch space."""
    pixels = block.frames.shape[1]
    count = invalid = 0
    for first in range(first_strip * STRIP_PIXELS, pixels, strip_step * STRIP_PIXELS):
        size = min(STRIP_PIXELS, pixels - first)
        if block.starting:
            for pixel in range(first, first + size):
                begin(block, pixel)
            if block.tally[ANY_INVALID]:
                return
        for run in range(_STRIP_RUNS):
            store(scratch.last_us, run, block.t_us[0])
        for frame in range(len(block.frames)):
            end_us = block.t_us[frame + 1]
            run_count = _list_runs(block, frame, first, size, scratch.runs)
            invalid |= _advance_runs(block, frame, first, size, scratch, run_count)
            queued = _queue_flagged(block, end_us, first, scratch)
            count = _drain(block, end_us, scratch, queued, count)
            for entry in range(run_count):
                store(scratch.last_us, load(scratch.runs, entry), end_us)
    block.tally[EVENT_COUNT] = count
    block.tally[ANY_INVALID] = min(invalid, 1)
