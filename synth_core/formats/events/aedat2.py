"""Reading jAER's AEDAT 2.0: lines of text that start with #, and then a 32-bit address and time for each event.

The header names the camera, which settles what an address's bits mean. They are read as jAER reads them. v2e and other
converters name none, and then the addresses show it.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import make_events
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.records import bits, read_records
from synth_core.formats.events.stream import EventStream, Origin, WrappingClock

_FIRST_LINE = b"#!AER-DAT2.0"
_LAST_LINE = re.compile(rb"^#\s*End Of ASCII Header\r?\n", re.MULTILINE)
_LONGEST_HEADER_BYTES = 1 << 24  # It holds all of jAER's preferences.
_RECORD = np.dtype([("address", ">u4"), ("t", ">i4")])
_SAMPLE_BLOCKS = 16
_V2E_LABELS_NOISE = b"noise events are labeled"
_SPECIAL_BIT = 1 << 10


class _Layout(NamedTuple):
    """Which bits of an address hold what."""

    x_mask: int
    y_mask: int
    polarity_mask: int
    polarity_of_on: int
    not_an_event_mask: int  # Any of these bits marks a trigger, a gray pixel or an IMU sample.
    view_mask: int = 0  # the camera's number, where a file has several
    counts_from_top_left: bool = False  # Most count from the bottom right.


_DVS128 = _Layout(x_mask=0x7F << 1, y_mask=0x7F << 8, polarity_mask=1, polarity_of_on=0, not_an_event_mask=0xFFFF8000)
_DVS640 = _Layout(x_mask=0x3FF << 1, y_mask=0x3FF << 11, polarity_mask=1, polarity_of_on=1, not_an_event_mask=1 << 31)
_DAVIS = _Layout(
    x_mask=0x3FF << 12,
    y_mask=0x1FF << 22,
    polarity_mask=1 << 11,
    polarity_of_on=1,
    not_an_event_mask=1 << 31 | _SPECIAL_BIT,
)
_SEVERAL_DAVIS = _DAVIS._replace(view_mask=0xF)
# The start of the name of jAER's class for each camera, to its layout, width and height. The first match counts.
_CAMERAS = {
    "DVS128StereoPair": (_DVS128._replace(not_an_event_mask=0xFFFF0000, view_mask=1 << 15), 128, 128),
    "DVS1280": None,
    "DVS128": (_DVS128, 128, 128),
    "Tmpdiff128": (_DVS128, 128, 128),
    "DVS240": (_DAVIS, 240, 180),
    "DVS640": (_DVS640, 640, 480),
    "DVXplorer": (_DAVIS._replace(counts_from_top_left=True), 640, 480),
    "DAVIS128": (_DAVIS, 128, 128),
    "DAVIS208": (_DAVIS, 208, 192),
    "DAVIS240CStereoPair": None,
    "DAVIS240": (_DAVIS, 240, 180),
    "DAVIS346": (_DAVIS, 346, 260),
    "DAVI346": (_DAVIS, 346, 260),  # as aedat4to2 spells it
    "DAVIS640": (_DAVIS, 640, 480),
    "MultiDAVIS240": (_SEVERAL_DAVIS, 240, 180),
    "MultiDAVIS346": (_SEVERAL_DAVIS, 346, 260),  # DHP19
}
_DAVIS_SIZES = ((240, 180), (346, 260), (640, 480))


def _read_header(file: IO[bytes], size_bytes: int) -> bytes:
    """The header's text."""
    text = file.read(_LONGEST_HEADER_BYTES)
    if last_line := _LAST_LINE.search(text):
        return text[: last_line.end()]
    start = 0
    while text.startswith(b"#", start):
        end = text.find(b"\n", start) + 1 or len(text)
        line = text[start:end]
        # A DAVIS's address may start with # too, and even with # and a line feed. Its last byte is 0, or a camera's
        # number, which no text is.
        is_aligned = (size_bytes - start) % _RECORD.itemsize == 0
        has_binary = re.search(rb"[\x00-\x03]", text[start : start + 4] if line == b"#\n" and is_aligned else line)
        if has_binary:
            break
        start = end
    return text[:start]


