"""One person's labels at any time of a clip."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from synth.skeletons import OUT_OF_VIEW, Keypoints, keypoints
from synth_core.clip import Clip
from synth_core.projection import Lens

_CUBIC_SAMPLES = 4


@dataclass(frozen=True)
class Target:
    """One person's labels at one moment, and the lens that takes `joints3d` to `joints2d`."""

    joints2d: np.ndarray  # (J, 2)
    joints3d: np.ndarray  # (J, 3)
    visibility: np.ndarray  # (J,)
    box: np.ndarray  # left, top, right, bottom
    lens: Lens


def in_image(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which of the points (..., 2) lie in an image of (height, width)."""
    return ((pixels >= -0.5) & (pixels < np.array(size[::-1]) - 0.5)).all(axis=-1)


def interpolate(times_us: np.ndarray, values: np.ndarray, at_us: int) -> np.ndarray:
    """The cubic through the four nearest samples. At a sample's own time, it is that sample."""
    count = min(_CUBIC_SAMPLES, len(times_us))
    first = np.clip(np.searchsorted(times_us, at_us) - count // 2, 0, len(times_us) - count)
    near_us = times_us[first : first + count].tolist()
    lagrange_weights = [
        np.prod([(at_us - other_us) / (sample_us - other_us) for other_us in near_us if other_us != sample_us])
        for sample_us in near_us
    ]
    return np.tensordot(lagrange_weights, values[first : first + count], axes=1)


def _emptied(points: Keypoints) -> Keypoints:
    """The same skeleton and times, for a person who is not in the clip."""
    unknown = {name: np.full_like(getattr(points, name), np.nan) for name in ("joints2d", "joints3d", "box")}
    return replace(points, visibility=np.full_like(points.visibility, OUT_OF_VIEW), **unknown)


class PersonTrack:
    """One person's keypoints through a clip, which `at` reads at any time."""

    def __init__(self, clip: Clip, skeleton: str, person: int, body_model: str | Path | None) -> None:
        if person >= clip.people:
            self._frames = self._joints = _emptied(keypoints(clip, skeleton, 0, body_model))
        else:
            self._frames = self._joints = keypoints(clip, skeleton, person, body_model)
            if clip.dense_t_us is not None:
                self._joints = keypoints(clip, skeleton, person, body_model, dense=True)
        self.mirrored = self._frames.mirrored
        self._frames_us, self._K = clip.t_us, clip.K
        self._lens = clip.lens(0)
        self._size = (clip.height, clip.width)

    def at(self, time_us: int) -> Target:
        """The labels at a time. One past the last label frame gets that frame's."""
        time_us = min(time_us, int(self._frames_us[-1]))
        lens = self._lens._replace(K=interpolate(self._frames_us, self._K, time_us))  # A zoom changes K.
        joints3d = interpolate(self._joints.t_us, self._joints.joints3d, time_us)
        joints2d = lens.to_pixels(joints3d)

        nearer, farther, share_of_farther = self._frames_around(time_us)
        visibility = self._frames.visibility[nearer]
        if share_of_farther > 0:  # A joint may be in view now, and not in the nearer frame.
            visibility = np.where(visibility == OUT_OF_VIEW, self._frames.visibility[farther], visibility)
        visibility = visibility * (in_image(joints2d, self._size) & lens.reaches(joints3d))

        box, other_box = self._frames.box[nearer], self._frames.box[farther]
        if not np.isnan(other_box).any():
            box = box + share_of_farther * (other_box - box)
        return Target(joints2d, joints3d, visibility, box, lens)

    def _frames_around(self, time_us: int) -> tuple[int, int, float]:
        """The nearer and the farther of the label frames around a time, and the farther's weight."""
        after = max(int(np.searchsorted(self._frames_us, time_us)), 1)
        before_us, after_us = self._frames_us[after - 1 : after + 1]
        progress = float((time_us - before_us) / (after_us - before_us))
        return (after - 1, after, progress) if progress < 0.5 else (after, after - 1, 1 - progress)
