"""The CPU's loop over pixels and frames. The few pixels that may fire are queued, so that they too run in lanes.

Runs of pixels go through `respond` and `advance` in batches. For 8-bit frames, a table stands in for `respond`.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from synth_core.backend import CPU, Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import (
    LANES,
    Index,
    consecutive,
    lane_bits,
    load,
    load_quad,
    prefetch,
    select,
    store,
    store_quad,
    to_float,
)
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
    respond,
    search,
    settle,
    takes_frame,
)

STRIP_PIXELS = 2048  # A strip's state stays in cache while all the block's frames pass over it.
_STRIP_RUNS = STRIP_PIXELS // RUN_PIXELS
_COLUMNS = STRIP_PIXELS + 80  # Rows that lie a power of two apart would fight over the same cache sets.
_BATCH_RUNS = 16  # What passes from one loop to the next stays in the first-level cache.
_BATCH_PIXELS = _BATCH_RUNS * RUN_PIXELS
_FLAGS_PER_WORD = 64
_OLD_CHANGE = len(Course._fields)  # the row of `Scratch.advanced` after the course
_LEVEL, _BRIGHTNESS = range(2)  # the rows of a response
CODES = 256
_QUAD = 4
_CACHE_LINE_BYTES = 64


class Scratch(NamedTuple):
    """One thread's working memory. A named tuple is kept as a column, with a row for each of its fields in order."""

    response_of_code: Buffer  # four values for each code, of which the first two are its response
    last_us: Buffer  # for each run of the strip, the time of the last frame that it took
    # For each run of the strip that takes this frame:
    runs: Buffer  # its number in the strip
    run_starts_us: Buffer  # the start of its interval
    # For each pixel of the batch:
    quads: Buffer  # where its code's response starts
    responses: Buffer
    advanced: Buffer  # its course, and its CHANGE before the interval
    run_flags: Buffer  # a bit, set if it may fire, in a uint16 for each run
    flags: Buffer  # the same memory, as int64
    # For each place in the queue:
    pixels: Buffer
    intervals_us: Buffer  # as float32, for the lanes
    starts_us: Buffer
    courses: Buffer
    cursors: Buffer
    stops: Buffer


