"""The GPU's loop over pixels and frames."""

from numpy import float32 as f32

from synth_core.cuda_backend import cuda, cuda_kernel
from synth_emulators.kernels.pixel import NO_EVENT, Block, advance, begin, first_cursor, is_valid, search, settle


@cuda_kernel
def emulate_pixels(block: Block) -> None:
    for pixel in range(cuda.grid(1), block.frames.shape[1], cuda.gridsize(1)):
        if block.starting:
            begin(block, pixel)
        for frame in range(len(block.frames)):
            value, span_us = block.frames[frame, pixel], (block.t_us[frame], block.t_us[frame + 1])
            if not is_valid(value) or (block.starting and block.tally[1] != 0):
                block.tally[1] = 1
                break
            interval_us = f32(span_us[1] - span_us[0])
            goes_on, change, course = advance(block, value, pixel, interval_us, f32(span_us[1]))
            if not goes_on:
                continue
            cursor, ordinal = first_cursor(block, span_us, pixel, change), 0
            while goes_on:
                key, cursor, goes_on = settle(
                    block, span_us, pixel, cursor, search(course, cursor, interval_us), ordinal
                )
                ordinal += 1
                if key != NO_EVENT:
                    slot = cuda.atomic.add(block.tally, 0, 1)
                    if slot < len(block.keys):
                        block.keys[slot] = key
