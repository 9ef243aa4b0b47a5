"""One clip in memory. docs/dataset.md describes each field."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from synth_core.backend import Buffer, to_numpy
from synth_core.events import Events, events_to_host, events_to_torch
from synth_core.projection import Lens


def _stored_at(path: str) -> Any:
    return field(default=None, repr=False, metadata={"path": path})


def _each(convert: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


@dataclass(frozen=True, eq=False)
class Clip:
    """One clip, or a batch of them, with its inputs and labels.

    A field that was not made, or not asked for, is None. `clip["body/pose"]` finds one by its name in the file.
    """

    width: int
    height: int
    motion: str = ""
    motion_start_s: float = 0.0
    backend: str = ""
    params: dict[str, Any] = field(default_factory=dict, repr=False)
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
    people: int = 1
    view: int = 0
    lens_model: str = "radtan"
    instances: Buffer = _stored_at("instances")
    landmarks3d: Buffer = _stored_at("landmarks3d")
    landmarks2d: Buffer = _stored_at("landmarks2d")
    landmarks_visible: Buffer = _stored_at("landmarks_visible")
    person_box: Buffer = _stored_at("person_box")
    bare_silhouette: Buffer = _stored_at("bare_silhouette")
    cloth_swing: Buffer = _stored_at("scene/cloth_swing")
    mesh_vertices: Buffer = _stored_at("scene/mesh_vertices")
    mesh_faces: Buffer = _stored_at("scene/mesh_faces")
    mesh_sizes: Buffer = _stored_at("scene/mesh_sizes")
    T_world_mesh: Buffer = _stored_at("scene/T_world_mesh")
    dense_t_us: Buffer = _stored_at("dense/t_us")
    dense_T_camera_world: Buffer = _stored_at("dense/T_camera_world")
    dense_joints3d: Buffer = _stored_at("dense/joints3d")
    dense_joints2d: Buffer = _stored_at("dense/joints2d")
    dense_landmarks3d: Buffer = _stored_at("dense/landmarks3d")
    dense_landmarks2d: Buffer = _stored_at("dense/landmarks2d")
    others_betas: Buffer = _stored_at("others/body/betas")
    others_pose: Buffer = _stored_at("others/body/pose")
    others_transl: Buffer = _stored_at("others/body/transl")
    others_joints3d: Buffer = _stored_at("others/joints3d")
    others_joints2d: Buffer = _stored_at("others/joints2d")
    others_joints_visible: Buffer = _stored_at("others/joints_visible")
    others_landmarks3d: Buffer = _stored_at("others/landmarks3d")
    others_landmarks2d: Buffer = _stored_at("others/landmarks2d")
    others_landmarks_visible: Buffer = _stored_at("others/landmarks_visible")
    others_person_box: Buffer = _stored_at("others/person_box")
    others_dense_joints3d: Buffer = _stored_at("others/dense/joints3d")
    others_dense_joints2d: Buffer = _stored_at("others/dense/joints2d")
    others_dense_landmarks3d: Buffer = _stored_at("others/dense/landmarks3d")
    others_dense_landmarks2d: Buffer = _stored_at("others/dense/landmarks2d")

    @property
    def is_batch(self) -> bool:
        """Whether it holds several clips, as a `DataLoader` gives them."""
        return isinstance(self.motion, list)

    def lens(self, frame: int) -> Lens:
        """The camera's lens in one frame."""
        K, distortion = (to_numpy(values[frame]).astype(float) for values in (self.K, self.distortion))
        return Lens(K, distortion, fisheye=self.lens_model == "equidistant")

    def of_person(self, person: int, name: str) -> Buffer:
        """One of the fields that every person has. Person 0 is the main one, and the others follow."""
        if person == 0:
            return self[name]
        others = self[f"others_{name}"]
        return None if others is None else others[person - 1]

    def to(self, device: Any) -> "Clip":
        """The same clip or batch as tensors on a torch device. With None, each stays where it is."""
        import torch

        return self._converted(lambda array: torch.as_tensor(array).to(device), lambda e: events_to_torch(e, device))

    def numpy(self) -> "Clip":
        """The same clip or batch as NumPy arrays."""
        return self._converted(to_numpy, events_to_host)

    def _converted(
        self, convert_array: Callable[[Buffer], Buffer], convert_events: Callable[[Events], Events]
    ) -> "Clip":
        converted: dict[str, Any] = {}
        for name in PATH_OF_FIELD:
            value, convert = self[name], convert_events if name == "events" else convert_array
            if value is not None:
                converted[name] = _each(convert, value) if isinstance(value, list) else convert(value)
        return replace(self, **converted)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[FIELD_AT_PATH.get(name, name)]


PATH_OF_FIELD = {item.name: item.metadata["path"] for item in fields(Clip) if item.metadata}
FIELD_AT_PATH = {path: name for name, path in PATH_OF_FIELD.items()}
OTHERS_FIELDS = [name for name in PATH_OF_FIELD if name.startswith("others_")]
SCENE_FIELDS = [name for name, path in PATH_OF_FIELD.items() if path.startswith("scene/")]
ATTRIBUTES = [item.name for item in fields(Clip) if not item.metadata]
