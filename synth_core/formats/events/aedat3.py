"""Reading AEDAT 3.1, as in DVS128 Gesture: a header of text, and then packets that each hold one kind of event."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import make_events
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.records import RECORDS_AT_ONCE, bits
from synth_core.formats.events.stream import EventStream, Origin, in_large_blocks

_LAST_LINE = b"#!END-HEADER\r\n"
_LONGEST_HEADER_BYTES = 1 << 16
_PACKET_HEAD = struct.Struct("<HHIIIIII")
_POLARITY_KIND = 1
_RECORD = np.dtype([("address", "<u4"), ("t", "<i4")])
_VALID_BIT = 1
_MASKS = {"x": 0x7FFF << 17, "y": 0x7FFF << 2, "p": 1 << 1}
_CLOCK_BITS = 31
_SIZES = {
    "DVS128": (128, 128),
    "DAVIS128": (128, 128),
    "DAVIS208": (208, 192),
    "DAVIS240": (240, 180),
    "DAVIS346": (346, 260),
    "DAVIS640": (640, 480),
}


class _PacketHead(NamedTuple):
    kind: int
    source: int
    record_bytes: int
    time_place: int
    clock_wraps: int
    capacity: int
    record_count: int
    valid_count: int


def _size(chip: str) -> tuple[int, int]:
    """The width and height of a source, or zeros. cAER spells them out for a file that it has saved again."""
    if stated := re.search(r"dvsSizeX=(\d{1,5}),dvsSizeY=(\d{1,5})", chip):
        return int(stated[1]), int(stated[2])
    return next((size for name, size in _SIZES.items() if chip.upper().startswith(name)), (0, 0))


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open an AEDAT 3.1 file as a stream."""
    options.refuse_layout("AEDAT 3.1")
    with path.open("rb") as file:
        text, last_line, _ = file.read(_LONGEST_HEADER_BYTES).partition(_LAST_LINE)
    if not last_line:
        raise SynthError("its header never ends: it lacks the line #!END-HEADER")
    if not re.search(rb"^# ?Format: RAW\s", text, re.MULTILINE):
        raise SynthError("its header lacks the line #Format: RAW. Compressed AEDAT 3.1 is not read")
    chips = dict(re.findall(r"^# ?Source (\d{1,5}): (.+)", text.decode(errors="replace"), re.MULTILINE))
    views = [f"{chip.partition(',')[0].strip()} {source}" for source, chip in chips.items()]
    view = options.pick_view(views)
    source, chip = list(chips.items())[view] if chips else ("", "")
    origin = Origin("AEDAT 3.1", views, views[view] if views else "", is_from_camera=True)

    def packets() -> Iterator[np.ndarray]:
        size_bytes, other_count = path.stat().st_size, 0
        with path.open("rb") as file:
            end = file.seek(len(text) + len(last_line))
            while end + _PACKET_HEAD.size <= size_bytes:
                head = _PacketHead(*_PACKET_HEAD.unpack(file.read(_PACKET_HEAD.size)))
                end = file.tell() + head.capacity * head.record_bytes
                is_polarity = head.kind == _POLARITY_KIND
                if (
                    not head.record_bytes
                    or head.record_count > head.capacity
                    or (is_polarity and head.record_bytes != 8)
                ):
                    raise SynthError(f"it is damaged: no packet begins at byte {file.tell() - _PACKET_HEAD.size}")
                other_count += not is_polarity
                if is_polarity and (len(chips) < 2 or head.source == int(source)):
                    count = min(head.record_count, (size_bytes - file.tell()) // _RECORD.itemsize)
                    records = np.frombuffer(file.read(count * _RECORD.itemsize), _RECORD)
                    records = records[records["address"] & _VALID_BIT > 0]
                    t_us = records["t"].astype(np.int64) + (head.clock_wraps << _CLOCK_BITS)
                    yield make_events(
                        {name: bits(records["address"], mask) for name, mask in _MASKS.items()} | {"t": t_us}
                    )
                file.seek(min(end, size_bytes))
        if end != size_bytes:
            origin.warnings.append("is cut off in the middle of a packet.")
        if other_count:
            origin.left_out.append(f"{other_count:,} packets of gray frames, IMU samples and triggers")

    return EventStream(*_size(chip), in_large_blocks(packets(), RECORDS_AT_ONCE), origin=origin)
