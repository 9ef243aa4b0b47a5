"""The unit of a file's times: from a title, or else from how fast the events would come in each unit.

Units lie a factor of 1000 apart, and cameras' rates span more than that. So whole numbers stay microseconds, and others
seconds, while that is plausible. Another unit is taken only on clear signs, and what lies between is refused.
"""

from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.events.edges import crossing_time, pixel_numbers

US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NEXT_FINER = {"s": "ms", "ms": "us", "us": "ns"}
_SHORT_SPELLINGS = {
    "s": ("s", "sec", "secs"),
    "ms": ("ms", "msec", "msecs", "millis"),
    "us": ("us", "usec", "usecs", "micros", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"),
    "ns": ("ns", "nsec", "nsecs", "nanos"),
}
UNIT_OF_WORD = {word: unit for unit, name in UNIT_NAMES.items() for word in (name, name[:-1], *_SHORT_SPELLINGS[unit])}

_LATEST_US = 1e17  # in the year 5138
_UNIX_TIMES_S = (1e9, 2.2e9)  # from 2001 to 2039
_SPREADSHEET_DIGITS = 6
_COARSEST_FLOAT_STEP_US = 10_000
_FEWEST_TO_JUDGE = 100
_RATES_HZ = (10, 2e9)  # No sensor is slower or faster.
_NARROW_TIMES = "its times are {}, which has lost their digits. Save them again from the original, as float64"

# Slow: a pixel's events lie this far apart, or are this rare. Only noise is like that, or a unit that is too large.
_SLOW_GAP_S, _SLOW_PIXEL_HZ = 0.1, 0.05
# In the next finer unit, these would be a twentieth of a second, and the shortest and busiest that a recording may be.
_LONG_S, _SHORTEST_S, _BUSIEST_HZ = 50.0, 5.0, 5e4
_DOUBTFUL_GAP_S = 0.3  # In a recording that is too short to judge, this is worth a warning.
_SILENT_HZ, _SILENT_PIXEL_HZ = 100.0, 0.002  # Even the noise of a whole sensor, and of one pixel, is faster.
_QUIET_HZ = 2000.0  # Few cameras stay under this for long.
# Too fast, in events a pixel a second. A camera's readout saturates at a few hundred.
_BUSY_PIXEL_HZ, _SATURATED_PIXEL_HZ, _IMPOSSIBLE_PIXEL_HZ = 30.0, 300.0, 1000.0
_FAST_GAP_S = 40e-6  # The fastest real recording that we have seen has 72 us.


class Guess(NamedTuple):
    """A unit, and what to tell the user if it is not the usual one or is in doubt."""

    unit: str
    warning: str = ""


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.12g}"


class _Pace(NamedTuple):
    """How fast some events come, if their times are in a certain unit."""

    duration_s: float
    rate_hz: float
    pixel_rate_hz: float
    gap_s: float  # the median time from a pixel's event to its next

    def scaled(self, factor: float) -> "_Pace":
        """The pace if every time is multiplied by `factor`."""
        return _Pace(self.duration_s * factor, self.rate_hz / factor, self.pixel_rate_hz / factor, self.gap_s * factor)

    def __str__(self) -> str:
        return f"{_rounded(self.rate_hz)} events a second for {_rounded(self.duration_s)} s"


def check_unit(unit: str | None) -> None:
    """Raise unless this is None or the symbol of a unit."""
    if unit is not None and unit not in US_PER_UNIT:
        raise SynthError(f"--time-unit is one of {', '.join(US_PER_UNIT)}, and got {unit!r}.")


def is_whole(values: np.ndarray) -> bool:
    """Whether all are whole numbers, whatever their type."""
    return values.dtype.kind in "iub" or bool((np.floor(values) == values).all())


def refuse_absurd_times(times: np.ndarray, unit: str) -> None:
    """Raise if a time is thousands of years from zero in this unit."""
    farthest = max(-float(times.min(initial=0)), float(times.max(initial=0)))
    if farthest * US_PER_UNIT[unit] > _LATEST_US:
        raise SynthError(f"a time of {farthest:.6g} {UNIT_NAMES[unit]} is thousands of years. Check --time-unit")


