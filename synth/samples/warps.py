"""The one map from a sensor's pixels to a sample's, which crops, scales, shifts and mirrors inputs and labels alike.

Pixel centres are on whole numbers, so an image of width W spans -0.5 to W - 0.5.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from synth.samples.options import Augmentation, Framing
from synth.samples.targets import Target, in_image
from synth_core.draws import Draws
from synth_core.projection import Lens
from synth_emulators.blocks import Size

_MIRROR_X = np.array([-1.0, 1.0, 1.0])
_P2 = 3  # OpenCV's one distortion coefficient whose term changes its sign with x
_SMALLEST_BOX_PX = 8  # A person who is only just in view is not enlarged without bound.


def _resampling_weights(sources: int, targets: int, scale: float, offset: float) -> scipy.sparse.csr_array:
    """(targets, sources): linear interpolation, widened when it shrinks so that no event is skipped."""
    centres = (np.arange(targets) - offset) / scale
    radius = max(1.0, 1 / abs(scale))
    reach = int(np.ceil(radius))
    taps = np.floor(centres).astype(int)[:, None] + np.arange(1 - reach, 1 + reach)
    weights = np.maximum(1 - np.abs(taps - centres[:, None]) / radius, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    weights[(taps < 0) | (taps >= sources)] = 0  # There are no events beyond the sensor.
    row_starts = np.arange(targets + 1) * taps.shape[1]
    entries = (weights.astype(np.float32).ravel(), taps.clip(0, sources - 1).ravel(), row_starts)
    return scipy.sparse.csr_array(entries, shape=(targets, sources))


@dataclass(frozen=True)
class Warp:
    """sample pixel = scale * sensor pixel + offset, in x and y. The scale of x is negative in a mirror."""

    scale: np.ndarray
    offset: np.ndarray
    size: Size  # the sample's

    @property
    def is_mirror(self) -> bool:
        """Whether left and right are swapped."""
        return bool(self.scale[0] < 0)

    @property
    def matrix(self) -> np.ndarray:
        """The same map as a 3x3 matrix."""
        return np.array([[self.scale[0], 0, self.offset[0]], [0, self.scale[1], self.offset[1]], [0, 0, 1]])

    def points(self, pixels: np.ndarray) -> np.ndarray:
        """Points (..., 2) of the sensor, in the sample."""
        return pixels * self.scale + self.offset

    def image(self, image: np.ndarray) -> np.ndarray:
        """An image (C, H, W) of the sensor, as float32 in the sample."""
        image = image.astype(np.float32)
        if image.shape[1:] == self.size and np.array_equal(self.matrix, np.eye(3)):
            return image
        columns = _resampling_weights(image.shape[2], self.size[1], self.scale[0], self.offset[0])
        rows = _resampling_weights(image.shape[1], self.size[0], self.scale[1], self.offset[1])
        return np.ascontiguousarray([rows @ (columns @ channel.T).T for channel in image])

    def target(self, target: Target, mirrored: np.ndarray) -> Target:
        """Labels in the sample. `mirrored` is the skeleton's permutation that swaps left and right."""
        joints2d, joints3d = self.points(target.joints2d), target.joints3d
        visibility = target.visibility * in_image(joints2d, self.size)
        if self.is_mirror:
            joints2d, joints3d, visibility = joints2d[mirrored], joints3d[mirrored] * _MIRROR_X, visibility[mirrored]
        return Target(joints2d, joints3d, visibility, self._box(target.box), self._lens(target.lens))

    def _box(self, box: np.ndarray) -> np.ndarray:
        corners = np.sort(self.points(box.reshape(2, 2)), axis=0)
        corners = corners.clip(-0.5, np.array(self.size[::-1]) - 0.5)
        return corners.ravel() if (corners[1] > corners[0]).all() else np.full(4, np.nan)

    def _lens(self, lens: Lens) -> Lens:
        """A mirrored sample is a mirrored world through an ordinary lens, so the focal lengths stay positive."""
        K, distortion = self.matrix @ lens.K, lens.distortion.copy()
        if self.is_mirror:
            K = K * _MIRROR_X
            if not lens.fisheye:
                distortion[_P2] *= -1
        return lens._replace(K=K, distortion=distortion)


def choose_warp(sensor_size: Size, box: np.ndarray, framing: Framing, augmentation: Augmentation, draws: Draws) -> Warp:
    """Fit the person's box, or else the whole sensor, into the sample with square pixels. Then augment."""
    height, width = framing.size or sensor_size
    sample_extent = np.array([width, height])
    if framing.crop and not np.isnan(box).any():
        centre = (box[:2] + box[2:]) / 2
        extent = np.maximum(box[2:] - box[:2], _SMALLEST_BOX_PX) * (1 + 2 * framing.margin)
    else:
        extent = np.array(sensor_size[::-1])
        centre = (extent - 1) / 2

    least_scale, most_scale = augmentation.scale
    zoom = (sample_extent / extent).min() * draws.log_uniform("scale", (least_scale, most_scale))
    scale = zoom * np.array([-1 if draws.chance("flip", augmentation.flip) else 1, 1])
    shift_range = (-augmentation.shift, augmentation.shift)
    shift = np.array([draws.uniform("shift x", shift_range), draws.uniform("shift y", shift_range)])
    shift_px = np.round(shift * sample_extent)  # By whole pixels, so that a shift alone blurs nothing.
    return Warp(scale, (sample_extent - 1) / 2 + shift_px - scale * centre, (height, width))
