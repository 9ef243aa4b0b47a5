"""Moving a body's surface outwards into a top, trousers, shoes and hair."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.ndimage import map_coordinates
from scipy.spatial import ConvexHull

from synth_core.joints import JOINT
from synth_motions.body import Body, BodyModel, vertex_normals
from synth_motions.rotations import lengths, unit
from synth_renderers.garments.charts import ARMS, AXES, CHARTS, LEGS, LIMB_JOINTS, TORSO, charts_of, hairline
from synth_renderers.garments.shapes import SECTORS, draped, hull_radii, ramp, ripples
from synth_renderers.outfit import Cut, Outfit

SHOE_TOP = 0.97  # in a leg's `along`
_SHORTEST_SLEEVE = 0.15  # A shorter one has no opening round the limb.
_DRAPE_LEVELS = np.linspace(0.62, -0.28, 10)  # from under the armpits to the crotch
_FARTHEST_DRAPE_M = 0.09
_STEEPEST_TAPER = 0.45
_FOLD_LENGTH_M, _FOLD_SHARE, _SWING_SHARE = 0.11, 0.3, 0.6
_SMOOTHING_ROUNDS = 3
_HEM_PAINT = 0.018
_SHOE_NORMAL_SCALES = np.array([1, 1, 0.2])  # A shoe is long, so little of it faces forwards.
_SHOE_FILL = 0.85  # At 1, the toes' faces would lie in one plane, and flicker.


@dataclass(frozen=True)
class Fit:
    """The dressed surface, vertex for vertex with the body's."""

    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)
    paint_shifts: np.ndarray  # (V,): how far along its chart each one's paint now lies, if it has moved onto a hem
    swings_m: np.ndarray  # (V,): how far each can swing


@functools.lru_cache(maxsize=2)
def _neighbour_means(model: BodyModel) -> scipy.sparse.csr_array:
    """The matrix (V, V) that averages each vertex with its neighbours."""
    count, own = len(model.template), np.arange(len(model.template))
    rows, columns = np.append(model.faces, own), np.append(np.roll(model.faces, 1, axis=1), own)
    links = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(count, count))
    return scipy.sparse.csr_array(links / links.sum(1)[:, None], dtype=np.float32)


