"""One clip in one HDF5 file."""

import contextlib
import functools
import io
import json
import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from synth_core.backend import to_numpy
from synth_core.clip import PATH_OF_FIELD, SCENE_FIELDS, Clip
from synth_core.errors import SynthError
from synth_core.events import events_to_host
from synth_core.files import DiskFullError, written_atomically
from synth_core.formats.events.dsec import read_event_group, write_event_group
from synth_core.formats.events.stream import EventStream
from synth_core.formats.failures import cause_of
from synth_core.formats.hdf5 import Shape, read_rows, read_small, write_compressed, write_small

FORMAT_VERSION = 2
_IMAGES = ("gray", "silhouette", "flow", "flow_valid", "depth", "parts", "instances", "bare_silhouette")
_ROWS_OF_MESHES = ("mesh_vertices", "mesh_faces")
_OF_INTERVALS = ("flow", "flow_valid")  # These have a row fewer than there are label times.
_COMPRESSED = (*_IMAGES, *_ROWS_OF_MESHES)
_CHUNK_BYTES = 1 << 17
_GRAY_TILE_PX, _MOST_GRAY_FRAMES = 32, 32  # in a chunk
# HDF5 leaves the start of a file to its owner. Ours holds a checksum of all that follows.
_HEADER_BYTES = 512


def clip_path(folder: Path, split: str, index: int, view: int = 0) -> Path:
    """The file of one camera's view of a clip."""
    return folder / split / f"{index // 1000:03d}" / (f"{index:06d}.view{view}.h5" if view else f"{index:06d}.h5")


def check_format_version(version: int, path: Path) -> None:
    """Refuse a file of a later release."""
    if version > FORMAT_VERSION:
        raise SynthError(
            f"{path} is in format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade synth."
        )


def _header(contents: memoryview) -> bytes:
    return f"synth clip, crc32 {isal_zlib.crc32(contents[_HEADER_BYTES:]):08x}\n".encode().ljust(_HEADER_BYTES, b"\0")


def is_intact(path: Path) -> bool:
    """Whether a file matches its checksum."""
    contents = memoryview(path.read_bytes())
    return contents[:_HEADER_BYTES] == _header(contents)


