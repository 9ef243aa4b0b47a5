"""Reading a file of frames' times: a time on each line, perhaps with the frame's number or its image's name."""

import re
from decimal import Decimal
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.images import IMAGE_SUFFIXES

_US_PER_UNIT = {"s": Decimal(1_000_000), "ms": Decimal(1000), "us": Decimal(1), "ns": Decimal("0.001")}
_UNIT_WORDS = {
    "s": "s|secs?|seconds", "ms": "ms|msec|milliseconds", "us": "[uµμ]s|usec|microseconds", "ns": "ns|nsec|nanoseconds",
}  # fmt: skip
_WORD = re.compile(r"""[^\s,;"']+""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_IMAGE_NAME = re.compile(rf"""[^,;\t"']*({"|".join(map(re.escape, IMAGE_SUFFIXES))})\b""", re.IGNORECASE)
_LATEST_US = 2**62  # Later times are refused where they are used.


class FrameTimes(NamedTuple):
    """When each frame was taken."""

    t_us: np.ndarray
    names: list[str] | None  # of the images, with no folder, if the file lists them


class _Line(NamedTuple):
    number: int
    text: str
    numbers: list[Decimal]
    name: str  # what is left beside the numbers

    @property
    def names_an_image(self) -> bool:
        return _IMAGE_NAME.search(self.name) is not None


def _parsed(number: int, text: str) -> _Line:
    """The numbers at either end of a line, and the name between them, which may hold spaces."""
    content = re.sub(r"(^|\s)#.*", "", text)
    words = list(_WORD.finditer(content))
    named = [word for word in words if not _NUMBER.fullmatch(word[0])]
    start, end = (named[0].start(), named[-1].end()) if named else (0, 0)
    numbers = [Decimal(word[0]) for word in words if not start <= word.start() < end]
    image = _IMAGE_NAME.search(content[start:end])  # Other columns of text may stand beside it.
    return _Line(number, text, numbers, image[0].strip() if image else content[start:end])


def _rows_and_header(path: Path) -> tuple[list[_Line], str]:
    """The rows, and the last line above them. Comments, empty lines and titles are skipped."""
    texts = path.read_text("utf-8-sig", "replace").splitlines()
    lines = [_parsed(number, text) for number, text in enumerate(texts, 1)]
    timed = [line for line in lines if line.numbers]
    if not timed:
        raise SynthError(f"{path} holds no times. Each line must hold one, and may name its image, in UTF-8.")
    usual = timed[len(timed) // 2]

    def is_row(line: _Line) -> bool:
        is_named_alike = (bool(line.name), line.names_an_image) == (bool(usual.name), usual.names_an_image)
        return len(line.numbers) == len(usual.numbers) and is_named_alike

    def is_title(line: _Line) -> bool:
        """A first row that is damaged must not pass for one."""
        is_only_numbers = bool(line.numbers) and not line.name
        return not (is_row(line) or is_only_numbers or (line.names_an_image and usual.names_an_image))

    first = next(index for index, line in enumerate(lines) if not is_title(line))
    rows = [line for line in lines[first:] if line.numbers or line.name]
    if odd := next((row for row in rows if not is_row(row)), None):
        raise SynthError(
            f"Line {odd.number} of {path} is {odd.text[:80]!r}, unlike line {usual.number}, {usual.text[:80]!r}. "
            "Each line must hold the same columns, with decimal points."
        )
    return rows, next((text for text in reversed(texts[:first]) if _WORD.search(text)), "")


def _times(path: Path, rows: list[_Line], column_number: int | None) -> tuple[Decimal, ...]:
    """The column that is asked for, or else the one that does not just count the frames."""
    columns = list(zip(*(row.numbers for row in rows)))
    if column_number is not None:
        if column_number > len(columns):
            raise SynthError(f"input.time_column is {column_number}, and {path} has {len(columns)} of numbers.")
        return columns[column_number - 1]

    def counts_frames(column: tuple[Decimal, ...]) -> bool:
        return all(later - earlier == 1 for earlier, later in zip(column, column[1:]))

    candidates = columns if len(columns) == 1 else [column for column in columns if not counts_frames(column)]
    if len(candidates) != 1:
        raise SynthError(
            f"{path} has {len(columns)} columns of numbers, as in {rows[-1].text[:80]!r}. Say which holds the times, "
            "as in --set input.time_column=1. If that comma is a decimal one, write a point."
        )
    return candidates[0]


def _unit_in_header(header: str) -> str | None:
    """The unit in a title such as `#timestamp [ns]`, `t_us` or `time (ms)`."""
    for unit, words in _UNIT_WORDS.items():
        if re.search(rf"(\b(t|ts)|time|stamp)s?( in |[\s_(\[/]+)({words})\b", header, re.IGNORECASE):
            return unit
    return None


def read_frame_times(path: Path, unit: str | None = None, column_number: int | None = None) -> FrameTimes:
    """The times in a text file. With no `unit`, they are in the header's, or else in seconds."""
    rows, header = _rows_and_header(path)
    times = _times(path, rows, column_number)
    names = [PureWindowsPath(row.name).name for row in rows]  # It knows both kinds of slash.
    if rows[0].name and len(set(names)) < len(names):
        raise SynthError(
            f"Line {rows[0].number} of {path} is {rows[0].text[:80]!r}. Beside its time, a line may hold only the "
            "frame's number, or the name of an image that no other line has."
        )
    unit = unit or _unit_in_header(header)
    if unit is None and len(times) > 1 and (step := np.median(np.diff(np.array(times, float)))) >= 1:
        raise SynthError(
            f"The times in {path} are {step:g} apart, which is unlikely to be seconds. "
            "Give their unit, as in --set input.time_unit=us (s, ms, us or ns)."
        )
    t_us = [max(-_LATEST_US, min(round(time * _US_PER_UNIT[unit or "s"]), _LATEST_US)) for time in times]
    return FrameTimes(np.array(t_us, np.int64), names if rows[0].name else None)
