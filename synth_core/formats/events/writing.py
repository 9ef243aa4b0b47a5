"""Writing event files, from memory or from another file. The suffix picks the format."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from synth_core.backend import to_numpy
from synth_core.errors import SynthError
from synth_core.events import Events, field_names, make_events
from synth_core.files import refuse_to_replace, written_atomically
from synth_core.formats.events import dsec, evt3, npy, npz, text_writing, vendor
from synth_core.formats.events.checks import disorder_warning
from synth_core.formats.events.columns import fits
from synth_core.formats.events.options import ReadOptions, Size
from synth_core.formats.events.reading import open_stream, sensor_size
from synth_core.formats.events.stream import EventStream, in_time_order
from synth_core.formats.events.time_units import check_unit, is_whole, to_microseconds

log = logging.getLogger("synth")

_WRITER_OF_SUFFIX: dict[str, Callable[[Path, EventStream], None]] = {
    ".h5": dsec.write,
    ".hdf5": dsec.write,
    ".npz": npz.write,
    ".npy": npy.write,
    ".txt": text_writing.write,
    ".csv": text_writing.write,
    ".aedat4": vendor.write,
    ".raw": evt3.write,
}


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Raise unless `path` names a known format and may be written. It may never be one of the `inputs`."""
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise SynthError(f"{path} is also the input, which would be lost. Choose another name.")
    if path.suffix.lower() not in _WRITER_OF_SUFFIX:
        raise SynthError(
            f"{path} is in no known event format that synth writes. "
            f"Its name must end in one of {', '.join(_WRITER_OF_SUFFIX)}."
        )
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
        _WRITER_OF_SUFFIX[path.suffix.lower()](partial, replace(stream, blocks=counted()))
    return count


def _whole_second_before(events: np.ndarray) -> int:
    first_us = int(events["t"][0]) if len(events) else 0
    return first_us - first_us % 1_000_000


def write_events(
    path: str | os.PathLike,
    events: Events,
    width: int,
    height: int,
    overwrite: bool = False,
    *,
    time_unit: str | None = None,
) -> None:
    """Write events in the format of `path`'s suffix.

    `events` has the fields x, y, t and p (positive for brighter), and is sorted by time. t is in whole microseconds,
    unless `time_unit` is given: `"s"`, `"ms"`, `"us"` or `"ns"`.
    """
    check_unit(time_unit)
    columns = {name: np.asarray(to_numpy(events[name])) for name in field_names(events)}
    if not {*"xytp"} <= {*columns}:
        raise SynthError(f"Events need the fields x, y, t and p, and these have {', '.join(columns) or 'none'}.")
    x, y, times = (columns[name] for name in "xyt")
    if not fits("t", times) or not (time_unit or is_whole(times)):
        raise SynthError('Times must be finite, and whole microseconds. If they are seconds, give time_unit="s".')
    try:
        t_us = to_microseconds(times, time_unit or "us")
    except SynthError as error:
        raise SynthError(f"Cannot write {path}: {error}.") from None
    is_on_sensor = fits("x", x) and fits("y", y) and x.max(initial=0) < width and y.max(initial=0) < height
    if (np.diff(t_us) < 0).any() or (len(t_us) and not is_on_sensor):
        raise SynthError(
            f"Events must be sorted by time, and lie on whole pixels within the sensor of {width}x{height}."
        )
    events = make_events(columns | {"t": t_us, "p": columns["p"] > 0})
    end_us = int(t_us[-1]) if len(t_us) else 0
    stream = EventStream(width, height, [events], _whole_second_before(events), lambda: end_us)
    write_stream(Path(path), stream, overwrite)


def convert(
    source: str | os.PathLike,
    out: str | os.PathLike,
    *,
    time_unit: str | None = None,
    columns: str | None = None,
    size: Size | None = None,
    view: str | int | None = None,
    overwrite: bool = False,
) -> int:
    """Write a file's events in the format of `out`'s suffix, sorted by time and in flat memory. Gives their number.

    The options are those of `read_events`. Whatever else the source holds, such as gray frames, is named in a warning.
    """
    source, out = Path(source), Path(out)
    check_output(out, overwrite, inputs=[source])
    options = ReadOptions(time_unit, columns, size, view)
    stream = open_stream(source, options)
    width, height = (stream.width, stream.height) if stream.width else sensor_size(source, options)
    last_us = 0
    warnings: list[str] = []

    def watched() -> Iterator[np.ndarray]:
        before_us = np.empty(0, np.int64)
        for events in stream.blocks:
            t_us = np.concatenate([before_us, events["t"]])
            if not warnings and (warning := disorder_warning(t_us)):
                warnings.append(warning)
            before_us = t_us[-1:]
            yield events

    def ordered() -> Iterator[np.ndarray]:
        nonlocal last_us
        for events in in_time_order(watched()):
            last_us = int(events["t"][-1]) if len(events) else last_us
            yield events

    later_blocks = ordered()
    first_block = next(later_blocks)
    blocks = itertools.chain([first_block], later_blocks)
    converted = EventStream(width, height, blocks, _whole_second_before(first_block), lambda: last_us, stream.notes)
    count = write_stream(out, converted, overwrite)
    if stream.origin.left_out:
        warnings.append(f"also holds what {out} does not: {', '.join(stream.origin.left_out)}.")
    for warning in warnings:
        log.warning("%s %s", source, warning)
    if out.suffix.lower() == ".npy":
        log.warning("%s has no room for the sensor's size. To read it, give --size %d,%d.", out, width, height)
    return count
