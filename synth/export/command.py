"""`synth export`: checks the dataset, and has one format's writer write each clip."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.clip_makers import Job
from synth.dataset.body_file import body_file_for_keypoints
from synth.dataset.manifest import SPLITS, Manifest, body_model_of, missing_clips, read_manifest, view_count
from synth.export.body import export_body
from synth.export.per_clip import Aedat4Writer, NpzWriter
from synth.export.writer import Writer
from synth.views import check_view
from synth.workers import Machine
from synth_core.errors import SynthError
from synth_core.folders import EXPORT, Record, claimed
from synth_core.formats.clip_files import clip_path, read_clip
from synth_core.progress import progress_bar

_FORMATS = ("coco", "yolo", "npz", "aedat4", "mmhpsd", "smpl")
_POSE_IMAGE_FORMATS = ("coco", "yolo")


@dataclass(frozen=True)
class ExportOptions:
    """The command's options. `skeleton` and `images` are None where they were not given."""

    format_name: str
    view: int = 0
    skeleton: str | None = None
    images: str | None = None
    body_model: Path | None = None
    overwrite: bool = False


def export(folder: Path | None, out: Path, options: ExportOptions) -> None:
    """Write the dataset in `folder`, or its body model, to `out` in another tool's format."""
    format_name = options.format_name
    if format_name not in _FORMATS:
        raise SynthError(f"Unknown --format {format_name!r}. Choose from {', '.join(_FORMATS)}.")
    if (options.skeleton or options.images) and format_name not in _POSE_IMAGE_FORMATS:
        raise SynthError(f"--skeleton and --images are for --format coco and yolo, and {format_name} takes neither.")
    if format_name == "smpl":
        export_body(folder, out, options.body_model, options.overwrite)
    elif folder is None:
        raise SynthError(f"--format {format_name} needs a dataset: synth export DIR --format {format_name} --out {out}")
    else:
        _export_clips(folder.absolute(), out.absolute(), options)


def _export_clips(folder: Path, out: Path, options: ExportOptions) -> None:
    manifest = read_manifest(folder)
    clip_files = _clip_files(folder, manifest, options.view)
    writer = _make_writer(folder, manifest, clip_files, options)
    for output in writer.needed_outputs:
        if output not in manifest["config"]["clip"]["outputs"]:
            raise SynthError(
                f"{folder} has no {output}, which this export to {options.format_name} needs. "
                "Make data with `synth generate`."
            )
    record = {"format": options.format_name, "view": options.view} | writer.record(clip_files)
    record |= {key: manifest[key] for key in ("clips", "body_model", "config")}

    def only_the_same_export(old: Record) -> Record:
        """Files of another export would be left among the new ones."""
        is_same = all(old[key] == record[key] for key in old.keys() & record.keys())
        if not (options.overwrite and is_same):
            raise SynthError(
                f"{out} is not empty. Choose a new folder, or pass --overwrite to repeat this same export."
            )
        return record

    with claimed(out, EXPORT, record, only_the_same_export):
        finished = Machine("cpu", None).run(functools.partial(_worker, writer, out), list(clip_files.items()))
        results = dict(progress_bar(finished, total=len(clip_files)))
        writer.finish(out, {job: results[job] for job in clip_files})


def _clip_files(folder: Path, manifest: Manifest, view: int) -> dict[Job, Path]:
    """The file of each clip of a finished dataset, in one camera's view."""
    check_view(view, view_count(manifest), folder)
    if any(missing_clips(folder, split, count) for split, count in manifest["clips"].items()):
        raise SynthError(f"{folder} is unfinished. Run the same `synth generate` again first.")
    jobs = [(split, index) for split in SPLITS for index in range(manifest["clips"][split])]
    if not jobs:
        raise SynthError(f"{folder} has no clips.")
    return {job: clip_path(folder, *job, view) for job in jobs}


def _make_writer(folder: Path, manifest: Manifest, clip_files: dict[Job, Path], options: ExportOptions) -> Writer:
    if options.format_name == "npz":
        return NpzWriter()
    if options.format_name == "aedat4":
        return Aedat4Writer()

    # These import torch, which takes seconds.
    from synth.export.coco import CocoWriter
    from synth.export.mmhpsd import MmhpsdWriter
    from synth.export.yolo import YoloWriter

    if options.format_name == "mmhpsd":
        return MmhpsdWriter(manifest["config"], body_model_of(folder, manifest, options.body_model))
    if options.format_name == "yolo" and not all(manifest["clips"].values()):
        raise SynthError(f"YOLO needs train and val images. Add clips to {folder}'s empty split with --n or --n-test.")
    writer_type = CocoWriter if options.format_name == "coco" else YoloWriter
    first_clip_file = next(iter(clip_files.values()))
    body_model = body_file_for_keypoints(folder, manifest, options.body_model)
    return writer_type(first_clip_file, options.skeleton or "coco17", options.images or "events", body_model)


def _worker(writer: Writer, out: Path, device: str) -> Callable[[tuple[Job, Path]], tuple[Job, Any]]:
    def convert(task: tuple[Job, Path]) -> tuple[Job, Any]:
        job, clip_file = task
        return job, writer.write_clip(out, job, read_clip(clip_file, writer.fields))

    return convert
