"""A scene's textures, and the pyramids that the native renderer reads."""

import cv2
import numpy as np

from renderers.kernels import cpu
from renderers.kernels.optics import TEXEL_WHITE, TEXTURE_LEVELS
from renderers.patterns import paint
from renderers.scene import Scene, box_rectangles

_SIZE_STEP = 1 << (TEXTURE_LEVELS - 1)
_LARGEST_SIDE = 2048
_LIGHT_PROBES = 32
_HALVING = np.array([-1, 8, 18, 8, -1]) / 32  # As sharp as the mean of two texels, and centred on one.


def paint_surfaces(scene: Scene) -> list[np.ndarray]:
    """Each face's albedo, with texels about the size of a pixel at the person's distance."""
    start = scene.camera.views(np.zeros(1))
    texel_m = max(np.linalg.norm(start.positions[0, ::2]), 1.5) / start.K[0, 0, 0]
    sizes_m = np.linalg.norm(box_rectangles(scene.boxes)[:, 1:], axis=2)
    steps = np.ceil(sizes_m / texel_m / _SIZE_STEP)
    steps[1] = np.ceil(steps[1] / 2)  # The ceiling is only ever seen at a glancing angle.
    sizes = (steps * _SIZE_STEP).clip(_SIZE_STEP, _LARGEST_SIDE).astype(int)
    return [paint(pattern, tuple(m), tuple(n)) for pattern, m, n in zip(scene.looks.surfaces, sizes_m, sizes.tolist())]


def light_surfaces(scene: Scene, albedos: list[np.ndarray]) -> list[np.ndarray]:
    """Neither the boxes nor the lamps move, so their light is worked out once."""
    steps = (np.arange(_LIGHT_PROBES) + 0.5) / _LIGHT_PROBES
    lit = []
    for (corner, along_u, along_v), albedo in zip(box_rectangles(scene.boxes), albedos):
        points = (corner + steps[:, None] * along_u + steps[:, None, None] * along_v).reshape(-1, 3).astype(np.float32)
        normal = np.cross(along_u, along_v)
        normals = np.tile(normal / np.linalg.norm(normal), (len(points), 1)).astype(np.float32)
        levels = np.empty((_LIGHT_PROBES, _LIGHT_PROBES), np.float32)
        cpu.light_points(scene.looks.lighting.table, points, normals, levels.reshape(-1))
        lit.append(albedo * cv2.resize(levels, albedo.shape[::-1]))
    return lit


def build_pyramids(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """`texels` and `textures`, as `sample_texture` reads them."""
    starts = np.cumsum([0] + [2 * image.size for image in images])
    texels = np.zeros((starts[-1] + 1, 2), np.int32)
    for start, image in zip(starts, images):
        fine = cv2.multiply(image, TEXEL_WHITE, dtype=cv2.CV_16U)
        for _ in range(TEXTURE_LEVELS - 1):
            # Coarse texels sit on fine ones, so that the fine grid can hold the coarse level exactly.
            coarse = np.ascontiguousarray(cv2.sepFilter2D(fine, -1, _HALVING, _HALVING)[::2, ::2])
            level = texels[start + fine.size :][: fine.size].reshape(*fine.shape, 2)
            cpu.pack_level(fine, cv2.copyMakeBorder(coarse, 0, 1, 0, 1, cv2.BORDER_REPLICATE), level)
            fine = coarse
    table = np.array([(start, *image.shape[::-1]) for start, image in zip(starts, images)], np.int32)
    return texels.reshape(-1), table
