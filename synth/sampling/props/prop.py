"""One piece of furniture, and the solids that it is built from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from synth_renderers.boxes import Box
from synth_renderers.looks import Glow, Pattern
from synth_renderers.scene import Mesh
from synth_renderers.trajectory import Trajectory, about_vertical

Rng = np.random.Generator
Shape = tuple[np.ndarray, np.ndarray]
"""Vertices (V, 3) and faces (T, 3)."""

UNPAINTED = Pattern(seed=1)
"""Marks the parts that are to take the prop's material, which is drawn with the other looks."""


@dataclass(frozen=True)
class Prop:
    """As it is built, it stands on the origin and faces +z. Its boxes have no heading until it is placed."""

    boxes: Sequence[Box] = ()
    meshes: Sequence[Mesh] = ()
    needs_wall: bool = False

    def footprint(self) -> np.ndarray:
        """x and z (P, 2) of points that bound it as it is built, wherever it moves."""
        points = [np.add(box.centre_m, side * np.array(box.size_m)) for box in self.boxes for side in _BOX_SIDES]
        for mesh in self.meshes:
            T_prop_mesh = mesh.trajectory.matrices(mesh.trajectory.t_s)
            points.append(mesh.vertices @ T_prop_mesh[:, :3, :3].mT + T_prop_mesh[:, None, :3, 3])
        return np.concatenate([np.reshape(group, (-1, 3)) for group in points])[:, ::2]

    def placed(self, place_m: Sequence[float] | np.ndarray, heading_rad: float) -> "Prop":
        """The prop, turned about the vertical and then moved to x and z."""
        T_world_prop = about_vertical(np.degrees(heading_rad))
        T_world_prop[[0, 2], 3] = place_m
        boxes, meshes = [], []
        for box in self.boxes:
            centre_m = T_world_prop[:3] @ [*box.centre_m, 1]
            boxes.append(replace(box, centre_m=tuple(centre_m.tolist()), heading_rad=heading_rad))
        for mesh in self.meshes:
            t_s = mesh.trajectory.t_s
            trajectory = Trajectory.from_matrices(T_world_prop @ mesh.trajectory.matrices(t_s), t_s)
            meshes.append(replace(mesh, trajectory=trajectory))
        return replace(self, boxes=boxes, meshes=meshes)

    def painted(self, material: Pattern) -> "Prop":
        """The prop, with this pattern on its unpainted parts."""
        return replace(
            self,
            boxes=[replace(box, patterns=(material,)) if box.pattern(0) is UNPAINTED else box for box in self.boxes],
            meshes=[replace(mesh, pattern=material) if mesh.pattern is UNPAINTED else mesh for mesh in self.meshes],
        )


_BOX_SIDES = np.array([[-1, 0, -1], [-1, 0, 1], [1, 0, -1], [1, 0, 1]]) / 2


def block(
    size_m: Sequence[float] | np.ndarray,
    x_m: float = 0.0,
    bottom_m: float = 0.0,
    z_m: float = 0.0,
    pattern: Pattern = UNPAINTED,
    glow: Glow | None = None,
) -> Box:
    """A box of this width, height and depth, whose bottom's centre is at the given place."""
    return Box((x_m, bottom_m + size_m[1] / 2, z_m), tuple(map(float, size_m)), 0.0, (pattern,), glow)


def own_pattern(rng: Rng, kind: str, albedo: float, contrast: float, tile_m: float) -> Pattern:
    """A pattern with a fresh seed, for a part that does not take the prop's material."""
    return Pattern(kind, int(rng.integers(2**31)), float(albedo), float(contrast), float(tile_m))


def lathe(radii_m: Sequence[float] | np.ndarray, heights_m: Sequence[float] | np.ndarray, sides: int) -> Shape:
    """The closed solid that an outline, from bottom to top, sweeps about the y axis."""
    angles_rad = np.arange(sides) * 2 * np.pi / sides
    radii, heights = np.array(radii_m)[:, None], np.array(heights_m)[:, None]
    rings = np.stack(np.broadcast_arrays(radii * np.sin(angles_rad), heights, radii * np.cos(angles_rad)), -1)
    vertices = np.vstack([rings.reshape(-1, 3), [0, heights_m[0], 0], [0, heights_m[-1], 0]])
    here = np.arange(len(rings) * sides).reshape(-1, sides)
    beside = np.roll(here, -1, axis=1)
    bottom_centre, top_centre = np.full(sides, here.size), np.full(sides, here.size + 1)
    triangles = [
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (bottom_centre, beside[0], here[0]),
        (top_centre, here[-1], beside[-1]),
    ]
    return vertices, np.vstack([np.stack(corners, -1).reshape(-1, 3) for corners in triangles])


def sphere(radius_m: float, sides: int = 12) -> Shape:
    """A ball about the origin."""
    from_bottom_rad = (np.arange(sides // 2) + 0.5) * np.pi / (sides // 2)
    return lathe(radius_m * np.sin(from_bottom_rad), -radius_m * np.cos(from_bottom_rad), sides)


def sheet(corners: np.ndarray) -> Shape:
    """A quadrilateral (4, 3) that is seen from both sides."""
    front = np.array([[0, 1, 2], [0, 2, 3]])
    return np.vstack([corners, corners]), np.vstack([front, 4 + front[:, ::-1]])


def joined(shapes: Sequence[Shape]) -> Shape:
    """Several shapes as one."""
    firsts = np.cumsum([0, *(len(vertices) for vertices, _ in shapes)])
    faces = [own_faces + first for (_, own_faces), first in zip(shapes, firsts)]
    return np.vstack([vertices for vertices, _ in shapes]), np.vstack(faces)
