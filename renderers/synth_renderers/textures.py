"""The pyramids of a scene's textures, which the native renderer reads."""

import cv2
import numpy as np

from synth_core.backend import CPU
from synth_renderers.box_faces import UNLIT, BoxFaces
from synth_renderers.kernels import painting
from synth_renderers.kernels.boxes import FACE_NUMBER, FACES, FACES_IN_VIEW, BoxViews
from synth_renderers.kernels.optics import TEXTURE_LEVELS
from synth_renderers.scene import Scene


def faces_in_view(views: BoxViews) -> set[int]:
    """The numbers of the faces that are in any of these views."""
    numbers, counts = views.faces[..., FACE_NUMBER], views.extents[..., FACES_IN_VIEW, None]
    return {*np.unique(numbers[np.arange(FACES) < counts]).astype(int).tolist()}


def finest_level(image: np.ndarray, light: np.ndarray = UNLIT) -> np.ndarray:
    """The uint16 texels of an image, times a coarse image of the light on it."""
    texels = np.empty(image.shape, np.uint16)
    painting.light_texels(np.ascontiguousarray(image), cv2.resize(light, (image.shape[1], len(light))), texels)
    return texels


def texture_table(sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """For textures of these widths and heights (K, 2): `sample_texture`'s `textures`, and the length of `texels`."""
    starts = np.r_[0, np.cumsum(2 * sizes.prod(1))]
    return np.ascontiguousarray(np.c_[starts[:-1], sizes], np.int32), 2 * int(starts[-1]) + 2


class Pyramids:
    """`texels` and `textures`, as `sample_texture` reads them. A face is painted when it first comes into view."""

    def __init__(self, scene: Scene, cast_albedo: np.ndarray) -> None:
        self._faces = BoxFaces(scene)
        self._painted: set[int] = set()
        self.textures, length = texture_table(np.vstack([self._faces.sizes, cast_albedo.shape[::-1]]))
        self.texels = CPU.empty((length,), np.int32)
        self._fill(len(self.textures) - 1, finest_level(cast_albedo))

    def paint_what_shows(self, views: BoxViews) -> None:
        """Paint and light each face that is in one of these views, unless that is done."""
        for face in faces_in_view(views) - self._painted:
            self._fill(face, finest_level(self._faces.image(face), self._faces.light(face)))
            self._painted.add(face)

    def _fill(self, texture: int, finest: np.ndarray) -> None:
        start, columns, rows = self.textures[texture].tolist()
        coarser = (np.empty((rows >> level, columns >> level), np.uint16) for level in range(1, TEXTURE_LEVELS))
        painting.pack_pyramid((finest, *coarser), np.empty((3, columns + 4), np.int32), self.texels[2 * start :])
