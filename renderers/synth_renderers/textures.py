"""The pyramids of a scene's textures, which the native renderer reads."""

import cv2
import numpy as np

from synth_core.backend import CPU, Backend, to_numpy
from synth_renderers.box_faces import BoxFaces
from synth_renderers.kernels import cpu
from synth_renderers.kernels.boxes import FACE_NUMBER, FACES, FACES_IN_VIEW, BoxViews
from synth_renderers.kernels.optics import TEXEL_WHITE, TEXTURE_LEVELS
from synth_renderers.scene import Scene

_HALVING = np.array([-1, 8, 18, 8, -1]) / 32  # As sharp as the mean of two texels, and centred on one.


class Pyramids:
    """`texels` and `textures`, as `sample_texture` reads them. A face is painted when it first comes into view."""

    def __init__(self, scene: Scene, cast_albedo: np.ndarray, backend: Backend) -> None:
        self._backend, self._faces = backend, BoxFaces(scene)
        self._painted: set[int] = set()
        sizes = np.vstack([self._faces.sizes, cast_albedo.shape[::-1]])
        self._starts = np.r_[0, np.cumsum(2 * sizes.prod(1))]
        self.textures = backend.put(np.c_[self._starts[:-1], sizes].astype(np.int32))
        self.texels = backend.empty((2 * self._starts[-1] + 2,), np.int32)
        self._fill(len(sizes) - 1, cast_albedo)

    def paint_what_shows(self, views: BoxViews) -> None:
        """Paint and light each face that is in one of these views, unless that is done."""
        numbers, counts = to_numpy(views.faces[..., FACE_NUMBER]), to_numpy(views.extents[..., FACES_IN_VIEW, None])
        for face in {*np.unique(numbers[np.arange(FACES) < counts]).astype(int).tolist()} - self._painted:
            self._fill(face, self._faces.radiance(face))
            self._painted.add(face)

    def _fill(self, texture: int, image: np.ndarray) -> None:
        """What lies past a level's last row or column is read with no weight, so it may hold anything."""
        fine = cv2.multiply(image, TEXEL_WHITE, dtype=cv2.CV_16U)
        for _ in range(TEXTURE_LEVELS - 1):
            # Coarse texels sit on fine ones, so that the fine grid can hold the coarse level exactly.
            coarse = np.ascontiguousarray(cv2.sepFilter2D(fine, -1, _HALVING, _HALVING)[::2, ::2])
            level = self.texels[2 * (self._starts[texture] + fine.size) :][: 2 * fine.size].reshape(*fine.shape, 2)
            on_host = level if self._backend is CPU else np.empty(level.shape, np.int32)
            cpu.pack_level(fine, cv2.copyMakeBorder(coarse, 0, 1, 0, 1, cv2.BORDER_REPLICATE), on_host)
            if on_host is not level:
                level[:] = self._backend.put(on_host)
            fine = coarse
