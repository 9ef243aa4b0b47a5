"""Smooth values between keyframes."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline

from synth_core.errors import SynthError


def interpolator(key_t_s: np.ndarray, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from times (N,) to values (N, ...), which holds the first and the last key beyond them.

    It is cubic, since a kink at every key would beat in the events.
    """
    if len(key_t_s) != len(values) or not len(values) or (np.diff(key_t_s) <= 0).any():
        raise SynthError(f"{len(values)} keyframes need as many times that increase, and have {len(key_t_s)}.")
    if not np.isfinite(values).all():
        raise SynthError("Keyframes must be finite.")
    if (values == values[0]).all():  # Exactly still, so that rounding makes no flow and no events.
        return lambda t_s: np.repeat(values[:1], len(t_s), axis=0)
    spline = make_interp_spline(key_t_s, values, k=min(3, len(values) - 1))
    return lambda t_s: spline(np.clip(t_s, key_t_s[0], key_t_s[-1]))


def continuous_quats(quats: np.ndarray) -> np.ndarray:
    """Quaternions (K, ..., 4) whose signs never flip from one key to the next. q and -q are one rotation."""
    flips = np.where((quats[:-1] * quats[1:]).sum(-1, keepdims=True) < 0, -1.0, 1.0)
    return np.concatenate([quats[:1], quats[1:] * np.cumprod(flips, axis=0)])


class Keyframed:
    """The base of a dataclass with `t_s`, `positions` and `quats`. Its splines are built once, and never saved."""

    t_s: np.ndarray
    positions: np.ndarray
    quats: np.ndarray

    @functools.cached_property
    def positions_at(self) -> Callable[[np.ndarray], np.ndarray]:
        """From times to positions."""
        return interpolator(self.t_s, self.positions)

    @functools.cached_property
    def quats_at(self) -> Callable[[np.ndarray], np.ndarray]:
        """From times to quaternions, which are not quite of unit length."""
        return interpolator(self.t_s, continuous_quats(self.quats))

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if not callable(value)}
