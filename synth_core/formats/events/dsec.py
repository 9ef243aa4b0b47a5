"""Events in HDF5, laid out as in the DSEC dataset. Clips hold theirs the same way."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from synth_core.errors import SynthError
from synth_core.events import join_events, make_events
from synth_core.formats.events.stream import READ_EVENTS, EventStream
from synth_core.formats.hdf5 import FILTERS, DeferredErrorFile, read_rows, write_chunks

_CHUNK_EVENTS = 1 << 16
_LONGEST_US = 24 * 3600 * 1_000_000  # `ms_to_idx` has an entry for each millisecond, and waits in memory.
_STORED_TYPES = {"x": np.uint16, "y": np.uint16, "t": np.uint32, "p": np.uint8, "signal": np.uint8}


def _whole_chunks(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same events, in runs that fill whole chunks, and then the rest."""
    rest = None
    for block in blocks:
        rest = block if rest is None else join_events([rest, block])
        if whole := len(rest) // _CHUNK_EVENTS * _CHUNK_EVENTS:
            yield rest[:whole]
            rest = rest[whole:]
    if rest is not None:
        yield rest


def _create_column(file: h5py.File, name: str, dtype: type) -> h5py.Dataset:
    return file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(_CHUNK_EVENTS,), **FILTERS)


def _append(column: h5py.Dataset, values: np.ndarray) -> None:
    column.resize((len(column) + len(values),))
    write_chunks(column, len(column) - len(values), values)


def _widen_times(file: h5py.File) -> None:
    """Rewrite the times as int64, since uint32 ends at 71 minutes."""
    narrow, wide = file["events/t"], _create_column(file, "events/wide", np.int64)
    for start in range(0, len(narrow), READ_EVENTS):
        _append(wide, narrow[start : start + READ_EVENTS])
    del file["events/t"]
    file.move("events/wide", "events/t")


def write_event_group(file: h5py.File, stream: EventStream) -> None:
    """Write `events/`, `t_offset`, and `ms_to_idx`, which holds each millisecond's first event, to an open file."""
    count = milliseconds = 0
    index = []
    for events in _whole_chunks(stream.blocks):
        t_us = events["t"] - stream.start_us
        names = events.dtype.names or ()
        if "events" not in file:
            for name in names:
                _create_column(file, f"events/{name}", _STORED_TYPES[name])
        if not len(events):
            continue
        if t_us[-1] > _LONGEST_US:
            raise SynthError("An .h5 file holds at most 24 hours, and these times span more. Write .npz.")
        if t_us[-1] > np.iinfo(file["events/t"].dtype).max:
            _widen_times(file)
        for name in names:
            _append(file[f"events/{name}"], t_us if name == "t" else events[name])
        new_marks_us = 1000 * np.arange(milliseconds, t_us[-1] // 1000 + 1)
        index.append(count + np.searchsorted(t_us, new_marks_us))
        count += len(events)
        milliseconds += len(new_marks_us)

    # The index goes on to the stream's end, though the events may stop before it.
    duration_ms = -(-(stream.end_us() - stream.start_us) // 1000)  # rounded up
    after_last_event = np.full(max(duration_ms + 1 - milliseconds, 0), count)
    file["ms_to_idx"] = np.concatenate([*index, after_last_event]).astype(np.uint64)
    file["t_offset"] = np.int64(stream.start_us)
    file.attrs.update(width=stream.width, height=stream.height)


def read_event_group(file: h5py.File, rows: slice = slice(None)) -> np.ndarray:
    """These rows of the events in an open file, with `t_offset` added to their times."""
    stored = set(file["events"])
    columns = {name: read_rows(file, f"events/{name}", rows) for name in _STORED_TYPES if name in stored}
    events = make_events(columns | {"p": columns["p"] > 0})
    offset_us = int(file["t_offset"][()]) if "t_offset" in file else 0
    if offset_us:
        events["t"] += offset_us
    return events


def write(path: Path, stream: EventStream) -> None:
    """Write a stream to a new HDF5 file, with its notes as attributes."""

    def blocks_while_writable() -> Iterator[np.ndarray]:
        for events in stream.blocks:
            yield events
            raw_file.raise_if_failed()

    with DeferredErrorFile(path, "w+") as raw_file:
        with h5py.File(raw_file, "w") as file:
            write_event_group(file, replace(stream, blocks=blocks_while_writable()))
            file.attrs.update(stream.notes)
        raw_file.raise_if_failed()
