"""What the level of light does to an event sensor, and to the gray frames. docs/emulator.md gives the sources."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from synth_core.errors import SynthError
from synth_core.settings import bounds
from synth_emulators.kernels import gray

_MOST_DARKNESS = 100.0  # Past this, the photodiode's own dark current stands in for the light.

# Round figures for a large pixel behind an f/2 lens, on a white surface.
_ELECTRONS_PER_LUX_SECOND = 6000.0
_FULL_WELL_ELECTRONS = 20_000.0
_USUAL_EXPOSURE_S = 0.01  # for frames that are rendered with no motion blur


def _check_lux(lux: float) -> None:
    if not 0 < lux < np.inf:
        raise SynthError(f"The light's lux must be finite and above 0, and is {lux}.")


def _darkness(needed_lux: float, lux: float) -> float:
    """How many times too dark it is for a figure that needs so much light; 1 if there is enough."""
    return min(max(needed_lux / lux, 1.0), _MOST_DARKNESS)


def sensor_in_light(sensor: Mapping[str, Any], lux: float) -> dict[str, Any]:
    """A sensor's keys as they are at this illuminance, after which light changes them no more. Ranges stay ranges."""
    _check_lux(lux)

    def scaled(key: str, factor: float) -> Any:
        low, high = bounds(sensor[key])
        return low * factor if low == high else (low * factor, high * factor)

    cutoff_hz = scaled("cutoff_hz", 1 / _darkness(sensor["cutoff_lux"], lux))
    shot_hz = scaled("shot_hz", _darkness(sensor["shot_lux"], lux))
    return {**sensor, "cutoff_hz": cutoff_hz, "shot_hz": shot_hz, "cutoff_lux": 0.0, "shot_lux": 0.0}


@functools.cache
def normal_quantiles() -> np.ndarray:
    """One for each 16-bit number. They reach 4.3 standard deviations."""
    return ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


def noise_numbers(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Random indices into `normal_quantiles`, which give normal values at several times the speed of NumPy's own."""
    count = math.prod(shape)
    return rng.bit_generator.random_raw(math.ceil(count / 4)).view(np.uint16)[:count].reshape(shape)


def electrons_at_white(lux: float, exposure_s: float) -> float:
    """What a pixel gathers for a gray frame, at a radiance of 1."""
    _check_lux(lux)
    return min(_ELECTRONS_PER_LUX_SECOND * lux * (exposure_s or _USUAL_EXPOSURE_S), _FULL_WELL_ELECTRONS)


def with_gray_noise(radiance: np.ndarray, lux: float, exposure_s: float, rng: np.random.Generator) -> np.ndarray:
    """One frame with photon and read noise. Gain keeps its mean the same in any light, and so amplifies both."""
    electrons = electrons_at_white(lux, exposure_s)
    normal = normal_quantiles().take(noise_numbers(rng, radiance.shape), mode="wrap")
    return radiance + normal * np.sqrt(gray.noise_variance.py_func(radiance, electrons)) / electrons
