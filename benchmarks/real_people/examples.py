"""Cropped images with their labels, and how one is made from a surface or a mask."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

import synth
from benchmarks.real_people import crops

Part = Literal["events", "silhouettes"]
Example = dict[str, np.ndarray]
"""The `whole` image; its `crop`; `joints` (J, 2) in crop coordinates; `in_view` (J,); `half_side_px`; `sequence`, the
number of its clip or recording; a real surface's `recording` by name; and a silhouette's `directions` (8, 3)."""
Examples = dict[str, np.ndarray]
"""The same but for `whole`, with a first axis over examples."""


def _example(
    image: np.ndarray, square: crops.Square, joints_px: np.ndarray, in_view: np.ndarray, sequence: int
) -> Example:
    joints = np.nan_to_num(square.to_crop(joints_px))  # A joint behind the camera may have no position.
    return {
        "whole": image,
        "crop": crops.stored_crop(image, square),
        "joints": joints.astype(np.float32),
        "in_view": in_view,
        "half_side_px": np.array(square.half_side_px),
        "sequence": np.array(sequence),
    }


def surface_example(surface: np.ndarray, joints_px: np.ndarray, in_view: np.ndarray, sequence: int) -> Example:
    """The example of one EROS surface and its `dhp19` joints."""
    return _example(surface, crops.square_around_torso(joints_px), joints_px, in_view, sequence)


def mask_example(
    mask: np.ndarray, joints_px: np.ndarray, directions: np.ndarray, in_view: np.ndarray, sequence: int
) -> Example:
    """The example of one mask, its 12 joints and its limb directions."""
    image = np.where(mask, 255, 0).astype(np.uint8)
    example = _example(image, crops.square_around_mask(image), joints_px, in_view, sequence)
    return example | {"directions": directions.astype(np.float32)}


def stacked(examples: Iterable[Example]) -> Examples:
    """Join examples into arrays."""
    rows = [{name: values for name, values in example.items() if name != "whole"} for example in examples]
    if not rows:
        raise synth.SynthError("There are no examples: no image shows enough of a person.")
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
