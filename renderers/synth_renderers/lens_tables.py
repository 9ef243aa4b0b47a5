"""What each pixel of a distorting lens sees, worked out once for a camera."""

import functools
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.projection import Lens, pixel_grid, project

_MOST_FOLDED_SHARE = 0.05  # A real calibration may fail in the very corners, where it had no data.
_MOST_TANGENTIAL = 0.05
_CHECKED_SIDE = 64


class LensTable(NamedTuple):
    """A lens, as the pinhole with the same K would have to be sampled."""

    pinhole_pixels: np.ndarray  # (H, W, 2) float32
    lit: np.ndarray  # (H, W) bool: false where the model gives a pixel no ray, which stays black
    bounds_px: tuple[float, float, float, float]  # left, right, top and bottom of the lit pixels' pinhole pixels
    largest_footprint_px: float  # the most pinhole pixels that one lit pixel spans


@functools.lru_cache(maxsize=8)
def _table(K: tuple[float, ...], distortion: tuple[float, ...], fisheye: bool, width: int, height: int) -> LensTable:
    lens = Lens(np.reshape(K, (3, 3)), np.array(distortion), fisheye)
    rays = lens.to_rays(pixel_grid(width, height))
    pixels, lit = project(rays, lens.K).astype(np.float32), lens.reaches(rays)
    (left, top), (right, bottom) = pixels[lit].min(0).tolist(), pixels[lit].max(0).tolist()
    footprints_px = np.maximum(*(np.linalg.norm(np.gradient(pixels, axis=axis), axis=-1) for axis in (0, 1)))
    return LensTable(pixels, lit, (left, right, top, bottom), float(footprints_px[lit].max()))


def lens_table(lens: Lens, width: int, height: int) -> LensTable:
    """The table of a lens with distortion."""
    return _table(tuple(lens.K.ravel()), tuple(lens.distortion), lens.fisheye, width, height)


def check_lens(lens: Lens, width: int, height: int, name: str) -> None:
    """Raise if these cannot be the intrinsics of a real camera of this size."""
    fx, fy, cx, cy = lens.K[[0, 1, 0, 1], [0, 1, 2, 2]]
    if not (np.isfinite(lens.K).all() and np.isfinite(lens.distortion).all()) or len(lens.distortion) not in (4, 5):
        raise SynthError(f"{name} needs a finite K, and 4 or 5 finite distortion coefficients.")
    side_px = max(width, height)
    if not (0.05 * side_px < min(fx, fy) <= max(fx, fy) < min(100 * side_px, 2 * min(fx, fy))):
        raise SynthError(f"{name} has fx = {fx:g} and fy = {fy:g}. Focal lengths are in pixels, and near each other.")
    if not (0.1 * width < cx < 0.9 * width and 0.1 * height < cy < 0.9 * height):
        raise SynthError(
            f"{name} has its centre at ({cx:g}, {cy:g}), which does not suit an image of {width}x{height}. "
            "Intrinsics are [fx, fy, cx, cy] in pixels, for the size in clip.width and clip.height."
        )
    if max(map(abs, lens.tangential)) > _MOST_TANGENTIAL:
        raise SynthError(
            f"{name} has p1 and p2 of {lens.tangential}, which no real lens has. "
            'The order is k1, k2, p1, p2, k3; for a fisheye\'s k1 to k4, set camera.model="equidistant".'
        )
    if lens.is_pinhole:
        return
    pixels = pixel_grid(_CHECKED_SIDE, _CHECKED_SIDE) * [width - 1, height - 1] / (_CHECKED_SIDE - 1)
    folded_share = 1 - lens.reaches(lens.to_rays(pixels)).mean()
    if folded_share > (0.7 if lens.fisheye else _MOST_FOLDED_SHARE):  # A fisheye's image may be a circle.
        raise SynthError(
            f"{name} has distortion that folds back inside the image: {folded_share:.0%} of its pixels see no ray. "
            "Check the coefficients, their order, the lens model and the image size."
        )
