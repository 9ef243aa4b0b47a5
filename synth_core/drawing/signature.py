"""Telling our own pictures and videos from a user's. A command may replace the first kind, and never the second."""

import os
from collections.abc import Iterable
from pathlib import Path

from synth_core.errors import SynthError

SIGNATURE = "Drawn by synth-hpe"  # in the metadata of every PNG and MP4 that we write
_METADATA_BYTES = 4096  # A PNG has its text near the start, and an MP4 at the end.


def _is_signed(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_METADATA_BYTES)
        file.seek(-len(start), os.SEEK_END)
        return SIGNATURE.encode() in start + file.read()


def refuse_to_replace_foreign(paths: Iterable[Path]) -> None:
    """Raise if a picture or video is already there, and synth did not draw it."""
    for path in paths:
        if path.exists() and not (path.is_file() and _is_signed(path)):
            raise SynthError(f"This would replace {path}, which synth did not draw. Move it, or use another --out.")
