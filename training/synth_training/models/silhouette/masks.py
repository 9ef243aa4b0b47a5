"""Masks of a person, from a folder of them or from a fixed camera's video."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from synth_core.formats.footage import open_footage
from synth_emulators.transfer import type_name

log = logging.getLogger("synth")

TimedMask = tuple[np.ndarray, np.ndarray, int | None]  # the mask, a picture to draw on, and the time in microseconds
_BACKGROUND_FRAMES = 200
_BACKGROUND_SHARE = 0.5  # What a pixel shows for this much of the time is the room.
_SMALLEST_PIECE = 0.03  # of the largest


def _eight_bits(frame: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(frame, alpha={"uint8": 1, "uint16": 1 / 257}.get(type_name(frame), 255))


def _read_masks(path: Path) -> Iterator[TimedMask]:
    for image, t_us in open_footage(path).frames:
        mask = (image if image.ndim == 2 else image.max(2)) > image.max() / 2
        if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.5:  # a dark person on white
            mask = ~mask
        yield mask.astype(np.uint8), mask * np.uint8(127), t_us


def _subtract_background(path: Path) -> Iterator[TimedMask]:
    """Two passes, so that the first frames are as good as the last."""
    footage = open_footage(path)
    subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    subtractor.setBackgroundRatio(_BACKGROUND_SHARE)
    for number, (frame, _) in enumerate(
        itertools.islice(footage.frames, 0, None, 1 + (footage.count or 0) // _BACKGROUND_FRAMES), 1
    ):
        subtractor.apply(_eight_bits(frame), learningRate=1 / number)
    background = subtractor.getBackgroundImage()
    # A person who lingers would widen a pixel's variance and fade into it, so a new model starts from the plain room.
    subtractor.apply(background, learningRate=1)
    for frame, t_us in open_footage(path).frames:
        mask = subtractor.apply(gray := _eight_bits(frame), learningRate=0)
        mask = cv2.morphologyEx(
            cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, np.ones((3 + len(mask) // 400 * 2,) * 2, np.uint8)
        )
        _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask)
        areas = np.r_[0, statistics[1:, cv2.CC_STAT_AREA]]
        yield (areas > _SMALLEST_PIECE * areas.max())[pieces].astype(np.uint8), gray, t_us


def read_masks(path: Path) -> Iterator[TimedMask]:
    """The masks in a folder or stack, or those that background subtraction finds in a video."""
    if path.is_dir() or path.suffix.lower() == ".npy":
        return _read_masks(path)
    log.info("Taking %s as a fixed camera's video, and what moves in it as the person.", path)
    return _subtract_background(path)
