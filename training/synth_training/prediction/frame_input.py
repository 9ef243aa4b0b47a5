"""A user's images or video, as the frames that a request asks for."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from synth_core.color import linear_to_srgb
from synth_core.errors import SynthError
from synth_core.formats.clip_files import read_clip
from synth_core.formats.footage import Footage, open_footage
from synth_core.formats.recorded_frames import is_clip
from synth_emulators.transfer import type_name
from synth_training.prediction.request import Request

# What a model reads, a picture to draw on, and the time in microseconds if the file has one.
TimedImage = tuple[np.ndarray, np.ndarray, int | None]

USUAL_FPS = 15.0  # of images that have no times
_TIME_SLACK_US = 1000  # Some videos keep their times in whole milliseconds.


class Frame(NamedTuple):
    """One image of the input."""

    number: int  # among all of the input's images, from 0
    t_us: int
    image: np.ndarray
    picture: np.ndarray  # (H, W) uint8


def eight_bits(image: np.ndarray) -> np.ndarray:
    """An 8-bit, 16-bit or float image, as uint8."""
    return cv2.convertScaleAbs(image, alpha={"uint8": 1, "uint16": 1 / 257}.get(type_name(image), 255))


def srgb_levels(radiance: np.ndarray) -> np.ndarray:
    """Linear radiance from 0 to 1, as the 8-bit sRGB that models learn from."""
    return eight_bits(linear_to_srgb(radiance))


def clip_images(path: Path, field: str) -> Iterator[tuple[np.ndarray, int]]:
    """The images of one of a clip's fields, with their times."""
    clip = read_clip(path, ["t_us", field])
    if clip[field] is None:
        raise SynthError(f"{path} has no {field}. Generate it with that in clip.outputs.")
    return zip(clip[field], clip.t_us.tolist())


def gray_images(path: Path) -> Iterator[TimedImage]:
    """The 8-bit gray images of a clip, a folder, a stack, a video or a DAVIS recording."""
    footage = Footage(clip_images(path, "gray")) if is_clip(path) else open_footage(path)
    for frame, t_us in footage.frames:
        gray = eight_bits(frame)
        gray = gray if gray.ndim == 2 else cv2.cvtColor(gray, cv2.COLOR_RGB2GRAY)
        if footage.transfer == "linear":
            gray = srgb_levels(gray / np.float32(255))
        yield gray, gray, t_us


def _picked(request: Request, images: Iterable[TimedImage], usual_fps: float) -> Iterator[Frame]:
    start_us, last_slot = None, -1
    for number, (image, picture, own_us) in enumerate(images):
        t_us = round(1e6 * number / (request.fps or usual_fps)) if own_us is None else own_us
        start_us = t_us if start_us is None else start_us
        elapsed_us = t_us - start_us
        if elapsed_us > request.to_us:
            return
        # Time is cut into slots, and the first frame of each is taken. So no two rows have one time.
        slot = elapsed_us
        if request.fps is not None and own_us is not None:
            slot = math.floor((elapsed_us + _TIME_SLACK_US) * request.fps / 1e6)
        if slot > last_slot:
            last_slot = slot
            if elapsed_us >= request.from_us:
                yield Frame(number, t_us, image, picture)


class FrameInput:
    """The frames from `--from` to `--to`.

    `--fps` is the rate of images that have no times. Of those that have, at most so many a second are taken.
    """

    def __init__(self, request: Request, images: Iterator[TimedImage], usual_fps: float = USUAL_FPS) -> None:
        if (first := next(images, None)) is None:
            raise SynthError(f"{request.source} holds no frames.")
        self.height, self.width = first[0].shape
        self.frames = _picked(request, itertools.chain([first], images), usual_fps)
