"""A picture of our surfaces and masks beside real ones."""

from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

import synth
from benchmarks.real_people import crops, learning, poses, synthetic
from benchmarks.real_people.examples import Example, Part, stacked
from benchmarks.real_people.network import PoseNetwork

_COLUMNS = 6
_WHOLE_SIZE_PX = (346, 260)  # a DAVIS346's
_CROP_PX = _WHOLE_SIZE_PX[0] // 2
_LEFT_RGB, _RIGHT_RGB, _MIDDLE_RGB = (255, 70, 70), (70, 160, 255), (255, 255, 0)
_MARK_PX = 3


def _colour(joint: str) -> tuple[int, int, int]:
    return {"left": _LEFT_RGB, "right": _RIGHT_RGB}.get(joint.split("_")[0], _MIDDLE_RGB)


def _whole_tile(example: Example, title: str) -> np.ndarray:
    """The image at its own scale, cut or padded about its centre."""
    border_px = max(_WHOLE_SIZE_PX)
    padded = ImageOps.expand(Image.fromarray(example["whole"]).convert("RGB"), border_px, fill="dimgray")
    left, top = ((np.array(padded.size) - _WHOLE_SIZE_PX) // 2).tolist()
    tile = np.array(padded.crop((left, top, left + _WHOLE_SIZE_PX[0], top + _WHOLE_SIZE_PX[1])))
    return cv2.putText(tile, title, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _MIDDLE_RGB)


def _crop_tile(part: Part, example: Example, joints: np.ndarray | None) -> np.ndarray:
    """What the network sees, with any joints on it."""
    enlarged = cv2.resize(crops.network_input(example["crop"]), (_CROP_PX, _CROP_PX))
    tile = cv2.cvtColor(cv2.normalize(enlarged, None, 0, 200, cv2.NORM_MINMAX), cv2.COLOR_GRAY2RGB)
    if joints is not None:
        joints_px = np.round((joints + 1) * _CROP_PX / 2 - 0.5).astype(int)
        for name, point in zip(poses.JOINTS_OF_PART[part], joints_px.tolist()):
            cv2.circle(tile, point, _MARK_PX, _colour(name), cv2.FILLED)
    return tile


def _band(part: Part, examples: list[Example], title: str, network: PoseNetwork | None) -> np.ndarray:
    shown = [examples[index] for index in np.linspace(0, len(examples), 2 * _COLUMNS + 1, dtype=int)[1::2]]
    predicted = learning.predict(part, network, stacked(shown))["joints"] if network else [None] * len(shown)
    columns = []
    for example, joints in zip(shown, predicted):
        pair = np.hstack([_crop_tile(part, example, example["joints"]), _crop_tile(part, example, joints)])
        columns.append(np.vstack([_whole_tile(example, title), pair]))
    return np.hstack(columns)


def draw_part(part: Part, real: list[Example], keys: dict[str, Any], network: PoseNetwork | None) -> np.ndarray:
    """An RGB picture with a band of real images over a band of ours, pixel for pixel.

    Under each image is its crop, twice: with the true joints, and with the network's if there is one. Left is red.
    """
    ours = list(synthetic.make_examples(part, keys, "train", _COLUMNS))
    if not ours:
        raise synth.SynthError(f"None of the first {_COLUMNS} clips shows enough of a person.")
    return np.vstack([_band(part, real, "real", network), _band(part, ours, "ours", network)])
