"""`synth export`: a dataset, or its body model, in other tools' formats."""

import functools
import json
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from synth.dataset.manifest import SPLITS, body_model_of, may_be_empty, missing_clips, read_manifest
from synth.generation import Job
from synth.workers import Machine
from synth_core.clip import ATTRIBUTES, PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_core.events import field_names
from synth_core.files import written_atomically
from synth_core.folders import EXPORT, Record, claimed
from synth_core.formats.clip_files import clip_path, read_clip, read_motion_ids
from synth_core.formats.events import write_events
from synth_core.progress import progress_bar
from synth_motions.body_files import load_body_model, write_smpl_pickle

log = logging.getLogger("synth")


def _export_body(folder: Path | None, out: Path, body_model: Path | None, overwrite: bool) -> None:
    """The dataset's body model, or else the given one, or else the open body."""
    if folder is None:
        model, source = load_body_model(body_model), body_model
    else:
        manifest = read_manifest(folder)
        model, source = body_model_of(folder, manifest, body_model), body_model or manifest["config"]["body"]["model"]
    if source and out.exists() and out.samefile(Path(source).expanduser()):
        raise SynthError(f"{out} is also the body model, which would be lost. Choose another --out.")
    if out.suffix != ".pkl":
        raise SynthError(f"smplx reads .pkl files, so --out must end in .pkl, and is {out}.")
    with written_atomically(out, overwrite) as partial:
        write_smpl_pickle(model, partial)


def _write_npz(out: Path, job: Job, clip: Clip) -> None:
    arrays = {name: clip[name] for name in (*ATTRIBUTES, *PATH_OF_FIELD) if name != "events" and clip[name] is not None}
    arrays |= {} if clip.events is None else {name: clip.events[name] for name in field_names(clip.events)}
    arrays["params"] = json.dumps(clip.params)
    with written_atomically(clip_path(out, *job).with_suffix(".npz")) as partial:
        np.savez(partial, **arrays)


def _write_aedat4(out: Path, job: Job, clip: Clip) -> None:
    write_events(
        clip_path(out, *job).with_suffix(".aedat4"), clip.events[[*"xytp"]], clip.width, clip.height, overwrite=True
    )


def _converter(
    folder: Path, out: Path, write: Callable[[Path, Job, Clip], bool | None], device: str
) -> Callable[[Job], bool | None]:
    return lambda job: write(out, job, read_clip(clip_path(folder, *job)))


def export(folder: Path | None, format_name: str, out: Path, body_model: Path | None, overwrite: bool) -> None:
    needs = {"smpl": (), "npz": (), "aedat4": ("events",), "mmhpsd": ("events", "gray")}
    if format_name not in needs:
        raise SynthError(f"Unknown --format {format_name!r}. Choose from {', '.join(needs)}.")
    if format_name == "smpl":
        return _export_body(folder, out, body_model, overwrite)
    if folder is None:
        raise SynthError(f"--format {format_name} needs a dataset: synth export DIR --format {format_name} --out {out}")
    manifest = read_manifest(folder)
    if lacking := [name for name in needs[format_name] if name not in manifest["config"]["clip"]["outputs"]]:
        raise SynthError(
            f"{folder} has no {lacking[0]}, which --format {format_name} needs. Make data with `synth generate`."
        )
    if any(missing_clips(folder, split, count) for split, count in manifest["clips"].items()):
        raise SynthError(f"{folder} is unfinished. Run the same `synth generate` again first.")
    jobs = [(split, index) for split in SPLITS for index in range(manifest["clips"][split])]
    record = {"format": format_name} | {key: manifest[key] for key in ("clips", "body_model", "config")}
    write: Callable[[Path, Job, Clip], bool | None] = _write_npz if format_name == "npz" else _write_aedat4
    if format_name == "mmhpsd":
        from synth.export import mmhpsd

        if may_be_empty(manifest["config"]):
            raise SynthError(f"Every recording of MMHPSD has a person, and {folder} has clips with nobody.")
        write = mmhpsd.make_writer(manifest["config"]["clip"], body_model_of(folder, manifest, body_model))
        # So that a model trained on the export is known to have seen these motions.
        record["motions"] = {
            mmhpsd.recording_name(*job): list(read_motion_ids(clip_path(folder, *job))) for job in jobs
        }

    def only_the_same_export(old: Record) -> Record:
        if not overwrite or old | record != record | old:  # Files of another export would be left among the new ones.
            raise SynthError(
                f"{out} is not empty. Choose a new folder, or pass --overwrite to repeat this same export."
            )
        return record

    converter = functools.partial(_converter, folder.absolute(), out.absolute(), write)
    with claimed(out, EXPORT, record, only_the_same_export):
        results = Machine("cpu", None).run(converter, jobs)
        cropped = sum(map(bool, progress_bar(results, total=len(jobs))))
    if cropped:
        log.warning(
            "In %d of %d clips, MMHPSD's fixed camera sees only part of the person. --preset mmhpsd fits it.",
            cropped,
            len(jobs),
        )
    return None
