"""The sensor, with a thread for each pixel."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.gpu.atomics import atomic_add
from synth_core.gpu.kernel import GpuKernel
from synth_core.kernels import rule
from synth_emulators.kernels import pixel as rules
from synth_emulators.kernels.pixel import ANY_INVALID, EVENT_COUNT, NO_EVENT, RUN_PIXELS, Block

# The rows of the state that are drawn at random. All others start at zero, or from the first frame.
DRAWN_ROWS = (rules.CHANGE, rules.THRESHOLD_ON, rules.THRESHOLD_OFF, rules.LEAK_PER_US, rules.SHOTS_PER_US)


class Starting(NamedTuple):
    """The job that fills in a new sensor's `Block.state`, `clocks` and `tally`."""

    drawn: Buffer  # (5, P): the `DRAWN_ROWS`
    first_frame: Buffer  # (P,)
    state: Buffer
    clocks: Buffer
    tally: Buffer


class Sensing(NamedTuple):
    """The job that takes a sensor through a block, and keeps the events up to a time and within some columns."""

    block: Block
    last_key_us: int = 1 << 62  # as a key holds it
    first_column: int = 0
    end_column: int = 1 << rules.COORDINATE_BITS


@GpuKernel
def start_pixel(job: Starting, pixel: int) -> None:
    """Set a pixel's state as `begin` needs it."""
    for row in range(rules.ROWS):
        job.state[row, pixel] = f32(0)
    for number in range(len(DRAWN_ROWS)):
        job.state[DRAWN_ROWS[number], pixel] = job.drawn[number, pixel]
    job.state[rules.LEVEL, pixel] = job.first_frame[pixel]
    job.clocks[pixel, rules.NEXT_SHOT_US] = job.clocks[pixel, rules.SHOTS_DRAWN] = 0
    if pixel == 0:
        job.tally[EVENT_COUNT] = job.tally[ANY_INVALID] = 0


@rule
def _keep(job: Sensing, key: int) -> None:
    """Events land in no set order. Past the buffer's end they are only counted."""
    x, _, _, _ = rules.place_and_flags(key)
    if key >> rules.TIME_SHIFT <= job.last_key_us and job.first_column <= x < job.end_column:
        slot = atomic_add(job.block.tally, (EVENT_COUNT,), 1)
        if slot < len(job.block.keys):
            job.block.keys[slot] = key


@GpuKernel
def sense_pixel(job: Sensing, pixel: int) -> None:
    """Take a pixel through the block's frames."""
    block = job.block
    has_low_pass = block.model.cutoff_rad_per_us > f32(0)
    if block.starting:
        rules.begin(block, pixel, block.frames[0, pixel])
    if block.tally[ANY_INVALID]:  # An infinite level would never stop firing.
        return
    last_us = block.t_us[0]
    for frame in range(len(block.frames)):
        if not rules.takes_frame(block, frame, pixel // RUN_PIXELS):
            continue
        value, span_us = block.frames[frame, pixel], (last_us, block.t_us[frame + 1])
        last_us = span_us[1]
        if not rules.is_valid(value):
            block.tally[ANY_INVALID] = 1
            return
        interval_us = f32(span_us[1] - span_us[0])
        response, times_us = rules.respond(block.model, value), (interval_us, f32(span_us[1]))
        goes_on, change, course = rules.advance(block, response, pixel, times_us, has_low_pass)
        if not goes_on:
            continue
        cursor, ordinal = rules.first_cursor(block, span_us, pixel, change), 0
        while goes_on:
            stop = rules.search(course, cursor, interval_us)
            key, cursor, goes_on = rules.settle(block, span_us, pixel, cursor, stop, ordinal)
            ordinal += 1
            if key != NO_EVENT:
                _keep(job, key)
