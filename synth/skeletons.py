"""A clip's keypoints, in the field's conventions."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from synth.clip_geometry import CAMERA_FIELDS, GEOMETRY_FIELDS, scene_of_clip, views_of_clip
from synth.config import ClipConfig
from synth.labelling import label_view
from synth_core.clip import OTHERS_FIELDS, SCENE_FIELDS, Clip
from synth_core.errors import SynthError
from synth_motions.body_files import load_body_model, open_body_name
from synth_motions.landmarks import SKELETONS

OUT_OF_VIEW, HIDDEN, SEEN = range(3)
_SAME_BODY_M = 1e-4
_PERSON_FIELDS = [name.removeprefix("others_") for name in OTHERS_FIELDS]
KEYPOINT_FIELDS = tuple(dict.fromkeys([*GEOMETRY_FIELDS, *_PERSON_FIELDS, *OTHERS_FIELDS, "dense_t_us"]))


@dataclass(frozen=True, eq=False)
class Keypoints:
    """One person's J keypoints at F moments."""

    names: tuple[str, ...]
    t_us: np.ndarray
    """(F,)."""
    joints2d: np.ndarray
    """(F, J, 2), in pixels, through the lens."""
    joints3d: np.ndarray
    """(F, J, 3), in metres, in the camera's frame."""
    visibility: np.ndarray
    """(F, J) uint8: 0 is out of view, 1 hidden, and 2 seen."""
    box: np.ndarray
    """(F, 4): left, top, right and bottom of all of the person that is in view, hidden or not. NaN if none is."""
    mirrored: np.ndarray
    """(J,): each keypoint's counterpart on the other side of the body."""
    bones: np.ndarray
    """(B, 2): the pairs of keypoints to join in a drawing."""


def _require(clip: Clip, person: int, names: list[str]) -> None:
    for name in names:
        if (clip.of_person(person, name) if name in _PERSON_FIELDS else clip[name]) is None:
            hint = "Generate with clip.joint_rate_hz, and open" if name.startswith("dense") else "Open"
            raise SynthError(f"These keypoints need the clip's {name}. {hint} the dataset with no `fields`.")


def _with_landmarks(clip: Clip, body_model: str | Path | None) -> Clip:
    """Format 1 stores no landmarks or boxes, so they are worked out from its bodies."""
    _require(
        clip,
        0,
        ["joints3d", "boxes", *(name for name in GEOMETRY_FIELDS if name not in (*OTHERS_FIELDS, *SCENE_FIELDS))],
    )
    model = load_body_model(body_model or open_body_name(clip.params.get("body_model")))
    scene = scene_of_clip(clip, model)
    labels = label_view(ClipConfig(outputs=()), scene, scene.cameras[0], has_others=clip.people > 1)
    if not np.allclose(labels["joints3d"], clip.joints3d, rtol=0, atol=_SAME_BODY_M, equal_nan=True):
        raise SynthError("This clip has no stored landmarks, so give the SMPL file that made it as body_model.")
    return replace(clip, **{name: values for name, values in labels.items() if clip[name] is None})


def keypoints(
    clip: Clip, skeleton: str = "coco17", person: int = 0, body_model: str | Path | None = None, dense: bool = False
) -> Keypoints:
    """One person's keypoints at a clip's label times, as `coco17`, `dhp19`, `h36m` or `smpl` has them.

    Person 0 is the main one. With `dense`, they are at the times of `clip.joint_rate_hz`; hiding and the box are then
    those of the nearest label time. `body_model` is only needed for a format 1 clip that was made with SMPL.
    """
    if skeleton not in SKELETONS:
        raise SynthError(f"There is no skeleton {skeleton!r}. Choose from {', '.join(SKELETONS)}.")
    if clip.is_batch:
        raise SynthError("keypoints takes one clip, and not a batch. Call it in the dataset's transform.")
    if not 0 <= person < max(1, clip.people):
        raise SynthError(f"This clip has {clip.people} people, counted from 0, so it has no person {person}.")
    clip = replace(clip, events=None).numpy()
    if clip.of_person(person, "landmarks3d") is None:
        clip = _with_landmarks(clip, body_model)
    prefix, convention = "dense_" if dense else "", SKELETONS[skeleton]
    _require(clip, person, [f"{prefix}t_us", "t_us", "person_box", *CAMERA_FIELDS])

    def picked(pattern: str) -> np.ndarray:
        names = [pattern.format(kind) for kind in ("joints", "landmarks")]
        _require(clip, person, names)
        return np.concatenate([clip.of_person(person, name) for name in names], axis=1)[:, convention.indices]

    t_us, joints2d, joints3d = clip[f"{prefix}t_us"], picked(prefix + "{}2d"), picked(prefix + "{}3d")
    nearest_frames = np.round(np.interp(t_us, clip.t_us, np.arange(len(clip.t_us)))).astype(int)
    in_view = views_of_clip(clip)[nearest_frames].in_image(joints3d, joints2d)
    visibility = np.where(in_view, np.where(picked("{}_visible")[nearest_frames], SEEN, HIDDEN), OUT_OF_VIEW)
    return Keypoints(
        names=convention.names,
        t_us=t_us,
        joints2d=joints2d,
        joints3d=joints3d,
        visibility=visibility.astype(np.uint8),
        box=clip.of_person(person, "person_box")[nearest_frames],
        mirrored=convention.mirrored,
        bones=convention.bones,
    )
