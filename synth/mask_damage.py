"""Damage to silhouettes, as a real segmentation has it. One seed gives the same damage, only more or less of it."""

import cv2
import numpy as np
from scipy.special import ndtri

_HOLE_SHARE_OF_SIDE = 0.02
_RAGGED_SIGMA_PX = 1.5  # the length of the bumps along a ragged edge


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma_px: float) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma_px)
    return noise / noise.std()


def _signed_distance_px(mask: np.ndarray) -> np.ndarray:
    """How far inside the mask's edge each pixel's centre is. It is negative outside."""
    inside = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    outside = cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.where(mask, inside - 0.5, 0.5 - outside)


def damaged(silhouettes: np.ndarray, seed: int, ragged_px: float, holes: float, speckle: float) -> np.ndarray:
    """Masks (F, H, W) whose edges stray by `ragged_px`, with a share lost to `holes` and a `speckle` share flipped."""
    masks = silhouettes.copy()
    for frame, mask in enumerate(masks):
        edge_rng, hole_rng, speckle_rng = (np.random.default_rng([seed, frame, kind]) for kind in range(3))
        if ragged_px:
            edge_shift_px = ragged_px * _smooth_noise(edge_rng, mask.shape, _RAGGED_SIGMA_PX)
            mask[:] = _signed_distance_px(mask) > edge_shift_px
        if holes:
            noise = _smooth_noise(hole_rng, mask.shape, _HOLE_SHARE_OF_SIDE * max(mask.shape))
            mask &= noise > ndtri(holes)  # That share of normal noise lies below this quantile.
        if speckle:
            mask ^= speckle_rng.random(mask.shape, np.float32) < speckle
    return masks
