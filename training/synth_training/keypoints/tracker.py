"""Following one person through a recording's images."""

import numpy as np

from synth_training.keypoints.brightness import surface_of, with_no_changes
from synth_training.keypoints.finder import Finder
from synth_training.keypoints.points import JOINTS
from synth_training.keypoints.search import Look, find_person

_IMAGES_AT_ONCE = 8
_FRESH_EDGE_LEVELS = 80  # A surface's pixel that brightens by more has had an event, and not a lone one.
# Shares of pixels with a fresh edge: around a person who is still, and away from them before a camera that is.
_QUIET_SHARE, _STILL_CAMERA_SHARE = 0.002, 0.001
_SURE_LOGIT = 2.0
_HELD_LOGIT = 0.5


def _area(look: Look) -> tuple[slice, ...]:
    """The rows and columns of a look's window."""
    x_px, y_px, half_side_px, *_ = look.window
    return tuple(slice(max(0, int(mid - half_side_px)), max(0, int(mid + half_side_px))) for mid in (y_px, x_px))


class Tracker:
    """Takes images a block at a time, and keeps only what it sees in them."""

    def __init__(self, finder: Finder, of_events: bool) -> None:
        """The images are surfaces `of_events`, or else masks."""
        self.looks: list[Look] = []
        self._finder, self._of_events = finder, of_events
        self._waiting: list[np.ndarray] = []
        self._last_image = np.zeros((1, 1), np.uint8)
        self._held: Look | None = None  # the last sure look at someone who was all in view

    def add(self, images: np.ndarray) -> None:
        """Take the next images (N, H, W) or (N, H, W, 3) uint8. The result is the same wherever the blocks are cut."""
        are_plain_surfaces = self._of_events and images.ndim == 3
        self._waiting += map(with_no_changes, images) if are_plain_surfaces else list(images)
        while len(self._waiting) >= _IMAGES_AT_ONCE:
            self._look_at_next()

    def finish(self) -> list[Look]:
        """A look for each image."""
        if self._waiting:
            self._look_at_next()
        return self.looks

    def _look_at_next(self) -> None:
        images, self._waiting = self._waiting[:_IMAGES_AT_ONCE], self._waiting[_IMAGES_AT_ONCE:]
        recent = [look for look in self.looks[-_IMAGES_AT_ONCE:] if look.presence_logit > 0]
        for image, look in zip(images, find_person(self._finder, images, recent[-1].window if recent else None)):
            self.looks.append(self._with_motion(surface_of(image), look) if self._of_events else look)
            self._last_image = surface_of(image)

    def _with_motion(self, surface: np.ndarray, look: Look) -> Look:
        """Use what a surface's fresh edges tell: whether the camera moves, and whether anything does where they were.

        Noise slowly wears a still person off a surface. As long as nothing moves there, they have not left.
        """
        is_fresh = surface.astype(np.int16) - self._last_image > _FRESH_EDGE_LEVELS
        held = self._held
        if held is not None and look.presence_logit < _SURE_LOGIT and is_fresh[_area(held)].mean() < _QUIET_SHARE:
            return held._replace(presence_logit=max(look.presence_logit, _HELD_LOGIT))
        around = is_fresh[_area(look)]
        fresh_elsewhere, pixels_elsewhere = is_fresh.sum() - around.sum(), surface.size - around.size
        look = look._replace(is_camera_still=fresh_elsewhere <= _STILL_CAMERA_SHARE * pixels_elsewhere)
        joints = look.points[:JOINTS]
        is_in_view = ((joints >= 0) & (joints < surface.shape[::-1])).all(1).mean() > 0.6
        self._held = look if look.presence_logit > _SURE_LOGIT and is_in_view else None
        return look