@functools.lru_cache(maxsize=2)
def _shoe_shapes(model: BodyModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The feet's vertices, their way out to the convex hulls, which hides the toes, and their way on from there."""
    charts = charts_of(model)
    fills, outwards = np.zeros((2, *model.template.shape), np.float32)
    for chart in LEGS:
        foot = (charts.of_vertex == chart) & (charts.along[chart] > SHOE_TOP)
        points = model.template[foot]
        if len(points) < SECTORS:
            continue
        planes, centre = ConvexHull(points).equations, (points.min(0) + points.max(0)) / 2
        centre = (centre + points.mean(0)) / 2
        rays = points - centre
        reaches = (-(planes[:, :3] @ centre + planes[:, 3]) / (rays @ planes[:, :3].T).clip(1e-9)).min(1)
        below_ankle = ramp(charts.along[chart, foot], SHOE_TOP, SHOE_TOP + 0.04)
        fills[foot] = rays * (_SHOE_FILL * (reaches - 1) * below_ankle)[:, None]
        outwards[foot] = unit(rays)
    in_shoes = np.flatnonzero(outwards.any(1))
    return in_shoes, fills[in_shoes], outwards[in_shoes]


def _round_torso(body: Body, drape: float) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) each: the way out to cloth that hangs from the chest, and to cloth that is pulled round the hips."""
    charts = charts_of(body.model)
    up = charts.along[TORSO]
    picked = np.flatnonzero((charts.of_vertex == TORSO) & (up < 0.8))
    up, across_m = up[picked], body.vertices.take(picked, axis=0)[:, ::2] - body.joints[0, ::2]
    step = _DRAPE_LEVELS[0] - _DRAPE_LEVELS[1]
    tight_m = hull_radii(across_m, up, _DRAPE_LEVELS, 0.6 * step)
    step_m = step * np.linalg.norm(body.joints[JOINT["neck"]] - body.joints[0])
    hanging_m = draped(tight_m, (1 - drape) * _STEEPEST_TAPER * step_m)

    rows = ((_DRAPE_LEVELS[0] - up) / step).clip(0, len(_DRAPE_LEVELS) - 1)
    columns = np.arctan2(*across_m.T) / (2 * np.pi) * SECTORS
    shares = ramp(up, 0.78, 0.55) * ramp(up, -0.3, -0.12)
    offsets = np.zeros((2, *body.vertices.shape), np.float32)
    for offset, radii_m in zip(offsets, (hanging_m, tight_m)):
        gaps_m = map_coordinates(radii_m, [rows, columns], order=1, mode="grid-wrap") - np.hypot(*across_m.T)
        offset[picked, ::2] = unit(across_m) * (shares * gaps_m.clip(0, _FARTHEST_DRAPE_M))[:, None]
    return offsets[0], offsets[1]


def _round_limb(body: Body, chart: int, cuff: float, offsets: np.ndarray) -> None:
    """Write into `offsets` the way out to a straight tube, from the limb's thickest part to its cuff."""
    charts = charts_of(body.model)
    picked = np.flatnonzero((charts.of_vertex == chart) & (charts.along[chart] < 1.02))
    along, (root, middle, end) = charts.along[chart, picked], body.joints[LIMB_JOINTS[chart - 1][:3]]
    axis = unit(end - root)
    middle_along = (middle - root) @ axis / np.linalg.norm(end - root)
    centres = np.column_stack([np.interp(along, [0, middle_along, 1], values) for values in zip(root, middle, end)])
    across = body.vertices.take(picked, axis=0) - centres
    across -= np.outer(across @ axis, axis)
    radii_m = lengths(across)
    thickest = (along > 0.15) & (along < 0.35)
    if thickest.any():
        tube_m = radii_m[thickest].mean() * np.interp(along, [0.25, 1], [1, cuff])
        offsets[picked] = unit(across) * ((tube_m - radii_m).clip(0) * ramp(along, 0.1, 0.3))[:, None]


