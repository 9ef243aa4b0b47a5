"""Smooth values between keyframes."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from synth_core.errors import SynthError


class Cubics(NamedTuple):
    """A curve of C channels in K cubic pieces, which a GPU can evaluate in 32 bits."""

    edges_us: np.ndarray  # (K + 1,) int32. Before the first and after the last, the curve holds still.
    coefficients: np.ndarray  # (K, 4 C) float32: of the powers 0 to 3 of the seconds since the piece's middle


class Curve:
    """A function from times (N,) to values (N, ...), which holds the first and the last key beyond them.

    It is cubic, since a kink at every key would beat in the events.
    """

    def __init__(self, key_t_s: np.ndarray, values: np.ndarray) -> None:
        if len(key_t_s) != len(values) or not len(values) or (np.diff(key_t_s) <= 0).any():
            raise SynthError(f"{len(values)} keyframes need as many times that increase, and have {len(key_t_s)}.")
        if not np.isfinite(values).all():
            raise SynthError("Keyframes must be finite.")
        self._key_t_s, self._first_value, self._spline = np.asarray(key_t_s), values[:1], None
        if not (values == values[0]).all():  # Otherwise exactly still, so that rounding makes no flow and no events.
            self._spline = make_interp_spline(key_t_s, values, k=min(3, len(values) - 1), check_finite=False)

    def __call__(self, t_s: np.ndarray) -> np.ndarray:
        """The values at these moments."""
        if self._spline is None:
            return np.repeat(self._first_value, len(t_s), axis=0)
        return self._spline(np.clip(t_s, self._key_t_s[0], self._key_t_s[-1]))

    def cubics(self, first_s: float, last_s: float) -> Cubics:
        """The same curve between two times, with its values flattened."""
        keys_s = self._key_t_s
        start_s, end_s = np.clip([first_s, last_s], keys_s[0], keys_s[-1])
        if self._spline is None or start_s == end_s:
            edges_us, terms = np.zeros(2, np.int64), [self(np.array([start_s]))]
        else:
            edges_s = np.r_[start_s, keys_s[(keys_s > start_s) & (keys_s < end_s)], end_s]
            edges_us = np.round(1e6 * edges_s).astype(np.int64)
            middles_s = (edges_us[:-1] + edges_us[1:]) // 2 / 1e6
            terms = [self._spline(middles_s, power) / math.factorial(power) for power in range(self._spline.k + 1)]
        coefficients = np.zeros((*terms[0].shape, 4), np.float32)
        coefficients[..., : len(terms)] = np.stack(terms, axis=-1)
        return Cubics(edges_us.astype(np.int32), coefficients.reshape(len(coefficients), -1))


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
    def _curve(self) -> Curve:
        quats = with_steady_signs(self.quats).reshape(len(self.quats), -1)
        return Curve(self.t_s, np.hstack([self.positions, quats]))

    def positions_at(self, t_s: np.ndarray) -> np.ndarray:
        """The positions (N, 3) at these moments."""
        return self._curve(t_s)[:, :3]

    def keys_at(self, t_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions, and the quaternions, which are not quite of unit length."""
        values = self._curve(t_s)
        return values[:, :3], values[:, 3:].reshape(len(values), *self.quats.shape[1:])

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if not callable(value)}


def cubics_of(motion: Keyframed, first_s: float, last_s: float) -> Cubics:
    """A motion between two times. Its channels are the position's three, and then four for each quaternion."""
    return motion._curve.cubics(first_s, last_s)
