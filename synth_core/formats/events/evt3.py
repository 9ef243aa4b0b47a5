"""Writing Prophesee's EVT3: 16-bit words that set the time and the row, or give an event's column.

faery's writer leaves out the time words of a silence, which shifts all later events by multiples of 16.8 s.
"""

from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.events import vendor
from synth_core.formats.events.stream import EventStream

_ROW, _COLUMN, _TIME_LOW, _TIME_HIGH = 0x0000, 0x2000, 0x6000, 0x8000  # the kinds of word
_TIME_BITS = 12  # in each of the two time words
_TIME_MASK = (1 << _TIME_BITS) - 1
_POLARITY_SHIFT = 11
_LARGEST_SIDE_PX = 2048
_LATEST_US = 24 * 3600 * 1_000_000


def _words(events: np.ndarray, last_high: int) -> np.ndarray:
    """Encode events. Every step of the high time is written, as a sensor does, so that a reader sees each wrap."""
    t_us, y = np.ascontiguousarray(events["t"]), events["y"].astype(np.uint16)

    # An event's words are: any steps of the high time, the low time if new, the row if new, and its column.
    high_steps = np.diff(t_us >> _TIME_BITS, prepend=last_high)
    new_time = np.r_[True, t_us[1:] != t_us[:-1]]
    new_row = np.r_[True, y[1:] != y[:-1]] | (high_steps > 0)
    column_places = np.cumsum(high_steps + new_time + new_row + 1) - 1
    row_places = column_places[new_row] - 1
    low_places = (column_places - 1 - new_row)[new_time]

    words = np.empty(column_places[-1] + 1, "<u2")
    words[column_places] = _COLUMN | (events["p"].astype(np.uint16) << _POLARITY_SHIFT) | events["x"].astype(np.uint16)
    words[row_places] = _ROW | y[new_row]
    words[low_places] = _TIME_LOW | (t_us[new_time] & _TIME_MASK)
    is_high = np.ones(len(words), bool)
    is_high[column_places] = is_high[row_places] = is_high[low_places] = False
    words[is_high] = _TIME_HIGH | (np.arange(last_high + 1, (t_us[-1] >> _TIME_BITS) + 1) & _TIME_MASK)
    return words


def write(path: Path, stream: EventStream) -> None:
    """Write a stream to a new `.raw` file."""
    if max(stream.width, stream.height) > _LARGEST_SIDE_PX:
        raise SynthError(f"EVT3 holds at most {_LARGEST_SIDE_PX} pixels a side. Write .h5 or .aedat4.")
    size = f"% format EVT3;height={stream.height};width={stream.width}\n% geometry {stream.width}x{stream.height}\n"
    # Time words count up from zero. A clock that is far from it, as Unix time is, starts in a header line of faery's.
    zero_us = stream.start_us if stream.start_us > _LATEST_US // 2 else 0
    start = f"% t0 {zero_us}\n" if zero_us else ""
    with path.open("wb") as file:
        file.write(f"% evt 3.0\n{size}{start}% end\n".encode())
        last_high = -1
        for events in vendor.packets(stream):
            if zero_us:
                events = events.copy()
                events["t"] -= zero_us
            if events["t"][-1] > _LATEST_US:
                raise SynthError("EVT3 holds every step of the clock, and these times go on for a day. Write .aedat4.")
            file.write(_words(events, last_high).data)
            last_high = int(events["t"][-1]) >> _TIME_BITS
