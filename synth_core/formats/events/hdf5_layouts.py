"""Reading events from HDF5, wherever in the file they are.

They may be a group with an array for each column (DSEC, M3ED, event_utils and ours), one array of records
(Metavision), or one table (v2e, MVSEC). Each such place is a view.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, join_events
from synth_core.formats.events.columns import HOW_TO_NAME, has_needed_roles, roles_of_titles
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.stream import EventStream, Origin
from synth_core.formats.events.table import WIDTHS, Block, Table, as_stream, split_rows, tables_of_events, wanted_arrays
from synth_core.formats.events.time_units import UNIT_OF_WORD
from synth_core.formats.hdf5 import read_rows

_ROWS_AT_ONCE = 1 << 18
_ECF_FILTER = 0x8ECF
_MOST_ECF_EVENTS = 65_535  # in a chunk
_MICROSECOND_INDEXES = {"ms_to_idx", "ms_map_idx", "t_offset"}  # DSEC and M3ED have these, and count microseconds.
_BOOKKEEPING = {*_MICROSECOND_INDEXES, "width", "height", "indexes"}
_NO_NOTES = {*"xytp", "signal", "width", "height", "time_unit", "timestamp_unit"}  # They would mislead in a copy.
_MOST_NAMES_SHOWN = 12

Node: TypeAlias = h5py.Group | h5py.Dataset


def _is_column(node: Node) -> bool:
    is_array = isinstance(node, h5py.Dataset) and bool(node.shape)
    return is_array and node.shape[1:] in ((), (1,)) and node.dtype.kind in "iubf"


def _is_table(array: h5py.Dataset) -> bool:
    return array.ndim == 2 and array.dtype.kind in "iuf" and any(side in WIDTHS for side in array.shape)


def _all_arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    arrays = {}

    def note(name: str, node: Node) -> None:
        if isinstance(node, h5py.Dataset):
            arrays[f"/{name}"] = node

    file.visititems(note)
    return arrays


def _places(arrays: dict[str, h5py.Dataset], options: ReadOptions) -> dict[str, list[str]]:
    """The paths that hold events. A group comes with the names of its arrays, and a single array with none."""
    columns_by_group: dict[str, list[str]] = {}
    for path in (path for path, array in arrays.items() if _is_column(array)):
        columns_by_group.setdefault(posixpath.dirname(path), []).append(posixpath.basename(path))
    groups = {group: wanted_arrays(names, options) for group, names in columns_by_group.items()}
    places = {group: names for group, names in groups.items() if names}
    for path, array in arrays.items():
        if array.ndim == 1 and (names := array.dtype.names):
            is_named = has_needed_roles(roles_of_titles(names)) or wanted_arrays(names, options)
            places |= {path: []} if is_named else {}
    tables = [path for path, array in arrays.items() if _is_table(array)]
    return places or {path: [] for path in tables_of_events(tables, len(arrays))}


def _outwards(node: Node) -> Iterator[Node]:
    """A node, and then each group around it."""
    yield node
    while node.name != "/":
        node = node.parent
        yield node


def _stated(node: Node, *names: str) -> Any:
    """The nearest attribute, or array of a few values, with one of these names. None if there is none."""
    for holder in _outwards(node):
        for name in names:
            array = holder.get(name) if isinstance(holder, h5py.Group) else None
            if name in holder.attrs or (isinstance(array, h5py.Dataset) and array.size in (1, 2, 3)):
                value = np.squeeze(holder.attrs[name] if array is None or name in holder.attrs else array[()]).tolist()
                return value.decode() if isinstance(value, bytes) else value
    return None


def _size(node: Node) -> tuple[int, int]:
    """The sensor's width and height, in any of the ways that files give them, or zeros."""
    width, height = _stated(node, "width"), _stated(node, "height")
    if width is not None and height is not None:
        return int(width), int(height)
    if geometry := re.fullmatch(r"(\d+)x(\d+)", str(_stated(node, "geometry"))):  # Metavision
        return int(geometry[1]), int(geometry[2])
    if isinstance(sides := _stated(node, "calib/resolution"), list):  # M3ED
        return int(sides[0]), int(sides[1])
    if isinstance(sides := _stated(node, "sensor_resolution"), list):  # event_utils
        return int(sides[1]), int(sides[0])
    for name in ("image_raw", "frame"):  # the gray frames of MVSEC and v2e
        frames = node.parent.get(name)
        if isinstance(frames, h5py.Dataset) and frames.ndim == 3:
            return frames.shape[2], frames.shape[1]
    return 0, 0


def _filters(array: h5py.Dataset) -> list[int]:
    """The numbers of an array's filters. Raises if we cannot undo one."""
    settings = array.id.get_create_plist()
    filters = [settings.get_filter(number) for number in range(settings.get_nfilters())]
    for code, _, _, name in filters:
        if code != _ECF_FILTER and not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401  It registers Blosc, which DSEC uses, Zstandard and others.

            if not h5py.h5z.filter_avail(code):
                raise SynthError(f"{array.name} is compressed by filter {code} ({name.decode()}), which is not read")
    return [code for code, *_ in filters]


