"""Reading Prophesee's `.dat`: a header, two bytes for the events' kind and size, and a time and address for each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import make_events
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.prophesee_header import number, read_header, stated_size
from synth_core.formats.events.records import bits, read_records
from synth_core.formats.events.stream import EventStream, Origin, WrappingClock

_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_EVENT_KINDS = (0x00, 0x0C)  # Event2d and EventCD
_TRIGGER_KIND = 0x0E
_MASKS_OF_VERSION = {
    "1": {"x": 0x1FF, "y": 0xFF << 9, "p": 1 << 17},
    "2": {"x": 0x3FFF, "y": 0x3FFF << 14, "p": 1 << 28},
}


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open a `.dat` file as a stream."""
    options.refuse_layout("Prophesee's DAT")
    with path.open("rb") as file:
        header = read_header(file)
        kind_and_size = file.read(2)
        header_bytes = file.tell()
    if not header:
        raise SynthError("it lacks the `%` lines that begin Prophesee's DAT. If it is text, name it .txt")
    if len(kind_and_size) < 2:
        raise SynthError("it is cut off in its header")
    kind, size_bytes = kind_and_size
    if kind not in _EVENT_KINDS or size_bytes != _RECORD.itemsize:
        held = "triggers" if kind == _TRIGGER_KIND else f"records of kind {kind} and {size_bytes} bytes"
        raise SynthError(f"it holds {held}, and no events. Those are in the file that ends in _cd.dat or _td.dat")
    masks = _MASKS_OF_VERSION.get(header.get("version", "2"))
    if masks is None:
        raise SynthError(f"it is DAT version {header['version'][:40]}, and only 1 and 2 are read")
    start_us, origin = number(header, "t0"), Origin("Prophesee DAT", is_from_camera=True)

    def blocks() -> Iterator[np.ndarray]:
        clock = WrappingClock()
        for records in read_records(path, header_bytes, _RECORD, origin):
            addresses = np.ascontiguousarray(records["address"])
            columns = {name: bits(addresses, mask) for name, mask in masks.items()}
            yield make_events(columns | {"t": start_us + clock.times_us(records["t"])})

    return EventStream(*stated_size(header), blocks(), origin=origin)
