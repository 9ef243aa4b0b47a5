"""The two curves of HDR video, as ITU-R BT.2100 defines them, for arrays and tensors of signals from 0 to 1.

Linear values have 1 at the reference white of ITU-R BT.2408, as other frames have at white, and highlights pass it.
"""

import math

import numpy as np

LUMINANCE_WEIGHTS = np.array([0.2627, 0.6780, 0.0593], np.float32)  # of linear BT.2020 red, green and blue

_PQ_M1, _PQ_M2 = 2610 / 16384, 2523 / 4096 * 128
_PQ_C1, _PQ_C2, _PQ_C3 = 3424 / 4096, 2413 / 4096 * 32, 2392 / 4096 * 32
_PQ_PEAK = 10_000 / 203  # Reference white is 203 cd/m².

_HLG_A = 0.17883277
_HLG_B, _HLG_C = 1 - 4 * _HLG_A, 0.5 - _HLG_A * math.log(4 * _HLG_A)
_HLG_KNEE, _HLG_WHITE_SIGNAL = 0.5, 0.75  # The curve is a square root up to the knee, and then a logarithm.
_HLG_PEAK = 12 / (math.exp((_HLG_WHITE_SIGNAL - _HLG_C) / _HLG_A) + _HLG_B)


def hdr_to_linear(signal: np.ndarray, curve: str) -> np.ndarray:
    """Decode `pq` to the display's light, or `hlg` to the scene's."""
    if curve == "pq":
        root = signal.clip(None, 1) ** (1 / _PQ_M2)
        return _PQ_PEAK * ((root - _PQ_C1).clip(0, None) / (_PQ_C2 - _PQ_C3 * root)) ** (1 / _PQ_M1)
    is_dark = signal <= _HLG_KNEE
    dark, bright = signal * abs(signal) / 3, (math.e ** ((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12
    return _HLG_PEAK * (is_dark * dark + ~is_dark * bright)


def linear_to_hdr(linear: np.ndarray, curve: str) -> np.ndarray:
    """The inverse of `hdr_to_linear`, for arrays."""
    if curve == "pq":
        power = (linear / _PQ_PEAK) ** _PQ_M1
        return ((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2
    twelfths = linear * (12 / _HLG_PEAK)
    return np.where(twelfths <= 1, np.sqrt(twelfths) / 2, _HLG_A * np.log(twelfths.clip(1) - _HLG_B) + _HLG_C)
