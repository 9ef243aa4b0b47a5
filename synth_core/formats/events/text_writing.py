"""Writing events as text: `t x y p` on each line, with t in seconds and p 0 or 1, and perhaps a signal flag."""

from pathlib import Path

import numpy as np

from synth_core.events import field_names
from synth_core.formats.events.stream import EventStream

_LINES_AT_ONCE = 1 << 16


def _digits(values: np.ndarray, fixed: int = 0) -> list[np.ndarray]:
    """A column of characters for each decimal place. Leading zeros are NUL, unless the width is fixed."""
    places = fixed or len(str(values.max()))
    values, columns = values.astype(np.uint32 if places < 10 else np.uint64), []
    for place in range(places):
        rest = values // 10
        characters = (values - 10 * rest + ord("0")).astype(np.uint8)
        is_shown = bool(fixed) | (place == 0) | (values > 0)
        columns.append(characters * is_shown)
        values = rest
    return columns[::-1]


def _lines(events: np.ndarray, separator: str) -> bytes:
    """Events as lines of text, built a column of characters at a time: twenty times faster than row by row."""

    def mark(character: str) -> np.ndarray:
        return np.full(len(events), ord(character), np.uint8)

    seconds, micros = np.divmod(np.abs(events["t"]), 1_000_000)
    columns = [mark("-") * (events["t"] < 0), *_digits(seconds), mark("."), *_digits(micros, 6)]
    for name in field_names(events):
        if name != "t":
            columns += [mark(separator), *_digits(events[name].astype(np.uint16))]
    return np.stack([*columns, mark("\n")], 1).tobytes().replace(b"\0", b"")


def write(path: Path, stream: EventStream) -> None:
    """Write a stream to a new text file, with commas if it is a `.csv`."""
    separator = "," if path.suffix.lower() == ".csv" else " "
    with path.open("wb") as file:
        for number, events in enumerate(stream.blocks):
            if number == 0:
                names = separator.join(["t_s", *(name for name in field_names(events) if name != "t")])
                file.write(f"# width={stream.width} height={stream.height}\n# {names}\n".encode())
            for first in range(0, len(events), _LINES_AT_ONCE):
                file.write(_lines(events[first : first + _LINES_AT_ONCE], separator))
