"""People and meshes as triangles on bones, which is all that a renderer needs to know of them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import PARENTS
from synth_motions.body import Body, BodyModel, vertex_normals
from synth_renderers.clothing import BODY_TEXEL_M, chart_count
from synth_renderers.garments.charts import CHARTS, GIRTH_COLUMNS, ROWS, TEXTURE_COLUMNS, charts_of
from synth_renderers.garments.fitting import fit
from synth_renderers.garments.pieces import Piece, hair_piece, skirt
from synth_renderers.outfit import Cut, Outfit
from synth_renderers.scene import Mesh, Person

_PER_VERTEX = ("rest", "normals", "bones", "weights", "parts")
_PIECE_BONES = 5
MESH_ROWS = TEXTURE_COLUMNS
_LONGEST_EDGE_M = 0.25  # Light is worked out at vertices, and a lens bends only where there is one.
_MOST_MESH_FACES = 200_000
_SHARP_EDGE_RAD = np.radians(35)


@dataclass(frozen=True, eq=False)
class Surface:
    """One person's or one object's triangles."""

    rest: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)
    bones: np.ndarray  # (V, K) int32, with any of no weight last
    weights: np.ndarray  # (V, K)
    parts: np.ndarray  # (V,) uint8: 1 + the joint that moves it most, and 0 for a mesh
    faces: np.ndarray  # (T, 3) int32
    uv: np.ndarray  # (T, 3, 2), from 0 to 1 over its own texture
    texture_rows: int
    texel_m: float


def _heaviest_first(weights: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a weight for each bone (V, B): the heaviest bones, and their weights."""
    bones = np.argsort(-np.abs(weights), axis=1)[:, :slots]
    return bones.astype(np.int32), np.take_along_axis(weights, bones, 1).astype(np.float32)


@functools.lru_cache(maxsize=2)
def _skin_bones(model: BodyModel) -> tuple[np.ndarray, np.ndarray]:
    return _heaviest_first(model.weights, np.count_nonzero(model.weights, axis=1).max())


def _bare_surface(body: Body) -> Surface:
    model, (bones, weights) = body.model, _skin_bones(body.model)
    parts, uv = (1 + model.parts).astype(np.uint8), charts_of(model).face_uv
    return Surface(body.vertices, model.normals, bones, weights, parts, model.faces, uv, CHARTS * ROWS, BODY_TEXEL_M)


def _with_swing(surface: Surface, anchors: np.ndarray | int, swings_m: np.ndarray, slots: int) -> Surface:
    """A swing is one more bone, after the 24, which only shifts. Its weight is in metres."""
    count, used_slots = surface.bones.shape
    bones, weights = np.zeros((count, slots), np.int32), np.zeros((count, slots), np.float32)
    bones[:, :used_slots], weights[:, :used_slots] = surface.bones, surface.weights
    first_free = slots * np.arange(count) + sum(slot != 0 for slot in surface.weights.T)
    bones.put(first_free, len(PARENTS) + anchors)
    weights.put(first_free, swings_m)
    return replace(surface, bones=bones, weights=weights)


def _piece_surface(piece: Piece, slots: int) -> Surface:
    bones, weights = _heaviest_first(piece.weights, slots - 1)
    uv = piece.uv[piece.faces] * [GIRTH_COLUMNS / TEXTURE_COLUMNS, 1 / CHARTS] + [0, 1]  # under the other charts
    surface = Surface(
        rest=piece.vertices.astype(np.float32),
        normals=vertex_normals(piece.vertices, piece.faces),
        bones=bones,
        weights=weights / weights.sum(1, keepdims=True),
        parts=(1 + bones[:, 0]).astype(np.uint8),
        faces=piece.faces.astype(np.int32),
        uv=uv.astype(np.float32),
        texture_rows=ROWS,
        texel_m=BODY_TEXEL_M,
    )
    return _with_swing(surface, piece.anchor, piece.swings_m, slots)


def _joined(first: Surface, second: Surface) -> Surface:
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in _PER_VERTEX
    }
    faces = np.concatenate([first.faces, second.faces + len(first.rest)])
    return replace(first, faces=faces, uv=np.concatenate([first.uv, second.uv]), **arrays)


def _dressed_surface(body: Body, outfit: Outfit, cut: Cut) -> Surface:
    charts, fitted, bare = charts_of(body.model), fit(body, outfit, cut), _bare_surface(body)
    uv = bare.uv.copy()
    uv[..., 1] += (fitted.paint_shifts / charts.spans[charts.of_vertex] / CHARTS).astype(np.float32).take(bare.faces)
    slots = max(bare.bones.shape[1], _PIECE_BONES) + 1
    surface = replace(bare, rest=fitted.vertices, normals=fitted.normals, uv=uv)
    surface = _with_swing(surface, charts.of_vertex, fitted.swings_m, slots)
    if cut.skirt:
        rng = np.random.default_rng([outfit.seed, 2])
        surface = _joined(surface, _piece_surface(skirt(body, fitted.vertices, cut, rng), slots))
    if cut.hair_piece:
        surface = _joined(surface, _piece_surface(hair_piece(body, cut), slots))
    count = chart_count(outfit)
    surface.uv[..., 1] *= np.float32(CHARTS / count)
    return replace(surface, texture_rows=count * ROWS)


@functools.lru_cache(maxsize=32)
def person_surface(person: Person) -> Surface:
    """A person as they are seen. The body's vertices come first, in their order, and then those of any pieces."""
    cut = person.outfit.cut
    return _bare_surface(person.body) if cut is None else _dressed_surface(person.body, person.outfit, cut)


def _box_projection(vertices: np.ndarray, faces: np.ndarray, size_m: float) -> np.ndarray:
    """Texture coordinates (T, 3, 2): each face is seen along the axis that it faces most."""
    corners = (vertices[faces] - vertices.min(0)) / size_m
    facing = np.abs(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])).argmax(1)
    other_axes = np.array([[2, 1], [0, 2], [0, 1]])[facing]
    return 0.05 + 0.9 * np.take_along_axis(corners, other_axes[:, None], 2)  # clear of the textures above and below


@functools.lru_cache(maxsize=128)
def mesh_surface(mesh: Mesh) -> Surface:
    """A mesh on one bone, with its long edges split and its sharp ones kept sharp."""
    import trimesh  # It takes a second to import, and most scenes have no mesh.

    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    if len(shape.faces) + 4 * shape.area / _LONGEST_EDGE_M**2 > _MOST_MESH_FACES:
        raise SynthError(
            f"A mesh of {len(shape.faces):,} faces and {shape.area:,.0f} square metres is past the limit of "
            f"{_MOST_MESH_FACES:,} faces, once long edges are split. Check that it is in metres."
        )
    shape = trimesh.graph.smooth_shade(shape, _SHARP_EDGE_RAD, facet_minarea=None)
    vertices, faces = trimesh.remesh.subdivide_to_size(shape.vertices, shape.faces, _LONGEST_EDGE_M, max_iter=12)
    size_m = max(float(np.ptp(vertices, axis=0).max()), 1e-3)
    return Surface(
        rest=vertices.astype(np.float32),
        normals=vertex_normals(vertices, faces),
        bones=np.zeros((len(vertices), 1), np.int32),
        weights=np.ones((len(vertices), 1), np.float32),
        parts=np.zeros(len(vertices), np.uint8),
        faces=faces.astype(np.int32),
        uv=_box_projection(vertices, faces, size_m),
        texture_rows=MESH_ROWS,
        texel_m=size_m / 0.9 / MESH_ROWS,
    )
