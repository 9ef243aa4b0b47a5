"""Boxes, which the room and its plain props are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synth_renderers.looks import Glow, Pattern

# Each face of the cube from -1 to 1: a corner and two edges, with u x v pointing out. The bottom comes first.
_CUBE_FACES = np.array([
    [[-1, -1, -1], [2, 0, 0], [0, 0, 2]], [[-1, 1, 1], [2, 0, 0], [0, 0, -2]],
    [[1, 1, 1], [-2, 0, 0], [0, -2, 0]], [[-1, 1, -1], [2, 0, 0], [0, -2, 0]],
    [[1, 1, -1], [0, 0, 2], [0, -2, 0]], [[-1, 1, 1], [0, 0, -2], [0, -2, 0]],
], float)  # fmt: skip


@dataclass(frozen=True)
class Box:
    """A box that stands upright. It is far cheaper to render than a mesh of the same size."""

    centre_m: Sequence[float]
    size_m: Sequence[float]
    heading_rad: float = 0.0
    """Its rotation about the vertical."""
    patterns: tuple[Pattern, ...] = (Pattern(),)
    """One for all faces; or six, for the bottom, the top and the four sides."""
    glow: Glow | None = None

    def pattern(self, face: int) -> Pattern:
        """The pattern of one of its six faces."""
        return self.patterns[face % len(self.patterns)]


def box_table(boxes: Sequence[Box]) -> np.ndarray:
    """(B, 7) float32, as a clip stores them: each box's centre, half size and heading."""
    return np.array([[*box.centre_m, *np.divide(box.size_m, 2), box.heading_rad] for box in boxes], np.float32)


def boxes_from_table(table: np.ndarray) -> list[Box]:
    """The inverse of `box_table`, with plain patterns."""
    return [Box(row[:3], 2 * row[3:6], float(row[6])) for row in table]


def box_rectangles(table: np.ndarray) -> np.ndarray:
    """(6 B, 3, 3): each face's corner and two edges, whose cross product points to the side that is seen."""
    centres, half_sizes, headings_rad = table[:, :3], table[:, 3:6], table[:, 6]
    cos, sin, zero = np.cos(headings_rad), np.sin(headings_rad), np.zeros(len(table))
    R_box_world = np.stack([cos, zero, -sin, zero, zero + 1, zero, sin, zero, cos], 1).reshape(-1, 1, 3, 3)
    rectangles = (_CUBE_FACES * half_sizes[:, None, None]) @ R_box_world
    rectangles[:, :, 0] += centres[:, None]
    rectangles[0, :, 0] += rectangles[0, :, 1]  # The first box is the room, which is seen from inside.
    rectangles[0, :, 1] *= -1
    return rectangles.reshape(-1, 3, 3)
