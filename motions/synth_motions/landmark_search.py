"""Finding landmarks on a body model by its geometry, since two meshes of one size need not share their numbering.

A landmark is found as a blend: (V,) weights of the vertices, none negative, that sum to 1.
The model is at rest: +y is up, it faces +z, +x is to its left, and its arms are out with the palms down.
"""

import numpy as np
from scipy.optimize import nnls

from synth_core.errors import SynthError
from synth_core.joints import HIPS, JOINT
from synth_motions.body import SHAPE_COMPONENTS, Body, BodyModel

X, Y, Z = range(3)
_SIDES = (("left", 1), ("right", -1))  # with the sign of x on that side

# The vertices that smplx takes for COCO's face points on real SMPL.
SMPL_FACE_VERTICES = {"nose": 332, "left_eye": 2800, "right_eye": 6260, "left_ear": 583, "right_ear": 4071}

# The face, in units of the height from the tip of the nose to the crown, which is about 14 cm.
_EYE_HEIGHT = 0.235  # above the tip of the nose
_EYE_SIDEWAYS = 0.22
_EYELID_REACH = 0.06  # above and below the eye's centre
_EAR_HEIGHTS = (-0.2, 0.35)  # The ears lie between these heights above the tip of the nose.
_EAR_THICKNESS = 0.08
_SAME_FEATURE = 0.2  # A vertex this close to a feature is on it.

# The rest of the body, in units of its height.
_SHOULDER_MARKER_INWARDS = 0.02  # from the joint, so that the marker stays on top when the arm is lowered
_WAISTBAND_ABOVE_PELVIS = 0.01
_WAISTBAND_SIDEWAYS = 0.065
_H36M_HIP_ABOVE_HIP_JOINT = 0.04
_H36M_HIP_SIDEWAYS = 0.079
_H36M_SHOULDER_SIDEWAYS = 0.085
_H36M_SHOULDER_UNDER_SKIN = 0.015
_H36M_THORAX_ABOVE_NECK = 0.006
_H36M_HEAD_UNDER_CROWN = 0.022

_WRIST_MARKER_ALONG_HAND = 0.3  # of the way from the wrist joint to the hand joint

_CANDIDATE_VERTICES = 800  # A point inside the body is a blend of some of this many vertices around it.
# How much each aim of that blend counts, against a metre of error in following the body's shape.
_EXACTNESS = 100.0
_RIGIDITY = 1.0


def _vertex(body: Body, index: int) -> np.ndarray:
    blend = np.zeros(len(body.vertices))
    blend[index] = 1
    return blend


def _skin_over(body: Body, point: np.ndarray, axis: int, sign: int = 1) -> np.ndarray:
    """Where a ray along `axis`, aimed at `point` from far away on the side with this `sign`, first meets the skin."""
    across = [other for other in (X, Y, Z) if other != axis]
    corners = body.vertices[body.model.faces]
    offsets = corners[..., across] - point[across]
    second, third = np.roll(offsets, -1, axis=1), np.roll(offsets, -2, axis=1)
    areas = second[..., 0] * third[..., 1] - second[..., 1] * third[..., 0]  # of the triangle opposite each corner
    is_hit = ((areas >= 0).all(1) | (areas <= 0).all(1)) & (areas.sum(1) != 0)
    if not is_hit.any():
        raise SynthError(
            f"Keypoints cannot be placed on the body model {body.model.name}: it has no skin near {point.round(2)}. "
            "It must be a whole person in SMPL's rest pose."
        )
    barycentric = areas[is_hit] / areas[is_hit].sum(1, keepdims=True)
    first = (sign * barycentric * corners[is_hit, :, axis]).sum(1).argmax()
    blend = np.zeros(len(body.vertices))
    blend[body.model.faces[is_hit][first]] = barycentric[first]
    return blend


def _face(body: Body) -> dict[str, np.ndarray]:
    """The nose, eyes and ears. SMPL's vertex numbers are used if they all land on those features."""
    vertices = body.vertices
    above_neck = np.flatnonzero(vertices[:, Y] > body.joints[JOINT["head"], Y] - 0.03)
    nose = above_neck[vertices[above_neck, Z].argmax()]
    unit_m = vertices[:, Y].max() - vertices[nose, Y]
    from_nose = (vertices - vertices[nose]) / unit_m
    at_ear_height = np.flatnonzero((from_nose[:, Y] > _EAR_HEIGHTS[0]) & (from_nose[:, Y] < _EAR_HEIGHTS[1]))

    face = {"nose": _vertex(body, nose)}
    for side, x_sign in _SIDES:
        # Between the lids, as a mesh may have an empty socket where the eyeball would be.
        lid_heights = _EYE_HEIGHT - _EYELID_REACH, _EYE_HEIGHT + _EYELID_REACH
        lids = [vertices[nose] + unit_m * np.array([x_sign * _EYE_SIDEWAYS, height, 0]) for height in lid_heights]
        face[f"{side}_eye"] = np.mean([_skin_over(body, lid, Z) for lid in lids], axis=0)
        # Between the top and the bottom of what stands out most from the side of the head.
        outwards = x_sign * from_nose[at_ear_height, X]
        ear = at_ear_height[outwards > outwards.max() - _EAR_THICKNESS]
        top, bottom = ear[vertices[ear, Y].argmax()], ear[vertices[ear, Y].argmin()]
        face[f"{side}_ear"] = (_vertex(body, top) + _vertex(body, bottom)) / 2

    is_numbered_as_smpl = all(
        index < len(vertices) and np.linalg.norm(vertices[index] - face[name] @ vertices) < _SAME_FEATURE * unit_m
        for name, index in SMPL_FACE_VERTICES.items()
    )
    return {name: _vertex(body, index) for name, index in SMPL_FACE_VERTICES.items()} if is_numbered_as_smpl else face


