"""Masks of a person, from a folder of them, a clip or a fixed camera's video."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from synth_core.formats.footage import open_footage
from synth_core.formats.recorded_frames import is_clip
from synth_training.prediction.frame_input import TimedImage, clip_images, eight_bits

log = logging.getLogger("synth")

_MASK_LEVEL = np.uint8(127)  # halfway to white
_CODEC_NOISE_LEVELS = 16
_EDGE_SHARE = 0.03  # of the pixels of a compressed mask, which may be gray
_BACKGROUND_FRAMES = 200
_BACKGROUND_SHARE = 0.5  # What a pixel shows for this much of the time is the room.
_SMALLEST_PIECE = 0.03  # of the largest


def _is_black_and_white(frame: np.ndarray) -> bool:
    picture = eight_bits(frame)
    is_gray = (picture > _CODEC_NOISE_LEVELS) & (picture < 255 - _CODEC_NOISE_LEVELS)
    return bool(is_gray.mean() < _EDGE_SHARE)


def _as_masks(images: Iterable[tuple[np.ndarray, int | None]]) -> Iterator[TimedImage]:
    for image, t_us in images:
        mask = (image if image.ndim == 2 else image.max(2)) > image.max() / 2
        border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
        if border.mean() > 0.5:  # a dark person on white
            mask = ~mask
        yield mask.astype(np.uint8), mask * _MASK_LEVEL, t_us


def _cleaned(mask: np.ndarray) -> np.ndarray:
    """A mask of 0 and 1, with its small gaps closed and its small pieces dropped."""
    gap_px = 3 + 2 * (len(mask) // 400)  # odd, and growing with the image
    closed = cv2.morphologyEx(cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, np.ones((gap_px, gap_px), np.uint8))
    _, piece_of_pixel, statistics, _ = cv2.connectedComponentsWithStats(closed)
    areas = statistics[:, cv2.CC_STAT_AREA]
    areas[0] = 0  # Piece 0 is the background.
    is_kept = areas > _SMALLEST_PIECE * areas.max()
    return is_kept[piece_of_pixel].astype(np.uint8)


def _subtract_background(path: Path) -> Iterator[TimedImage]:
    """Two passes, so that the first frames are as good as the last."""
    footage = open_footage(path)
    subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    subtractor.setBackgroundRatio(_BACKGROUND_SHARE)
    stride = 1 + (footage.count or 0) // _BACKGROUND_FRAMES
    for number, (frame, _) in enumerate(itertools.islice(footage.frames, 0, None, stride), 1):
        subtractor.apply(eight_bits(frame), learningRate=1 / number)
    background = subtractor.getBackgroundImage()
    # A person who lingers would widen a pixel's variance and fade into it, so a new model starts from the plain room.
    subtractor.apply(background, learningRate=1)
    for frame, t_us in open_footage(path).frames:
        picture = eight_bits(frame)
        yield _cleaned(subtractor.apply(picture, learningRate=0)), picture, t_us


def read_masks(path: Path) -> Iterator[TimedImage]:
    """The masks of 0 and 1 in a folder, stack, clip or video, or else those that background subtraction finds."""
    if is_clip(path):
        return ((mask, mask * _MASK_LEVEL, t_us) for mask, t_us in clip_images(path, "silhouette"))
    if path.is_dir() or path.suffix.lower() == ".npy":
        return _as_masks(open_footage(path).frames)
    if all(_is_black_and_white(frame) for frame, _ in open_footage(path).frames):
        log.info("Taking %s as a video of masks.", path)
        return _as_masks((eight_bits(frame) > _MASK_LEVEL, t_us) for frame, t_us in open_footage(path).frames)
    log.info("Taking %s as a fixed camera's video, and what moves in it as the person.", path)
    return _subtract_background(path)
