"""Claiming an output folder, so that no two commands mix their results or replace someone else's."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from synth_core.errors import SynthError
from synth_core.files import PARTIAL_PREFIX, written_atomically

Record = dict[str, Any]

_LOCK_NAME = ".lock"


@dataclass(frozen=True)
class FolderKind:
    """A kind of output folder. Its record is a JSON file that says what the folder holds."""

    name: str
    record_name: str
    lock_wait_s: float = 0.0  # above zero where several processes are meant to join, each for a moment

    def holds_one(self, folder: Path) -> bool:
        """Whether the folder is of this kind."""
        return (folder / self.record_name).is_file()

    def read_record(self, folder: Path) -> Record:
        """The record of a folder of this kind."""
        path = folder / self.record_name
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise SynthError(f"{path} is damaged or is not synth's ({error!r}). Restore it from a copy.") from None


DATASET = FolderKind("dataset", "dataset.json", lock_wait_s=600)
RUN = FolderKind("run", "run.json")
SWEEP = FolderKind("sweep", "sweep.json")
EXPORT = FolderKind("export", "synth-export.json")
RECORD_NAMES = {kind.record_name for kind in (DATASET, RUN, SWEEP, EXPORT)}


def _refuse_other_files(folder: Path, kind: FolderKind) -> None:
    advice = f"--out takes a new or empty folder, or the {kind.name} to go on with."
    if folder.exists() and not folder.is_dir():
        raise SynthError(f"{folder} is a file. {advice}")
    names = os.listdir(folder) if folder.exists() else []
    others = [name for name in names if name != _LOCK_NAME and not name.startswith(PARTIAL_PREFIX)]
    if others and not kind.holds_one(folder):
        raise SynthError(f"{folder} holds other files, such as {others[0]}. {advice}")


@contextlib.contextmanager
def claimed(folder: Path, kind: FolderKind, record: Record, resume: Callable[[Record], Record]) -> Iterator[Record]:
    """Lock a folder for the length of the block, and write its record.

    The folder must be new, empty or of this kind. If it has a record, `resume` is given that one, and either raises
    or returns the record to go on with. The lock ends with the process, however that ends.
    """
    _refuse_other_files(folder, kind)  # Before the lock too, to leave no lock file among someone's files.
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK_NAME).acquire(kind.lock_wait_s)
    except Timeout:
        raise SynthError(f"Another process is writing to {folder}. Let it finish, or use another --out.") from None
    with lock:
        _refuse_other_files(folder, kind)
        if kind.holds_one(folder):
            record = resume(kind.read_record(folder))
        with written_atomically(folder / kind.record_name) as partial:
            partial.write_text(json.dumps(record, indent=1))
        yield record
