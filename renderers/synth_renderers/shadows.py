"""People's shadows on the floor, cast by capsules that stand in for their limbs."""

import numpy as np

from synth_core.backend import Backend
from synth_core.joints import JOINT, LIMB_ENDS, LIMB_STARTS
from synth_core.projection import project
from synth_motions.body import Poses
from synth_renderers.cameras import Views
from synth_renderers.kernels.shading import Shadows
from synth_renderers.looks import Lighting

# The limbs, the feet, the two halves of the torso, and the head.
_CAPSULE_STARTS = [*LIMB_STARTS, *(JOINT[n] for n in ("left_ankle", "right_ankle", "pelvis", "spine2", "neck"))]
_CAPSULE_ENDS = [*LIMB_ENDS, *(JOINT[n] for n in ("left_foot", "right_foot", "spine2", "neck", "head"))]
_CAPSULE_RADII_M = np.array([0.11, 0.11, 0.08, 0.08, 0.07, 0.07, 0.06, 0.06, 0.08, 0.08, 0.2, 0.2, 0.14])
_PENUMBRA_PER_M = 0.06
_RECTANGLE_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
_NEAREST_M = 0.05


def _extents(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Left, right, top and bottom (..., 4), from two corners (..., 2)."""
    return np.stack([low[..., 0], high[..., 0], low[..., 1], high[..., 1]], axis=-1)


def _extent_in_image(corners: np.ndarray, views: Views) -> np.ndarray:
    """(N, 4), in the pinhole's pixels, of world points (N, P, 3). Empty for no points."""
    points = views.to_camera(corners)
    pixels, in_front = project(points, views.K), (points[..., 2] > _NEAREST_M).all(1, keepdims=True)
    low = np.where(in_front, pixels.min(1, initial=1e9) - 1, -1e9)
    high = np.where(in_front, pixels.max(1, initial=-1e9) + 1, 1e9)
    return _extents(low, high)


def cast_shadows(people: list[Poses], lighting: Lighting, floor: np.ndarray, views: Views, backend: Backend) -> Shadows:
    """The shadows in each view. `floor` is its corner and two edges."""
    frames, floor_size_m = len(views.zoom), np.linalg.norm(floor[1:], axis=1)
    floor_axes = floor[1:] / floor_size_m[:, None]
    has_shadows = lighting.shadow_depth > 0 and len(lighting.lamps) > 0 and len(people) > 0
    joints = np.stack([poses.joints for poses in people], 1) if has_shadows else np.zeros((frames, 0, len(JOINT), 3))
    lamp = lighting.lamps[0, :3] if has_shadows else np.array([0, 1, 0])
    heights_m = joints[..., 1].clip(0)
    on_floor = (joints - heights_m[..., None] * lamp / lamp[1] - floor[0]) @ floor_axes.T

    starts, ends = on_floor[:, :, _CAPSULE_STARTS], on_floor[:, :, _CAPSULE_ENDS]
    radii_m = _CAPSULE_RADII_M + _PENUMBRA_PER_M * heights_m[:, :, _CAPSULE_STARTS]
    low = (np.minimum(starts, ends) - radii_m[..., None]).min(2)
    high = (np.maximum(starts, ends) + radii_m[..., None]).max(2)
    corners = np.where(_RECTANGLE_CORNERS, high[:, :, None], low[:, :, None]) @ floor_axes + floor[0]
    arrays = {
        "starts": starts,
        "axes": ends - starts,
        "per_length2": 1 / (((ends - starts) ** 2).sum(-1) + 1e-9),
        "per_radius2": radii_m**-2,
        "on_floor": _extents(low, high),
        "in_image": _extent_in_image(corners.reshape(frames, -1, 3), views),
        "floor_size_m": floor_size_m,
    }
    buffers = {name: backend.put(array.astype(np.float32)) for name, array in arrays.items()}
    return Shadows(**buffers, depth=np.float32(lighting.shadow_depth * has_shadows))