def to_microseconds(times: np.ndarray, unit: str) -> np.ndarray:
    """Finite times as int64 microseconds, rounded to the nearest."""
    refuse_absurd_times(times, unit)
    if times.dtype.kind == "f":
        if times.dtype.itemsize < 8 and np.spacing(times.max(initial=0)) > _COARSEST_FLOAT_STEP_US / US_PER_UNIT[unit]:
            raise SynthError(_NARROW_TIMES.format(times.dtype))
        return np.rint(times.astype(np.float64) * US_PER_UNIT[unit]).astype(np.int64)
    if unit == "ns":  # A float has too few digits for Unix time in nanoseconds.
        return ((times // 500 + 1) // 2).astype(np.int64)
    times = times.astype(np.int64, copy=False)
    return times if unit == "us" else times * int(US_PER_UNIT[unit])


def refuse_rounded_times(times: np.ndarray) -> None:
    """Raise if large times have only their first digits, as a spreadsheet or a float32 keeps them."""
    if times.dtype.kind != "f" or len(times) < 2 or times.min() < _UNIX_TIMES_S[0]:
        return
    if 2 * len(np.unique(times)) > len(times):
        return
    if times.dtype != np.float64:
        raise SynthError(_NARROW_TIMES.format(times.dtype))
    last_digit = 10.0 ** (np.floor(np.log10(float(times.min()))) + 1 - _SPREADSHEET_DIGITS)
    digits = times / last_digit
    if np.abs(digits - np.rint(digits)).max() < 1e-10:
        raise SynthError(
            f"its times are rounded, as in {times[0]:.2E}, which is how a spreadsheet saves long numbers. "
            "No option brings the digits back: use the original file, or save that column with all its digits"
        )


def refuse_grouped_digits(times: np.ndarray) -> None:
    """Raise if times go on from 998 to 1.002, where a mark for thousands has been taken for a decimal point."""
    if times.dtype.kind != "f":
        return
    first = int(np.argmax(np.floor(times) != times))
    if first > 0 and 1 <= times[first] < times[first - 1] < 1000 and _lie_on_grid(times, 0.001):
        raise SynthError(
            f"its times go from {times[first - 1]:g} to {times[first]:.3f}, so they have marks for thousands. "
            "Save it again without them"
        )


def doubt_about(times: np.ndarray, unit: str) -> str:
    """A warning if no camera gives events at this rate, for a unit that was stated. Otherwise empty."""
    duration_s = (float(times.max()) - float(times.min())) * US_PER_UNIT[unit] / 1e6
    if len(times) < _FEWEST_TO_JUDGE or not duration_s or _RATES_HZ[0] < len(times) / duration_s < _RATES_HZ[1]:
        return ""
    return f"has {len(times):,} events in {_rounded(duration_s)} s, read as {UNIT_NAMES[unit]}. Check --time-unit."


def _pace_in_seconds(times: np.ndarray, x: np.ndarray, y: np.ndarray) -> _Pace:
    pixels = pixel_numbers(x, y)
    by_pixel = np.argsort(pixels, kind="stable")
    is_same_pixel = np.diff(pixels[by_pixel]) == 0
    gaps = np.abs(np.diff(times[by_pixel])[is_same_pixel])
    # The first and last hundredth are left out, as a stray time would stretch the duration.
    duration = float(np.ptp(np.percentile(times, [1, 99]))) / 0.98 or float(np.ptp(times))
    rate = len(times) / duration
    area_px = (float(x.max()) + 1) * (float(y.max()) + 1)
    return _Pace(duration, rate, rate / area_px, float(np.median(gaps)) if len(gaps) else duration)


def _lie_on_grid(times: np.ndarray, step: float) -> bool:
    """Whether all times are multiples of `step`, as nearly as their type can be."""
    if times.dtype.kind != "f":
        return step <= 1 or not (times.astype(np.int64) % round(step)).any()
    steps = times.astype(np.float64) / step
    tolerance = np.maximum(2 * np.spacing(np.abs(times)).astype(np.float64) / step, 0.002)
    return bool(np.median(tolerance) < 0.3 and (np.abs(steps - np.rint(steps)) <= tolerance).all())


def _usual_unit(times: np.ndarray) -> str:
    """Microseconds for whole numbers and seconds for others, or a finer unit if they are too large for that."""
    unit = "us" if is_whole(times) else "s"
    while unit in _NEXT_FINER and float(times.max(initial=0)) * US_PER_UNIT[unit] > _LATEST_US:
        unit = _NEXT_FINER[unit]
    return unit


def _is_unix_time(time: float, unit: str) -> bool:
    return _UNIX_TIMES_S[0] <= time * US_PER_UNIT[unit] / 1e6 <= _UNIX_TIMES_S[1]


def _in_doubt(paces: dict[str, _Pace], first: str, second: str) -> SynthError:
    return SynthError(
        f"it does not say the unit of its times. In {UNIT_NAMES[first]} there are {paces[first]}, and in "
        f"{UNIT_NAMES[second]} {paces[second]}. Give --time-unit {first} or --time-unit {second}"
    )


def _are_milliseconds(times: np.ndarray, paces: dict[str, _Pace]) -> bool:
    """Whether whole times are clearly too fast for microseconds. Raises if they may be."""
    pace = paces["us"]
    if pace.pixel_rate_hz < _BUSY_PIXEL_HZ:
        return False
    if paces["ms"].pixel_rate_hz > _IMPOSSIBLE_PIXEL_HZ:
        raise _in_doubt(paces, "ms", "s")
    signs = [pace.pixel_rate_hz > _SATURATED_PIXEL_HZ, pace.gap_s < _FAST_GAP_S]
    if all(signs) or pace.pixel_rate_hz > _IMPOSSIBLE_PIXEL_HZ or _is_unix_time(float(times[0]), "ms"):
        return True
    if any(signs):
        raise _in_doubt(paces, "us", "ms")
    return False


def _is_too_slow(times: np.ndarray, paces: dict[str, _Pace], unit: str) -> bool:
    """Whether the times clearly belong to a finer unit. Raises if they may."""
    pace, microsecond = paces[unit], 1 / US_PER_UNIT[unit]
    if pace.duration_s < _SHORTEST_S or pace.rate_hz > _BUSIEST_HZ:
        return False
    is_slow = pace.duration_s > _LONG_S and (pace.gap_s > _SLOW_GAP_S or pace.pixel_rate_hz < _SLOW_PIXEL_HZ)
    # Cameras count microseconds, so the last digit of their times shows the unit.
    if _lie_on_grid(times, 1000 * microsecond):
        are_frame_times = any(_lie_on_grid(times, step_ms * 1000 * microsecond) for step_ms in (2, 5))
        if is_slow != are_frame_times:  # A slow scene with frames' times may as well be a fast one.
            return is_slow
        raise _in_doubt(paces, unit, _NEXT_FINER[unit])
    if not is_slow or (unit != "us" and _lie_on_grid(times, microsecond)):
        return False
    if pace.rate_hz < _SILENT_HZ or pace.pixel_rate_hz < _SILENT_PIXEL_HZ:
        return True
    raise _in_doubt(paces, unit, _NEXT_FINER[unit])


def _may_be_brief_nanoseconds(columns: dict[str, np.ndarray], paces: dict[str, _Pace]) -> bool:
    """Whether times that pass as microseconds show a sign of being some milliseconds in nanoseconds.

    A pixel's events would then lie far apart. So do those of a sensor's noise, so it takes one more sign: the ticks of
    the clock, edges that crawl, or fewer events than a camera gives.
    """
    times, pace = columns["t"], paces["us"]
    if pace.gap_s < _SLOW_GAP_S or paces["ns"].pixel_rate_hz > _IMPOSSIBLE_PIXEL_HZ:
        return False
    # A camera's microseconds, multiplied out, are whole thousands. So are frames' times, but those are evenly spaced.
    if _lie_on_grid(times, 1000) and np.ptp(np.diff(np.unique(times))) > 0:
        return True
    crossing_us = crossing_time(times, columns["x"], columns["y"], columns["p"] > 0)
    if crossing_us is None:
        return pace.duration_s > _SHORTEST_S and pace.rate_hz < _QUIET_HZ
    return crossing_us / US_PER_UNIT["s"] > _SLOW_GAP_S


def guess_unit(columns: dict[str, np.ndarray]) -> Guess:
    """The unit of the times among the columns t, x, y and p. Raises if it is in doubt."""
    times = columns["t"]
    unit = usual = _usual_unit(times)
    if (
        len(times) < _FEWEST_TO_JUDGE
        or float(times.min()) == float(times.max())
        or _is_unix_time(float(times[0]), usual)
    ):
        return Guess(usual)
    in_seconds = _pace_in_seconds(times.astype(np.float64), columns["x"], columns["y"])
    paces = {symbol: in_seconds.scaled(us / 1e6) for symbol, us in US_PER_UNIT.items()}
    if usual == "us" and _are_milliseconds(times, paces):
        unit = "ms"
    else:
        while unit in _NEXT_FINER and _is_too_slow(times, paces, unit):
            unit = _NEXT_FINER[unit]
    if unit == usual == "us" and _may_be_brief_nanoseconds(columns, paces):
        raise _in_doubt(paces, "us", "ns")

    taken = f"does not say the unit of its times, which are taken as {UNIT_NAMES[unit]}: {paces[unit]}."
    if unit != usual:
        return Guess(unit, f"{taken} In {UNIT_NAMES[usual]} it would be {paces[usual]}. --time-unit overrides this.")
    if unit in _NEXT_FINER and paces[unit].gap_s > _DOUBTFUL_GAP_S:
        finer = _NEXT_FINER[unit]
        return Guess(unit, f"{taken} That is slow: if they are {UNIT_NAMES[finer]}, give --time-unit {finer}.")
    return Guess(unit)
