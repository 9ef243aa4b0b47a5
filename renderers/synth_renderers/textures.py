"""The pyramids of a scene's textures, which the native renderer reads."""

import cv2
import numpy as np

from synth_core.backend import CPU, Backend, to_numpy
from synth_renderers.box_faces import UNLIT, BoxFaces
from synth_renderers.kernels import painting
from synth_renderers.kernels.boxes import FACE_NUMBER, FACES, FACES_IN_VIEW, BoxViews
from synth_renderers.kernels.optics import TEXTURE_LEVELS
from synth_renderers.scene import Scene


class Pyramids:
    """`texels` and `textures`, as `sample_texture` reads them. A face is painted when it first comes into view."""

    def __init__(self, scene: Scene, cast_albedo: np.ndarray, backend: Backend) -> None:
        self._backend, self._faces = backend, BoxFaces(scene)
        self._painted: set[int] = set()
        sizes = np.vstack([self._faces.sizes, cast_albedo.shape[::-1]])
        self._starts = np.r_[0, np.cumsum(2 * sizes.prod(1))]
        self.textures = backend.put(np.c_[self._starts[:-1], sizes].astype(np.int32))
        self.texels = backend.empty((2 * self._starts[-1] + 2,), np.int32)
        self._fill(len(sizes) - 1, cast_albedo, UNLIT)

    def paint_what_shows(self, views: BoxViews) -> None:
        """Paint and light each face that is in one of these views, unless that is done."""
        numbers, counts = to_numpy(views.faces[..., FACE_NUMBER]), to_numpy(views.extents[..., FACES_IN_VIEW, None])
        for face in {*np.unique(numbers[np.arange(FACES) < counts]).astype(int).tolist()} - self._painted:
            self._fill(face, self._faces.image(face), self._faces.light(face))
            self._painted.add(face)

    def _fill(self, texture: int, image: np.ndarray, light: np.ndarray) -> None:
        """Pack an image, times a coarse image of the light on it."""
        rows, columns = image.shape
        levels = tuple(np.empty((rows >> level, columns >> level), np.uint16) for level in range(TEXTURE_LEVELS))
        painting.light_texels(np.ascontiguousarray(image), cv2.resize(light, (columns, len(light))), levels[0])
        pyramid = self.texels[2 * self._starts[texture] : 2 * self._starts[texture + 1]]
        on_host = pyramid if self._backend is CPU else np.empty(len(pyramid), np.int32)
        painting.pack_pyramid(levels, np.empty((3, columns + 4), np.int32), on_host)
        if on_host is not pyramid:
            pyramid[:] = self._backend.put(on_host)