def _chunk_shape(name: str, array: np.ndarray) -> Shape:
    """The chunks in which a field compresses best."""
    if name == "gray":
        # Each chunk has its own Huffman code, and a tile holds fewer gray levels than a frame does.
        chunks_in_time = math.ceil(len(array) / _MOST_GRAY_FRAMES)
        return math.ceil(len(array) / chunks_in_time), _GRAY_TILE_PX, _GRAY_TILE_PX
    # Apart, dx and dy each have long runs of one value.
    row_shape = (*array.shape[1:-1], 1) if name == "flow" else array.shape[1:]
    row_bytes = math.prod(row_shape) * array.itemsize
    return max(1, _CHUNK_BYTES // row_bytes), *row_shape


def encode_clip(clip: Clip) -> bytes:
    """A clip's file. It is built in memory, since HDF5 cannot recover from a write that fails, as on a full disk."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=_HEADER_BYTES) as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            width=clip.width,
            height=clip.height,
            motion=clip.motion,
            motion_start_s=clip.motion_start_s,
            backend=clip.backend,
            people=clip.people,
            view=clip.view,
            lens_model=clip.lens_model,
            params=json.dumps(clip.params),
        )
        for name, stored_at in PATH_OF_FIELD.items():
            if clip[name] is None:
                continue
            if name == "events":
                blocks = [events_to_host(clip.events)]
                write_event_group(file, EventStream(clip.width, clip.height, blocks, end_us=lambda: int(clip.t_us[-1])))
            elif name in _COMPRESSED:
                array = to_numpy(clip[name])
                # Shuffling gains nothing on rounded flow, in which whole values repeat.
                write_compressed(file, stored_at, array, _chunk_shape(name, array), shuffle=name != "flow")
            else:
                write_small(file, stored_at, to_numpy(clip[name]))
    contents = buffer.getbuffer()
    contents[:_HEADER_BYTES] = _header(contents)
    return bytes(contents)


def store_clip(path: Path, contents: bytes) -> None:
    """Write a file whole, or not at all."""
    try:
        with written_atomically(path) as partial:
            partial.write_bytes(contents)
    except DiskFullError:
        raise
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.exists():
            return  # Another run finished the dataset, and swept our partial file away.
        raise SynthError(
            f"Cannot write {path}: {error.strerror}. "
            "Every finished clip is kept: mend that, and run the same command again."
        ) from None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            if "format_version" not in file.attrs:
                raise SynthError(f"{path} is an HDF5 file, but not a clip that synth wrote.")
            check_format_version(file.attrs["format_version"], path)
            yield file
    except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
        raise SynthError(
            f"Cannot read {path}: {cause_of(error, Path(path))}. `synth verify DIR --repair` makes bad clips again."
        ) from None


def read_motion_ids(path: Path) -> tuple[str, ...]:
    """The id of every motion that a clip plays, with the main person's first. There are none if nobody is there."""
    with _opened(path) as file:
        params, main = json.loads(file.attrs["params"]), file.attrs["motion"]
    records = [person.get("motion", {}) for person in (params, *params.get("others", ()))]
    ids = [main, *(each for record in records for each in (record.get("id"), *record.get("ids", ())))]
    return tuple(dict.fromkeys(filter(None, ids)))


def _stored_fields(file: h5py.File, fields: Collection[str]) -> list[str]:
    """Those that the file has. Groups are listed, since asking for one path takes as long as reading a small array."""

    @functools.cache
    def members(group: str) -> set[bytes]:
        if not group:
            return set(file.id)
        return set(h5py.h5g.open(file.id, group.encode())) if exists(group) else set()

    def exists(path: str) -> bool:
        group, _, name = path.rpartition("/")
        return name.encode() in members(group)

    return [name for name in fields if exists(PATH_OF_FIELD[name])]


def _read_field(file: h5py.File, name: str) -> np.ndarray:
    if name == "events":
        return read_event_group(file)
    read = read_rows if name in _COMPRESSED else read_small
    return read(file, PATH_OF_FIELD[name])


def _read_events_between(file: h5py.File, start_us: int, end_us: int) -> np.ndarray:
    """The events from one label time up to, but not at, another."""
    first_of_ms = read_small(file, "ms_to_idx")
    start_ms, end_ms = start_us // 1000, math.ceil(end_us / 1000)
    events = read_event_group(file, slice(int(first_of_ms[start_ms]), int(first_of_ms[end_ms])))
    return events[slice(*np.searchsorted(events["t"], [start_us, end_us]))]


def _read_part(file: h5py.File, name: str, intervals: slice, t_us: np.ndarray) -> np.ndarray:
    if name == "events":
        return _read_events_between(file, int(t_us[intervals.start]), int(t_us[intervals.stop]))
    if name == "betas":
        return _read_field(file, name)
    rows = intervals if name in _OF_INTERVALS else slice(intervals.start, intervals.stop + 1)
    return read_rows(file, PATH_OF_FIELD[name], rows) if name in _COMPRESSED else _read_field(file, name)[rows]


def read_clip(path: Path, fields: Collection[str] = PATH_OF_FIELD) -> Clip:
    """Read those of `fields` that a file has."""
    with _opened(path) as file:
        return _clip(file, {name: _read_field(file, name) for name in _stored_fields(file, fields)})


def read_intervals(path: Path, fields: Collection[str], pick: Callable[[int], slice]) -> Clip:
    """A run of a clip's intervals between label times, as a shorter clip on the same clock.

    `pick` chooses the run, given how many intervals there are. Only the chunks that hold it are decoded.
    """
    if others := [name for name in fields if name.startswith(("others_", "dense_")) or name in SCENE_FIELDS]:
        raise SynthError(f"{others[0]} can only be read with the whole clip.")
    with _opened(path) as file:
        t_us = _read_field(file, "t_us")
        intervals = pick(len(t_us) - 1)
        return _clip(file, {name: _read_part(file, name, intervals, t_us) for name in _stored_fields(file, fields)})


def _clip(file: h5py.File, arrays: dict[str, Any]) -> Clip:
    attributes = dict(file.attrs)
    return Clip(
        width=int(attributes["width"]),
        height=int(attributes["height"]),
        motion=attributes["motion"],
        motion_start_s=float(attributes["motion_start_s"]),
        backend=attributes["backend"],
        params=json.loads(attributes["params"]),
        # Format 1 has none of these three.
        people=int(attributes.get("people", 1)),
        view=int(attributes.get("view", 0)),
        lens_model=attributes.get("lens_model", "radtan"),
        **arrays,
    )
