"""What does not follow the body's surface: a skirt round both legs, and hair that hangs."""

from dataclasses import dataclass

import numpy as np

from synth_core.joints import ANKLES, HIPS, JOINT, PARENTS
from synth_motions.body import Body
from synth_renderers.garments.charts import ARMS, TORSO, charts_of
from synth_renderers.garments.shapes import SECTOR_DIRECTIONS, SECTOR_RAD, SECTORS, draped, hull_radii, ramp, tube_faces
from synth_renderers.garments.swing import HAIR, SKIRT
from synth_renderers.outfit import Cut

SKIRT_SHARE_OF_CHART = 0.8  # The pieces have one more chart of the texture. Hair has the rest of it.
_WAIST = 0.3  # in the torso's `along`
_SKIRT_RINGS = 8
_TUCK_M, _CLOTH_M = 0.012, 0.003
_PLEAT_DEPTH, _SKIRT_SWING = 0.03, 0.16  # each in metres for a metre of length
_HAIR_RINGS, _HAIR_SECTORS = 8, 12
# From the middle of the head, in its half heights: the piece's centre (y, z) and its radii; then its swing in metres.
_HAIR_PIECES = {
    "long": ((-0.6, -0.38), (0.88, 1.55, 0.62), 0.035),
    "ponytail": ((-0.55, -1.05), (0.3, 1.2, 0.3), 0.09),
    "bun": ((0.55, -0.9), (0.42, 0.42, 0.42), 0.0),
}


