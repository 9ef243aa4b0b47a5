"""Pictures for people: skeletons, events and flow as RGB uint8 images."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from synth_core.drawing.signature import SIGNATURE
from synth_core.files import written_atomically
from synth_core.joints import JOINT_NAMES, PARENTS

_SIDE_COLOURS = {"left": (255, 140, 0), "right": (0, 190, 255)}
_MIDDLE_COLOUR = (120, 255, 120)
_SHEET_WIDTH_PX = 2100
_SUBPIXEL_BITS = 4
_FARTHEST_PX = 1e4  # Keeps a joint far outside the image within OpenCV's integers.
_WHITE_LEFT_BY_AN_EVENT = 0.6


def gray_to_rgb(gray: np.ndarray) -> np.ndarray:
    """A gray image (H, W) with three equal channels."""
    return np.stack([gray] * 3, axis=-1)


def enlarged(image: np.ndarray, points: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """An image, and points in it, both scaled."""
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), (points + 0.5) * scale - 0.5


def draw_skeleton(
    image: np.ndarray, points2d: np.ndarray, names: Sequence[str], bones: Iterable[Sequence[int]]
) -> np.ndarray:
    """Draw, in place, each bone whose two points are known: the left in orange, and the right in blue."""
    pixels = np.nan_to_num(points2d).clip(-_FARTHEST_PX, _FARTHEST_PX)
    points = np.round(pixels * 2**_SUBPIXEL_BITS).astype(int).tolist()
    is_known = (~np.isnan(points2d).any(1)).tolist()
    thickness_px = 1 + len(image) // 500
    for start, end in bones:
        if is_known[start] and is_known[end]:
            sides = {names[point].partition("_")[0] for point in (start, end)} & _SIDE_COLOURS.keys()
            colour = _SIDE_COLOURS[sides.pop()] if len(sides) == 1 else _MIDDLE_COLOUR
            cv2.line(image, points[start], points[end], colour, thickness_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    return image


def draw_bones(image: np.ndarray, joints2d: np.ndarray, joints: Iterable[int] = range(1, 24)) -> np.ndarray:
    """`draw_skeleton` for SMPL's joints, with the bone that ends at each of `joints`."""
    return draw_skeleton(image, joints2d, JOINT_NAMES, [(PARENTS[joint], joint) for joint in joints])


def draw_events(events: np.ndarray, height: int, width: int) -> np.ndarray:
    """A picture of events: ON in red and OFF in blue, on white."""
    cells = (events["p"] * np.int64(height) + events["y"]) * width + events["x"]
    counts = np.bincount(cells, minlength=2 * height * width).reshape(2, height, width)
    off, on = 1 - _WHITE_LEFT_BY_AN_EVENT**counts
    return (255 * np.dstack([1 - off, (1 - on) * (1 - off), 1 - on])).astype(np.uint8)


def draw_flow(flow: np.ndarray, longest_px: float) -> np.ndarray:
    """A picture of flow: direction as hue, length as saturation."""
    length, angle_deg = cv2.cartToPolar(*flow.astype(np.float32).transpose(2, 0, 1), angleInDegrees=True)
    hsv = np.dstack([angle_deg, np.sqrt(length / longest_px).clip(0, 1), np.ones_like(length)])
    return (255 * cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB)).astype(np.uint8)


def caption(image: np.ndarray, text: str) -> np.ndarray:
    """The image under a strip that holds the text."""
    strip = np.full((18, image.shape[1], 3), 32, np.uint8)
    cv2.putText(strip, text, (4, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([strip, image])


def contact_sheet(stills: Sequence[np.ndarray]) -> np.ndarray:
    """Images of one size, laid out in rows."""
    columns = min(len(stills), max(1, _SHEET_WIDTH_PX // stills[0].shape[1]))
    cells = [*stills, *[np.zeros_like(stills[0])] * (-len(stills) % columns)]
    return np.vstack([np.hstack(cells[first : first + columns]) for first in range(0, len(cells), columns)])


def write_picture(path: Path, image: np.ndarray) -> None:
    """Write an RGB image as a PNG."""
    text = PngInfo()
    text.add_text("Comment", SIGNATURE)
    with written_atomically(path) as partial:
        Image.fromarray(image).save(partial, pnginfo=text, compress_level=1)
