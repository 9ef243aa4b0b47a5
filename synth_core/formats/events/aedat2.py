"""Reading jAER's AEDAT 2.0: lines of text that start with #, and then a 32-bit address and time for each event.

The header names the camera, which settles what an address's bits mean. They are read as jAER reads them.
"""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, make_events
from synth_core.formats.events.stream import READ_EVENTS, EventStream

log = logging.getLogger("synth")

_FIRST_LINE = b"#!AER-DAT2.0"
_LONGEST_LINE_BYTES = 1 << 20
_RECORD = np.dtype([("address", ">u4"), ("t", ">i4")])


class _Layout(NamedTuple):
    """Which bits of an address hold what."""

    x_mask: int
    y_mask: int
    polarity_mask: int
    polarity_of_on: int
    not_an_event_mask: int  # Any of these bits marks a trigger, a gray pixel or an IMU sample.


_DVS128 = _Layout(x_mask=0x7F << 1, y_mask=0x7F << 8, polarity_mask=1, polarity_of_on=0, not_an_event_mask=0xFFFF8000)
_DAVIS = _Layout(
    x_mask=0x3FF << 12, y_mask=0x1FF << 22, polarity_mask=1 << 11, polarity_of_on=1, not_an_event_mask=1 << 31 | 1 << 10
)
# The start of the name of jAER's class for each camera, to its layout, width and height.
_CAMERAS = {
    "DVS128": (_DVS128, 128, 128),
    "Tmpdiff128": (_DVS128, 128, 128),
    "DAVIS240": (_DAVIS, 240, 180),
    "DAVIS346": (_DAVIS, 346, 260),
    "DAVIS640": (_DAVIS, 640, 480),
}


def _read_header(file: IO[bytes], size_bytes: int) -> bytes:
    """The header's text. The file is left at the first event."""
    lines: list[bytes] = []
    while True:
        start = file.tell()
        address = file.read(4)
        file.seek(start)
        line = file.readline(_LONGEST_LINE_BYTES)
        # A DAVIS's address may start with # too, and even with # and a line feed. Its last byte is 0, which no text is.
        is_aligned = (size_bytes - start) % _RECORD.itemsize == 0
        is_event = b"\0" in line or (line == b"#\n" and address[3:] == b"\0" and is_aligned)
        if is_event or not line.startswith(b"#"):
            file.seek(start)
            return b"".join(lines)
        lines.append(line)


def _camera(path: Path, header: bytes) -> tuple[_Layout, int, int]:
    if not header.startswith(_FIRST_LINE):
        raise SynthError(
            f"{path} does not start with {_FIRST_LINE.decode()}. Only AEDAT 2.0 is read as .aedat, and 4 as .aedat4."
        )
    named = re.search(rb"^#\s*AEChip:\s*(?:\w+\.)*(\w+)", header, re.MULTILINE)
    chip = named[1].decode() if named else ""
    for name, camera in _CAMERAS.items():
        if chip.lower().startswith(name.lower()):
            return camera
    raise SynthError(
        f"{path} names {chip or 'no camera'} in its header. It needs a line such as '# AEChip: DAVIS346', "
        f"with one of {', '.join(_CAMERAS)}."
    )


def _bits(addresses: np.ndarray, mask: int) -> np.ndarray:
    lowest_bit = mask & -mask
    return ((addresses & mask) // lowest_bit).astype(np.int16)


def read(path: Path) -> EventStream:
    """Open an AEDAT 2.0 file as a stream."""
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        header = _read_header(file, size_bytes)
    layout, width, height = _camera(path, header)
    count, spare_bytes = divmod(size_bytes - len(header), _RECORD.itemsize)
    if spare_bytes:
        log.warning("%s is cut off in the middle of an event, which is left out.", path)

    def blocks() -> Iterator[np.ndarray]:
        yield np.empty(0, EVENT_DTYPE)
        last_us = 0
        for first in range(0, count, READ_EVENTS):
            offset = len(header) + first * _RECORD.itemsize
            records = np.fromfile(path, _RECORD, min(READ_EVENTS, count - first), offset=offset)
            records = records.compress(records["address"] & layout.not_an_event_mask == 0)
            if len(records) == 0:
                continue
            addresses = records["address"].astype(np.uint32)
            # Addresses count from the bottom right corner.
            x, y = width - 1 - _bits(addresses, layout.x_mask), height - 1 - _bits(addresses, layout.y_mask)
            if min(x.min(), y.min()) < 0:
                raise ValueError(f"it has events outside its sensor of {width}x{height}")
            # The clock wraps every 72 minutes, and the steps between events do not.
            steps_us = np.diff(records["t"].astype(np.int64), prepend=last_us).astype(np.int32)
            t_us = last_us + np.cumsum(steps_us, dtype=np.int64)
            last_us = int(t_us[-1])
            is_on = _bits(addresses, layout.polarity_mask) == layout.polarity_of_on
            yield make_events({"x": x, "y": y, "t": t_us, "p": is_on})

    return EventStream(width, height, blocks())
