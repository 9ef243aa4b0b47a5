"""Overlays on event frames."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.drawing.pictures import caption, draw_skeleton, enlarged, gray_to_rgb
from synth_motions.landmarks import SKELETONS

_PANEL_PX = 384


def event_picture(events: Tensor) -> np.ndarray:
    """Time bins (C, S, S) as one picture: the more of them fired, the lighter."""
    return gray_to_rgb((200 * np.sqrt(to_numpy(events.float().mean(0)))).astype(np.uint8))


def panel(text: str, image: np.ndarray, joints2d: np.ndarray | None = None, skeleton: str = "smpl") -> np.ndarray:
    """A picture at the panels' height, with a caption and perhaps a skeleton."""
    joints2d = np.full((24, 2), np.nan) if joints2d is None else joints2d
    image, joints2d = enlarged(image, joints2d, _PANEL_PX / len(image))
    return caption(draw_skeleton(image, joints2d, SKELETONS[skeleton].names, SKELETONS[skeleton].bones), text)


def skeleton_pictures(images: Tensor, predicted2d: Tensor, true2d: Tensor) -> Iterable[np.ndarray]:
    """For each of N event frames, the predicted skeleton beside the true one."""
    for image, predicted, true in zip(images, to_numpy(predicted2d), to_numpy(true2d)):
        picture = event_picture(image)
        yield np.hstack([panel("predicted", picture, predicted), panel("true", picture, true)])
