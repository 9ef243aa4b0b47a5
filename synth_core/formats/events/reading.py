"""Opening any event file. Its first bytes pick the reader, or else its suffix does."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, join_events, sorted_by_time
from synth_core.formats.events import aedat2, aedat3, dat, hdf5_layouts, npy, npz, text, vendor
from synth_core.formats.events.checks import checked_blocks, disorder_warning
from synth_core.formats.events.options import ReadOptions, Size, list_views
from synth_core.formats.events.stream import LARGEST_SIDE_PX, EventStream
from synth_core.formats.failures import naming_the_cause
from synth_core.formats.placeholders import PLACEHOLDER_BYTES, refuse_placeholder

log = logging.getLogger("synth")

Reader = Callable[[Path, ReadOptions], EventStream]


def _read_raw(path: Path, options: ReadOptions) -> EventStream:
    from synth_core.formats.events import raw  # Only here and below, as its kernels bring in Numba.

    return raw.read(path, options)


def _read_bag(path: Path, options: ReadOptions) -> EventStream:
    from synth_core.formats.events import ros

    return ros.read(path, options)


_READER_OF_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".h5", ".hdf5"), hdf5_layouts.read),
    ".npz": npz.read,
    ".npy": npy.read,
    **dict.fromkeys((".txt", ".csv", ".tsv"), text.read),
    ".aedat4": vendor.read_aedat4,
    **dict.fromkeys((".aedat", ".aedat2"), aedat2.read),
    ".raw": _read_raw,
    ".dat": dat.read,
    **dict.fromkeys((".bag", ".db3", ".mcap"), _read_bag),
    ".es": vendor.read_event_stream,
}
_READER_OF_SIGNATURE: dict[bytes, Reader] = {
    b"#!AER-DAT2": aedat2.read,
    b"#!AER-DAT3.1": aedat3.read,
    b"#!AER-DAT4": vendor.read_aedat4,
    b"\x89HDF": hdf5_layouts.read,
    b"\x93NUMPY": npy.read,
    b"Event Stream": vendor.read_event_stream,
}
_ARCHIVE_OF_SIGNATURE = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ": "xz",
    b"7z\xbc\xaf": "7z",
    b"Rar!": "RAR",
    b"PK\3\4": "zip",
}


@dataclass(frozen=True)
class Recording:
    """A file's events, sorted by time, and the size of their sensor in pixels."""

    events: np.ndarray
    width: int
    height: int


def _folder_reader(folder: Path) -> Reader | None:
    if (folder / "metadata.yaml").is_file():
        return _read_bag
    return npz.read if npz.numbered_files(folder) else None


def holds_events(path: Path) -> bool:
    """Whether a file or folder is a recording, where it might also be a dataset or images."""
    if path.is_dir():
        return _folder_reader(path) is not None
    return path.suffix.lower() != ".npy" or npy.holds_events(path)


def _reader(path: Path) -> Reader:
    if not path.exists():
        raise SynthError("it does not exist")
    if path.is_dir():
        if reader := _folder_reader(path):
            return reader
        raise SynthError("it is a folder, and neither a ROS 2 bag nor vid2e's numbered .npz files")
    with path.open("rb") as file:
        start = file.read(PLACEHOLDER_BYTES)
    refuse_placeholder(start)
    archive = next((name for signature, name in _ARCHIVE_OF_SIGNATURE.items() if start.startswith(signature)), None)
    if archive and (archive, path.suffix.lower()) != ("zip", ".npz"):
        raise SynthError(f"it is a {archive} archive. Unpack it first")
    signed = [reader for signature, reader in _READER_OF_SIGNATURE.items() if start.startswith(signature)]
    if reader := signed[0] if signed else _READER_OF_SUFFIX.get(path.suffix.lower()):
        return reader
    raise SynthError(f"it is in no known event format. Its name must end in one of {', '.join(_READER_OF_SUFFIX)}")


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Readers say only what is wrong. This names the file."""
    try:
        with naming_the_cause(path):
            yield
    except SynthError as error:
        raise SynthError(f"Cannot read events from {path}: {error}.") from None


def open_stream(path: Path, options: ReadOptions | None = None, quiet: bool = False) -> EventStream:
    """A file's events, a block at a time, in the file's order. `quiet` is for a second pass, and logs no warnings."""
    options = options or ReadOptions()
    with _reading(path):
        stream = _reader(path)(path, options)
        origin = stream.origin
        options.pick_view(origin.views)  # The readers of a single camera do not look at it.
        width, height = options.sensor_size() or (stream.width, stream.height)
        is_size_changed = (width, height) != (stream.width, stream.height)
        if not 0 <= min(width, height) <= max(width, height) <= LARGEST_SIDE_PX:
            raise SynthError(f"it says that its sensor is {width}x{height}. Give the true --size W,H")
    stream = replace(stream, width=width, height=height) if width and height else replace(stream, width=0, height=0)
    if len(origin.views) > 1 and options.view is None:
        origin.warnings.append(f"has several cameras, {list_views(origin.views)}. The first is read: --view picks one.")

    def log_warnings(first: int) -> int:
        for warning in [] if quiet else origin.warnings[first:]:
            log.warning("%s %s", path, warning)
        return len(origin.warnings)

    def blocks(logged_count: int) -> Iterator[np.ndarray]:
        with _reading(path):
            yield from checked_blocks(stream, is_size_changed)
        log_warnings(logged_count)

    return replace(stream, blocks=blocks(log_warnings(0)))


def extent(blocks: Iterable[np.ndarray], at_least: tuple[int, int] = (0, 0)) -> tuple[int, int]:
    """The smallest width and height that hold these events."""
    width, height = at_least
    for events in filter(len, blocks):
        width = max(width, int(events["x"].max()) + 1)
        height = max(height, int(events["y"].max()) + 1)
    return width, height


def sensor_size(path: Path, options: ReadOptions) -> tuple[int, int]:
    """Width and height: as given, or as the file says, or else with a warning the least that hold its events."""
    stream = open_stream(path, options, quiet=True)
    if stream.width:
        return stream.width, stream.height
    width, height = extent(stream.blocks, at_least=(1, 1))
    log.warning(
        "%s does not say how large its sensor is. Its events span %dx%d: if it is larger, give --size W,H.",
        *(path, width, height),
    )
    return width, height


def as_recording(path: Path, stream: EventStream, blocks: Iterable[np.ndarray]) -> Recording:
    """Join and sort blocks of the stream that comes from `path`."""
    events = join_events([*blocks] or [np.empty(0, EVENT_DTYPE)])
    ordered = sorted_by_time(events)
    if ordered is not events and (warning := disorder_warning(events["t"])):
        log.warning("%s %s", path, warning)
    width, height = (stream.width, stream.height) if stream.width else extent([events])
    return Recording(ordered, width, height)


def read_events(
    path: str | os.PathLike,
    *,
    time_unit: str | None = None,
    columns: str | None = None,
    size: Size | None = None,
    view: str | int | None = None,
) -> Recording:
    """All of a file's events, sorted by time, as `.events`, with its sensor's `.width` and `.height`.

    [Event files](event-files.md) lists the formats. The options are for what a file does not say, or says wrongly:
    `time_unit` is `"s"`, `"ms"`, `"us"` or `"ns"`, `columns` is an order such as `"y,x,-,p,t"`, and `size` is (width,
    height), without which the smallest that holds the events stands in. `view` is a camera's name or number.
    """
    stream = open_stream(Path(path), ReadOptions(time_unit, columns, size, view))
    return as_recording(Path(path), stream, stream.blocks)
