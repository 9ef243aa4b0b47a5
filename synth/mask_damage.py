"""Damage to silhouettes, as a real segmentation has it. One seed gives the same damage, only more or less of it."""

import cv2
import numpy as np
from scipy.special import ndtri

_HOLE_SHARE_OF_SIDE = 0.02


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma_px: float) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma_px)
    return noise / noise.std()


def damaged(silhouettes: np.ndarray, seed: int, ragged_px: float, holes: float, speckle: float) -> np.ndarray:
    masks = silhouettes.copy()
    for frame, mask in enumerate(masks):
        rngs = [np.random.default_rng([seed, frame, kind]) for kind in range(3)]
        if ragged_px:
            outside, inside = (
                cv2.distanceTransform(side, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for side in (1 - mask, mask)
            )
            mask[:] = np.where(mask, inside - 0.5, 0.5 - outside) > ragged_px * _smooth_noise(rngs[0], mask.shape, 1.5)
        if holes:
            mask &= _smooth_noise(rngs[1], mask.shape, _HOLE_SHARE_OF_SIDE * max(mask.shape)) > ndtri(holes)
        if speckle:
            mask ^= rngs[2].random(mask.shape, np.float32) < speckle
    return masks