def make_scratch() -> Scratch:
    """Working memory for `emulate_pixels`."""
    run_flags = np.zeros(_BATCH_RUNS, np.uint16)
    return Scratch(
        response_of_code=CPU.zeros((CODES * _QUAD,), np.float32),
        last_us=np.zeros(_STRIP_RUNS, np.int64),
        runs=np.zeros(_STRIP_RUNS, np.int64),
        run_starts_us=np.zeros(_STRIP_RUNS, np.int64),
        quads=CPU.zeros((_BATCH_PIXELS,), np.int32),
        responses=CPU.zeros((2, _BATCH_PIXELS), np.float32),
        advanced=CPU.zeros((_OLD_CHANGE + 1, _BATCH_PIXELS), np.float32),
        run_flags=run_flags,
        flags=run_flags.view(np.int64),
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


class _Batch(NamedTuple):
    """Some of the listed runs, on their way to a frame."""

    frame: int
    end_us: int  # the frame's time
    first_pixel: int  # of the strip
    first_entry: int  # in the list
    size: int


@rule
def _list_runs(block: Block, frame: int, first: int, size: int, scratch: Scratch) -> int:
    """List the runs of a strip that take this frame, and count them. The strip has `size` pixels from `first` on."""
    count, first_run = 0, first // RUN_PIXELS
    for run in range((size + RUN_PIXELS - 1) // RUN_PIXELS):
        store(scratch.runs, count, run)
        count += takes_frame(block, frame, first_run + run)
    end_us = load(block.t_us, frame + 1)
    for entry in range(count):
        run = load(scratch.runs, entry)
        store(scratch.run_starts_us, entry, load(scratch.last_us, run))
        store(scratch.last_us, run, end_us)
    return count


@rule
def _first_pixel(batch: _Batch, member: int, scratch: Scratch) -> int:
    return batch.first_pixel + RUN_PIXELS * load(scratch.runs, batch.first_entry + member)


@rule
def _start_us(batch: _Batch, member: int, scratch: Scratch) -> int:
    return load(scratch.run_starts_us, batch.first_entry + member)


@rule
def _respond_to_value(block: Block, frame: int, pixel: Index, responses: Buffer, slot: Index) -> int:
    """Gives a bit for each lane that is invalid."""
    value = load(block.frames, (frame, pixel))
    valid = is_valid(value)
    _put(responses, slot, respond(block.model, select(valid, value, f32(0))))
    return lane_bits(select(valid, False, True))


@rule
def _respond_to_values(block: Block, batch: _Batch, scratch: Scratch) -> int:
    """Fill `scratch.responses` from float frames. Gives other than 0 if a value is invalid."""
    invalid, pixels = 0, block.frames.shape[1]
    for member in range(batch.size):
        pixel, slot = _first_pixel(batch, member, scratch), member * RUN_PIXELS
        if pixel + RUN_PIXELS <= pixels:
            prefetch(block.frames, (batch.frame + 1, pixel))
            for offset in range(0, RUN_PIXELS, LANES):
                lanes, slots = consecutive(pixel + offset), consecutive(slot + offset)
                invalid |= _respond_to_value(block, batch.frame, lanes, scratch.responses, slots)
        else:
            for offset in range(pixels - pixel):
                invalid |= _respond_to_value(block, batch.frame, pixel + offset, scratch.responses, slot + offset)
    return invalid


@rule
def _respond_to_codes(block: Block, batch: _Batch, scratch: Scratch) -> None:
    """Fill `scratch.responses` from 8-bit frames. They come with no tile mask, so the batch's pixels lie in a row."""
    first = _first_pixel(batch, 0, scratch)
    size = min(batch.size * RUN_PIXELS, block.codes.shape[1] - first)
    for slot in range(0, size, _CACHE_LINE_BYTES):
        prefetch(block.codes, (batch.frame + 1, first + slot))
    for slot in range(size):
        store(scratch.quads, slot, _QUAD * load(block.codes, (batch.frame, first + slot)))
    for slot in range(0, size, LANES):
        slots = consecutive(slot)
        level, brightness, _, _ = load_quad(scratch.response_of_code, load(scratch.quads, slots))
        _put(scratch.responses, slots, (level, brightness))


@rule
def _advance(block: Block, batch: _Batch, scratch: Scratch, has_low_pass: bool) -> None:
    """Move the batch on to its frame, and flag its pixels. The last run may reach into the state's padding."""
    for member in range(batch.size):
        pixel, slot = _first_pixel(batch, member, scratch), member * RUN_PIXELS
        times_us = to_float(batch.end_us - _start_us(batch, member, scratch)), to_float(batch.end_us)
        flags = 0
        for offset in range(0, RUN_PIXELS, LANES):
            lanes, slots = consecutive(pixel + offset), consecutive(slot + offset)
            response = load(scratch.responses, (_LEVEL, slots)), load(scratch.responses, (_BRIGHTNESS, slots))
            flagged, change, course = advance(block, response, lanes, times_us, has_low_pass)
            _put(scratch.advanced, slots, course)
            store(scratch.advanced, (_OLD_CHANGE, slots), change)
            flags |= lane_bits(flagged) << offset
        store(scratch.run_flags, member, flags)


@rule
def _queue_flagged(block: Block, batch: _Batch, scratch: Scratch, queued: int) -> int:
    """Add the batch's flagged pixels to a queue of length `queued`, and give its new length."""
    for word in range(_BATCH_PIXELS // _FLAGS_PER_WORD):
        remaining, scratch.flags[word] = scratch.flags[word], 0
        while remaining:
            slot = _FLAGS_PER_WORD * word + trailing_zeros(remaining)
            remaining &= remaining - 1  # Clears the lowest bit.
            member = slot // RUN_PIXELS
            pixel = _first_pixel(batch, member, scratch) + slot % RUN_PIXELS
            start_us = _start_us(batch, member, scratch)
            store(scratch.pixels, queued, pixel)
            store(scratch.starts_us, queued, start_us)
            store(scratch.intervals_us, queued, to_float(batch.end_us - start_us))
            _put(scratch.courses, queued, _course(scratch.advanced, slot))
            old_change = load(scratch.advanced, (_OLD_CHANGE, slot))
            _put(scratch.cursors, queued, first_cursor(block, (start_us, batch.end_us), pixel, old_change))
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
    is_coded = len(block.codes) > 0
    if is_coded:
        for code in range(CODES):
            level, brightness = respond(block.model, block.value_of_code[code])
            store_quad(scratch.response_of_code, _QUAD * code, (level, brightness, f32(0), f32(0)))
    for first in range(first_strip * STRIP_PIXELS, pixels, strip_step * STRIP_PIXELS):
        size = min(STRIP_PIXELS, pixels - first)
        if block.starting:
            for pixel in range(first, first + size):
                next_value = block.value_of_code[block.codes[0, pixel]] if is_coded else block.frames[0, pixel]
                begin(block, pixel, next_value)
            if block.tally[ANY_INVALID]:
                return
        for run in range(_STRIP_RUNS):
            store(scratch.last_us, run, block.t_us[0])
        for frame in range(len(block.t_us) - 1):
            end_us, queued = block.t_us[frame + 1], 0
            listed = _list_runs(block, frame, first, size, scratch)
            for entry in range(0, listed, _BATCH_RUNS):
                batch = _Batch(frame, end_us, first, entry, min(_BATCH_RUNS, listed - entry))
                if is_coded:
                    _respond_to_codes(block, batch, scratch)
                else:
                    invalid |= _respond_to_values(block, batch, scratch)
                # Two copies of the loop, since one with a branch inside runs out of registers.
                if block.model.cutoff_rad_per_us > f32(0):
                    _advance(block, batch, scratch, True)
                else:
                    _advance(block, batch, scratch, False)
                queued = _queue_flagged(block, batch, scratch, queued)
            count = _drain(block, end_us, scratch, queued, count)
    block.tally[EVENT_COUNT] = count
    block.tally[ANY_INVALID] = min(invalid, 1)
