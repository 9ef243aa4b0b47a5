"""Event files. The suffix picks the format, times are never shifted, and nothing is overwritten unasked."""

import contextlib
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, Events, events_to_host, field_names, join_events, make_events, sorted_by_time
from synth_core.files import refuse_to_replace, written_atomically
from synth_core.formats.events import aedat2, dsec, evt3, npz, text, vendor
from synth_core.formats.events.stream import EventStream

_WRITTEN_FORMATS = {
    ".h5": dsec,
    ".hdf5": dsec,
    ".npz": npz,
    ".txt": text,
    ".csv": text,
    ".aedat4": vendor,
    ".raw": evt3,
}
_FORMATS = _WRITTEN_FORMATS | {".aedat": aedat2, ".aedat2": aedat2}
_DAMAGE = (OSError, KeyError, ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Recording:
    """A file's events, sorted by time, and the size of their sensor in pixels."""

    events: np.ndarray
    width: int
    height: int


def _check_suffix(path: Path, formats: dict[str, ModuleType], verb: str) -> None:
    if path.suffix.lower() not in formats:
        raise SynthError(
            f"{path} is in no known event format that synth {verb}. Its name must end in one of {', '.join(formats)}."
        )


def check_output(path: Path, overwrite: bool) -> None:
    """Raise unless `path` names a known format and may be written."""
    _check_suffix(path, _WRITTEN_FORMATS, "writes")
    refuse_to_replace(path, overwrite)


def write_stream(path: Path, stream: EventStream, overwrite: bool) -> int:
    """Write events in the format of `path`'s suffix, a block at a time, and give their number."""
    check_output(path, overwrite)
    count = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal count
        for events in stream.blocks:
            count += len(events)
            yield events

    with written_atomically(path, overwrite) as partial:
        _FORMATS[path.suffix.lower()].write(partial, replace(stream, blocks=counted()))
    return count


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise SynthError(
            f"Cannot read events from {path}: it is missing, damaged or laid out otherwise ({error})."
        ) from None


def open_stream(path: Path) -> EventStream:
    """A file's events, a block at a time."""
    _check_suffix(path, _FORMATS, "reads")
    with _reading(path):
        stream = _FORMATS[path.suffix.lower()].read(path)

    def blocks() -> Iterator[np.ndarray]:
        with _reading(path):
            yield from stream.blocks

    return replace(stream, blocks=blocks())


def as_recording(stream: EventStream, blocks: Iterable[np.ndarray]) -> Recording:
    """Join and sort blocks of a stream. Raises if events lie outside the stream's sensor."""
    events = sorted_by_time(join_events([*blocks] or [np.empty(0, EVENT_DTYPE)]))
    width, height = (int(events[axis].max(initial=-1)) + 1 for axis in "xy")
    negative = min(events["x"].min(initial=0), events["y"].min(initial=0)) < 0
    if negative or width > (stream.width or width) or height > (stream.height or height):
        raise SynthError(f"The file is damaged: it has events outside its sensor of {stream.width}x{stream.height}.")
    return Recording(events, stream.width or width, stream.height or height)


def read_events(path: str | os.PathLike) -> Recording:
    """All of a file's events, sorted by time. Where it gives no sensor size, the smallest that holds them stands in."""
    stream = open_stream(Path(path))
    return as_recording(stream, stream.blocks)


def write_events(path: str | os.PathLike, events: Events, width: int, height: int, overwrite: bool = False) -> None:
    """Write events in the format of `path`'s suffix.

    `events` has the fields x, y, t (microseconds) and p (positive for brighter), and is sorted by time.
    """
    columns = {name: events[name] for name in field_names(events)}
    if not {*"xytp"} <= {*columns}:
        raise SynthError(f"Events need the fields x, y, t and p, and these have {', '.join(columns) or 'none'}.")
    events = events_to_host(make_events(columns | {"p": columns["p"] > 0}))
    x, y, t_us = (events[name] for name in "xyt")
    if (np.diff(t_us) < 0).any() or ((x < 0) | (x >= width) | (y < 0) | (y >= height)).any():
        raise SynthError(f"Events must be sorted by time, and lie within the sensor of {width}x{height}.")
    first_us, end_us = (int(t_us[0]), int(t_us[-1])) if len(events) else (0, 0)
    start_us = first_us - first_us % 1_000_000  # the whole second before
    write_stream(Path(path), EventStream(width, height, [events], start_us, lambda: end_us), overwrite)
