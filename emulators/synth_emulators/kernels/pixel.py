"""One event pixel.

Between two frames the log intensity moves in a straight line, and the low-pass follows it in closed form. `respond`
and `advance` take a pixel from frame to frame without branching, and flag the few that may fire. `search`
and `settle` then take turns to walk a flagged pixel through the interval: the first is arithmetic that works on lanes,
and the second the bookkeeping of one pixel. Positions in an interval run from 0 to 1, and times are in us from the
first frame.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, log, mix
from synth_core.kernels import rule
from synth_core.lanes import Float, Index, Mask, any_lane, broadcast, load, select, store, to_float

i64: Any = np.int64  # In a kernel, it is what `int` is.

# Rows of the float state. LAG and CHANGE are differences: being small, both stay precise in float32.
LEVEL = 0  # the log intensity of the last frame
BRIGHTNESS = 1  # of the last frame, from 0 to 1
LAG = 2  # the low-pass output, less its input
CHANGE = 3  # the low-pass output, less the reference that the last event set
BLIND_US = 4  # what the last frame left of a refractory period
WAKE_US = 5  # the time by which the pixel needs a look, even if its light stays the same
THRESHOLD_ON = 6
THRESHOLD_OFF = 7
LEAK_PER_US = 8  # in log units
SHOTS_PER_US = 9  # the rate of shot noise in the dark
ROWS = SHOTS_PER_US + 1
CHANGING_ROWS = WAKE_US + 1
# Columns of `Block.clocks`, and entries of `Block.tally`.
NEXT_SHOT_US, SHOTS_DRAWN = range(2)
EVENT_COUNT, ANY_INVALID = range(2)

# An event is one integer, from high bits to low: time, y, x, polarity, is-signal. Sorting gives one order only.
COORDINATE_BITS = 13
SIGNAL_BIT, POLARITY_BIT = 1, 2
X_SHIFT = 2
Y_SHIFT = X_SHIFT + COORDINATE_BITS
TIME_SHIFT = Y_SHIFT + COORDINATE_BITS
NO_EVENT = -1
_COORDINATE_MASK = (1 << COORDINATE_BITS) - 1

RUN_PIXELS = 16  # This many pixels, in the order of the flattened frame, make a run: they take the same frames.
JITTER_REACH = 3.5  # in standard deviations
_NEVER_US = 1 << 62
_DIGIT_BITS = 12  # With a remainder before it, a digit fills 32 bits.
_ROUNDING_SLACK = f32(1e-6)  # A change of exactly one threshold fires.
_DARK_BANDWIDTH = f32(20 / 275)  # as a share of that at white
_BRIGHT_SHOT_RATE = f32(0.25)  # as a share of that in the dark
_LINEAR_BELOW = f32(20)  # The `linlog` response is a straight line below this 0-255 value.
_LINEAR_SLOPE = f32(np.log(20) / 20)
_NO_SHOT = f32(2)  # a position past the interval's end
_MOST_NEWTON_STEPS = 24
_MOST_SETTLING = f32(1e7)  # as good as instant, and `_decay` does not overflow


class SensorModel(NamedTuple):
    """What all pixels of a sensor share. `SensorConfig` describes the keys that these come from."""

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

    model: SensorModel
    frames: Buffer  # (N, P) float32, or (0, P) where `codes` stand for them
    codes: Buffer  # (0, P) uint8, or on the CPU with no mask (N, P): the frames, as indices into `value_of_code`
    value_of_code: Buffer  # (256,) float32, all valid
    t_us: Buffer  # (N + 1,) int64: the frame before these, then each of them
    tiles: Buffer  # (N - 1 or fewer, T) uint8: the flattened tile mask. Every pixel takes the frames past its end.
    tiles_of_run: Buffer  # (runs, K) int32: the tiles that each run touches, with repeats to fill the row
    state: Buffer  # (ROWS, P or more) float32
    clocks: Buffer  # (P, 2) int64
    starting: bool  # LEVEL still holds the first frame, and CHANGE a uniform random number.
    key_origin_us: int  # the time that a key holds as zero
    keys: Buffer  # (capacity,) int64: the events
    tally: Buffer  # (2,) int64: events, counted on past the capacity; and 1 if a value was negative or not finite


class Course(NamedTuple):
    """Over an interval, CHANGE gains `drift * s - transient * s * mean_decay(settling * s)` by position s."""

    drift: Float
    transient: Float
    settling: Float


class Cursor(NamedTuple):
    """How far a pixel has been walked through an interval, and what lies ahead of it."""

    position: Float
    gain: Float
    change: Float
    blind_us: Float  # from the interval's start
    shot_position: Float  # of the next candidate for shot noise; past 1 if there is none in this interval
    on: Float  # the two thresholds
    off: Float


class Stop(NamedTuple):
    """A threshold crossing, or else a turning point, a shot candidate or the interval's end."""

    position: Float
    gain: Float
    change: Float
    polarity: Float  # 1 or -1 at a crossing, else 0
    slope: Float  # the mean slope of the gain on the stretch that was searched


