"""AMASS sequences: SMPL, SMPL-H or SMPL-X poses in a Z-up world."""

import io

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.errors import SynthError
from synth_core.formats.npz_files import read_npz
from synth_core.joints import PARENTS
from synth_motions.frame_rates import is_claimed_rate
from synth_motions.motion import Motion, screened_motion
from synth_motions.quaternions import IDENTITY, chain, product, rotate, stack_tracks
from synth_motions.rotations import shortest_arc_quats
from synth_motions.skeleton import AXES

_RATE_KEYS = ("mocap_framerate", "mocap_frame_rate")
_SHARED_JOINTS = 22  # The three models differ only in the hands and face, which follow these.
# The subject's own skeleton needs the licence-gated model, so an average one stands in.
_LEG_LENGTH_M = 0.78
_PELVIS_TO_HIPS_M = np.array([0.0, -0.09, 0.0])


def _stated_rate(arrays: dict[str, np.ndarray]) -> float:
    for key in _RATE_KEYS:
        if key in arrays:
            return float(arrays[key].item())
    raise SynthError("it states no mocap_framerate; set motion.fps")


def read_amass(data: bytes, fps: float | None, up_axis: str | None, known_fps: float) -> Motion:
    """The motion in an `.npz` file. `fps` overrides any rate, and `known_fps` replaces a stated 120 Hz."""
    arrays = read_npz(io.BytesIO(data), ("poses", "trans", *_RATE_KEYS))
    if missing := [key for key in ("poses", "trans") if key not in arrays]:
        raise SynthError(f"it has no {missing[0]!r} array, so it is not an AMASS motion")
    poses, travel_m = np.asarray(arrays["poses"], float), np.asarray(arrays["trans"], float)
    if fps is None:
        stated_fps = _stated_rate(arrays)
        fps = known_fps if is_claimed_rate(stated_fps) else stated_fps
    poses = poses.reshape(len(poses), -1, 3)
    if poses.shape[1] < _SHARED_JOINTS or travel_m.shape != (len(poses), 3):
        raise SynthError(f"it needs poses of (N, 66 or more) and trans of (N, 3), but trans is {travel_m.shape}")
    to_y_up = shortest_arc_quats(AXES[up_axis or "z"], AXES["y"])
    local = [Rotation.from_rotvec(poses[:, joint]).as_quat() for joint in range(_SHARED_JOINTS)]
    local[0] = product(to_y_up, local[0])
    straight_hands = [IDENTITY] * 2
    world = chain(local + straight_hands, PARENTS)
    hips = (rotate(to_y_up, travel_m) + rotate(world[0], _PELVIS_TO_HIPS_M)) / _LEG_LENGTH_M
    return screened_motion(fps, stack_tracks(world), hips, from_smpl=True)
