"""The GPU's loop over pixels and frames."""

from emulators.kernels.pixel import NO_EVENT, Block, advance, begin, first_cursor, is_valid, next_event
from synth_core.cuda_backend import cuda, cuda_kernel
from synth_core.lanes import to_real


@cuda_kernel
def emulate_pixels(block: Block) -> None:
    for pixel in range(cuda.grid(1), block.frames.shape[1], cuda.gridsize(1)):
        if block.starting:
            begin(block, pixel)
        for frame in range(len(block.frames)):
            value, end_us = block.frames[frame, pixel], block.t_us[frame + 1]
            if not is_valid(value) or (block.starting and block.tally[1] != 0):
                block.tally[1] = 1
                break
            flagged, course = advance(block, value, pixel, to_real(end_us - block.t_us[frame]), to_real(end_us))
            cursor = first_cursor(course)
            while flagged:
                key, cursor = next_event(block, frame, pixel, course, cursor)
                if key == NO_EVENT:
                    break
                slot = cuda.atomic.add(block.tally, 0, 1)
                if slot < len(block.keys):
                    block.keys[slot] = key
