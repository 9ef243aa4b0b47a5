"""The image on each face of each box: how large it is, and what it shows."""

from typing import Any

import cv2
import numpy as np

from synth_motions.rotations import cross, unit
from synth_renderers.backdrops import paint_backdrop
from synth_renderers.boxes import box_rectangles
from synth_renderers.kernels import cpu
from synth_renderers.kernels.boxes import FACES, FLOOR
from synth_renderers.kernels.optics import TEXTURE_LEVELS
from synth_renderers.patterns import Layer, layers_of, paint
from synth_renderers.scene import Scene

_SIZE_STEP = 1 << (TEXTURE_LEVELS - 1)
_LARGEST_SIDE = 2048
LIGHT_PROBES = 32
_PROBE_STEPS = (np.arange(LIGHT_PROBES) + 0.5) / LIGHT_PROBES
_PROBE_PLACES = np.array([[1, u, v] for v in _PROBE_STEPS for u in _PROBE_STEPS])  # of a face's corner and two edges
_CEILING = 1  # the second face of the first box
_NEAREST_M = 1.5
_TEXEL_PX = 0.8
UNLIT = np.ones((1, 1), np.float32)  # the light that leaves an image as it is


def _distances_m(point: np.ndarray, rectangles: np.ndarray) -> np.ndarray:
    """From a point to the nearest point of each rectangle."""
    offsets, edges = point - rectangles[:, 0], rectangles[:, 1:]
    shares = (edges @ offsets[..., None] / ((edges**2).sum(2, keepdims=True) + 1e-12)).clip(0, 1)
    return np.linalg.norm(offsets - (shares * edges).sum(1), axis=1)


def _texel_sizes_m(scene: Scene, rectangles: np.ndarray) -> np.ndarray:
    """For each face, a little less than a pixel there, or at the origin if the face is nearer than that.

    It depends on where the cameras start, and all share the finest size: so their speed changes no texture, and all
    see the very same ones.
    """
    pixels_m = []
    for camera in scene.cameras:
        start = camera.views(np.zeros(1))
        to_origin_m = max(float(np.linalg.norm(start.positions[0, ::2])), _NEAREST_M)
        pixels_m.append(_distances_m(start.positions[0], rectangles).clip(to_origin_m) / start.K[0, 0, 0])
    return _TEXEL_PX * np.min(pixels_m, 0)


class BoxFaces:
    """Faces are numbered six to a box, the room's first. `sizes` (6 B, 2) has each image's width and height."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._boxes = scene, [scene.room, *scene.props]
        self.rectangles = box_rectangles(scene.boxes)
        windows = np.repeat([box.glow.window if box.glow else 1.0 for box in self._boxes], FACES)
        self._sizes_m = np.linalg.norm(self.rectangles[:, 1:], axis=2) / windows[:, None]
        steps = np.ceil(self._sizes_m / _texel_sizes_m(scene, self.rectangles)[:, None] / _SIZE_STEP)
        steps[_CEILING] = np.ceil(steps[_CEILING] / 2)  # It is only ever seen at a glancing angle.
        self.sizes = (steps * _SIZE_STEP).clip(_SIZE_STEP, _LARGEST_SIDE).astype(int)

    def shows_backdrop(self, face: int) -> bool:
        """Whether it is a wall or the ceiling, outdoors."""
        return self._scene.backdrop is not None and FLOOR < face < FACES

    def glows(self, face: int) -> bool:
        """Whether it gives its own light, and takes none from the lamps."""
        return self.shows_backdrop(face) or self._boxes[face // FACES].glow is not None

    def image(self, face: int) -> np.ndarray:
        """Its albedo, or its radiance if it glows. A screen shows only a part of this at a time."""
        if self._scene.backdrop is not None and self.shows_backdrop(face):
            return paint_backdrop(self._scene.backdrop, self.rectangles[face], tuple(self.sizes[face].tolist()))
        return paint(*self._pattern_and_sizes(face), sharp=True)

    def layers(self, face: int) -> list[Layer]:
        """What `image` is painted from, if it shows no backdrop."""
        return list(layers_of(*self._pattern_and_sizes(face), sharp=True))

    def _pattern_and_sizes(self, face: int) -> tuple[Any, Any, Any]:
        pattern = self._boxes[face // FACES].pattern(face % FACES)
        return pattern, tuple(self._sizes_m[face]), tuple(self.sizes[face].tolist())

    def first_image(self, face: int) -> np.ndarray:
        """The part of `image` that shows at the clip's start, as bright as it is then."""
        image, glow = self.image(face), self._boxes[face // FACES].glow
        if glow is None:
            return image
        gain, window, u, v = glow.states(np.zeros(1))[0].tolist()
        rows, columns = image.shape
        size = round(window * columns), round(window * rows)
        centre = (u + window / 2) * columns - 0.5, (v + window / 2) * rows - 0.5
        return gain * cv2.getRectSubPix(image, size, centre)

    def light(self, face: int) -> np.ndarray:
        """A coarse image of what scales `image` to radiance. Neither the boxes nor the lamps move."""
        if self.glows(face):
            return UNLIT
        _, along_u, along_v = rectangle = self.rectangles[face]
        points = (_PROBE_PLACES @ rectangle).astype(np.float32)
        normals = unit(cross(along_u, along_v))[None].astype(np.float32).repeat(len(points), axis=0)
        levels = np.empty((LIGHT_PROBES, LIGHT_PROBES), np.float32)
        cpu.light_points(self._scene.lighting.table, points, normals, levels.reshape(-1))
        return levels
