"""Overlays on event frames."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.drawing.pictures import caption, draw_bones, enlarged, gray_to_rgb

_PANEL_PX = 384


def event_picture(events: Tensor) -> np.ndarray:
    """(C, S, S): the more bins fired, the lighter."""
    return gray_to_rgb((200 * np.sqrt(to_numpy(events.float().mean(0)))).astype(np.uint8))


def side_by_side(panels: Iterable[tuple[str, np.ndarray]], joints2d: Iterable[np.ndarray] = ()) -> np.ndarray:
    """Captioned square pictures, the first few with skeletons."""
    skeletons, row = iter(joints2d), []
    for text, image in panels:
        row.append(
            caption(
                draw_bones(*enlarged(image, next(skeletons, np.full((24, 2), np.nan)), _PANEL_PX / len(image))), text
            )
        )
    return np.hstack(row)


def skeleton_pictures(images: Tensor, predicted2d: Tensor, true2d: Tensor) -> Iterable[np.ndarray]:
    """Each is (N, ...)."""
    for image, *joints2d in zip(images, to_numpy(predicted2d), to_numpy(true2d)):
        yield side_by_side([(text, event_picture(image)) for text in ("predicted", "true")], joints2d)
