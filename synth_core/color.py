"""The sRGB transfer curve, for arrays and tensors of values from 0 to 1."""

import numpy as np

from synth_core.backend import is_tensor

_TOE_END = 0.0031308


def srgb_to_linear(encoded: np.ndarray) -> np.ndarray:
    """Decode sRGB values to linear radiance."""
    dark = encoded <= 0.04045
    return dark * (encoded / 12.92) + ~dark * (abs(encoded + 0.055) / 1.055) ** 2.4


def linear_to_srgb(linear: np.ndarray) -> np.ndarray:
    """Encode linear radiance as sRGB values. Radiance above 1 saturates."""
    linear = linear.clip(0, 1)
    past_toe = linear.clip(_TOE_END, None)
    # NumPy has vector forms of exp and log for every CPU, and of a power only for a few.
    root = past_toe ** (1 / 2.4) if is_tensor(linear) else np.exp(np.log(past_toe) / 2.4)
    # The straight toe lies below the curve where it applies, and above it elsewhere.
    return (1.055 * root - 0.055).clip(None, 12.92 * linear)