def _ecf_chunk(array: h5py.Dataset, first: int) -> np.ndarray:
    from synth_core.formats.events.kernels import ecf

    _, chunk = array.id.read_direct_chunk((first,))
    count, wanted = ecf.event_count(chunk), min(array.chunks[0], len(array) - first)
    if wanted <= count <= _MOST_ECF_EVENTS:
        events = np.zeros(count, EVENT_DTYPE)
        if ecf.decode_chunk(np.frombuffer(chunk, np.uint8), events):
            return events[:wanted]
    raise SynthError(f"it is damaged: the compressed events from number {first + 1} on do not unpack")


def _array_blocks(array: h5py.Dataset) -> Iterator[Block]:
    """The columns of an array of records, or of a table either way round."""
    if _ECF_FILTER in _filters(array):
        firsts = range(0, len(array), array.chunks[0])
        at_once = max(1, _ROWS_AT_ONCE // firsts.step)
        for start in range(0, len(firsts), at_once):
            events = join_events([_ecf_chunk(array, first) for first in firsts[start : start + at_once]])
            yield [events[name] for name in array.dtype.names]
    elif array.ndim == 1 or array.shape[1] in WIDTHS:
        for first in range(0, len(array), _ROWS_AT_ONCE):
            yield split_rows(array[first : first + _ROWS_AT_ONCE])
    else:
        for first in range(0, array.shape[1], _ROWS_AT_ONCE):
            yield list(array[:, first : first + _ROWS_AT_ONCE])


def _group_blocks(group: h5py.Group, names: list[str]) -> Iterator[Block]:
    lengths = {len(group[name]) for name in names}
    if len(lengths) > 1:
        raise SynthError(f"the arrays {', '.join(names)} in {group.name} differ in length")
    for name in names:
        _filters(group[name])
    for first in range(0, lengths.pop(), _ROWS_AT_ONCE):
        yield [read_rows(group, name, slice(first, first + _ROWS_AT_ONCE)).reshape(-1) for name in names]


def _blocks(path: Path, place: str, names: list[str]) -> Iterator[Block]:
    with h5py.File(path) as file:
        yield from _group_blocks(file[place], names) if names else _array_blocks(file[place])


def _counts_microseconds(node: Node) -> bool:
    """Whether this is a layout whose whole times are microseconds."""
    has_index = any(_MICROSECOND_INDEXES & set(group) for group in _outwards(node) if isinstance(group, h5py.Group))
    is_v2e = node.name == "/events" and isinstance(node, h5py.Dataset) and node.dtype == np.uint32
    return has_index or is_v2e or node.name == "/CD/events"


def _other_contents(arrays: dict[str, h5py.Dataset], places: dict[str, list[str]]) -> list[str]:
    """The top-level names under which there is more than events."""
    of_events = {posixpath.join(place, name).rstrip("/") for place, names in places.items() for name in names or [""]}
    others = [path for path, array in arrays.items() if path not in of_events and array.size]
    others = [path for path in others if posixpath.basename(path) not in _BOOKKEEPING]
    return others if len(others) <= _MOST_NAMES_SHOWN else sorted({path.split("/")[1] for path in others})


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open an HDF5 file of events as a stream."""
    with h5py.File(path) as file:
        arrays = _all_arrays(file)
        places = _places(arrays, options)
        if not places:
            found = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:_MOST_NAMES_SHOWN])
            raise SynthError(
                "it needs arrays or fields t, x, y and p, or a table of shape (N, 4), and has "
                f"{found or 'no arrays'}. {HOW_TO_NAME}"
            )
        views = sorted(places)
        view = views[options.pick_view(views)]
        node, names = file[view], places[view]
        if names:
            times = next((node[name] for name, role in zip(names, roles_of_titles(names)) if role == "t"), node)
        else:
            times = node
        titles = names or node.dtype.names or [""] * node.shape[1 if node.shape[1] in WIDTHS else 0]
        origin = Origin(f"HDF5, {view}", views, view, left_out=_other_contents(arrays, places))
        table = Table(titles, _blocks(path, view, names), origin, is_ordered=not names, size=_size(node))
        unit = _stated(times, "time_unit", "timestamp_unit") or times.attrs.get("unit", times.attrs.get("units"))
        table = replace(
            table,
            time_unit=UNIT_OF_WORD.get((unit.decode() if isinstance(unit, bytes) else str(unit)).lower()),
            whole_time_unit="us" if _counts_microseconds(node) else None,
            offset_us=int(_stated(node, "t_offset") or 0),
            notes={name: text for name, text in file.attrs.items() if isinstance(text, str) and name not in _NO_NOTES},
        )
    return as_stream(table, options)