@rule
def respond(model: SensorModel, value: Float) -> tuple[Float, Float]:
    """The log level, and the brightness from 0 to 1."""
    if model.lin_log:
        level = select(value > _LINEAR_BELOW, log(max(value, f32(1))), value * _LINEAR_SLOPE)
        return level, min(value * f32(1 / 255), f32(1))
    return log(value + model.dark_level), min(value, f32(1))


@rule
def _decay(amount: Float) -> tuple[Float, Float]:
    """exp(-amount), and its mean on the way there, which is (1 - exp(-amount)) / amount."""
    # A fit, within 4e-7, of exp(amount / 4) = 1 + amount * growth. Then nothing cancels in the mean near zero.
    tail = f32(1.67709166e-4) + amount * (f32(6.18902062e-6) + amount * f32(6.39939606e-7))
    growth = f32(0.25) + amount * (f32(3.12512863e-2) + amount * (f32(2.59934605e-3) + amount * tail))
    fourth_root = f32(1) / (f32(1) + amount * growth)
    floored = max(fourth_root, f32(1e-9))  # Its powers stay clear of the slow subnormal numbers.
    square_root = floored * floored
    mean = growth * fourth_root
    mean += mean * fourth_root
    return square_root * square_root, mean + mean * square_root


@rule
def _settling(model: SensorModel, brightness: Float, interval_us: Float) -> Float:
    """The interval's length, in time constants of the low-pass."""
    return min(model.cutoff_rad_per_us * interval_us * mix(_DARK_BANDWIDTH, f32(1), brightness), _MOST_SETTLING)


