"""A body's torso and four limbs as cylinders: the coordinates that clothes are cut and painted in."""

import functools
from dataclasses import dataclass

import numpy as np

from synth_core.joints import JOINT
from synth_motions.body import SHAPE_COMPONENTS, BodyModel

TORSO, ARMS, LEGS, CHARTS = 0, (1, 2), (3, 4), 5
ROWS, GIRTH_COLUMNS = 192, 192  # of each chart in the texture
TEXTURE_COLUMNS = 256  # The first columns repeat at the end, for faces that straddle the seam.
# Each limb's joints, from its root to its hand or foot.
LIMB_JOINTS = [
    [JOINT[f"{side}_{joint}"] for joint in joints]
    for joints in (("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot"))
    for side in ("left", "right")
]
AXES = [(JOINT["pelvis"], JOINT["neck"]), *((joints[0], joints[2]) for joints in LIMB_JOINTS)]
_MARGIN = 0.04


@dataclass(frozen=True)
class Charts:
    """`along` is 0 at the pelvis and 1 at the neck; on a limb, 0 at its root and 1 at its wrist or ankle.

    `around` runs from 0 to 1, with the front at a half. Both are measured on the mean shape.
    """

    of_vertex: np.ndarray  # (V,)
    along: np.ndarray  # (5, V): of every vertex, in each chart
    around: np.ndarray  # (5, V)
    of_face: np.ndarray  # (T,)
    face_uv: np.ndarray  # (T, 3, 2), over the five charts stacked
    spans: np.ndarray  # (5,): how much of `along` each chart's rows cover
    along_rows: np.ndarray  # (5, ROWS)
    lengths_m: np.ndarray  # (5,)


def _chart_by_weight(limb_weights: np.ndarray) -> np.ndarray:
    return np.where(limb_weights.max(1) > 0.5, 1 + limb_weights.argmax(1), TORSO)


@functools.lru_cache(maxsize=2)
def charts_of(model: BodyModel) -> Charts:
    """Unroll a body model."""
    body = model.shaped(np.zeros(SHAPE_COMPONENTS))
    limb_weights = np.stack([model.weights[:, joints].sum(1) for joints in LIMB_JOINTS], 1)
    of_face = _chart_by_weight(limb_weights[model.faces].mean(1))
    along, around = np.empty((2, CHARTS, len(body.vertices)))
    face_uv = np.zeros((len(model.faces), 3, 2), np.float32)
    lows, spans, axis_lengths_m = np.empty((3, CHARTS))
    for chart, (start, end) in enumerate(AXES):
        axis, offsets = body.joints[end] - body.joints[start], body.vertices - body.joints[start]
        axis_lengths_m[chart] = np.linalg.norm(axis)
        sideways = np.cross(axis, [0, 0, 1]) / axis_lengths_m[chart]
        along[chart] = offsets @ axis / (axis @ axis)
        across = offsets - along[chart, :, None] * axis
        around[chart] = np.arctan2(across @ sideways, across[:, 2]) / (2 * np.pi) + 0.5

        corners = model.faces[of_face == chart]
        corner_along, corner_around = along[chart, corners], around[chart, corners]
        corner_around += (np.ptp(corner_around, axis=1, keepdims=True) > 0.5) & (corner_around < 0.5)
        lows[chart] = corner_along.min(initial=0) - _MARGIN
        spans[chart] = corner_along.max(initial=1) + _MARGIN - lows[chart]
        v = (chart + (corner_along - lows[chart]) / spans[chart]) / CHARTS
        face_uv[of_face == chart] = np.stack([corner_around * GIRTH_COLUMNS / TEXTURE_COLUMNS, v], 2)
    along_rows = (lows[:, None] + spans[:, None] * (np.arange(ROWS) + 0.5) / ROWS).astype(np.float32)
    of_vertex = _chart_by_weight(limb_weights)
    return Charts(of_vertex, along, around, of_face, face_uv, spans, along_rows, spans * axis_lengths_m)


def hairline(off_front: np.ndarray, hair_length: float) -> np.ndarray:
    """The torso's `along` above which hair grows. `off_front` is 0 at the face, and 0.5 at the back."""
    return np.interp(off_front, [0.12, 0.2, 0.32], [1.35, 1.26 - 0.2 * hair_length, 1.15 - 0.3 * hair_length])
