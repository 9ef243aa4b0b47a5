"""People and meshes as triangles on bones, which is all that a renderer needs to know of them."""

import functools
from dataclasses import dataclass

import numpy as np

from synth_core.errors import SynthError
from synth_motions.body import BodyModel, vertex_normals
from synth_renderers.clothing import BODY_TEXEL_M, OUTFIT_ROWS, TEXTURE_COLUMNS, body_uv
from synth_renderers.scene import Mesh, Person

MESH_ROWS = TEXTURE_COLUMNS
_LONGEST_EDGE_M = 0.25  # Light is worked out at vertices, and a lens bends only where there is one.
_MOST_MESH_FACES = 200_000
_SHARP_EDGE_RAD = np.radians(35)


@dataclass(frozen=True, eq=False)
class Surface:
    """One person's or one object's triangles."""

    rest: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)
    bones: np.ndarray  # (V, K) int32, heaviest first
    weights: np.ndarray  # (V, K)
    parts: np.ndarray  # (V,) uint8: 1 + the joint that moves it most, and 0 for a mesh
    faces: np.ndarray  # (T, 3) int32
    uv: np.ndarray  # (T, 3, 2), from 0 to 1 over its own texture
    texture_rows: int
    texel_m: float


@functools.lru_cache(maxsize=2)
def _heaviest_bones(model: BodyModel) -> tuple[np.ndarray, np.ndarray]:
    most = np.count_nonzero(model.weights, axis=1).max()
    bones = np.argsort(-np.abs(model.weights), axis=1)[:, :most]
    return bones.astype(np.int32), np.take_along_axis(model.weights, bones, 1)


def person_surface(person: Person) -> Surface:
    """A person's skin, on SMPL's 24 bones."""
    model = person.body.model
    bones, weights = _heaviest_bones(model)
    parts = (1 + model.parts).astype(np.uint8)
    uv = body_uv(model)
    return Surface(
        person.body.vertices, model.normals, bones, weights, parts, model.faces, uv, OUTFIT_ROWS, BODY_TEXEL_M
    )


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
