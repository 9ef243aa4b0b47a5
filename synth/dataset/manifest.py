"""`dataset.json`: what a dataset holds, and whether a run may add to it."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.files import remove_abandoned_partials
from synth_core.folders import DATASET, claimed
from synth_core.formats.clip_files import check_format_version, clip_path
from synth_core.overrides import flattened
from synth_motions.body import BodyModel
from synth_motions.body_files import load_body_model, open_body_name

log = logging.getLogger("synth")

SPLITS = ("train", "test")
# These say how much to make, or where things are. What the paths point to is compared by its hash.
FREE_KEYS = (
    "n",
    "n_test",
    "device",
    "workers",
    "shard",
    "ray",
    "motion.source",
    "body.model",
    "camera.file",
    "scene.textures",
    "scene.models",
    "scene.panoramas",
)
_IDENTITY = {
    "body_model.sha256": "another body model",
    "motions_sha256": "another set of motion files",
    "other_inputs_sha256": "other textures, models or panoramas, or another camera file",
    "plugins_sha256": "another sensor model, camera path or renderer from Python",
    "backend": "another device",
    "generator": "a release of synth that makes different clips",
}

Manifest = dict[str, Any]


def _checked(folder: Path, manifest: Manifest) -> Manifest:
    path = folder / DATASET.record_name
    try:
        check_format_version(manifest["format_version"], path)
        return manifest | {"clips": {split: int(manifest["clips"][split]) for split in SPLITS}}
    except (ValueError, KeyError, TypeError) as error:
        raise SynthError(f"{path} is damaged or is not synth's ({error!r}). Restore it from a copy.") from None


def read_manifest(folder: Path) -> Manifest:
    """The contents of a dataset's `dataset.json`."""
    if not DATASET.holds_one(folder):
        raise SynthError(f"{folder} is not a dataset: it has no {DATASET.record_name}. Make one with `synth generate`.")
    return _checked(folder, DATASET.read_record(folder))


def view_count(manifest: Manifest) -> int:
    """How many cameras film each clip."""
    return 1 + len(manifest["config"]["camera"].get("others", ()))


def may_be_empty(config: dict[str, Any]) -> bool:
    """Whether a manifest's config can give a clip with nobody in it."""
    return round(np.min(config["scene"].get("people", 1))) == 0


def body_source_of(manifest: Manifest, moved_to: str | Path | None) -> str | Path | None:
    """The path or name by which to load a dataset's body model. An open body is known by its hash."""
    return moved_to or open_body_name(manifest["body_model"]["sha256"]) or manifest["config"]["body"]["model"]


def body_model_of(folder: Path, manifest: Manifest, moved_to: str | Path | None) -> BodyModel:
    """A dataset's body model, from where it was or has moved to. Any other is refused."""
    model = load_body_model(body_source_of(manifest, moved_to))
    if model.digest != manifest["body_model"]["sha256"]:
        raise SynthError(
            f"{folder} was made with the body model {manifest['body_model']['name']}, and {model.name} is another. "
            "Give the right file as --body-model, or in Python as body_model."
        )
    return model


def missing_clips(folder: Path, split: str, count: int) -> list[int]:
    """The indices that have no file. It lists a folder for each thousand clips, and opens no file."""
    missing = []
    for first in range(0, count, 1000):
        group = clip_path(folder, split, first).parent
        present = set(os.listdir(group)) if group.is_dir() else set()
        missing += [index for index in range(first, min(count, first + 1000)) if f"{index:06d}.h5" not in present]
    return missing


def remove_scraps(folder: Path) -> None:
    """Remove the partial files of runs that were killed. Call it once no clip is missing."""
    for split in SPLITS:
        for group in (folder / split).glob("*/"):
            remove_abandoned_partials(group)


def differences(old: Manifest, new: Manifest) -> list[str]:
    """What about the old one would give other clips."""
    old_flat, new_flat = flattened(old), flattened(new)
    keys = [
        f"{key.removeprefix('config.')} = {old_flat.get(key)!r} (now {new_flat.get(key)!r})"
        for key in new_flat | old_flat
        if key.startswith("config.") and key.removeprefix("config.") not in FREE_KEYS
        if old_flat.get(key) != new_flat.get(key)
    ]
    return keys + [meaning for key, meaning in _IDENTITY.items() if old_flat.get(key) != new_flat.get(key)]


def check_remake(path: Path, new: Manifest) -> None:
    """If a config file is a dataset's manifest, and no setting was changed, refuse to make other clips than it has."""
    old = json.loads(path.read_text("utf-8-sig")) if path.suffix.lower() == ".json" else {}
    if "format_version" not in old:
        return
    found = differences(old, new | {"backend": old.get("backend")})
    if found and all(difference in _IDENTITY.values() for difference in found):
        raise SynthError(
            f"The dataset of {path} was made with {', '.join(found)}, so these clips would differ. Use that release, "
            "and give its files with --motions, --body-model or --set. To take the settings alone, copy the `config` "
            "section into a JSON file of its own."
        )
    if not found and old.get("backend") != new["backend"]:
        log.warning("That dataset was made on %s. The scenes will be the same, and a few pixels not.", old["backend"])


def start_or_join(folder: Path, manifest: Manifest) -> Manifest:
    """Start a dataset, or join the one that is there. Counts only grow, and shards may all call this at once."""

    def joined(old: Manifest) -> Manifest:
        old = _checked(folder, old)
        if found := differences(old, manifest):
            raise SynthError(
                f"{folder} holds a dataset made with {', '.join(found[:6])}. "
                "Nothing was changed. Use the same settings to add to it, or another --out."
            )
        if not any(any((folder / split).glob("*/[0-9]*.h5")) for split in SPLITS):
            return manifest
        clips = {split: max(old["clips"][split], manifest["clips"][split]) for split in SPLITS}
        config = manifest["config"] | {"n": clips["train"], "n_test": clips["test"]}
        return manifest | {"clips": clips, "config": config}

    with claimed(folder, DATASET, manifest, joined) as record:
        return record
