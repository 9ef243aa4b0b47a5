"""The pose that tracking starts from, as a user gives it. Each is a `Pose` of one person at one moment."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_motions.body_files import OPEN_BODY_FILES, open_body_name
from synth_training.layers.body import Pose, pose_labels

_PLAUSIBLE_DEPTHS_M = (0.2, 100)


def pose_of_clip(clip: Clip, body: BodyModel) -> Pose:
    """A clip's true first pose."""
    digest = clip.params.get("body_model", body.digest)
    if digest != body.digest:
        raise SynthError(
            f"The clip was made with another body model than {body.name}. "
            f"Give {open_body_name(digest) or 'its file'} as --body-model, or in Python as body_model."
        )
    return Pose(**{name: values[None] for name, values in pose_labels(clip, slice(1)).items()})


def pose_from_smpl(values: Mapping[str, Any], body: BodyModel) -> Pose:
    """The first pose in SMPL's `betas`, `pose` (or `global_orient` and `body_pose`) and `transl`."""

    def first(key: str, count: int) -> np.ndarray:
        return to_numpy(values[key]).reshape(-1, count)[0].astype(float)

    try:
        is_split = "pose" not in values and "body_pose" in values
        pose = np.r_[first("global_orient", 3), first("body_pose", 69)] if is_split else first("pose", 72)
        betas = to_numpy(values["betas"]).ravel()[:SHAPE_COMPONENTS].reshape(SHAPE_COMPONENTS)
        pelvis = first("transl", 3) + body.shaped(betas).joints[0]
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise SynthError(f"A start pose must have betas (10), pose (72) and transl (3): {error}") from None
    nearest_m, farthest_m = _PLAUSIBLE_DEPTHS_M
    if not np.isfinite([*pose, *pelvis]).all() or not nearest_m < pelvis[2] < farthest_m:
        raise SynthError(
            f"A start pose must be finite and in the camera's frame, in metres with z forwards. "
            f"Its pelvis is at {pelvis}."
        )
    rotations = Rotation.from_rotvec(pose.reshape(24, 3)).as_matrix()
    return Pose(*(torch.tensor(array).float() for array in (betas[None], rotations[None, None], pelvis[None, None])))


def read_start(path: Path, body: BodyModel) -> Pose:
    """The first pose in a `.npz` of SMPL parameters, whose betas must be this body model's."""
    try:
        with np.load(path, allow_pickle=False) as saved:
            pose = pose_from_smpl(saved, body)
            digest = str(saved.get("body_model_sha256", ""))
    except (SynthError, OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise SynthError(f"{path} must be a start-pose run, or a .npz of SMPL parameters. {error}") from None
    may_be_smpl_s = not digest and pose.betas.any() and body.name in OPEN_BODY_FILES
    if digest not in ("", body.digest) or may_be_smpl_s:
        raise SynthError(
            f"The betas in {path} are not known to be those of {body.name}. Give their SMPL file as --body-model, "
            f"or set them to zero. If they are this model's, store body_model_sha256={body.digest!r} beside them."
        )
    return pose
