"""Finding a person in images, and following them from one to the next."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from synth_core.backend import to_numpy
from synth_training.keypoints.brightness import BLANK
from synth_training.keypoints.finder import Finder, at_medians
from synth_training.keypoints.points import JOINTS, OTHER_SIDE
from synth_training.keypoints.windows import Window, whole_image, window_around

_MOST_MOVES = 3
_NEAR_ENOUGH = 0.1  # of a window's half side: a smaller move is not worth another look
# The finder learned on windows of which most hold a person, and a search moves to whatever looks most like one.
# On generated clips, 98% of empty scenes stay under these log odds, and 98% of people are over them.
_SEARCH_LOGIT = 5.5
_WORTH_A_LOOK_LOGIT = -5.5  # A search's wide window gives weak odds, even where someone is.
# A still person's surface can be all but blank, so the finder has learned to guess at one. That is no sighting.
_DIMMEST_LEVEL, _FEWEST_LIT_PIXELS, _BLANK_LOGIT = 30, 40, -12.0
# Changes of brightness show a face or hair, so they count for more than an outline against what people usually do.
_SWAP_GAIN_WITH_CHANGES = 3.0
_TILE_HALF_SIDE = 0.3  # of the image's shorter side


class Look(NamedTuple):
    """What the finder made of one image."""

    points: np.ndarray  # (POINTS, 2), in the image's pixels
    spreads_px: np.ndarray  # (POINTS,)
    depths_m: np.ndarray  # (JOINTS,)
    presence_logit: float
    swap_logit: float
    is_camera_still: bool = True

    def in_other_reading(self) -> "Look":
        """With left and right swapped, and near and far."""
        return self._replace(
            points=self.points[OTHER_SIDE],
            spreads_px=self.spreads_px[OTHER_SIDE],
            depths_m=-self.depths_m[OTHER_SIDE[:JOINTS]],
            swap_logit=-self.swap_logit,
        )

    @property
    def window(self) -> Window:
        """The window that suits these points."""
        return window_around(self.points[:JOINTS])


def _lit_channels(image: np.ndarray) -> np.ndarray:
    """Whether each of an image's channels shows anything."""
    channels = np.atleast_3d(image)
    from_blank = np.abs(channels - np.array(BLANK[: channels.shape[2]], np.int16))
    return (from_blank > _DIMMEST_LEVEL).sum((0, 1)) >= _FEWEST_LIT_PIXELS


@torch.no_grad()
def _looks(finder: Finder, images: Sequence[np.ndarray], windows: Sequence[Window]) -> list[Look]:
    if not windows:
        return []
    cut = torch.as_tensor(np.stack([window.cut(image) for image, window in zip(images, windows)]))
    outputs = map(to_numpy, at_medians(finder(cut.to(finder.coarse_places.device)))[1:])
    looks = []
    lit_channels = map(_lit_channels, cut.numpy())
    for window, is_lit, (points, spreads, depths_m, presence, swap) in zip(windows, lit_channels, zip(*outputs)):
        sides = OTHER_SIDE if window.is_mirrored else np.arange(len(points))
        spreads_px = spreads[sides] * window.half_side_px
        presence = presence - _SEARCH_LOGIT if is_lit.any() else _BLANK_LOGIT
        if finder.from_changes is not None and is_lit[1:].any():
            swap = _SWAP_GAIN_WITH_CHANGES * swap
        looks.append(Look(window.to_image(points[sides]), spreads_px, depths_m[sides[:JOINTS]], presence, swap))
    return looks


def _mean(first: Look, second: Look) -> Look:
    """Of two looks at one person, in the first one's reading. Where they disagree, the spread grows."""
    second = min(second, second.in_other_reading(), key=lambda look: np.abs(look.points - first.points).sum())
    first_share = second.spreads_px / (first.spreads_px + second.spreads_px)
    points = second.points + first_share[:, None] * (first.points - second.points)
    half_gaps_px = np.linalg.norm(first.points - second.points, axis=1) / 2
    spreads_px = np.hypot(np.sqrt(first.spreads_px * second.spreads_px), half_gaps_px)
    return Look(
        points=points,
        spreads_px=spreads_px,
        depths_m=(first.depths_m + second.depths_m) / 2,
        presence_logit=(first.presence_logit + second.presence_logit) / 2,
        swap_logit=(first.swap_logit + second.swap_logit) / 2,
    )


def _is_near(a: Window, b: Window) -> bool:
    return bool(np.abs(np.subtract(a[:3], b[:3])).max() < _NEAR_ENOUGH * a.half_side_px)


def _followed(finder: Finder, images: Sequence[np.ndarray], start: Window) -> tuple[list[Look], list[Window]]:
    """Look at each image through `start`, and move its window until it suits the person."""
    windows = [start] * len(images)
    looks = _looks(finder, images, windows)
    for _ in range(_MOST_MOVES):
        moving = [
            number
            for number, (look, window) in enumerate(zip(looks, windows))
            if look.presence_logit > _WORTH_A_LOOK_LOGIT and not _is_near(window, look.window)
        ]
        for number in moving:
            windows[number] = looks[number].window
        for number, look in zip(moving, _looks(finder, [images[n] for n in moving], [windows[n] for n in moving])):
            looks[number] = look
    return looks, windows


def _best_tile(finder: Finder, image: np.ndarray) -> Window | None:
    """Where to look for someone who is too small for the whole image's window, or one of several."""
    size = image.shape[:2]
    half_side_px = _TILE_HALF_SIDE * min(size)
    ys, xs = (np.linspace(half_side_px, side - half_side_px, round(side / half_side_px / 1.3)) for side in size)
    tiles = [Window(x, y, half_side_px) for y, x in itertools.product(ys, xs)]
    best = max(_looks(finder, [image] * len(tiles), tiles), key=lambda look: look.presence_logit)
    return best.window if best.presence_logit > _WORTH_A_LOOK_LOGIT else None


def find_person(finder: Finder, images: Sequence[np.ndarray], last_window: Window | None) -> list[Look]:
    """The best look at each of a few images in a row: near `last_window`, or else anywhere."""
    whole = whole_image(*images[0].shape[:2])
    looks, windows = _followed(finder, images, last_window or whole)
    for place in ("whole", "tiles") if last_window else ("tiles",):
        lost = [number for number, look in enumerate(looks) if look.presence_logit < 0]
        start = (whole if place == "whole" else _best_tile(finder, images[lost[-1]])) if lost else None
        if start is None:
            continue
        for number, look, window in zip(lost, *_followed(finder, [images[n] for n in lost], start)):
            if look.presence_logit > looks[number].presence_logit:
                looks[number], windows[number] = look, window
    mirrors = [
        (look.window if look.presence_logit > _WORTH_A_LOOK_LOGIT else window)._replace(is_mirrored=True)
        for look, window in zip(looks, windows)
    ]
    return list(map(_mean, looks, _looks(finder, images, mirrors)))
