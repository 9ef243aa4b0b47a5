"""The formats with one file for each clip, in the dataset's own folder layout."""

import json
from pathlib import Path

import numpy as np

from synth.clip_makers import Job
from synth.export.writer import Writer
from synth_core.clip import ATTRIBUTES, PATH_OF_FIELD, Clip
from synth_core.events import field_names
from synth_core.files import written_atomically
from synth_core.formats.clip_files import clip_path
from synth_core.formats.events import write_events


class NpzWriter(Writer):
    """All of a clip's fields as NumPy arrays, with an array for each column of its events."""

    def write_clip(self, out: Path, job: Job, clip: Clip) -> None:
        """Write the fields that one clip has as a `.npz`."""
        arrays = {name: clip[name] for name in (*ATTRIBUTES, *PATH_OF_FIELD) if clip[name] is not None}
        arrays["params"] = json.dumps(clip.params)
        if (events := arrays.pop("events", None)) is not None:
            arrays |= {name: events[name] for name in field_names(events)}
        with written_atomically(clip_path(out, *job).with_suffix(".npz")) as partial:
            np.savez(partial, **arrays)


class Aedat4Writer(Writer):
    """A clip's events, as an iniVation camera would record them."""

    needed_outputs = ("events",)
    fields = ("events",)

    def write_clip(self, out: Path, job: Job, clip: Clip) -> None:
        """Write one clip's events as an `.aedat4`."""
        path = clip_path(out, *job).with_suffix(".aedat4")
        write_events(path, clip.events[["x", "y", "t", "p"]], clip.width, clip.height, overwrite=True)