@dataclass(frozen=True)
class Piece:
    """Triangles of their own on the body's bones."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (T, 3)
    weights: np.ndarray  # (V, 24)
    uv: np.ndarray  # (V, 2), from 0 to 1 over the pieces' chart
    anchor: int  # what it swings with
    swings_m: np.ndarray  # (V,)


def _there_and_back(sectors: int) -> np.ndarray:
    """A u for each sector that has no seam: the cloth is mirrored at the back."""
    return 0.02 + 0.96 * np.abs(1 - 2 * np.arange(sectors) / sectors)


def _skirt_weights(body: Body, dressed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The waist goes with the skin under it. Lower down, each side goes more and more with its leg."""
    near_waist = np.flatnonzero(np.abs(dressed[:, 1] - points[0, 1]) < 0.06)
    nearest = near_waist[np.linalg.norm(dressed[near_waist] - points[:SECTORS, None], axis=2).argmin(1)]
    at_waist = np.tile(body.model.weights[nearest], (len(points) // SECTORS, 1))
    hip_m, knee_m, heights_m = body.joints[HIPS[0], 1], body.joints[JOINT["left_knee"], 1], points[:, 1]
    on_legs = 0.9 * ramp(heights_m, hip_m + 0.06, hip_m - 0.2)
    on_shins = 0.6 * ramp(heights_m, knee_m + 0.03, knee_m - 0.25)
    on_left = ramp(points[:, 0] - body.joints[0, 0], -0.16, 0.16)
    weights = np.zeros((len(points), len(PARENTS)))
    weights[:, 0] = 1 - on_legs
    for side, share in (("left", on_left), ("right", 1 - on_left)):
        weights[:, JOINT[f"{side}_hip"]] = on_legs * share * (1 - on_shins)
        weights[:, JOINT[f"{side}_knee"]] = on_legs * share * on_shins
    below_waist = ramp(heights_m, points[0, 1], hip_m)[:, None]
    return below_waist * weights + (1 - below_waist) * at_waist


def skirt(body: Body, dressed: np.ndarray, cut: Cut, rng: np.random.Generator) -> Piece:
    """Cloth that bridges the dressed hips and both legs."""
    charts = charts_of(body.model)
    pelvis, hip_m, ankle_m = body.joints[0], body.joints[HIPS[0], 1], body.joints[ANKLES[0], 1]
    waist_m = pelvis[1] + _WAIST * (body.joints[JOINT["neck"], 1] - pelvis[1])
    length_m = waist_m - hip_m + cut.skirt * (hip_m - ankle_m)
    depths_m = length_m * np.linspace(0, 1, _SKIRT_RINGS) ** 1.2
    inside = dressed[~np.isin(charts.of_vertex, ARMS) & (charts.along[TORSO] < 0.5) & (dressed[:, 1] > ankle_m + 0.05)]
    radii_m = draped(hull_radii(inside[:, ::2] - pelvis[::2], inside[:, 1], waist_m - depths_m, 0.035), 0.0)
    hanging_m = (depths_m - (waist_m - hip_m)).clip(0)[:, None]
    pleats = np.sin(rng.integers(5, 9) * SECTOR_RAD + rng.uniform(0, 2 * np.pi)) + rng.normal(0, 0.4, SECTORS)
    radii_m += hanging_m * (cut.skirt_flare + _PLEAT_DEPTH * (1 + pleats))
    radii_m[0] -= _TUCK_M  # Its upper edge lies inside the body, so that no gap shows.

    # The rings go down the outside, and back up the inside.
    rings = np.r_[:_SKIRT_RINGS, _SKIRT_RINGS - 1 : 0 : -2]
    radii_m = radii_m[rings] - _CLOTH_M * (np.arange(len(rings)) >= _SKIRT_RINGS)[:, None]
    grid = np.empty((len(rings), SECTORS, 3))
    grid[..., ::2] = pelvis[::2] + radii_m[..., None] * SECTOR_DIRECTIONS
    grid[..., 1] = waist_m - depths_m[rings, None]
    points = grid.reshape(-1, 3)
    v = SKIRT_SHARE_OF_CHART * (0.05 + 0.9 * depths_m[rings, None] / length_m)
    return Piece(
        vertices=points,
        faces=tube_faces(len(rings), SECTORS),
        weights=_skirt_weights(body, dressed, points),
        uv=np.stack(np.broadcast_arrays(_there_and_back(SECTORS), v), -1).reshape(-1, 2),
        anchor=SKIRT,
        swings_m=(_SKIRT_SWING * hanging_m[rings] * (1 + 0.3 * pleats)).ravel(),
    )


def hair_piece(body: Body, cut: Cut) -> Piece:
    """Long hair, a ponytail or a bun, as an ellipsoid. Its lower end rests on the back."""
    head = body.vertices[body.model.parts == JOINT["head"]]
    middle, half_height_m = (head.min(0) + head.max(0)) / 2, np.ptp(head[:, 1]) / 2
    (y, z), radii, swing_m = _HAIR_PIECES[cut.hair_piece]
    from_top_rad = np.linspace(0, np.pi, _HAIR_RINGS)[:, None]
    around_rad = np.arange(_HAIR_SECTORS) * 2 * np.pi / _HAIR_SECTORS
    widths = np.sqrt(np.sin(from_top_rad).clip(0))  # Blunter than a sphere.
    directions = np.broadcast_arrays(widths * np.sin(around_rad), np.cos(from_top_rad), widths * np.cos(around_rad))
    points = middle + half_height_m * ([0, y, z] + np.stack(directions, -1).reshape(-1, 3) * radii)
    hangs = ramp(points[:, 1], middle[1], middle[1] - 2 * half_height_m)
    weights = np.zeros((len(points), len(PARENTS)))
    weights[:, JOINT["head"]], weights[:, JOINT["spine3"]] = 1 - 0.45 * hangs, 0.45 * hangs
    v = np.interp(from_top_rad, [0, np.pi], [SKIRT_SHARE_OF_CHART + 0.06, 0.96])
    uv = np.stack(np.broadcast_arrays(_there_and_back(_HAIR_SECTORS), v), -1).reshape(-1, 2)
    return Piece(points, tube_faces(_HAIR_RINGS, _HAIR_SECTORS), weights, uv, HAIR, swing_m * hangs)