def _height_m(body: Body) -> float:
    return float(np.ptp(body.vertices[:, Y]))


def _dhp19_markers(body: Body) -> dict[str, np.ndarray]:
    """Markers on top of the head and shoulders, behind the elbows and wrists, and in front of the waist and legs."""
    height_m = _height_m(body)
    markers = {"dhp19_head": _vertex(body, int(body.vertices[:, Y].argmax()))}
    for side, x_sign in _SIDES:
        shoulder, elbow, wrist, hand, knee, ankle = (
            body.joints[JOINT[f"{side}_{joint}"]] for joint in ("shoulder", "elbow", "wrist", "hand", "knee", "ankle")
        )
        inwards_m = height_m * np.array([-x_sign * _SHOULDER_MARKER_INWARDS, 0, 0])
        to_waistband_m = height_m * np.array([x_sign * _WAISTBAND_SIDEWAYS, _WAISTBAND_ABOVE_PELVIS, 0])
        markers |= {
            f"dhp19_{side}_shoulder": _skin_over(body, shoulder + inwards_m, Y),
            f"dhp19_{side}_elbow": _skin_over(body, elbow, Z, sign=-1),
            f"dhp19_{side}_wrist": _skin_over(body, wrist + _WRIST_MARKER_ALONG_HAND * (hand - wrist), Y),
            f"dhp19_{side}_hip": _skin_over(body, body.joints[JOINT["pelvis"]] + to_waistband_m, Z),
            f"dhp19_{side}_knee": _skin_over(body, knee, Z),
            f"dhp19_{side}_ankle": _skin_over(body, ankle, Z),
        }
    return markers


def _h36m_points(body: Body, on_skin: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The positions of those of Human3.6M's joints that differ from SMPL's, on a body of any shape."""
    height_m = _height_m(body)
    up_m, left_m = np.array([0, height_m, 0]), np.array([height_m, 0, 0])
    pelvis = body.joints[HIPS].mean(0) + _H36M_HIP_ABOVE_HIP_JOINT * up_m
    thorax = body.joints[JOINT["neck"]] + _H36M_THORAX_ABOVE_NECK * up_m
    spine = body.joints[JOINT["spine2"]].copy()
    spine[Y] = (pelvis[Y] + thorax[Y]) / 2
    points = {
        "spine": spine,
        "thorax": thorax,
        "neck_nose": (body.joints[JOINT["head"]] + on_skin["nose"] @ body.vertices) / 2,
        "head": on_skin["dhp19_head"] @ body.vertices - _H36M_HEAD_UNDER_CROWN * up_m,
    }
    for side, x_sign in _SIDES:
        points[f"{side}_hip"] = pelvis + x_sign * _H36M_HIP_SIDEWAYS * left_m
        shoulder = on_skin[f"dhp19_{side}_shoulder"] @ body.vertices - _H36M_SHOULDER_UNDER_SKIN * up_m
        shoulder[X] = thorax[X] + x_sign * _H36M_SHOULDER_SIDEWAYS * height_m
        points[f"{side}_shoulder"] = shoulder
    return points


def _blend_inside(shapes: list[Body], positions: np.ndarray, joint: int) -> np.ndarray:
    """The blend that is at `positions` (S, 3) on each of the shapes, and that moves with `joint` as rigidly as it can.

    The first shape is the mean one.
    """
    distances_m = np.linalg.norm(shapes[0].vertices - positions[0], axis=1)
    near = distances_m.argsort()[:_CANDIDATE_VERTICES]
    offsets = [(shape.vertices[near] - position).T for shape, position in zip(shapes, positions)]
    # A joint's rotation leaves the blend alone if the offsets of the vertices that it moves cancel out.
    moved_by = shapes[0].model.weights[near].T
    levers = (moved_by[:, None] * offsets[0]).reshape(-1, len(near))
    lever_arms_m = np.linalg.norm(shapes[0].joints - positions[0], axis=1, keepdims=True)
    pull_of_other_joints = np.delete(moved_by * lever_arms_m, joint, axis=0)
    should_vanish = np.vstack(
        [_EXACTNESS * offsets[0], *offsets[1:], _RIGIDITY * levers, _RIGIDITY * pull_of_other_joints]
    )
    equations = np.vstack([should_vanish, np.ones(len(near))])  # The weights sum to 1.
    weights = nnls(equations, np.r_[np.zeros(len(should_vanish)), 1], maxiter=100_000)[0]
    blend = np.zeros(len(distances_m))
    blend[near] = weights / weights.sum()
    return blend


def _h36m_joints(mean: Body, on_skin: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    shapes = [mean, *(mean.model.shaped(betas) for betas in np.eye(SHAPE_COMPONENTS))]
    points = [_h36m_points(shape, on_skin) for shape in shapes]
    carried_by = {"spine": "spine2", "thorax": "neck", "neck_nose": "head", "head": "head"}
    for side, _ in _SIDES:
        carried_by |= {f"{side}_hip": "pelvis", f"{side}_shoulder": f"{side}_collar"}
    joints = {
        f"h36m_{name}": _blend_inside(shapes, np.array([of_shape[name] for of_shape in points]), JOINT[joint])
        for name, joint in carried_by.items()
    }
    joints["h36m_pelvis"] = (joints["h36m_left_hip"] + joints["h36m_right_hip"]) / 2
    return joints


def find_landmarks(model: BodyModel) -> dict[str, np.ndarray]:
    """Each landmark's blend (V,), by name."""
    mean = model.shaped(np.zeros(SHAPE_COMPONENTS))
    on_skin = _face(mean) | _dhp19_markers(mean)
    return on_skin | _h36m_joints(mean, on_skin)