def _layers(body: Body, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) each: the way out to the top and to the trousers, as if either covered everything."""
    charts, normals = charts_of(body.model), body.model.normals
    top, bottom = _round_torso(body, cut.drape)
    for chart in ARMS:
        _round_limb(body, chart, cut.sleeve_cuff, top)
    for chart in LEGS:
        _round_limb(body, chart, cut.trouser_cuff, bottom)
    up = charts.along[TORSO]
    from_neck_m = np.hypot(*(body.vertices[:, ::2] - body.joints[JOINT["neck"], ::2]).T)
    clear_of_neck = np.maximum(ramp(up, 0.9, 0.75), ramp(from_neck_m, 0.06, 0.11) * ramp(up, 1.05, 0.98))
    lies_on_body = 1 - 0.5 * normals[:, 1].clip(0)
    over_trousers_m = cut.bottom_ease_m * ramp(up, 0.4, 0.15) * (charts.of_vertex == TORSO)
    top += normals * (cut.top_ease_m * clear_of_neck * lies_on_body + over_trousers_m)[:, None]
    bottom += normals * cut.bottom_ease_m
    both = np.hstack([top, bottom])
    for _ in range(_SMOOTHING_ROUNDS):
        both = _neighbour_means(body.model) @ both
    return both[:, :3], both[:, 3:]


def _hair(body: Body, outfit: Outfit, thickness_m: float, lumps: np.ndarray) -> np.ndarray:
    charts = charts_of(body.model)
    head = np.flatnonzero(body.model.parts == JOINT["head"])
    line = hairline(np.abs(charts.around[TORSO, head] - 0.5), outfit.hair_length)
    shares = ramp(charts.along[TORSO, head] - line, -0.01, 0.09) * (1 + 0.3 * lumps[head])
    points, offsets = body.vertices[head], np.zeros_like(body.vertices)
    offsets[head] = unit(points - (points.min(0) + points.max(0)) / 2) * (thickness_m * shares)[:, None]
    return offsets


def _slides_onto_hems(model: BodyModel, past_hem: np.ndarray, has_hem: np.ndarray) -> np.ndarray:
    """Both ends of each edge that crosses a hem slide onto it, so that it is a clean step and follows no triangles."""
    sides = has_hem & (past_hem > 0), has_hem & (past_hem <= 0)
    touches_past, touches_before = (_neighbour_means(model) @ side.astype(np.float32) > 0 for side in sides)
    return np.where(has_hem & touches_past & touches_before, -past_hem, 0)


def _cloth_normals(model: BodyModel, vertices: np.ndarray) -> np.ndarray:
    """Smoothed, since cloth hides the small shapes of the skin that it was made from."""
    normals = vertex_normals(vertices.astype(np.float32), model.faces)
    for _ in range(_SMOOTHING_ROUNDS):
        normals = _neighbour_means(model) @ normals
    return unit(normals)


def fit(body: Body, outfit: Outfit, cut: Cut) -> Fit:
    """Dress a body, at rest."""
    charts, rng = charts_of(body.model), np.random.default_rng([outfit.seed, 1])
    chart = charts.of_vertex
    along = charts.along[chart, np.arange(len(chart))]
    hems = np.array([cut.hem, *[outfit.sleeve] * 2, *[outfit.trouser] * 2])
    past_hem = along - hems[chart]
    on_torso, on_legs = chart == TORSO, chart >= LEGS[0]
    in_top = np.where(on_torso, past_hem > 0, ~on_legs & (past_hem <= 0))
    in_bottom = np.where(on_torso, past_hem <= 0, on_legs & (past_hem <= 0))

    top, bottom = _layers(body, cut)
    has_opening = hems > _SHORTEST_SLEEVE
    if not has_opening[ARMS[0]]:
        top, in_top = (
            top * np.where(on_torso, 1, ramp(along, _SHORTEST_SLEEVE, 0))[:, None],
            in_top | ~(on_torso | on_legs),
        )
    if not has_opening[LEGS[0]]:
        bottom, in_bottom = (
            bottom * np.where(on_torso, 1, ramp(along, _SHORTEST_SLEEVE, 0))[:, None],
            in_bottom | on_legs,
        )
    cloth = top * in_top[:, None] + bottom * in_bottom[:, None]
    looseness_m = lengths(cloth)
    folds = ripples(body.vertices, rng, _FOLD_LENGTH_M)
    offsets = cloth * (1 + _FOLD_SHARE * folds)[:, None] + _hair(body, outfit, cut.hair_m, folds)
    in_shoes, fills, outwards = _shoe_shapes(body.model)
    if cut.shoe_m > 0:
        offsets[in_shoes] += fills + cut.shoe_m * outwards

    has_opening[TORSO] = True
    slides = _slides_onto_hems(body.model, past_hem, has_opening[chart] & (np.abs(past_hem) < 0.15))
    axes = np.array([body.joints[end] - body.joints[start] for start, end in AXES[:CHARTS]])
    vertices = body.vertices + offsets + slides[:, None] * axes.take(chart, axis=0)
    vertices[:, 1] = vertices[:, 1].clip(body.vertices[:, 1].min())  # Soles stay on the floor.
    # Seams hold still. Neighbouring parts swing by different amounts, so the folds between them move.
    is_free = np.where(on_torso, ramp(along, 0.75, 0.4) * ramp(along, -0.25, -0.1), ramp(along, 0.1, 0.3))
    swings_m = _SWING_SHARE * looseness_m * is_free * (1 + 0.7 * ripples(body.vertices, rng, _FOLD_LENGTH_M)).clip(0)
    # The step at a hem is all cloth, so both of its edges take their paint from just inside the garment.
    paint_shifts = slides + (slides != 0) * np.where(on_torso, _HEM_PAINT, -_HEM_PAINT)
    normals = np.where((looseness_m > 1e-3)[:, None], _cloth_normals(body.model, vertices), body.model.normals)
    if cut.shoe_m > 0:
        normals[in_shoes] = unit(outwards * _SHOE_NORMAL_SCALES)
    return Fit(vertices.astype(np.float32), normals.astype(np.float32), paint_shifts, swings_m.astype(np.float32))
