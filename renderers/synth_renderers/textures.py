"""A scene's textures, and the pyramids that the native renderer reads."""

import cv2
import numpy as np

from synth_core.backend import CPU, Backend, to_numpy
from synth_motions.rotations import unit
from synth_renderers.boxes import box_rectangles
from synth_renderers.kernels import cpu
from synth_renderers.kernels.boxes import FACE_NUMBER, FACES, FACES_IN_VIEW, BoxViews
from synth_renderers.kernels.optics import TEXEL_WHITE, TEXTURE_LEVELS
from synth_renderers.looks import Pattern
from synth_renderers.patterns import paint
from synth_renderers.scene import Scene

_SIZE_STEP = 1 << (TEXTURE_LEVELS - 1)
_LARGEST_SIDE = 2048
_LIGHT_PROBES = 32
_CEILING = 1  # the second face of the first box
_NEAREST_M = 1.5
_HALVING = np.array([-1, 8, 18, 8, -1]) / 32  # As sharp as the mean of two texels, and centred on one.


def _face_sizes(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Each box face's width and height in metres, and in texels about the size of a pixel at the origin.

    All cameras share the finest size, so that they see the very same textures.
    """
    starts = [camera.views(np.zeros(1)) for camera in scene.cameras]
    texel_m = min(max(np.linalg.norm(start.positions[0, ::2]), _NEAREST_M) / start.K[0, 0, 0] for start in starts)
    sizes_m = np.linalg.norm(box_rectangles(scene.boxes)[:, 1:], axis=2)
    steps = np.ceil(sizes_m / texel_m / _SIZE_STEP)
    steps[_CEILING] = np.ceil(steps[_CEILING] / 2)  # It is only ever seen at a glancing angle.
    return sizes_m, (steps * _SIZE_STEP).clip(_SIZE_STEP, _LARGEST_SIDE).astype(int)


def _face_patterns(scene: Scene) -> list[Pattern]:
    return [box.pattern(face) for box in (scene.room, *scene.props) for face in range(FACES)]


def paint_box_faces(scene: Scene) -> list[np.ndarray]:
    """The albedo of each face of each box."""
    faces = zip(_face_patterns(scene), *_face_sizes(scene))
    return [paint(pattern, tuple(size_m), tuple(size_texels)) for pattern, size_m, size_texels in faces]


def _light(scene: Scene, rectangle: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Neither the boxes nor the lamps move, so their light is worked out once."""
    (corner, along_u, along_v), steps = rectangle, (np.arange(_LIGHT_PROBES) + 0.5) / _LIGHT_PROBES
    points = (corner + steps[:, None] * along_u + steps[:, None, None] * along_v).reshape(-1, 3).astype(np.float32)
    normals = np.tile(unit(np.cross(along_u, along_v)), (len(points), 1)).astype(np.float32)
    levels = np.empty((_LIGHT_PROBES, _LIGHT_PROBES), np.float32)
    cpu.light_points(scene.lighting.table, points, normals, levels.reshape(-1))
    return cv2.resize(levels, size)


class Pyramids:
    """`texels` and `textures`, as `sample_texture` reads them. A face is painted when it first comes into view."""

    def __init__(self, scene: Scene, cast_albedo: np.ndarray, backend: Backend) -> None:
        self._scene, self._backend, self._rectangles = scene, backend, box_rectangles(scene.boxes)
        self._sizes_m, self._sizes = _face_sizes(scene)
        self._patterns = _face_patterns(scene)
        self._painted: set[int] = set()
        sizes = np.vstack([self._sizes, cast_albedo.shape[::-1]])
        self._starts = np.r_[0, np.cumsum(2 * sizes.prod(1))]
        self.textures = backend.put(np.c_[self._starts[:-1], sizes].astype(np.int32))
        self.texels = backend.empty((2 * self._starts[-1] + 2,), np.int32)
        self._fill(len(sizes) - 1, cast_albedo)

    def paint_what_shows(self, views: BoxViews) -> None:
        """Paint and light each face that is in one of these views, unless that is done."""
        numbers, counts = to_numpy(views.faces[..., FACE_NUMBER]), to_numpy(views.extents[..., FACES_IN_VIEW, None])
        for face in {*np.unique(numbers[np.arange(FACES) < counts]).astype(int).tolist()} - self._painted:
            size = tuple(self._sizes[face])
            albedo = paint(self._patterns[face], tuple(self._sizes_m[face]), size)
            self._fill(face, albedo * _light(self._scene, self._rectangles[face], size))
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