def _named_camera(header: bytes) -> tuple[_Layout, int, int] | None:
    named = re.search(rb"^#[ \t]*AEChip:[ \t]*([\w.]+)", header, re.MULTILINE)
    if not named:
        return None
    chip = named[1].decode().rpartition(".")[2]
    camera = next((camera for name, camera in _CAMERAS.items() if chip.lower().startswith(name.lower())), None)
    if camera is None:
        known = ", ".join(name for name, camera in _CAMERAS.items() if camera)
        raise SynthError(f"its header's AEChip line names {chip[:60]}, and the cameras that are read are {known}")
    return camera


def _camera_of_addresses(addresses: np.ndarray, size: tuple[int, int] | None) -> tuple[_Layout, int, int]:
    """The layout whose bits the addresses use, and the smallest camera with that layout that holds them."""
    events = addresses[addresses < 1 << 31]
    highest = int(np.percentile(events, 99)) if len(events) else 0
    if highest < 1 << 16:
        return _DVS128, 128, 128
    low_bits = events & (_SPECIAL_BIT - 1)
    if highest < 1 << 21 and low_bits.any():
        return _DVS640, 640, 480
    layout = _SEVERAL_DAVIS if 1 <= np.percentile(low_bits, 99) <= _SEVERAL_DAVIS.view_mask else _DAVIS
    x, y = (np.percentile(bits(events, mask), 99.9) for mask in (layout.x_mask, layout.y_mask))
    for width, height in [size] if size else _DAVIS_SIZES:
        if x < width and y < height:
            return layout, width, height
    raise SynthError("its header names no camera, and its addresses fit none. Add a line such as `# AEChip: DAVIS346`")


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open an AEDAT 2.0 file as a stream."""
    options.refuse_layout("AEDAT 2.0")
    with path.open("rb") as file:
        header = _read_header(file, path.stat().st_size)
    if not header.startswith(_FIRST_LINE):
        raise SynthError(f"it starts with {header[:12]!r}, and only AEDAT 2.0, 3.1 and 4, with #!AER-DAT, are read")
    first_blocks = itertools.islice(read_records(path, len(header), _RECORD, Origin()), _SAMPLE_BLOCKS)
    sample = np.concatenate([np.empty(0, np.uint32), *(records["address"] for records in first_blocks)])
    named = _named_camera(header)
    layout, width, height = named or _camera_of_addresses(sample, options.sensor_size())
    has_labels = _V2E_LABELS_NOISE in header and layout == _DAVIS
    skipped_bits = layout.not_an_event_mask & ~(_SPECIAL_BIT * has_labels)

    views = []
    if layout.view_mask:
        counts = np.bincount(bits(sample[sample & skipped_bits == 0], layout.view_mask), minlength=1)
        last_view = np.flatnonzero(counts >= counts.max() / 1000)[-1]  # A garbled address makes no camera.
        views = [str(number) for number in range(last_view + 1)]
    view = options.pick_view(views)
    origin = Origin("AEDAT 2.0", views, str(view) if views else "", is_from_camera=True)
    if not named and options.size is None and len(sample):
        origin.warnings.append(f"names no camera. Its addresses fit one of {width}x{height}: if not, give --size W,H.")

    def blocks() -> Iterator[np.ndarray]:
        clock, other_count = WrappingClock(), 0
        for records in read_records(path, len(header), _RECORD, origin):
            addresses = records["address"].astype(np.uint32)
            is_wanted = addresses & skipped_bits == 0
            other_count += len(records) - int(np.count_nonzero(is_wanted))
            if layout.view_mask:
                is_wanted &= bits(addresses, layout.view_mask) == view
            addresses = addresses[is_wanted]
            x, y = bits(addresses, layout.x_mask), bits(addresses, layout.y_mask)
            if not layout.counts_from_top_left:
                x, y = width - 1 - x, height - 1 - y
            is_on = bits(addresses, layout.polarity_mask) == layout.polarity_of_on
            labels = {"signal": addresses & _SPECIAL_BIT == 0} if has_labels else {}
            yield make_events({"x": x, "y": y, "t": clock.times_us(records["t"][is_wanted]), "p": is_on} | labels)
        if other_count:
            origin.left_out.append(f"{other_count:,} gray pixels, IMU samples and triggers")

    return EventStream(width, height, blocks(), origin=origin)
