"""One event pixel.

Between two frames the log intensity moves in a straight line, and the low-pass follows it in closed form. `advance`
takes a pixel from frame to frame without branching and flags the few that may fire. `next_event` then walks a flagged
pixel through the interval. Positions in an interval run from 0 to 1, and times are microseconds since the first frame.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import int64 as i64
from numpy import uint64 as u64

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, decay, log, mix
from synth_core.kernels import rule
from synth_core.lanes import Flag, Index, Real, load, select, spread, store, to_real

# Rows of the float state. LAG is the low-pass output less its input, and CHANGE that output less the reference:
# being small, both stay precise in float32.
LEVEL, BRIGHTNESS, LAG, CHANGE, WAKE_US, THRESHOLD_ON, THRESHOLD_OFF, LEAK_PER_US, SHOTS_PER_US = range(9)
CHANGING_ROWS = WAKE_US + 1
# Rows of the integer state.
BLIND_UNTIL_US, NEXT_SHOT_US, SHOTS_DRAWN = range(3)

# An event is one integer, from high bits to low: time, y, x, polarity, is-signal. Sorting gives one order only.
COORDINATE_BITS = 13
X_SHIFT = 2
Y_SHIFT = X_SHIFT + COORDINATE_BITS
TIME_SHIFT = Y_SHIFT + COORDINATE_BITS
NO_EVENT = -1

JITTER_REACH = 3.5  # in standard deviations
_NEVER_US = 1 << 62
_ROUNDING_SLACK = f32(1e-6)  # A change of exactly one threshold fires.
_DARK_BANDWIDTH = f32(20 / 275)
_BRIGHT_SHOT_RATE = f32(0.25)
_LINEAR_SLOPE = f32(np.log(20) / 20)


class Model(NamedTuple):
    lin_log: bool
    dark_level: np.float32
    cutoff_rad_per_us: np.float32
    refractory_us: int
    latency_us: np.float32
    jitter_us: np.float32
    tick_us: int
    warm_start: bool
    seed: int
    width: int


class Block(NamedTuple):
    """Some frames, and everything that taking the sensor through them reads and writes."""

    model: Model
    frames: Buffer  # (N, P) float32
    t_us: Buffer  # (N + 1,) int64: the frame before these, then each of them
    state: Buffer  # (9, P or more) float32
    clocks: Buffer  # (P, 3) int64
    starting: bool  # LEVEL still holds the first frame, and CHANGE a uniform random number.
    key_origin_us: int
    keys: Buffer  # (capacity,) int64
    tally: Buffer  # (2,) int64: events, counted on past the capacity; and 1 if a value was negative or not finite


class Course(NamedTuple):
    """Over an interval, CHANGE gains `drift * s - transient * s * mean_decay(settling * s)` by position s."""

    change: Real
    drift: Real
    transient: Real
    settling: Real


class Cursor(NamedTuple):
    position: np.float32
    gain: np.float32
    change: np.float32
    events: int


@rule
def _respond(model: Model, value: Real) -> tuple[Real, Real]:
    """The log level, and the brightness from 0 to 1."""
    if model.lin_log:
        level = select(value > f32(20), log(max(value, f32(1))), value * _LINEAR_SLOPE)
        return level, min(value * f32(1 / 255), f32(1))
    return log(value + model.dark_level), min(value, f32(1))


@rule
def _mean_decay(amount: Real, decayed: Real) -> Real:
    """(1 - exp(-amount)) / amount, which cancels badly near zero."""
    series = f32(1) - amount * (f32(1 / 2) - amount * (f32(1 / 6) - amount * f32(1 / 24)))
    return select(amount < f32(0.1), series, (f32(1) - decayed) / max(amount, f32(0.1)))


@rule
def _settling(model: Model, brightness: Real, interval_us: Real) -> Real:
    return model.cutoff_rad_per_us * interval_us * mix(_DARK_BANDWIDTH, f32(1), brightness)


@rule
def _random_bits(seed: int, pixel: int, counter: int) -> np.uint64:
    """SplitMix64's mixer on a counter, so that no draw depends on the order in which pixels run."""
    bits = u64(seed) + u64(pixel) * u64(0x9E3779B97F4A7C15) + u64(counter) * u64(0xD1B54A32D192ED03)
    bits = (bits ^ (bits >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return bits ^ (bits >> u64(31))


@rule
def _uniform(bits: np.uint64, first: int, count: int) -> np.float32:
    return (to_real(i64(bits >> u64(first)) & ((1 << count) - 1)) + f32(0.5)) / to_real(1 << count)


@rule
def _draw_shot(block: Block, pixel: int, after_us: int) -> None:
    """Candidates come at the dark rate; the brightness at their moment decides which are kept."""
    block.clocks[pixel, SHOTS_DRAWN] += 1
    rate = block.state[SHOTS_PER_US, pixel]
    wait_us = -log(_uniform(_random_bits(block.model.seed, pixel, block.clocks[pixel, SHOTS_DRAWN]), 0, 23)) / rate
    block.clocks[pixel, NEXT_SHOT_US] = after_us + i64(wait_us + f32(0.5)) if wait_us < f32(1e15) else _NEVER_US


@rule
def is_valid(value: Real) -> Flag:
    return (value >= f32(0)) & (value <= f32(1e30))


@rule
def begin(block: Block, pixel: int) -> None:
    """Put a pixel in the state that it would have if the sensor had been running before the first frame."""
    model, state = block.model, block.state
    if not is_valid(state[LEVEL, pixel]):
        block.tally[1] = 1
    level, brightness = _respond(model, state[LEVEL, pixel])
    interval_us = to_real(block.t_us[1] - block.t_us[0])
    rise = _respond(model, block.frames[0, pixel])[0] - level
    phase, leak = state[CHANGE, pixel], state[LEAK_PER_US, pixel] * interval_us
    on, off = state[THRESHOLD_ON, pixel], state[THRESHOLD_OFF, pixel]
    change, lag = phase * on if leak > f32(0) else f32(0), f32(0)
    if model.warm_start and abs(rise) > leak:
        change = mix(-off, on, phase)
        if model.cutoff_rad_per_us > f32(0):
            lag = clamp(-rise / _settling(model, brightness, interval_us), -off, on)
    state[LEVEL, pixel], state[BRIGHTNESS, pixel] = level, brightness
    state[LAG, pixel], state[CHANGE, pixel] = lag, change
    _draw_shot(block, pixel, 0)
    state[WAKE_US, pixel] = to_real(block.clocks[pixel, NEXT_SHOT_US])


@rule
def advance(block: Block, value: Real, pixel: Index, interval_us: np.float32, end_us: np.float32) -> tuple[Flag, Course]:
    """Move on to the next frame as if nothing fired, and flag the pixel if something may have."""
    model, state = block.model, block.state
    level, brightness = _respond(model, value)
    rise = level - load(state, (LEVEL, pixel))
    drift = rise + load(state, (LEAK_PER_US, pixel)) * interval_us
    change = load(state, (CHANGE, pixel))
    on = load(state, (THRESHOLD_ON, pixel)) - _ROUNDING_SLACK
    off = _ROUNDING_SLACK - load(state, (THRESHOLD_OFF, pixel))
    flagged = load(state, (WAKE_US, pixel)) <= end_us
    reached = change + drift
    transient = settling = spread(f32(0), value)
    if model.cutoff_rad_per_us > f32(0):
        lag = load(state, (LAG, pixel))
        settling = _settling(model, f32(0.5) * (brightness + load(state, (BRIGHTNESS, pixel))), interval_us)
        decayed = decay(settling)
        transient = settling * lag + rise
        held_back = transient * _mean_decay(settling, decayed)
        store(state, (LAG, pixel), lag - held_back)
        reached -= held_back
        # The output can cross a threshold and come back within one interval, but never passes its old input.
        turns = (drift - transient) * (drift - transient * decayed) < f32(0)
        flagged |= turns & ((change - lag >= on) | (change - lag <= off))
    store(state, (LEVEL, pixel), level)
    store(state, (BRIGHTNESS, pixel), brightness)
    store(state, (CHANGE, pixel), reached)
    return flagged | (reached >= on) | (reached <= off), Course(change, drift, transient, settling)


@rule
def _gain(course: Course, position: np.float32) -> tuple[np.float32, np.float32]:
    """What CHANGE has gained by `position`, and its slope there."""
    if course.settling == f32(0):
        return course.drift * position, course.drift
    amount = course.settling * position
    decayed = decay(amount)
    gain = position * (course.drift - course.transient * _mean_decay(amount, decayed))
    return gain, course.drift - course.transient * decayed


@rule
def _turning_point(course: Course) -> np.float32:
    if course.transient * course.drift > course.drift * course.drift:
        return log(course.transient / course.drift) / course.settling
    return f32(1)


@rule
def _crossing(course: Course, target: Real, start: Real, end: Real, guess: Real, tolerance: Real) -> np.float32:
    """Newton's method, kept inside a stretch on which the gain only rises or only falls."""
    position = guess
    for _ in range(24):
        gain, slope = _gain(course, position)
        step = (target - gain) / slope
        if abs(step) < tolerance:
            return clamp(position + step, start, end)
        if step > f32(0):
            start = position
        else:
            end = position
        position = position + step if start < position + step < end else f32(0.5) * (start + end)
    return position


@rule
def _fire(block: Block, pixel: int, t_us: int, ordinal: int, brighter: bool, signal: bool) -> int:
    """Blind the pixel, and pack the event with the time at which the readout stamps it."""
    model = block.model
    if model.refractory_us > 0:
        block.clocks[pixel, BLIND_UNTIL_US] = t_us + model.refractory_us
    delay_us = model.latency_us
    if model.jitter_us > f32(0):
        bits = _random_bits(model.seed + 1 + ordinal, pixel, t_us)
        total = _uniform(bits, 0, 16) + _uniform(bits, 16, 16) + _uniform(bits, 32, 16) + _uniform(bits, 48, 16)
        delay_us += (total - f32(2)) * f32(3**0.5) * model.jitter_us
    stamp_us = max(t_us + i64(delay_us + (f32(0.5) if delay_us > f32(0) else f32(-0.5))), 0)
    if model.tick_us > 1:
        stamp_us -= stamp_us % model.tick_us
    y = i64(np.uint32(pixel) // np.uint32(model.width))
    place = (y << Y_SHIFT) | ((pixel - y * model.width) << X_SHIFT)
    return ((stamp_us - block.key_origin_us) << TIME_SHIFT) | place | (2 if brighter else 0) | (1 if signal else 0)


@rule
def first_cursor(course: Course) -> Cursor:
    return Cursor(f32(0), f32(0), course.change, 0)


@rule
def next_event(block: Block, frame: int, pixel: int, course: Course, cursor: Cursor) -> tuple[int, Cursor]:
    """The pixel's next event in the interval that ends at `frame`, or NO_EVENT once its state is brought up to date."""
    state, clocks = block.state, block.clocks
    start_us, end_us = block.t_us[frame], block.t_us[frame + 1]
    interval_us = to_real(end_us - start_us)
    on, off = state[THRESHOLD_ON, pixel], -state[THRESHOLD_OFF, pixel]
    position, gain, change, events = cursor
    blind_until_us = clocks[pixel, BLIND_UNTIL_US]
    while clocks[pixel, NEXT_SHOT_US] < min(blind_until_us, end_us):
        _draw_shot(block, pixel, clocks[pixel, NEXT_SHOT_US])
    if blind_until_us >= end_us:
        state[CHANGE, pixel], state[WAKE_US, pixel] = change, f32(0)
        return NO_EVENT, cursor
    if to_real(blind_until_us - start_us) / interval_us > position:  # What changed while the pixel was blind is lost.
        position = to_real(blind_until_us - start_us) / interval_us
        gain = _gain(course, position)[0]
    turn = _turning_point(course)
    while True:
        stop = turn if position < turn < f32(1) else f32(1)
        shot_us = clocks[pixel, NEXT_SHOT_US]
        meets_shot = shot_us < end_us and to_real(shot_us - start_us) / interval_us <= stop
        if meets_shot:
            stop = max(position, to_real(shot_us - start_us) / interval_us)
        stop_gain = _gain(course, stop)[0]
        reached = change + (stop_gain - gain)
        if reached >= on - _ROUNDING_SLACK or reached <= off + _ROUNDING_SLACK:
            brighter = reached > f32(0)
            target = gain + ((on if brighter else off) - change)
            guess = mix(position, stop, clamp((target - gain) / (stop_gain - gain), f32(0), f32(1)))
            if course.settling > f32(0):
                tolerance = min(f32(0.01) / max(course.settling, f32(1)), f32(4) / interval_us)
                guess = _crossing(course, target, position, stop, guess, tolerance)
            # An event never carries the closing frame's time, so `t < frame time` cuts exactly at that frame.
            t_us = min(start_us + i64(guess * interval_us + f32(0.5)), end_us - 1)
            leak = state[LEAK_PER_US, pixel] * interval_us
            signal = not brighter or stop_gain - gain > f32(2) * leak * (stop - position) or leak == f32(0)
            return _fire(block, pixel, t_us, events, brighter, signal), Cursor(guess, target, f32(0), events + 1)
        position, gain, change = stop, stop_gain, reached
        if meets_shot:
            bits = _random_bits(block.model.seed, pixel, clocks[pixel, SHOTS_DRAWN])
            _draw_shot(block, pixel, shot_us)
            if _uniform(bits, 24, 23) < mix(f32(1), _BRIGHT_SHOT_RATE, state[BRIGHTNESS, pixel]):
                key = _fire(block, pixel, shot_us, events, bits >> u64(63) == u64(1), False)
                return key, Cursor(position, gain, change, events + 1)
        elif stop >= f32(1):
            state[CHANGE, pixel], state[WAKE_US, pixel] = change, to_real(shot_us)
            return NO_EVENT, cursor
