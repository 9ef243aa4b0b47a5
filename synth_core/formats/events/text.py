"""Events as text: `t x y p` on each line, with t in seconds and p 0 or 1, and then a signal flag if they have one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synth_core.events import field_names, make_events
from synth_core.formats.events.stream import EventStream

_LINES_AT_ONCE = 1 << 16
_CHARACTERS_AT_ONCE = 1 << 22
_SEPARATORS = str.maketrans(",;\"'\t", "     ")
_COLUMNS = (*"txyp", "signal")
_COLUMN_NAMES = {"timestamp": "t", "time": "t", "ts": "t", "polarity": "p", "pol": "p", "on": "p"}
_US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0}


class _Header(NamedTuple):
    """What stands above the first event."""

    lines: int
    size: tuple[int, int]  # width and height, or zeros
    names: list[str]  # of the columns, if they are named
    time_unit: str | None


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


def _is_event(line: str, words: list[str]) -> bool:
    """Whether a line is meant as an event, even if its time is damaged or is a spreadsheet's #DIV/0!."""
    numeric = [bool(re.match(r"[-+]?\.?\d", word)) for word in words]
    is_comment = re.match(r"[\s\"]*#(?![A-Z]+[!/?])", line)
    return any(numeric) and (numeric[0] or all(numeric[-3:])) and not is_comment


def _read_header(path: Path) -> _Header:
    size, unit, number = (0, 0), None, 0
    names: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            words = line.translate(_SEPARATORS).lower().lstrip("# ").split()
            if "\0" in line:
                raise ValueError("it is not UTF-8 text")
            if len(words) == 2 and all(word.isdecimal() for word in words):  # as in the Event Camera Dataset's files
                size = int(words[0]), int(words[1])
            elif _is_event(line, words):
                break
            if stated := re.search(r"width=(\d+)\W+height=(\d+)", line):
                size = int(stated[1]), int(stated[2])
            titles = [re.findall(r"[a-z]+", word) or [""] for word in words]
            named = [_COLUMN_NAMES.get(title[0], title[0]) for title in titles]
            if {*"txyp"} <= {*named} and (len(named) <= 6 or not line.startswith("#")):
                names = [""] * line.startswith((",", ";")) + named  # pandas leaves its index unnamed.
                unit = next((word for word in titles[named.index("t")] if word in _US_PER_UNIT), None)
            number += 1
    return _Header(number, size, names, unit)


def _tidy_columns(text: str) -> list[np.ndarray] | None:
    """The columns of lines that hold only numbers, one space apart. None for any other text."""
    import pyarrow as pa  # Only here, as it adds to the start-up of everything that touches an event file.
    from pyarrow import csv

    places = [str(place) for place in range(len(_first_line(text).split()))]
    copy = pa.BufferOutputStream()  # Arrow's threads may let go of it late, so it must not be Python's memory.
    copy.write(text.encode())
    try:
        table = csv.read_csv(
            copy.getvalue(),
            csv.ReadOptions(column_names=places, block_size=_CHARACTERS_AT_ONCE // 8),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(places, pa.float64()), null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    return [column.to_numpy() for column in table.columns]


def _first_line(text: str) -> str:
    end = text.find("\n")
    return text if end < 0 else text[:end]


def _is_whole(values: np.ndarray, lowest: float = -np.inf, highest: float = np.inf) -> bool:
    return bool(((values >= lowest) & (values <= highest) & (np.floor(values) == values)).all())


def _columns(text: str, names: list[str]) -> dict[str, np.ndarray]:
    """Where the columns are named, any others are ignored."""
    used = {name: place for place, name in enumerate(names) if name in _COLUMNS}
    found = _tidy_columns(text)
    if found is None or (names and len(found) != len(names)):
        # NumPy is several times slower, but takes comments, padding and words, and says which value is wrong.
        found = list(np.loadtxt(text.splitlines(), ndmin=2, usecols=list(used.values()) or None, comments="# ").T)
    elif names:
        found = [found[place] for place in used.values()]
    columns = dict(zip(used or _COLUMNS, found))
    if (
        len(found) not in (4, 5)
        or (names and len(_first_line(text).split()) != len(names))
        or not (all(np.isfinite(column).all() for column in found) and _is_whole(columns["p"], -1, 1))
        or not all(_is_whole(columns[axis], 0, 32_767) for axis in "xy")
    ):
        raise ValueError(
            f"each line must hold `{' '.join(names or 'txyp')}`, with decimal points, whole pixels and p 0, 1 or -1"
        )
    return columns


def read(path: Path) -> EventStream:
    """Open a text file of events as a stream. With no stated unit, whole times are microseconds and others seconds."""
    if not path.stat().st_size:
        raise ValueError("it is empty")
    header = _read_header(path)

    def blocks() -> Iterator[np.ndarray]:
        unit = header.time_unit
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for _ in range(header.lines):
                file.readline()
            while text := file.read(_CHARACTERS_AT_ONCE) + file.readline():
                if text := text.translate(_SEPARATORS).strip():
                    columns = _columns(text, header.names)
                    unit = unit or ("us" if _is_whole(columns["t"]) else "s")
                    t_us = np.round(columns["t"] * _US_PER_UNIT[unit])
                    yield make_events(columns | {"t": t_us, "p": columns["p"] > 0})

    return EventStream(*header.size, blocks())
