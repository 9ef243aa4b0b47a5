"""A training example: a random window of a labelled frame."""

from collections.abc import Callable

import cv2
import numpy as np

from synth_core.joints import MIRRORED
from synth_training.keypoints.brightness import UNCHANGED_LEVEL, with_no_changes
from synth_training.keypoints.frames import ABSENT, PRESENT, Frame, presence_by_joints
from synth_training.keypoints.points import JOINTS, OTHER_SIDE
from synth_training.keypoints.views import view_towards
from synth_training.keypoints.windows import INPUT_PX, Window, whole_image, window_around

Example = dict[str, np.ndarray]
Distortion = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # of a window's image

# Shares of the windows: wide ones, as in a search, and ones anywhere, which may miss the person. The rest track them.
_WIDE_SHARE, _ANYWHERE_SHARE = 0.12, 0.07
_SMALLEST_SHARE = 0.15  # of the whole image's window
_WIDEST = 3.0  # times the window that suits the person
_ROLL_SIGMA_RAD = 0.09
_FADED_SHARE, _ROUGH_FEET_SHARE = 0.25, 0.5
# Some users have surfaces alone, and some files have the polarities swapped.
_SURFACE_ALONE_SHARE, _SWAPPED_POLARITY_SHARE = 0.3, 0.1
_NO_SURFACE_SHARE = 0.04  # as at a recording's start
_ROWS, _COLUMNS = np.mgrid[-1 : 1 : INPUT_PX * 1j, -1 : 1 : INPUT_PX * 1j].astype(np.float32)  # type: ignore[misc]


def _distorted_changes(changes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gain = np.exp(rng.normal(-0.1, 0.25)) * (-1 if rng.random() < _SWAPPED_POLARITY_SHARE else 1)
    return (UNCHANGED_LEVEL + (changes - np.float32(UNCHANGED_LEVEL)) * np.float32(gain)).round()


def distort_surface(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the edges' strength and sharpness, and fade a part, as when a limb has been still for long."""
    levels = image[..., 0] * np.float32(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.3:
        levels = cv2.GaussianBlur(levels, (3, 3), rng.uniform(0.35, 0.7))
    if rng.random() < _FADED_SHARE:
        x, y = rng.uniform([-0.3, -0.3], [0.3, 0.9]).tolist()
        width, height = rng.uniform([0.15, 0.15], [0.6, 0.45]).tolist()
        levels *= (((_COLUMNS - x) / width) ** 2 + ((_ROWS - y) / height) ** 2 - 0.5).clip(rng.uniform(0, 0.4), 1)
    if rng.random() < _SURFACE_ALONE_SHARE:
        return with_no_changes(levels.clip(0, 255).astype(np.uint8))
    if rng.random() < _NO_SURFACE_SHARE:
        levels[:] = 0
    return np.dstack([levels, _distorted_changes(image[..., 1:], rng)]).clip(0, 255).astype(np.uint8)


def _with_rough_feet(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Segmenters lose the feet in the floor, or add their shadow. So feet must not be what tells front from back."""
    rows = np.flatnonzero(mask.max(1) > 127)
    if len(rows) == 0:
        return mask
    feet_rows = max(1, round(len(rows) * rng.uniform(0.03, 0.09)))
    top = rows[-1] + 1 - feet_rows
    columns = cv2.dilate(mask[top : top + feet_rows].max(0, keepdims=True), np.ones((1, 1 + 2 * rng.integers(3))))
    rough = mask.copy()
    rough[top:] = 0
    rough[top : top + round(feet_rows * rng.uniform(0.2, 1.3))] = columns
    return rough


def distort_mask(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Round, swell or thin the outline, as segmenters do. Narrow gaps close."""
    if rng.random() < _ROUGH_FEET_SHARE:
        image = _with_rough_feet(image, rng)
    if rng.random() < 0.25:
        return image
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.1))
    edge_level, steepness = rng.uniform(45, 150), rng.uniform(1.5, 3)
    return ((blurred - np.float32(edge_level)) * np.float32(steepness) + 128).clip(0, 255).astype(np.uint8)


def _random_window(frame: Frame, rng: np.random.Generator) -> Window:
    whole, kind = whole_image(*frame.image.shape[:2]), rng.random()
    if frame.presence == ABSENT or kind < _ANYWHERE_SHARE:
        centre_px = rng.uniform(0, frame.image.shape[1::-1])
        half_side_px = whole.half_side_px * _SMALLEST_SHARE ** rng.uniform(-0.05, 1)
    else:
        joints = frame.points2d[:JOINTS]
        suited = window_around(joints[~np.isnan(joints[:, 0])].clip(-whole.half_side_px, 3 * whole.half_side_px))
        if kind < _ANYWHERE_SHARE + _WIDE_SHARE:
            scale = _WIDEST ** rng.uniform(-0.3, 1)
            shift = rng.uniform(-1, 1, 2) * np.maximum(scale - np.array([0.4, 0.8]), 0.3)
        else:
            # A window that fitted too well would give away the person's size, which the tracker has to find.
            scale, shift = np.exp(rng.normal(0.03, 0.15)), rng.normal(0, 0.11, 2)
        centre_px = [suited.x_px, suited.y_px] + shift * suited.half_side_px
        half_side_px = scale * suited.half_side_px
    return Window(centre_px[0], centre_px[1], half_side_px, rng.normal(0, _ROLL_SIGMA_RAD), rng.random() < 0.5)


def _body_in_view(frame: Frame, window: Window) -> Example:
    """The body as a camera sees it that aims at the pelvis, and is rolled and mirrored like the window."""
    R_camera_view = view_towards(frame.points3d[0])
    R_camera_view[:, :2] = R_camera_view[:, :2] @ window.axes_px / window.half_side_px
    joints, rotations = frame.points3d[:JOINTS] @ R_camera_view, R_camera_view.T @ frame.R_camera_part
    if window.is_mirrored:  # The body's own x axis is flipped too, so that these are rotations again.
        joints, rotations = joints[MIRRORED], rotations[MIRRORED] * [-1, 1, 1]
    return {"joints": joints, "rotations": rotations, "betas": frame.betas}


def make_example(
    frame: Frame, rng: np.random.Generator, distort: Distortion | None, may_mirror: bool = True
) -> Example:
    """A window's `image`, its `presence` and `points`, whether it `has_pose`, and the body in its view."""
    window = _random_window(frame, rng)
    window = window._replace(is_mirrored=may_mirror and window.is_mirrored)
    points = window.from_image(frame.points2d)[OTHER_SIDE if window.is_mirrored else slice(None)]
    body = _body_in_view(frame, window)
    is_known = ~np.isnan(body["joints"][:, 0])
    in_window = presence_by_joints((np.abs(points[:JOINTS][is_known]) < 1).all(1))
    has_pose = frame.presence != ABSENT and in_window == PRESENT
    image = window.cut(frame.image)
    labels = body | {
        "points": points,
        "presence": np.array(ABSENT if ABSENT in (frame.presence, in_window) else frame.presence * in_window),
        "has_pose": np.array(has_pose),
    }
    floats = {name: values.astype(np.float32) for name, values in labels.items()}
    return floats | {"image": distort(image, rng) if distort else image}
