"""What faery does for us: writing iniVation's AEDAT4, and reading that and Prophesee's EVT3."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, field_names, make_events
from synth_core.files import raise_if_no_room
from synth_core.formats.events.stream import EventStream

EVT3_SIDE = 2048
_PACKET_EVENTS = 1 << 16


def _import_faery() -> Any:
    """It takes a fifth of a second, and most commands have no use for it."""
    import faery

    return faery


def _file_type(path: Path) -> str:
    return "evt" if path.suffix.lower() == ".raw" else "aedat"


@contextlib.contextmanager
def _utf8_name(path: Path) -> Iterator[Path]:
    """`path`, or a link to it: faery garbles a name that is not valid UTF-8, such as a Latin-1 one."""
    if str(path).encode(errors="replace").decode() == str(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, f"events{path.suffix}")
        link.symlink_to(path.absolute())
        yield link


def packets(stream: EventStream) -> Iterator[np.ndarray]:
    """The events in short runs, none of them empty, checked for what neither format holds."""
    for events in stream.blocks:
        if "signal" in field_names(events):
            raise SynthError("AEDAT4 and EVT3 have no room for sensor.label_noise. Write .h5, .npz or .txt.")
        if len(events) and events["t"][0] < 0:
            raise SynthError("AEDAT4 and EVT3 cannot hold negative times. Shift them, or write .h5.")
        yield from (events[first : first + _PACKET_EVENTS] for first in range(0, len(events), _PACKET_EVENTS))


def write(path: Path, stream: EventStream) -> None:
    """Write a stream to a new AEDAT4 file."""
    faery = _import_faery()
    converted = (packet[["t", "x", "y", "p"]].astype(faery.EVENTS_DTYPE) for packet in packets(stream))
    with _utf8_name(path) as name:
        faery.file_encoder.events_to_file(
            converted, name, (stream.width, stream.height), zero_t0=False, use_write_suffix=False, file_type="aedat"
        )
    raise_if_no_room(path)  # faery ignores a failure of its last write.


@contextlib.contextmanager
def _decoder(path: Path) -> Iterator[Any]:
    with _utf8_name(path) as name:
        try:
            decoder = _import_faery().file_decoder.Decoder(
                name, dimensions_fallback=(EVT3_SIDE,) * 2, file_type=_file_type(path)
            )
        except Exception as error:  # faery raises plain `Exception`.
            raise ValueError(error) from None
        yield decoder


def read(path: Path) -> EventStream:
    """Open an AEDAT4 or EVT3 file as a stream."""

    def blocks() -> Iterator[np.ndarray]:
        yield np.empty(0, EVENT_DTYPE)
        with _decoder(path) as decoder:
            yield from (make_events({name: packet[name] for name in "xytp"}) for packet in decoder)

    with _decoder(path) as decoder:
        width, height = decoder.dimensions()
    return EventStream(0, 0, blocks()) if width == height == EVT3_SIDE else EventStream(width, height, blocks())


def read_aedat_frames(path: Path) -> Iterator[tuple[np.ndarray, int, int]]:
    """A DAVIS's own frames, each with the middle and the length of its exposure in microseconds."""
    faery = _import_faery()
    try:
        with _utf8_name(path) as name, faery.aedat.Decoder(name) as decoder:
            for track, frame in decoder:
                if track.data_type == "frame":
                    exposure_us = frame.exposure_end_t - frame.exposure_start_t
                    yield frame.pixels, (frame.exposure_start_t or frame.t) + exposure_us // 2, exposure_us
    except (RuntimeError, OSError) as error:
        raise SynthError(f"{path} is cut off or is not an AEDAT4 file ({error}).") from None
