"""The GPU's loop over pixels and frames."""

from numpy import float32 as f32

from synth_core.cuda_backend import cuda, cuda_kernel
from synth_emulators.kernels.pixel import (
    ANY_INVALID,
    EVENT_COUNT,
    NO_EVENT,
    RUN_PIXELS,
    Block,
    advance,
    begin,
    first_cursor,
    is_valid,
    respond,
    search,
    settle,
    takes_frame,
)


@cuda_kernel
def emulate_pixels(block: Block) -> None:
    """Take every pixel through the block's frames, with a thread for each. Events land in no set order."""
    has_low_pass = block.model.cutoff_rad_per_us > f32(0)
    for pixel in range(cuda.grid(1), block.frames.shape[1], cuda.gridsize(1)):
        if block.starting:
            begin(block, pixel, block.frames[0, pixel])
        last_us = block.t_us[0]
        for frame in range(len(block.frames)):
            if not takes_frame(block, frame, pixel // RUN_PIXELS):
                continue
            value, span_us = block.frames[frame, pixel], (last_us, block.t_us[frame + 1])
            last_us = span_us[1]
            if not is_valid(value) or (block.starting and block.tally[ANY_INVALID] != 0):
                block.tally[ANY_INVALID] = 1
                break
            interval_us = f32(span_us[1] - span_us[0])
            times_us = interval_us, f32(span_us[1])
            goes_on, change, course = advance(block, respond(block.model, value), pixel, times_us, has_low_pass)
            if not goes_on:
                continue
            cursor, ordinal = first_cursor(block, span_us, pixel, change), 0
            while goes_on:
                stop = search(course, cursor, interval_us)
                key, cursor, goes_on = settle(block, span_us, pixel, cursor, stop, ordinal)
                ordinal += 1
                if key != NO_EVENT:
                    slot = cuda.atomic.add(block.tally, EVENT_COUNT, 1)
                    if slot < len(block.keys):
                        block.keys[slot] = key
