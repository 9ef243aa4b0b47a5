"""The sRGB transfer curve, for arrays and tensors of values from 0 to 1."""

import numpy as np
from numpy import float32 as f32

from synth_core.fast_math import clamp, decay, log, saturate
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, Float, Index, consecutive, load, store

# The curve has a straight toe, and then a power.
_TOE_SLOPE, _TOE_END = 12.92, 0.0031308
_GAMMA, _SCALE, _OFFSET = 2.4, 1.055, 0.055


def srgb_to_linear(encoded: np.ndarray) -> np.ndarray:
    """Decode sRGB values to linear radiance."""
    dark = encoded <= 0.04045
    return dark * (encoded / _TOE_SLOPE) + ~dark * (abs(encoded + _OFFSET) / _SCALE) ** _GAMMA


@rule
def srgb_of(linear: Float) -> Float:
    """`linear_to_srgb`, for kernels."""
    root = decay(log(clamp(linear, f32(_TOE_END), f32(1))) * f32(-1 / _GAMMA))
    return min(f32(_SCALE) * root - f32(_OFFSET), f32(_TOE_SLOPE) * saturate(linear))


@rule
def _encode(linear: np.ndarray, encoded: np.ndarray, index: Index) -> None:
    store(encoded, index, srgb_of(load(linear, index)))


@cpu_kernel
def _encode_all(linear: np.ndarray, encoded: np.ndarray) -> None:
    in_lanes = len(linear) - len(linear) % LANES
    for start in range(0, in_lanes, LANES):
        _encode(linear, encoded, consecutive(start))
    for index in range(in_lanes, len(linear)):
        _encode(linear, encoded, index)


def linear_to_srgb(linear: np.ndarray) -> np.ndarray:
    """Encode linear radiance as sRGB values. Radiance above 1 saturates."""
    if isinstance(linear, np.ndarray) and linear.dtype == np.float32:  # Frames, on which NumPy's power is slow.
        encoded = np.empty(linear.shape, np.float32)
        _encode_all(linear.ravel(), encoded.reshape(-1))
        return encoded
    # The toe lies below the power where it applies, and above it elsewhere.
    return (_SCALE * linear.clip(_TOE_END, 1) ** (1 / _GAMMA) - _OFFSET).clip(None, _TOE_SLOPE * linear.clip(0, 1))
