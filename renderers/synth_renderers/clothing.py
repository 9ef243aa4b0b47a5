"""Dressing any body in SMPL's layout. Its torso and four limbs are unrolled as cylinders, stacked in one texture."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from synth_core.joints import JOINT
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_renderers.looks import Pattern
from synth_renderers.outfit import Outfit
from synth_renderers.patterns import fractal, paint

BODY_TEXEL_M = 0.005
_ROWS = 192
_GIRTH_COLUMNS = 192
TEXTURE_COLUMNS = 256  # The first columns repeat at the end, for faces that straddle the seam.
_TORSO_GIRTH_M, _ARM_GIRTH_M, _LEG_GIRTH_M = 0.95, 0.3, 0.48
_LIMBS = [
    [JOINT[f"{side}_{joint}"] for joint in joints]
    for joints in (("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot"))
    for side in ("left", "right")
]
OUTFIT_ROWS = (1 + len(_LIMBS)) * _ROWS


@dataclass(frozen=True)
class _Charts:
    face_uv: np.ndarray  # (T, 3, 2)
    # For each chart's rows. The torso's are 0 at the pelvis and 1 at the neck; a limb's are 0 at its root and 1 at
    # its wrist or ankle.
    along: np.ndarray  # (5, rows)
    lengths_m: np.ndarray  # (5,)


@functools.lru_cache(maxsize=2)
def _unroll(model: BodyModel) -> _Charts:
    body = model.shaped(np.zeros(SHAPE_COMPONENTS))
    limb_weights = np.stack([model.weights[:, joints].sum(1) for joints in _LIMBS], 1)[model.faces].mean(1)
    chart_of_face = np.where(limb_weights.max(1) > 0.5, 1 + limb_weights.argmax(1), 0)
    face_uv = np.zeros((len(model.faces), 3, 2), np.float32)
    along, lengths_m = [], []
    for chart, (start, end) in enumerate([(JOINT["pelvis"], JOINT["neck"]), *((j[0], j[2]) for j in _LIMBS)]):
        axis = body.joints[end] - body.joints[start]
        sideways = np.cross(axis, [0, 0, 1]) / np.linalg.norm(axis)
        corners = body.vertices[model.faces[chart_of_face == chart]] - body.joints[start]
        position = corners @ axis / (axis @ axis)
        corners = corners - position[..., None] * axis
        around = np.arctan2(corners @ sideways, corners[..., 2]) / (2 * np.pi) + 0.5  # The front is at a half.
        around += (np.ptp(around, axis=1, keepdims=True) > 0.5) & (around < 0.5)
        low, high = position.min(initial=0) - 0.04, position.max(initial=1) + 0.04
        v = (chart + (position - low) / (high - low)) / (1 + len(_LIMBS))
        face_uv[chart_of_face == chart] = np.stack([around * _GIRTH_COLUMNS / TEXTURE_COLUMNS, v], 2)
        along.append(low + (high - low) * (np.arange(_ROWS, dtype=np.float32) + 0.5) / _ROWS)
        lengths_m.append((high - low) * np.linalg.norm(axis))
    return _Charts(face_uv, np.array(along, np.float32), np.array(lengths_m))


def body_uv(model: BodyModel) -> np.ndarray:
    """(T, 3, 2): where each corner of each face lies in the outfit's texture."""
    return _unroll(model).face_uv


def paint_outfit(model: BodyModel, outfit: Outfit) -> np.ndarray:
    """The albedo of the whole body."""
    charts = _unroll(model)
    rng = np.random.default_rng(outfit.seed)
    off_front = np.abs((np.arange(_GIRTH_COLUMNS, dtype=np.float32) + 0.5) / _GIRTH_COLUMNS - 0.5)  # 0.5 at the back
    creases = np.abs(fractal(rng, 5, 14)) - 0.8
    grain = fractal(rng)[:_ROWS, :_GIRTH_COLUMNS]
    skin = outfit.skin * (1 + 0.04 * grain)

    def cloth(pattern: Pattern, chart: int, girth_m: float) -> np.ndarray:
        # Folds hang down the torso and ring the limbs.
        rows, columns = (90, 250) if chart == 0 else (220, 50)
        folds = np.roll(creases, rng.integers(256, size=2), (0, 1))[:rows, :columns]
        albedo = paint(pattern, (girth_m, charts.lengths_m[chart]), (_GIRTH_COLUMNS, _ROWS))
        return albedo * np.exp(outfit.folds * cv2.resize(folds, (_GIRTH_COLUMNS, _ROWS)))

    up = charts.along[0][:, None]
    hem = rng.uniform(0.0, 0.2)
    torso = np.where(
        up + 0.006 * grain > hem, cloth(outfit.top, 0, _TORSO_GIRTH_M), cloth(outfit.bottom, 0, _TORSO_GIRTH_M)
    )
    if outfit.inner is not None:
        opening = (up > hem) & (off_front < rng.uniform(0.01, 0.05) + 0.04 * up)
        torso = np.where(opening, cloth(outfit.inner, 0, _TORSO_GIRTH_M), torso)
    torso = np.where(up > 1.0 - rng.uniform(0.04, 0.2) * (1 - off_front / 0.13).clip(0), skin, torso)
    brows = np.exp(-(((up - 1.235) / 0.022) ** 2) - ((off_front - 0.055) / 0.035) ** 2)
    mouth = np.exp(-(((up - 1.075) / 0.014) ** 2) - (off_front / 0.04) ** 2)
    hairline = np.interp(
        off_front, [0.12, 0.2, 0.32], [1.35, 1.26 - 0.2 * outfit.hair_length, 1.15 - 0.3 * outfit.hair_length]
    )
    hair = outfit.hair * np.exp(0.3 * cv2.resize(grain[:24], (_GIRTH_COLUMNS, _ROWS)))
    painted = [np.where(up + 0.01 * grain > hairline, hair, torso * (1 - 0.55 * brows - 0.35 * mouth))]
    for chart in (1, 2):
        out = charts.along[chart][:, None] + 0.004 * grain
        painted.append(np.where(out < outfit.sleeve, cloth(outfit.top, chart, _ARM_GIRTH_M), skin))
    for chart in (3, 4):
        down = charts.along[chart][:, None] + 0.003 * grain
        leg = np.where(down < outfit.trouser, cloth(outfit.bottom, chart, _LEG_GIRTH_M), skin)
        painted.append(np.where(down > 0.97, outfit.shoes * np.exp(0.15 * grain), leg))
    texture = np.vstack(painted).astype(np.float32).clip(0.01, 0.95)
    return np.hstack([texture, texture[:, : TEXTURE_COLUMNS - _GIRTH_COLUMNS]])
