"""The CPU's loop over pixels and frames."""

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from emulators.kernels.pixel import NO_EVENT, Block, Course, advance, begin, first_cursor, is_valid, next_event
from synth_core.backend import Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, Index, lane_bits, load, run, select, store, to_real

TILE_PIXELS = 2048  # A tile's state stays in cache while all the block's frames pass over it.


@rule
def _advance(block: Block, frame: int, pixel: Index, courses: Buffer, slot: Index) -> tuple[int, int]:
    """One bit for each lane that is flagged, and for each that is invalid."""
    value = load(block.frames, (frame, pixel))
    valid = is_valid(value)
    end_us = block.t_us[frame + 1]
    interval_us = to_real(end_us - block.t_us[frame])
    flagged, course = advance(block, select(valid, value, f32(0)), pixel, interval_us, to_real(end_us))
    store(courses, (0, slot), course.change)
    store(courses, (1, slot), course.drift)
    store(courses, (2, slot), course.transient)
    store(courses, (3, slot), course.settling)
    return lane_bits(flagged), lane_bits(select(valid, False, True))


@cpu_kernel
def emulate_pixels(block: Block, first_tile: int, tile_step: int, courses: Buffer, flags: Buffer) -> None:
    """`courses` (4, TILE_PIXELS or more) float32 and `flags` (TILE_PIXELS / 64,) int64 are scratch space."""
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
            for slot in range(0, size - LANES + 1, LANES):
                flagged, bad = _advance(block, frame, run(first + slot), courses, run(slot))
                flags[slot >> 6] |= flagged << (slot & 63)
                invalid |= bad
            for slot in range(size - size % LANES, size):
                flagged, bad = _advance(block, frame, first + slot, courses, slot)
                flags[slot >> 6] |= flagged << (slot & 63)
                invalid |= bad
            for word in range(len(flags)):
                remaining, flags[word] = flags[word], 0
                while remaining:
                    slot = 64 * word + trailing_zeros(remaining)
                    remaining &= remaining - 1
                    course = Course(courses[0, slot], courses[1, slot], courses[2, slot], courses[3, slot])
                    cursor = first_cursor(course)
                    while True:
                        key, cursor = next_event(block, frame, first + slot, course, cursor)
                        if key == NO_EVENT:
                            break
                        if count < len(block.keys):
                            block.keys[count] = key
                        count += 1
    block.tally[0], block.tally[1] = count, min(invalid, 1)
