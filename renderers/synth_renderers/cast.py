"""All of a scene's people and meshes, as one skinned mesh with one texture."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from synth_core.joints import PARENTS
from synth_core.lanes import LANES
from synth_motions.body import POSE_FEATURES, Poses
from synth_renderers.clothing import paint_outfit
from synth_renderers.garments.charts import TEXTURE_COLUMNS
from synth_renderers.garments.swing import SWINGS, swing_of
from synth_renderers.patterns import paint
from synth_renderers.scene import Scene
from synth_renderers.surfaces import Surface, mesh_surface, person_surface
from synth_renderers.trajectory import Trajectory

SKIN_REACH_M = 0.5  # No vertex of a person is further from the nearest joint.
BONES_OF_A_PERSON = len(PARENTS) + SWINGS
_BLANK_ROWS = 32
# It stands in where a scene has nothing but boxes, so that no array is empty. Its one face has no area.
_NOTHING = Surface(
    rest=np.zeros((1, 3), np.float32),
    normals=np.zeros((1, 3), np.float32),
    bones=np.zeros((1, 1), np.int32),
    weights=np.ones((1, 1), np.float32),
    parts=np.zeros(1, np.uint8),
    faces=np.zeros((1, 3), np.int32),
    uv=np.zeros((1, 3, 2), np.float32),
    texture_rows=_BLANK_ROWS,
    texel_m=1.0,
)


class RigidPart(NamedTuple):
    """A surface on one bone: how it moves, and a sphere that holds it."""

    trajectory: Trajectory
    centre: np.ndarray
    radius_m: float


@dataclass(frozen=True)
class CastPoses:
    """The cast at N moments."""

    people: list[Poses]
    transforms: np.ndarray  # (N, bones, 3, 4): from rest into the world
    centres: np.ndarray  # (N, surfaces, 3)
    radii_m: np.ndarray  # (N, surfaces): of spheres about the centres that hold each surface

    def __getitem__(self, moments: np.ndarray) -> "CastPoses":
        people = [poses[moments] for poses in self.people]
        return CastPoses(people, self.transforms[moments], self.centres[moments], self.radii_m[moments])

    def pose_features(self) -> list[np.ndarray]:
        """For each person, what SMPL's pose blend shapes are multiplied by, as (207, N)."""
        local = [poses.local_rotations() - np.eye(3) for poses in self.people]
        return [rotations.reshape(-1, POSE_FEATURES).T.astype(np.float32) for rotations in local]


class Cast:
    """The people come first, and then the meshes. Each keeps its own bones, and its own rows of the texture."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.surfaces = [*map(person_surface, scene.people), *map(mesh_surface, scene.meshes)] or [_NOTHING]
        vertex_counts = [len(surface.rest) for surface in self.surfaces]
        self.first_vertices = np.cumsum([0, *vertex_counts])
        self.first_faces = np.cumsum([0, *(len(surface.faces) for surface in self.surfaces)])
        self.rest = np.concatenate([surface.rest for surface in self.surfaces])
        self.normals = np.concatenate([surface.normals for surface in self.surfaces])
        self.parts = np.concatenate([surface.parts for surface in self.surfaces])
        numbers = np.arange(1, len(self.surfaces) + 1)
        self.instances = np.repeat(numbers * (numbers <= len(scene.people)), vertex_counts).astype(np.uint8)
        self.faces = np.concatenate([surface.faces + first for surface, first in self._with_first_vertices()])
        self.faces = self.faces.astype(np.int32)

        slots = max(surface.bones.shape[1] for surface in self.surfaces)
        self.bones = np.zeros((len(self.rest), slots), np.int32)
        self.weights = np.zeros((len(self.rest), slots), np.float32)
        first_bone = 0
        for number, (surface, first) in enumerate(self._with_first_vertices()):
            own = slice(first, first + len(surface.rest)), slice(surface.bones.shape[1])
            self.bones[own], self.weights[own] = first_bone + surface.bones, surface.weights
            first_bone += BONES_OF_A_PERSON if number < len(scene.people) else 1

    def _with_first_vertices(self) -> zip:
        return zip(self.surfaces, self.first_vertices)

    def runs_of(self, surface: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """The first and the end of one surface's vertices, and of its faces."""
        vertices, faces = (firsts[surface : surface + 2].tolist() for firsts in (self.first_vertices, self.first_faces))
        return tuple(vertices), tuple(faces)

    @property
    def corners(self) -> np.ndarray:
        """Each face's vertices as (3, T), padded to whole lanes with faces of no area."""
        return np.pad(self.faces, ((0, -len(self.faces) % LANES), (0, 0))).T

    @property
    def face_surfaces(self) -> np.ndarray:
        """(T,): which surface each face belongs to."""
        return np.repeat(np.arange(len(self.surfaces)), [len(surface.faces) for surface in self.surfaces])

    @functools.cached_property
    def uv(self) -> np.ndarray:
        """(T, 3, 2): each corner's place in `albedo`."""
        first_rows = np.cumsum([0, *(surface.texture_rows for surface in self.surfaces)])
        placed = [
            (surface.uv * [1, surface.texture_rows] + [0, first]) / [1, first_rows[-1]]
            for surface, first in zip(self.surfaces, first_rows)
        ]
        return np.concatenate(placed).astype(np.float32)

    def albedo(self) -> np.ndarray:
        """All the textures, one above the other."""
        people, meshes = self.scene.people, self.scene.meshes
        textures = [paint_outfit(person.body.model, person.outfit) for person in people]
        for mesh, surface in zip(meshes, self.surfaces[len(people) :]):
            size_m = surface.texel_m * TEXTURE_COLUMNS, surface.texel_m * surface.texture_rows
            textures.append(paint(mesh.pattern, size_m, (TEXTURE_COLUMNS, surface.texture_rows)))
        return np.vstack(textures or [np.zeros((_BLANK_ROWS, TEXTURE_COLUMNS), np.float32)])

    @functools.cached_property
    def rigid_parts(self) -> list[RigidPart]:
        """The surfaces after the people's."""
        parts, meshes = [], self.scene.meshes
        for number, surface in enumerate(self.surfaces[len(self.scene.people) :]):
            trajectory = meshes[number].trajectory if meshes else Trajectory.from_matrices(np.eye(4))
            low, high = surface.rest.min(0), surface.rest.max(0)
            parts.append(RigidPart(trajectory, (low + high) / 2, np.linalg.norm(high - low) / 2 + 0.01))
        return parts

    def poses(self, t_s: np.ndarray) -> CastPoses:
        """Where everything is at these moments."""
        people = [person.poses(t_s) for person in self.scene.people]
        transforms, centres, radii_m = [], [], []
        for person, poses in zip(self.scene.people, people):
            translations = poses.joints[..., None] - poses.rotations @ person.body.joints[..., None]
            transforms.append(np.concatenate([poses.rotations, translations], -1))
            transforms.append(
                np.concatenate([np.zeros((len(t_s), SWINGS, 3, 3)), swing_of(person)(t_s)[..., None]], -1)
            )
            centres.append(poses.joints[:, 0])
            radii_m.append(np.linalg.norm(poses.joints - poses.joints[:, :1], axis=2).max(1) + SKIN_REACH_M)
        for part in self.rigid_parts:
            T_world_mesh = part.trajectory.matrices(t_s)
            transforms.append(T_world_mesh[:, None, :3])
            centres.append(T_world_mesh[:, :3] @ np.append(part.centre, 1))
            radii_m.append(np.full(len(t_s), part.radius_m))
        return CastPoses(people, np.concatenate(transforms, 1), np.stack(centres, 1), np.stack(radii_m, 1))
