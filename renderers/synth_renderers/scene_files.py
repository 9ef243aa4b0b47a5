"""A scene in a `.npz` file: its arrays, and JSON for the rest. Reading one runs no code."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.projection import Lens
from synth_motions.animation import Animation
from synth_motions.body import Body, BodyModel
from synth_motions.body_files import load_body_model, open_body_name
from synth_renderers.boxes import Box
from synth_renderers.cameras import Camera
from synth_renderers.looks import Backdrop, Glow, Lighting, Pattern
from synth_renderers.outfit import Cut, Outfit
from synth_renderers.scene import Mesh, Person, Scene
from synth_renderers.trajectory import Trajectory

_FORMAT_VERSION = 1
_KINDS = (Animation, Backdrop, Box, Camera, Cut, Glow, Lens, Lighting, Mesh, Outfit, Pattern, Person, Scene, Trajectory)
_KIND_OF_NAME: dict[str, Any] = {kind.__name__: kind for kind in _KINDS}


def to_plain(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Any part of a scene, as what JSON holds. Its arrays go into `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Body):
        return {"betas": value.betas.tolist(), "body_model": [value.model.name, value.model.digest]}
    if isinstance(value, _KINDS):
        names = value._fields if isinstance(value, Lens) else [field.name for field in dataclasses.fields(value)]
        return {
            "kind": type(value).__name__,
            "fields": {name: to_plain(getattr(value, name), arrays) for name in names},
        }
    if isinstance(value, dict):
        return {"dict": value}
    if isinstance(value, list | tuple):
        return [to_plain(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(value: Any, arrays: Any, model: BodyModel | None) -> Any:
    """The inverse of `to_plain`, for people of this body model, or else of the open body that they name."""
    if isinstance(value, list):
        return tuple(from_plain(item, arrays, model) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "betas" in value:
        name, digest = value["body_model"]
        model = model or load_body_model(open_body_name(digest))
        if digest != model.digest:
            raise SynthError(f"The scene's people are of the body model {name}. Give that file as body_model.")
        return model.shaped(np.array(value["betas"]))
    if "dict" in value:
        return value["dict"]
    fields = {name: from_plain(item, arrays, model) for name, item in value["fields"].items()}
    return _KIND_OF_NAME[value["kind"]](**fields)


def save_scene(path: str | os.PathLike, scene: Scene, overwrite: bool = False) -> None:
    """Write a scene to a `.npz` file. It names its body model by hash, and any images by their paths."""
    arrays: dict[str, Any] = {}
    description = json.dumps({"format_version": _FORMAT_VERSION, "scene": to_plain(scene, arrays)})
    with written_atomically(Path(path), overwrite) as partial, partial.open("wb") as file:
        np.savez_compressed(file, description=description, **arrays)


def load_scene(path: str | os.PathLike, body_model: str | Path | None = None) -> Scene:
    """Read a scene that `save_scene` wrote. `body_model` is its people's SMPL file, if not an open body."""
    model = None if body_model is None else load_body_model(body_model)
    try:
        with np.load(path, allow_pickle=False) as arrays:
            description = json.loads(str(arrays["description"]))
            if description["format_version"] > _FORMAT_VERSION:
                raise SynthError(f"{path} is from a later release. Upgrade synth.")
            return from_plain(description["scene"], arrays, model)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise SynthError(f"{path} is not a scene that synth saved, or is damaged ({error}).") from None
