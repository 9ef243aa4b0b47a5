"""Painting what lies far away onto the room's walls and ceiling: a user's panorama, or a sky made in code."""

import functools

import cv2
import numpy as np

from synth_core.color import srgb_to_linear
from synth_core.errors import SynthError
from synth_core.formats.images import read_gray_image
from synth_renderers.looks import Backdrop
from synth_renderers.patterns import fractal

_EYE = np.array([0, 1.6, 0], np.float32)  # where the panorama is taken to have been shot
_WIDEST_PANORAMA_PX = 4096
_BRIGHTEST = 4.0  # Texels hold no more.
_SKY_ROWS, _SKY_COLUMNS = 512, 1024
_SKYLINE_DEG = (2.0, 14.0)


@functools.lru_cache(maxsize=4)
def read_panorama(path: str) -> np.ndarray:
    """An equirectangular image as linear radiance, with a median of 1. Raises if it is not one."""
    image = read_gray_image(path)
    rows, columns = image.shape
    if abs(columns - 2 * rows) > 0.02 * columns:
        raise SynthError(f"{path} is {columns}x{rows}, and an equirectangular panorama is twice as wide as it is tall.")
    if image.dtype.kind == "u":
        image = srgb_to_linear(image.astype(np.float32) / np.iinfo(image.dtype).max)
    image = np.nan_to_num(image.astype(np.float32), posinf=0).clip(0)
    width = min(columns, _WIDEST_PANORAMA_PX)
    image = cv2.resize(image, (width, width // 2), interpolation=cv2.INTER_AREA)
    return image / max(float(np.median(image)), 1e-3)


@functools.lru_cache(maxsize=2)
def _sky(seed: int) -> np.ndarray:
    """An equirectangular sky near 1, with clouds, above a line of distant trees or roofs."""
    rng = np.random.default_rng(seed)
    elevations_deg = np.linspace(90, -90, _SKY_ROWS, dtype=np.float32)[:, None]
    clouds = np.tile(fractal(rng, 2, 30, 1.4), (2, 2))
    clouds = cv2.resize(np.tanh(clouds), (_SKY_COLUMNS, _SKY_ROWS))
    sky = 1.2 - elevations_deg / 180 + np.float32(rng.uniform(0, 0.25)) * clouds

    outline = cv2.resize(fractal(rng, 2, 90)[:1], (_SKY_COLUMNS, 1))
    if rng.random() < 0.5:  # Roofs are level.
        outline = np.round(outline * 1.5) / 1.5
    skyline_deg = np.float32(rng.uniform(*_SKYLINE_DEG)) * np.exp(0.35 * outline)
    land = np.float32(rng.uniform(0.1, 0.4)) * np.exp(0.3 * np.tile(fractal(rng, 8, 120, 0.7), (2, 4)))
    sky_share = ((elevations_deg - skyline_deg) * (_SKY_ROWS / 180) + 0.5).clip(0, 1)
    return (land + sky_share * (sky - land)).astype(np.float32)


def paint_backdrop(backdrop: Backdrop, rectangle: np.ndarray, size_texels: tuple[int, int]) -> np.ndarray:
    """The radiance of a rectangle, given as its corner and two edges, that stands in for what lies behind it."""
    panorama = read_panorama(backdrop.image) if backdrop.image else _sky(backdrop.seed)
    corner, along_u, along_v = rectangle.astype(np.float32)
    u, v = (np.arange(0.5, side, dtype=np.float32) / side for side in size_texels)
    x, y, z = (corner[axis] - _EYE[axis] + u * along_u[axis] + v[:, None] * along_v[axis] for axis in range(3))
    # Average first where the panorama is finer than the texels, or it would alias.
    texel_rad = np.linalg.norm(along_u) / size_texels[0] / np.linalg.norm(corner + (along_u + along_v) / 2 - _EYE)
    if (columns := max(2, round(2 * np.pi / texel_rad))) < panorama.shape[1]:
        panorama = cv2.resize(panorama, (columns, columns // 2), interpolation=cv2.INTER_AREA)
    rows, columns = panorama.shape
    # With y up, the azimuth falls as one turns to the right.
    level_distance_m, azimuth_rad = cv2.cartToPolar(z, x)  # within 0.01 degrees, and many times NumPy's speed
    turns_right = (np.float32(backdrop.heading_rad) - azimuth_rad) / np.float32(2 * np.pi) + 0.5
    from_zenith = cv2.phase(y, level_distance_m) / np.float32(np.pi)
    map_x, map_y = (turns_right - np.floor(turns_right)) * columns - 0.5, (from_zenith * rows - 0.5).clip(0, rows - 1)
    radiance = cv2.remap(panorama, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.minimum(radiance * np.float32(backdrop.radiance), _BRIGHTEST)
