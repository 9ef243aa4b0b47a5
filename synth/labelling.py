"""All the labels of one camera's view of a scene."""

from dataclasses import replace

import numpy as np

from synth.config import ClipConfig
from synth.person_labels import Fields, dense_labels, frame_labels
from synth_core.backend import Backend, Buffer
from synth_core.joints import PARENTS
from synth_core.rounding import DEPTH_STEP_M, FLOW_STEP_PX, rounded
from synth_emulators.factory import frames_per_block
from synth_motions.body import SHAPE_COMPONENTS
from synth_motions.landmarks import LANDMARK_NAMES
from synth_renderers.cameras import Camera
from synth_renderers.labels import Labels, store_flow
from synth_renderers.scene import Scene, label_times_us
from synth_renderers.stage import Stage

_IMAGE_TYPES = {"silhouette": np.uint8, "parts": np.uint8, "instances": np.uint8, "depth": np.float32}
_MOST_FRAMES_AT_ONCE, _DENSE_AT_ONCE = 256, 2048  # Memory grows with these.


def _absent_people(people: int, frames: int, dense_moments: int) -> Fields:
    """Every per-person field with a person axis, as it is for someone who is not there."""
    shapes: dict[str, tuple[int, ...]] = {"betas": (SHAPE_COMPONENTS,), "pose": (frames, len(PARENTS), 3)}
    shapes |= {"transl": (frames, 3), "person_box": (frames, 4)}
    fields: Fields = {}
    for name, count in (("joints", len(PARENTS)), ("landmarks", len(LANDMARK_NAMES))):
        fields[f"{name}_visible"] = np.zeros((people, frames, count), np.uint8)
        shapes |= {f"{name}{axes}d": (frames, count, axes) for axes in (2, 3)}
        shapes |= {f"dense_{name}{axes}d": (dense_moments, count, axes) for axes in (2, 3) if dense_moments}
    return fields | {name: np.full((people, *shape), np.nan, np.float32) for name, shape in shapes.items()}


def _empty_images(
    clip: ClipConfig, shape: tuple[int, int, int], has_others: bool, backend: Backend
) -> dict[str, Buffer]:
    names = [name for name in _IMAGE_TYPES if clip.makes(name)] + ["instances"] * (has_others and clip.has_images)
    return {name: backend.empty(shape, _IMAGE_TYPES[name]) for name in names}


def _fill(people: Fields, moments: slice, labelled: list[Fields]) -> None:
    for person, fields in enumerate(labelled):
        for name, values in fields.items():
            people[name][person, moments] = values


def _dense_times_us(scene: Scene, rate_hz: float | None) -> np.ndarray:
    if rate_hz is None:
        return np.zeros(0, np.int64)
    t_us = label_times_us(int(scene.t_us[-1] * rate_hz / 1e6) + 2, rate_hz)
    return t_us[t_us <= scene.t_us[-1]]


def bare_silhouettes(scene: Scene, camera: Camera, backend: Backend) -> Buffer:
    """The main person's silhouette as it would be if nobody's clothes or hair had a shape of their own."""
    people = [replace(person, outfit=replace(person.outfit, cut=None)) for person in scene.people]
    stage, size = Stage(replace(scene, people=people), camera, backend), (camera.height, camera.width)
    masks, step = (
        backend.empty((len(scene.t_us), *size), np.uint8),
        min(frames_per_block(size, backend), _MOST_FRAMES_AT_ONCE),
    )
    for first in range(0, len(masks), step):
        masks[first : first + step] = Labels(stage, scene.t_us[first : first + step] / 1e6).silhouette
    return masks


def label_view(clip: ClipConfig, scene: Scene, camera: Camera, backend: Backend, has_others: bool) -> dict[str, Buffer]:
    """A `Clip`'s labels, by field. Images stay on the backend's device, and the rest are NumPy arrays."""
    frames, size, dense_us = len(scene.t_us), (camera.height, camera.width), _dense_times_us(scene, clip.joint_rate_hz)
    people = _absent_people(max(1, len(scene.people)), frames, len(dense_us))
    for number, person in enumerate(scene.people):
        people["betas"][number] = person.body.betas
    images = _empty_images(clip, (frames, *size), has_others, backend)
    made: dict[str, Buffer] = {"t_us": scene.t_us} | images
    if clip.makes("flow"):
        made["flow"] = backend.empty((frames - 1, *size, 2), np.float16)
        made["flow_valid"] = backend.empty((frames - 1, *size), np.uint8)

    if clip.makes("bare_silhouette"):
        made["bare_silhouette"] = bare_silhouettes(scene, camera, backend)

    stage, views = Stage(scene, camera, backend), []
    step = min(frames_per_block(size, backend) // 2, _MOST_FRAMES_AT_ONCE) if clip.has_images else _MOST_FRAMES_AT_ONCE
    for first in range(0, frames - 1, step):
        block = slice(first, min(first + step + 1, frames))  # Blocks share a frame, for the flow between them.
        labels = Labels(stage, scene.t_us[block] / 1e6)
        for name in images:
            images[name][block] = rounded(labels.depth, DEPTH_STEP_M) if name == "depth" else getattr(labels, name)
        if clip.makes("flow"):
            starts, intervals = np.arange(block.stop - first - 1), slice(first, block.stop - 1)
            flow, made["flow_valid"][intervals] = labels.flow(np.column_stack([starts, starts + 1]))
            store_flow(rounded(flow, FLOW_STEP_PX), made["flow"][intervals])
        _fill(people, block, frame_labels(labels, list(scene.people)))
        views.append(labels.views[1:] if first else labels.views)
    for name in ("K", "T_camera_world", "distortion"):
        made[name] = np.concatenate([getattr(block_views, name) for block_views in views]).astype(np.float32)

    if len(dense_us):
        made |= {"dense_t_us": dense_us, "dense_T_camera_world": np.empty((len(dense_us), 4, 4), np.float32)}
    for first in range(0, len(dense_us), _DENSE_AT_ONCE):
        block = slice(first, first + _DENSE_AT_ONCE)
        t_s = dense_us[block] / 1e6
        dense_views = camera.views(t_s)
        made["dense_T_camera_world"][block] = dense_views.T_camera_world
        _fill(people, block, [dense_labels(person, dense_views, t_s) for person in scene.people])

    made |= {name: values[0] for name, values in people.items()}
    return made | ({f"others_{name}": values[1:] for name, values in people.items()} if has_others else {})
