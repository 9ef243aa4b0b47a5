"""What each format of `synth export` provides."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from synth.clip_makers import Job
from synth_core.clip import PATH_OF_FIELD, Clip


class Writer:
    """Writes a dataset in one format. It is copied to worker processes, which each write some of the clips."""

    needed_outputs: Collection[str] = ()  # those of `clip.outputs` that the dataset must have
    fields: Collection[str] = tuple(PATH_OF_FIELD)  # what to read of each clip

    def record(self, clip_files: dict[Job, Path]) -> dict[str, Any]:
        """What the export's record says beyond the format and the dataset."""
        return {}

    def write_clip(self, out: Path, job: Job, clip: Clip) -> Any:
        """Write one clip's files, and return what `finish` needs to know of it."""
        raise NotImplementedError

    def finish(self, out: Path, results: dict[Job, Any]) -> None:
        """Write what concerns all clips, from what `write_clip` returned for each, in the dataset's order."""
