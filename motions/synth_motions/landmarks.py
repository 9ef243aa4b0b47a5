"""Points of the body that are not SMPL's joints, and the field's skeletons that are made of both."""

import functools
import logging
from dataclasses import dataclass

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import JOINT, JOINT_NAMES, PARENTS
from synth_motions.body import POSE_FEATURES, Body, BodyModel, Poses
from synth_motions.landmark_search import find_landmarks
from synth_motions.skinning import skin_points

log = logging.getLogger("synth")

_SIDES = ("left", "right")


def _both_sides(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in _SIDES)


_FACE = ("nose", *_both_sides("eye", "ear"))
_LIMB_JOINTS = _both_sides("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
# Each landmark, and the joint whose visibility stands for it.
_JOINT_OF_LANDMARK = {
    **dict.fromkeys(_FACE, "head"),
    **{f"dhp19_{joint}": joint for joint in ("head", *_LIMB_JOINTS)},
    **{f"h36m_{joint}": joint for joint in ("pelvis", *_both_sides("hip", "shoulder"), "head")},
    "h36m_spine": "spine2",
    "h36m_thorax": "neck",
    "h36m_neck_nose": "head",
}
LANDMARK_NAMES = tuple(_JOINT_OF_LANDMARK)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Where the landmarks are on one body model, in the order of `LANDMARK_NAMES`. Each is a blend of vertices."""

    vertices: np.ndarray  # (L, K) int
    weights: np.ndarray  # (L, K): each row sums to 1, and is padded with zeros
    joints: np.ndarray  # (L,) int: the joint whose visibility stands for the landmark
    on_face: np.ndarray  # (L,) bool: the nose, eyes and ears, whose visibility is decided by depth at their pixel


@functools.lru_cache(maxsize=4)
def landmarks_of(model: BodyModel) -> Landmarks:
    """Find the landmarks on a model's mesh, however its vertices are numbered."""
    found = find_landmarks(model)
    blends = np.array([found[name] for name in LANDMARK_NAMES])
    most_vertices = np.count_nonzero(blends, axis=1).max()
    vertices = np.argsort(-blends, axis=1, kind="stable")[:, :most_vertices]
    weights = np.take_along_axis(blends, vertices, axis=1)
    return Landmarks(
        vertices=np.where(weights > 0, vertices, vertices[:, :1]),  # Padding adds no vertex to be skinned.
        weights=weights,
        joints=np.array([JOINT[joint] for joint in _JOINT_OF_LANDMARK.values()]),
        on_face=np.isin(LANDMARK_NAMES, _FACE),
    )


@functools.lru_cache(maxsize=4)
def landmarks_or_nan(model: BodyModel) -> Landmarks:
    """As `landmarks_of`, but on a mesh that has no place for them they are all NaN, with a warning."""
    try:
        return landmarks_of(model)
    except SynthError as error:
        log.warning("%s Its landmarks are NaN and not visible, and only the `smpl` keypoints are of use.", error)
    shape = len(LANDMARK_NAMES), 1
    return Landmarks(np.zeros(shape, int), np.full(shape, np.nan), np.zeros(shape[0], int), np.zeros(shape[0], bool))


def posed_landmarks(body: Body, poses: Poses) -> np.ndarray:
    """The landmarks (N, L, 3) of a posed body, in the frame of `poses`."""
    model = body.model
    landmarks = landmarks_or_nan(model)
    needed, columns = np.unique(landmarks.vertices.ravel(), return_inverse=True)
    blends = np.zeros((len(LANDMARK_NAMES), len(needed)))
    rows = np.indices(landmarks.vertices.shape)[0].ravel()
    np.add.at(blends, (rows, columns), landmarks.weights.ravel())

    rest = body.vertices[needed]
    if model.pose_directions is not None:
        features = (poses.local_rotations() - np.eye(3)).reshape(-1, POSE_FEATURES)
        rest = rest + np.tensordot(features, model.pose_directions[needed], axes=(1, 2))
    return blends @ skin_points(rest, model.weights[needed], body.joints, poses.rotations, poses.joints)


@dataclass(frozen=True, eq=False)
class KeypointSkeleton:
    """One convention for a person's keypoints."""

    names: tuple[str, ...]  # J names, in the convention's order
    indices: np.ndarray  # (J,): into the 24 joints followed by the L landmarks
    mirrored: np.ndarray  # (J,): each point's counterpart on the other side of the body
    bones: np.ndarray  # (B, 2): pairs of points, as indices into `names`


def _other_side(name: str) -> str:
    side, _, part = name.partition("_")
    return {"left": f"right_{part}", "right": f"left_{part}"}.get(side, name)


def _skeleton(convention: str, names: tuple[str, ...], left_chains: list[tuple[str, ...]]) -> KeypointSkeleton:
    """A point is the convention's landmark of that name if there is one, and else the joint or face landmark.

    Bones join the neighbours in each chain, and in its mirror image.
    """
    points = JOINT_NAMES + LANDMARK_NAMES
    sources = [f"{convention}_{name}" if f"{convention}_{name}" in points else name for name in names]
    mirrored = [names.index(_other_side(name)) for name in names]
    bones = set()
    for left_chain in left_chains:
        chain = [names.index(name) for name in left_chain]
        for a, b in zip(chain, chain[1:]):
            bones |= {tuple(sorted((a, b))), tuple(sorted((mirrored[a], mirrored[b])))}
    indices = [points.index(source) for source in sources]
    return KeypointSkeleton(names, np.array(indices), np.array(mirrored), np.array(sorted(bones)))


_ARM = ("left_shoulder", "left_elbow", "left_wrist")
_LEG = ("left_hip", "left_knee", "left_ankle")
_TORSO = ("right_shoulder", "left_shoulder", "left_hip", "right_hip")
_RIGHT_ARM, _RIGHT_LEG = (tuple(map(_other_side, limb)) for limb in (_ARM, _LEG))
_SMPL_BONES: list[tuple[str, ...]] = [(JOINT_NAMES[PARENTS[JOINT[name]]], name) for name in JOINT_NAMES[1:]]

SKELETONS = {
    "smpl": _skeleton("smpl", JOINT_NAMES, _SMPL_BONES),
    "coco17": _skeleton(
        "coco17",
        _FACE + _LIMB_JOINTS,
        [("nose", "left_eye", "left_ear", *_ARM), ("left_eye", "right_eye"), _TORSO, _LEG],
    ),
    "dhp19": _skeleton("dhp19", ("head", *_LIMB_JOINTS), [("head", *_ARM), _TORSO, _LEG]),
    "h36m": _skeleton(
        "h36m",
        ("pelvis", *_RIGHT_LEG, *_LEG, "spine", "thorax", "neck_nose", "head", *_ARM, *_RIGHT_ARM),
        [("pelvis", *_LEG), ("pelvis", "spine", "thorax", "neck_nose", "head"), ("thorax", *_ARM)],
    ),
}
