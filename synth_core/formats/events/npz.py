"""Events in NumPy's `.npz`: an array for each column, or one that holds them all. vid2e writes a folder of them."""

import contextlib
import functools
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from synth_core.errors import SynthError
from synth_core.events import LABELLED_EVENT_DTYPE, field_names
from synth_core.formats.events.columns import HOW_TO_NAME
from synth_core.formats.events.npy import StoredArray
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.stream import EventStream, Origin
from synth_core.formats.events.table import Block, Table, as_stream, tables_of_events, wanted_arrays
from synth_core.formats.events.time_units import UNIT_OF_WORD
from synth_core.formats.failures import naming_the_cause

_VID2E_NAME = re.compile(r"\d{10}\.npz")
_LONGEST_NOTE_BYTES = 1 << 20


def write(path: Path, stream: EventStream) -> None:
    """Write a stream to a new `.npz` file.

    An array's header holds its length, so each column waits in a temporary file until the stream ends.
    """
    with contextlib.ExitStack() as stack:
        spools: dict[str, IO[bytes]] = {}
        count = 0
        for events in stream.blocks:
            if not spools:
                for name in field_names(events):
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
            count += len(events)
            for name, spool in spools.items():
                spool.write(np.ascontiguousarray(events[name]).data)
        archive = stack.enter_context(zipfile.ZipFile(path, "w"))
        for name, spool in spools.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": LABELLED_EVENT_DTYPE[name].str, "fortran_order": False, "shape": (count,)}
                npy.write_array_header_1_0(member, header)
                spool.seek(0)
                shutil.copyfileobj(spool, member, 1 << 20)
        for name, value in {"width": stream.width, "height": stream.height, **stream.notes}.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, np.array(value))


@contextlib.contextmanager
def _open_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        yield member


def _stored_arrays(path: Path) -> dict[str, StoredArray]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): StoredArray(functools.partial(_open_member, path, name)) for name in names}


def _table(path: Path, options: ReadOptions) -> Table:
    arrays = _stored_arrays(path)
    single_values = {
        name: array.value()
        for name, array in arrays.items()
        if array.shape in ((), (1,)) and array.dtype.kind in "iufU" and array.dtype.itemsize < _LONGEST_NOTE_BYTES
    }
    tables = [name for name, array in arrays.items() if array.is_table]
    origin = Origin("NumPy .npz")
    if used := wanted_arrays([name for name, array in arrays.items() if array.is_column], options):
        if len({arrays[name].shape[0] for name in used}) > 1:
            raise SynthError(f"its arrays {', '.join(used)} differ in length")
        is_ours = all(name in "xytp" and arrays[name].dtype == LABELLED_EVENT_DTYPE[name] for name in used[:4])
        is_from_vid2e = _VID2E_NAME.fullmatch(path.name) and set(arrays) == set("xytp") and not is_ours
        unit = "ns" if is_from_vid2e else "us" if is_ours and "width" in arrays else None
        table = Table(used, zip(*(arrays[name].blocks() for name in used)), origin, False, whole_time_unit=unit)
    elif views := tables_of_events(tables, len(arrays) - len(single_values)):
        used = [views[options.pick_view(views)]]
        table = arrays[used[0]].as_table(replace(origin, views=views, view=used[0]))
    else:
        found = ", ".join(f"{name} {array}" for name, array in list(arrays.items())[:20]) or "none"
        raise SynthError(f"it needs arrays t, x, y and p, or one of shape (N, 4), and has {found}. {HOW_TO_NAME}")
    origin.left_out.extend(name for name in arrays if name not in (*used, *single_values, *table.origin.views))
    notes = {name: value for name, value in single_values.items() if isinstance(value, str)}
    return replace(
        table,
        size=(int(single_values.get("width", 0)), int(single_values.get("height", 0))),
        time_unit=UNIT_OF_WORD.get(notes.pop("time_unit", "")),
        notes=notes,
    )


def numbered_files(folder: Path) -> list[Path]:
    """The files in which vid2e has saved a recording, in order."""
    return sorted(path for path in folder.iterdir() if _VID2E_NAME.fullmatch(path.name))


@contextlib.contextmanager
def _naming(part: Path) -> Iterator[None]:
    """Say which of a folder's files an error is about."""
    try:
        with naming_the_cause(part):
            yield
    except SynthError as error:
        raise SynthError(f"{part.name}: {error}") from None


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open an `.npz` file of events, or vid2e's folder of them, as a stream."""
    if not path.is_dir():
        return as_stream(_table(path, options), options)
    parts = numbered_files(path)
    with _naming(parts[0]):
        first = _table(parts[0], options)

    def blocks() -> Iterator[Block]:
        for part in parts:
            with _naming(part):
                table = _table(part, options)
                if table.titles != first.titles:
                    raise SynthError(f"it has other arrays than {parts[0].name}")
                yield from table.blocks

    return as_stream(replace(first, blocks=blocks()), options)
