"""All the labels of one camera's view of a scene."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from synth.clip_geometry import CAMERA_FIELDS
from synth.config import ClipConfig
from synth.person_labels import Fields, dense_labels, frame_labels
from synth_core.backend import CPU, Buffer
from synth_core.joints import PARENTS
from synth_core.rounding import DEPTH_STEP_M, FLOW_STEP_PX, rounded
from synth_emulators.factory import frames_per_block
from synth_motions.body import SHAPE_COMPONENTS
from synth_motions.landmarks import LANDMARK_NAMES
from synth_renderers.cameras import Camera, Views
from synth_renderers.labels import IMAGE_TYPES, Labels, store_flow
from synth_renderers.scene import Scene, label_times_us
from synth_renderers.stage import Stage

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


def empty_images(
    clip: ClipConfig, frames: int, camera: Camera, has_others: bool, empty: Callable[..., Buffer]
) -> tuple[dict[str, Buffer], dict[str, Buffer]]:
    """The unfilled images that a clip has at its label times, and those that it has for its flow, by field."""
    size = camera.height, camera.width
    names = [name for name in IMAGE_TYPES if clip.makes(name)] + ["instances"] * (has_others and clip.has_images)
    images = {name: empty((frames, *size), IMAGE_TYPES[name]) for name in names}
    if not clip.makes("flow"):
        return images, {}
    return images, {
        "flow": empty((frames - 1, *size, 2), np.float16),
        "flow_valid": empty((frames - 1, *size), np.uint8),
    }


def label_blocks(clip: ClipConfig, frames: int, camera: Camera) -> list[slice]:
    """The runs of frames that are labelled together. Each shares a frame with the next, for the flow between them."""
    fitting = frames_per_block((camera.height, camera.width), "cpu") // 2
    step = min(fitting, _MOST_FRAMES_AT_ONCE) if clip.has_images else _MOST_FRAMES_AT_ONCE
    return [slice(first, min(first + step + 1, frames)) for first in range(0, frames - 1, step)]


def fill(people: Fields, moments: slice, labelled: list[Fields]) -> None:
    """Write each person's fields at some moments into those with a person axis."""
    for person, fields in enumerate(labelled):
        for name, values in fields.items():
            people[name][person, moments] = values


def _dense_times_us(scene: Scene, rate_hz: float | None) -> np.ndarray:
    if rate_hz is None:
        return np.zeros(0, np.int64)
    t_us = label_times_us(int(scene.t_us[-1] * rate_hz / 1e6) + 2, rate_hz)
    return t_us[t_us <= scene.t_us[-1]]


def people_and_dense_fields(clip: ClipConfig, scene: Scene, camera: Camera) -> tuple[dict[str, Buffer], Fields]:
    """Every per-person field, filled in but for the label times; and the dense fields that are no person's."""
    dense_us = _dense_times_us(scene, clip.joint_rate_hz)
    people = _absent_people(max(1, len(scene.people)), len(scene.t_us), len(dense_us))
    for number, person in enumerate(scene.people):
        people["betas"][number] = person.body.betas
    T_camera_world = np.empty((len(dense_us), 4, 4), np.float32)
    for first in range(0, len(dense_us), _DENSE_AT_ONCE):
        block = slice(first, first + _DENSE_AT_ONCE)
        t_s = dense_us[block] / 1e6
        views = camera.views(t_s)
        T_camera_world[block] = views.T_camera_world
        fill(people, block, [dense_labels(person, views, t_s) for person in scene.people])
    return people, {"dense_t_us": dense_us, "dense_T_camera_world": T_camera_world} if len(dense_us) else {}


def camera_fields(views: list[Views]) -> Fields:
    """A clip's camera fields, from its views in runs of frames."""
    return {name: np.concatenate([getattr(own, name) for own in views]).astype(np.float32) for name in CAMERA_FIELDS}


def by_person(people: dict[str, Buffer], has_others: bool) -> dict[str, Buffer]:
    """Fields with a person axis, as a clip has them: the main person's, and perhaps the others'."""
    main = {name: values[0] for name, values in people.items()}
    return main | ({f"others_{name}": values[1:] for name, values in people.items()} if has_others else {})


def without_cuts(scene: Scene) -> Scene:
    """The scene as it would be if nobody's clothes or hair had a shape of their own."""
    return replace(scene, people=[replace(person, outfit=replace(person.outfit, cut=None)) for person in scene.people])


def silhouettes(clip: ClipConfig, scene: Scene, camera: Camera) -> np.ndarray:
    """The main person's silhouette alone."""
    stage, masks = Stage(scene, camera), np.empty((len(scene.t_us), camera.height, camera.width), np.uint8)
    for block in label_blocks(clip, len(masks), camera):
        masks[block] = Labels(stage, scene.t_us[block] / 1e6).silhouette
    return masks


def label_view(clip: ClipConfig, scene: Scene, camera: Camera, has_others: bool) -> dict[str, Buffer]:
    """A `Clip`'s labels, by field, made on the CPU."""
    people, dense = people_and_dense_fields(clip, scene, camera)
    images, flow = empty_images(clip, len(scene.t_us), camera, has_others, CPU.empty)
    made = {"t_us": scene.t_us} | images | flow | dense
    if clip.makes("bare_silhouette"):
        made["bare_silhouette"] = silhouettes(clip, without_cuts(scene), camera)

    stage, views = Stage(scene, camera), []
    for block in label_blocks(clip, len(scene.t_us), camera):
        labels = Labels(stage, scene.t_us[block] / 1e6)
        for name in images:
            images[name][block] = rounded(labels.depth, DEPTH_STEP_M) if name == "depth" else getattr(labels, name)
        if flow:
            starts, intervals = np.arange(block.stop - block.start - 1), slice(block.start, block.stop - 1)
            flow_px, flow["flow_valid"][intervals] = labels.flow(np.column_stack([starts, starts + 1]))
            store_flow(rounded(flow_px, FLOW_STEP_PX), flow["flow"][intervals])
        fill(people, block, frame_labels(labels, list(scene.people)))
        views.append(labels.views[1:] if block.start else labels.views)
    return made | camera_fields(views) | by_person(people, has_others)
