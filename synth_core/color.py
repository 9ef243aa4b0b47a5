"""The sRGB transfer curve, for arrays and tensors of values from 0 to 1."""

import numpy as np


def srgb_to_linear(encoded: np.ndarray) -> np.ndarray:
    """Decode sRGB values to linear radiance."""
    dark = encoded <= 0.04045
    return dark * (encoded / 12.92) + ~dark * (abs(encoded + 0.055) / 1.055) ** 2.4


def linear_to_srgb(linear: np.ndarray) -> np.ndarray:
    """Encode linear radiance as sRGB values. Radiance above 1 saturates."""
    linear = linear.clip(0, 1)
    dark = linear <= 0.0031308
    return dark * (linear * 12.92) + ~dark * (1.055 * linear ** (1 / 2.4) - 0.055)
