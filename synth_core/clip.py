"""One clip in memory. docs/dataset.md describes each field."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from synth_core.backend import Buffer
from synth_core.events import Events


def _stored_at(path: str) -> Any:
    return field(default=None, repr=False, metadata={"path": path})


@dataclass(frozen=True, eq=False)
class Clip:
    """A field that was not made, or not asked for, is None. `clip["body/pose"]` finds one by its name in the file."""

    width: int
    height: int
    motion: str
    motion_start_s: float
    backend: str
    params: dict[str, Any] = field(repr=False)
    t_us: Buffer = _stored_at("t_us")
    gray: Buffer = _stored_at("gray")
    silhouette: Buffer = _stored_at("silhouette")
    flow: Buffer = _stored_at("flow")
    flow_valid: Buffer = _stored_at("flow_valid")
    depth: Buffer = _stored_at("depth")
    parts: Buffer = _stored_at("parts")
    betas: Buffer = _stored_at("body/betas")
    pose: Buffer = _stored_at("body/pose")
    transl: Buffer = _stored_at("body/transl")
    joints3d: Buffer = _stored_at("joints3d")
    joints2d: Buffer = _stored_at("joints2d")
    joints_visible: Buffer = _stored_at("joints_visible")
    K: Buffer = _stored_at("camera/K")
    T_camera_world: Buffer = _stored_at("camera/T_camera_world")
    distortion: Buffer = _stored_at("camera/distortion")
    boxes: Buffer = _stored_at("scene/boxes")
    events: Events = _stored_at("events")

    def with_arrays(self, convert: Callable[[Buffer], Buffer]) -> "Clip":
        """With each array that it has converted, but for the events."""
        names = (name for name in PATH_OF_FIELD if name != "events" and self[name] is not None)
        return replace(self, **{name: convert(self[name]) for name in names})

    def __getitem__(self, name: str) -> Any:
        return vars(self)[FIELD_AT_PATH.get(name, name)]


PATH_OF_FIELD = {item.name: item.metadata["path"] for item in fields(Clip) if item.metadata}
FIELD_AT_PATH = {path: name for name, path in PATH_OF_FIELD.items()}
ATTRIBUTES = [item.name for item in fields(Clip) if not item.metadata]
