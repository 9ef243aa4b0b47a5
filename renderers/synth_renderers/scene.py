"""A complete description of one clip. The world is Y-up, in metres, with the floor at y = 0."""

from dataclasses import dataclass

import numpy as np

from synth_motions.retarget import Performance
from synth_renderers.cameras import Camera

# Each face of the cube from -1 to 1: a corner and two edges, with u x v pointing out. The bottom comes first.
_CUBE_FACES = np.array([
    [[-1, -1, -1], [2, 0, 0], [0, 0, 2]], [[-1, 1, 1], [2, 0, 0], [0, 0, -2]],
    [[1, 1, 1], [-2, 0, 0], [0, -2, 0]], [[-1, 1, -1], [2, 0, 0], [0, -2, 0]],
    [[1, 1, -1], [0, 0, 2], [0, -2, 0]], [[-1, 1, 1], [0, 0, -2], [0, -2, 0]],
], float)  # fmt: skip


@dataclass(frozen=True)
class Pattern:
    """A gray texture. `seed` settles every detail that is not named here."""

    kind: str
    seed: int
    albedo: float
    contrast: float  # about the standard deviation of the log albedo
    tile_m: float
    image: str = ""  # the file, for kind "image"
    patches: tuple[tuple[tuple[float, float, float, float], "Pattern"], ...] = ()  # u, v, width, height in 0..1


@dataclass(frozen=True)
class Outfit:
    seed: int
    skin: float  # albedos
    hair: float
    shoes: float
    top: Pattern
    bottom: Pattern
    inner: Pattern | None  # shows where the top is open
    sleeve: float  # share of the arm that is covered
    trouser: float
    hair_length: float
    folds: float


@dataclass(frozen=True)
class Lighting:
    ambient: float
    lamps: np.ndarray  # (L, 4): position, and strength at one metre. The first casts the shadow.
    brightness: float
    shadow_depth: float
    flicker_depth: float
    flicker_hz: float
    flicker_phase: float

    @property
    def table(self) -> np.ndarray:
        return np.vstack([[0, 0, 0, self.ambient], self.lamps]).astype(np.float32)

    def gain(self, t_s: np.ndarray) -> np.ndarray:
        return self.brightness * (
            1 + self.flicker_depth * np.cos(2 * np.pi * self.flicker_hz * t_s + self.flicker_phase)
        )


@dataclass(frozen=True)
class Looks:
    surfaces: list[Pattern]  # one for each face of each box
    outfit: Outfit
    lighting: Lighting


@dataclass(frozen=True)
class Scene:
    performance: Performance
    camera: Camera
    boxes: np.ndarray  # (B, 7) float32: centre, half size, and turn about y. The first is the room.
    looks: Looks
    aperture: float = 1.0  # the width of a pixel's sensitive area, in pixels


def box_rectangles(boxes: np.ndarray) -> np.ndarray:
    """(6 B, 3, 3): each face's corner and two edges, whose cross product points to the side that is seen."""
    cos, sin, zero = np.cos(boxes[:, 6]), np.sin(boxes[:, 6]), np.zeros(len(boxes))
    turn = np.stack([cos, zero, -sin, zero, zero + 1, zero, sin, zero, cos], 1).reshape(-1, 1, 3, 3)
    rectangles = (_CUBE_FACES * boxes[:, None, None, 3:6]) @ turn
    rectangles[:, :, 0] += boxes[:, None, :3]
    rectangles[0, :, 0] += rectangles[0, :, 1]  # The room is seen from inside.
    rectangles[0, :, 1] *= -1
    return rectangles.reshape(-1, 3, 3)
