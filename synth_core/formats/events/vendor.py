"""What faery does for us: writing iniVation's AEDAT4, and reading that and Event Stream."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import field_names, make_events
from synth_core.files import raise_if_no_room
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.stream import EventStream, Origin
from synth_core.formats.failures import naming_the_cause

_PACKET_EVENTS = 1 << 16
_OTHER_TRACKS = {"frame": "gray frames", "imus": "IMU samples", "triggers": "triggers"}


def _import_faery() -> Any:
    """It takes a fifth of a second, and most commands have no use for it."""
    import faery

    return faery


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
            raise SynthError(
                "AEDAT4 and EVT3 have no room for the flags of sensor.label_noise. Write .h5, .npz or .txt."
            )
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
def _failing_plainly() -> Iterator[None]:
    """faery raises plain `Exception`, and where it panics a `BaseException`."""
    try:
        yield
    except BaseException as error:
        if type(error) is Exception or type(error).__name__ == "PanicException":
            raise ValueError(error) from None
        raise


def _camera_names(decoder: Any) -> dict[str, str]:
    """The name of the camera that each track of an AEDAT4 file is from, by the track's number."""
    names = {}
    for track in (track for root in decoder.description() for track in root.nodes):
        for details in track.nodes:
            if "source" in details.attributes:
                names[track.name] = details.attributes["source"].value
    return names


def read_aedat4(path: Path, options: ReadOptions) -> EventStream:
    """Open an AEDAT4 file as a stream. Each track of events is a view."""
    options.refuse_layout("AEDAT4")
    faery = _import_faery()
    with _failing_plainly(), _utf8_name(path) as name, faery.aedat.Decoder(name) as decoder:
        tracks, cameras = sorted(decoder.tracks(), key=lambda track: track.id), _camera_names(decoder)
    event_tracks = [track for track in tracks if track.data_type == "events"]
    if not event_tracks:
        raise SynthError(f"it has no track of events, and only {', '.join(track.data_type for track in tracks)}")
    views = [cameras.get(str(track.id)) or f"track {track.id}" for track in event_tracks]
    view = options.pick_view(views)
    origin = Origin("AEDAT4", views, views[view])

    def blocks() -> Iterator[np.ndarray]:
        with _failing_plainly(), _utf8_name(path) as name, faery.aedat.Decoder(name) as decoder:
            for track, packet in decoder:
                if track.id == event_tracks[view].id:
                    yield make_events({name: packet[name] for name in "xytp"})
                elif (content := _OTHER_TRACKS.get(track.data_type)) and content not in origin.left_out:
                    origin.left_out.append(content)

    width, height = event_tracks[view].dimensions
    return EventStream(width, height, blocks(), origin=origin)


def read_event_stream(path: Path, options: ReadOptions) -> EventStream:
    """Open an Event Stream file (`.es`) as a stream."""
    options.refuse_layout("Event Stream")
    with _failing_plainly(), _utf8_name(path) as name:
        width, height = _import_faery().file_decoder.Decoder(name, file_type="es").dimensions()

    def blocks() -> Iterator[np.ndarray]:
        with _failing_plainly(), _utf8_name(path) as name:
            for packet in _import_faery().file_decoder.Decoder(name, file_type="es"):
                yield make_events({name: packet[name] for name in "xytp"})

    return EventStream(width, height, blocks(), origin=Origin("Event Stream"))


def read_aedat_frames(path: Path, camera: str = "") -> Iterator[tuple[np.ndarray, int, int]]:
    """A DAVIS's own frames, each with the middle and the length of its exposure in microseconds.

    Of several cameras, they are the named one's, or else the first's.
    """
    faery = _import_faery()
    try:
        with naming_the_cause(path), _failing_plainly(), _utf8_name(path) as name, faery.aedat.Decoder(name) as decoder:
            cameras = _camera_names(decoder)
            numbers = sorted(track.id for track in decoder.tracks() if track.data_type == "frame")
            if camera and len(set(cameras.values())) > 1:
                numbers = [number for number in numbers if cameras.get(str(number)) == camera]
            for track, frame in decoder:
                if track.id in numbers[:1]:
                    exposure_us = frame.exposure_end_t - frame.exposure_start_t
                    yield frame.pixels, (frame.exposure_start_t or frame.t) + exposure_us // 2, exposure_us
    except SynthError as error:
        raise SynthError(f"Cannot read frames from {path}: {error}.") from None
