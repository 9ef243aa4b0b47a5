"""Events as the arrays `x`, `y`, `t` and `p` of a `.npz` file, with `width` and `height`."""

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from synth_core.events import LABELLED_EVENT_DTYPE, field_names, make_events
from synth_core.formats.events.stream import READ_EVENTS, EventStream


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


def _column(archive: zipfile.ZipFile, name: str) -> Iterator[np.ndarray]:
    with archive.open(f"{name}.npy") as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if len(shape) != 1 or dtype.kind not in ("iu" if name == "t" else "iubf"):
            raise ValueError(f"{name} must be a list of numbers, with t in whole microseconds")
        for _ in range(0, max(shape[0], 1), READ_EVENTS):
            yield np.frombuffer(member.read(READ_EVENTS * dtype.itemsize), dtype)


def read(path: Path) -> EventStream:
    """Open an `.npz` file of events as a stream."""

    def blocks() -> Iterator[np.ndarray]:
        with zipfile.ZipFile(path) as archive:
            names = [*"xytp", "signal"] if "signal.npy" in archive.namelist() else [*"xytp"]
            for parts in zip(*(_column(archive, name) for name in names), strict=True):
                columns = dict(zip(names, parts))
                yield make_events(columns | {"p": columns["p"] > 0})

    with np.load(path, allow_pickle=False) as arrays:
        return EventStream(int(arrays.get("width", 0)), int(arrays.get("height", 0)), blocks())
