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
    spline = make_interp_spline(key_t_s, values, k=min(3, len(values) - 1), check_finite=False)
    return lambda t_s: spline(np.clip(t_s, key_t_s[0], key_t_s[-1]))


def with_steady_signs(quats: np.ndarray) -> np.ndarray:
    """The same tracks (N, ..., 4), with no jump from q to -q between frames, which a spline would swing through."""
    is_flip = np.einsum("...i,...i", quats[:-1], quats[1:]) < 0
    is_negated = np.logical_xor.accumulate(is_flip, axis=0)
    steady = quats.copy()
    steady[1:][is_negated] *= -1
    return steady


class Keyframed:
    """The base of a dataclass with `t_s`, `positions` and `quats`. Its spline is built once, and never saved."""

    t_s: np.ndarray
    positions: np.ndarray
    quats: np.ndarray

    @functools.cached_property
    def _values_at(self) -> Callable[[np.ndarray], np.ndarray]:
        quats = with_steady_signs(self.quats).reshape(len(self.quats), -1)
        return interpolator(self.t_s, np.hstack([self.positions, quats]))

    def positions_at(self, t_s: np.ndarray) -> np.ndarray:
        """The positions (N, 3) at these moments."""
        return self._values_at(t_s)[:, :3]

    def keys_at(self, t_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions, and the quaternions, which are not quite of unit length."""
        values = self._values_at(t_s)
        return values[:, :3], values[:, 3:].reshape(len(values), *self.quats.shape[1:])

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if not callable(value)}
