"""Writing files so that nobody ever sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from synth_core.errors import SynthError

PARTIAL_PREFIX = ".partial-"


def holds_files(folder: Path) -> bool:
    """Whether it is a file, or a folder with anything in it but what a killed run leaves."""
    return folder.exists() and (
        not folder.is_dir() or any(not n.startswith(PARTIAL_PREFIX) for n in os.listdir(folder))
    )


def refuse_to_replace(path: Path, overwrite: bool) -> None:
    if not overwrite and path.exists():
        raise SynthError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")


@contextmanager
def written_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    refuse_to_replace(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
        refuse_to_replace(path, overwrite)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