@rule
def _random_bits(seed: int, pixel: int, counter: int) -> np.uint64:
    """SplitMix64's mixer on a counter, so that no draw depends on the order in which pixels run."""
    bits = u64(seed) + u64(pixel) * u64(0x9E3779B97F4A7C15) + u64(counter) * u64(0xD1B54A32D192ED03)
    bits = (bits ^ (bits >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return bits ^ (bits >> u64(31))


@rule
def _uniform(bits: np.uint64, first: int, count: int) -> np.float32:
    """A number strictly between 0 and 1, from `count` of the bits, starting at bit `first`."""
    return (to_float(i64(bits >> u64(first)) & ((1 << count) - 1)) + f32(0.5)) / to_float(1 << count)


@rule
def _draw_shot(block: Block, pixel: int, after_us: int) -> None:
    """Draw the time of the next candidate for shot noise. They come at the dark rate, and `settle` thins them out."""
    block.clocks[pixel, SHOTS_DRAWN] += 1
    rate = block.state[SHOTS_PER_US, pixel]
    bits = _random_bits(block.model.seed, pixel, block.clocks[pixel, SHOTS_DRAWN])
    wait_us = -log(_uniform(bits, 0, 23)) / rate
    block.clocks[pixel, NEXT_SHOT_US] = after_us + i64(wait_us + f32(0.5)) if wait_us < f32(1e15) else _NEVER_US


@rule
def is_valid(value: Float) -> Mask:
    """Whether a frame's value is finite and not negative."""
    return (value >= f32(0)) & (value <= f32(1e30))


@rule
def takes_frame(block: Block, frame: int, run: int) -> bool:
    """Whether a run of pixels takes this frame. If not, its next interval is that much longer."""
    if frame >= len(block.tiles):
        return True
    is_set = False
    for column in range(block.tiles_of_run.shape[1]):
        is_set |= load(block.tiles, (frame, load(block.tiles_of_run, (run, column)))) != 0
    return is_set


@rule
def begin(block: Block, pixel: int, next_value: np.float32) -> None:
    """Put a pixel in the state that it would have if the sensor had been running before the first frame."""
    model, state = block.model, block.state
    if not is_valid(state[LEVEL, pixel]):
        block.tally[ANY_INVALID] = 1
    level, brightness = respond(model, state[LEVEL, pixel])
    interval_us = to_float(block.t_us[1] - block.t_us[0])
    rise = respond(model, next_value)[0] - level
    phase, leak = state[CHANGE, pixel], state[LEAK_PER_US, pixel] * interval_us
    on, off = state[THRESHOLD_ON, pixel], state[THRESHOLD_OFF, pixel]
    change = phase * on if leak > f32(0) else f32(0)  # A leaking pixel is somewhere on its way to an ON event.
    lag = f32(0)
    if model.warm_start and abs(rise) > leak:
        change = mix(-off, on, phase)
        if model.cutoff_rad_per_us > f32(0):
            lag = clamp(-rise / _settling(model, brightness, interval_us), -off, on)
    state[LEVEL, pixel], state[BRIGHTNESS, pixel] = level, brightness
    state[LAG, pixel], state[CHANGE, pixel] = lag, change
    _draw_shot(block, pixel, 0)
    state[WAKE_US, pixel] = to_float(block.clocks[pixel, NEXT_SHOT_US])


@rule
def advance(
    block: Block, response: tuple[Float, Float], pixel: Index, times_us: tuple[f32, f32], has_low_pass: bool
) -> tuple[Mask, Float, Course]:
    """Move on to the next frame as if nothing fired, and flag the pixel if it may have. Gives the old CHANGE too.

    `response` is `respond`'s to that frame, and `times_us` are the interval's length and its end.
    """
    state = block.state
    level, brightness = response
    interval_us, end_us = times_us
    rise = level - load(state, (LEVEL, pixel))
    store(state, (LEVEL, pixel), level)
    drift = rise + load(state, (LEAK_PER_US, pixel)) * interval_us
    change = load(state, (CHANGE, pixel))
    reached = farthest = change + drift
    transient = settling = broadcast(f32(0), level)
    if has_low_pass:
        lag = load(state, (LAG, pixel))
        settling = _settling(block.model, f32(0.5) * (brightness + load(state, (BRIGHTNESS, pixel))), interval_us)
        decayed, mean_decay = _decay(settling)
        transient = settling * lag + rise
        held_back = transient * mean_decay
        store(state, (LAG, pixel), lag - held_back)
        reached -= held_back
        # The output can cross a threshold and come back within one interval, but never passes its old input.
        turns = (drift - transient) * (drift - transient * decayed) < f32(0)
        farthest = select(turns, change - lag, reached)
    store(state, (BRIGHTNESS, pixel), brightness)
    store(state, (CHANGE, pixel), reached)
    # One comparison of the largest excess costs less on lanes than joining the masks of several.
    past_on = max(reached, farthest) - load(state, (THRESHOLD_ON, pixel))
    past_off = -min(reached, farthest) - load(state, (THRESHOLD_OFF, pixel))
    overdue_us = end_us - load(state, (WAKE_US, pixel))
    flagged = max(max(past_on, past_off), overdue_us) >= -_ROUNDING_SLACK
    return flagged, change, Course(drift, transient, settling)


@rule
def _gain(course: Course, position: Float) -> tuple[Float, Float]:
    """What CHANGE has gained by `position`, and its slope there."""
    decayed, mean_decay = _decay(course.settling * position)
    gain = position * (course.drift - course.transient * mean_decay)
    return gain, course.drift - course.transient * decayed


@rule
def _turning_point(course: Course) -> Float:
    """The position at which the gain changes direction, or 1 or more if it does not in this interval."""
    turns = course.transient * course.drift > course.drift * course.drift
    if not any_lane(turns):
        return broadcast(f32(1), course.drift)
    return select(turns, log(select(turns, course.transient / course.drift, f32(1))) / course.settling, f32(1))


@rule
def _crossing(
    course: Course, target: Float, stretch: tuple[Float, Float], guess: Float, tolerance: Float, wanted: Mask
) -> Float:
    """Newton's method, kept inside a stretch on which the gain only rises or only falls."""
    start, end = stretch
    position = guess
    for _ in range(_MOST_NEWTON_STEPS):
        if not any_lane(wanted):
            break
        gain, slope = _gain(course, position)
        step = (target - gain) / slope
        start, end = select(step > f32(0), position, start), select(step > f32(0), end, position)
        moved, close = position + step, abs(step) < tolerance
        moved = select(close | ((moved > start) & (moved < end)), clamp(moved, start, end), f32(0.5) * (start + end))
        position = select(wanted, moved, position)  # A lane that is done stays put, whatever its neighbours need.
        wanted = select(close, False, wanted)
    return position


@rule
def search(course: Course, cursor: Cursor, interval_us: Float) -> Stop:
    """Find the next stop after the cursor."""
    # The stretch runs from where the pixel sees again, to the next turning point or shot candidate.
    start = max(cursor.position, min(cursor.blind_us / interval_us, f32(1)))
    gain, was_blind = cursor.gain, start > cursor.position
    if any_lane(was_blind):
        gain = select(was_blind, _gain(course, start)[0], gain)  # What it missed while blind is lost.
    turn = _turning_point(course)
    end = min(select(turn > start, min(turn, f32(1)), f32(1)), max(cursor.shot_position, start))
    end_gain = select(end > start, _gain(course, end)[0], gain)

    # The gain is monotonic on it, so its end tells whether a threshold is crossed.
    reached = cursor.change + (end_gain - gain)
    brighter = reached >= cursor.on - _ROUNDING_SLACK
    fires = (brighter | (reached <= _ROUNDING_SLACK - cursor.off)) & (start < f32(1))

    # With no low-pass the gain is a straight line, and the first guess is exact.
    target = gain + (select(brighter, cursor.on, -cursor.off) - cursor.change)
    guess = mix(start, end, clamp((target - gain) / (end_gain - gain), f32(0), f32(1)))
    tolerance = min(f32(0.01) / max(course.settling, f32(1)), f32(4) / interval_us)
    crossing = _crossing(course, target, (start, end), guess, tolerance, fires & (course.settling > f32(0)))
    return Stop(
        select(fires, crossing, end),
        select(fires, target, end_gain),
        select(fires, f32(0), reached),
        select(fires, select(brighter, f32(1), f32(-1)), f32(0)),
        (end_gain - gain) / (end - start),
    )


@rule
def _remainder(t_us: int, tick_us: int) -> int:
    """`t_us % tick_us`, for a tick below 2^20. A GPU has no 64-bit division, so this is long division in 32 bits."""
    shift = 0
    while t_us >> shift >= 1 << 32:  # Only after the first 71 minutes.
        shift += _DIGIT_BITS
    remainder = i64(np.uint32(t_us >> shift) % np.uint32(tick_us))
    while shift:
        shift -= _DIGIT_BITS
        digit = (t_us >> shift) & ((1 << _DIGIT_BITS) - 1)
        remainder = i64(np.uint32((remainder << _DIGIT_BITS) | digit) % np.uint32(tick_us))
    return remainder


@rule
def place_and_flags(key: int) -> tuple[int, int, bool, bool]:
    """The x, y, polarity and is-signal of an event's key, or of its low 32 bits. Its `py_func` takes arrays."""
    x, y = (key >> X_SHIFT) & _COORDINATE_MASK, (key >> Y_SHIFT) & _COORDINATE_MASK
    return x, y, (key & POLARITY_BIT) > 0, (key & SIGNAL_BIT) > 0


@rule
def _pack_event(block: Block, pixel: int, t_us: int, ordinal: int, brighter: bool, signal: bool) -> int:
    """The event, with the time at which the readout stamps it."""
    model = block.model
    delay_us = model.latency_us
    if model.jitter_us > f32(0):
        bits = _random_bits(model.seed + 1 + ordinal, pixel, t_us)
        # Four uniform numbers sum to a near-normal one, with mean 2 and variance 1/3.
        total = _uniform(bits, 0, 16) + _uniform(bits, 16, 16) + _uniform(bits, 32, 16) + _uniform(bits, 48, 16)
        delay_us += (total - f32(2)) * f32(3**0.5) * model.jitter_us
    stamp_us = max(t_us + i64(delay_us + (f32(0.5) if delay_us > f32(0) else f32(-0.5))), 0)
    if model.tick_us > 1:
        stamp_us -= _remainder(stamp_us, model.tick_us)
    y = i64(np.uint32(pixel) // np.uint32(model.width))
    place = (y << Y_SHIFT) | ((pixel - y * model.width) << X_SHIFT)
    flags = (POLARITY_BIT if brighter else 0) | (SIGNAL_BIT if signal else 0)
    return ((stamp_us - block.key_origin_us) << TIME_SHIFT) | place | flags


@rule
def _shot_position(block: Block, span_us: tuple[int, int], pixel: int, blind_us: np.float32) -> np.float32:
    """The position of the next shot candidate. Those that fall while the pixel is blind are dropped."""
    start_us, end_us = span_us
    shot_us = load(block.clocks, (pixel, NEXT_SHOT_US))
    if shot_us >= end_us:
        return _NO_SHOT
    while shot_us < min(start_us + i64(blind_us), end_us):
        _draw_shot(block, pixel, shot_us)
        shot_us = load(block.clocks, (pixel, NEXT_SHOT_US))
    if shot_us >= end_us:
        return _NO_SHOT
    return min(to_float(shot_us - start_us) / to_float(end_us - start_us), f32(1))


@rule
def first_cursor(block: Block, span_us: tuple[int, int], pixel: int, change: np.float32) -> Cursor:
    """A flagged pixel's cursor at the start of the interval. `change` is its CHANGE there."""
    blind_us = load(block.state, (BLIND_US, pixel))
    on, off = load(block.state, (THRESHOLD_ON, pixel)), load(block.state, (THRESHOLD_OFF, pixel))
    return Cursor(f32(0), f32(0), change, blind_us, _shot_position(block, span_us, pixel, blind_us), on, off)


@rule
def settle(
    block: Block, span_us: tuple[int, int], pixel: int, cursor: Cursor, stop: Stop, ordinal: int
) -> tuple[int, Cursor, bool]:
    """The event at a stop or NO_EVENT, the cursor after it, and whether the pixel needs another search."""
    state = block.state
    start_us, end_us = span_us
    interval_us = to_float(end_us - start_us)

    # Is there an event: a threshold crossing, or a shot candidate that is kept?
    fires, brighter = stop.polarity != f32(0), stop.polarity > f32(0)
    signal, t_us = False, start_us
    if fires:
        # An event never carries the closing frame's time, so `t < frame time` cuts exactly at that frame.
        t_us = min(start_us + i64(stop.position * interval_us + f32(0.5)), end_us - 1)
        leak = load(state, (LEAK_PER_US, pixel)) * interval_us
        signal = (stop.polarity < f32(0)) | (stop.slope > f32(2) * leak) | (leak == f32(0))
    elif stop.position >= cursor.shot_position:
        bits = _random_bits(block.model.seed, pixel, block.clocks[pixel, SHOTS_DRAWN])
        t_us, brighter = block.clocks[pixel, NEXT_SHOT_US], bits >> u64(63) == u64(1)
        fires = _uniform(bits, 24, 23) < mix(f32(1), _BRIGHT_SHOT_RATE, state[BRIGHTNESS, pixel])
        _draw_shot(block, pixel, t_us)

    key, blind_us = NO_EVENT, cursor.blind_us
    if fires:
        key = _pack_event(block, pixel, t_us, ordinal, brighter, signal)
        if block.model.refractory_us > 0:
            blind_us = to_float(t_us - start_us + block.model.refractory_us)

    # Leave the state as it must be if this is the last stop.
    shot_position = _shot_position(block, span_us, pixel, blind_us)
    store(state, (CHANGE, pixel), stop.change)
    store(state, (BLIND_US, pixel), max(blind_us - interval_us, f32(0)))
    next_shot_us = to_float(load(block.clocks, (pixel, NEXT_SHOT_US)))
    store(state, (WAKE_US, pixel), select(blind_us > interval_us, f32(0), next_shot_us))
    goes_on = ((stop.position < f32(1)) | (shot_position <= f32(1))) & (blind_us < interval_us)
    return key, Cursor(stop.position, stop.gain, stop.change, blind_us, shot_position, cursor.on, cursor.off), goes_on
