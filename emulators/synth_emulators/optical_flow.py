"""The motion between two frames, by OpenCV's DIS optical flow, kept only where it explains what changed."""

import enum
import functools
from dataclasses import dataclass

import cv2
import numpy as np

# The flow is found on guides: 8-bit images of half the frame's size. Levels below are theirs.
_SMALLEST_GUIDE_SIDE = 32  # DIS needs room for its pyramid.
_MOST_FLOW_PIXELS = 100_000  # On a larger guide, DIS stops at a coarser level of the pyramid.
_PATCH_STRIDE, _WIDE_PATCH_STRIDE = 4, 6  # Things span more patches in a large frame, so fewer will do.
_WHITE_PERCENTILE, _WHITE_LEVEL, _NEARLY_BLACK = 99.5, 245, 1e-12
_TEXTURE_CELLS_PX, _TEXTURE_LEVELS = (4, 16, 64), 1.5
_NOISE_LEVELS = 2  # A smaller difference is taken for rounding and compression.
_CLEAR_CHANGE_LEVELS = 8
_SLOW_PX = 1.25  # A frame's pixel, and the flow's error.
_FEWEST_MOVING_PIXELS, _MOST_PIXELS_TRIED = 4, 10_000
_ERROR_WINDOW = (3, 3)
_MOST_ERROR_LEFT = 0.6  # Flow that fits only noise leaves more than this share of the difference.
_ROUND_TRIP_SLACK_PX, _ROUND_TRIP_SLACK_SHARE = 0.5, 0.1
_TRUST_REACH_PX = 8  # Flow holds this far around where it explains a change: plain or covered parts.
_CUT_CHANGED_SHARE = 0.3  # At a cut, at least this share of the picture changes,
_CUT_ERROR_LEFT = 0.1  # the flow leaves this share of the difference or more,
_CUT_EXPLAINED_SHARE = 0.2  # and motion explains less than this share of that.


class NoMotion(enum.Enum):
    """Why two frames have no motion to interpolate along."""

    SLOW = enum.auto()  # Nothing is seen to move by much over a pixel.
    LOST = enum.auto()  # a cut, or motion too fast to follow


@dataclass(frozen=True)
class Motion:
    """The flow between two frames. It is on a coarser grid than they are, but in their pixels."""

    forward_px: np.ndarray  # (h, w, 2) float32: where each point of the first frame goes
    backward_px: np.ndarray  # where each point of the second came from
    distance_px: np.ndarray  # (h, w): the length of the longer one


def _guides(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both frames as guides of the same exposure, as a change of exposure is no motion."""
    size = [max(side // 2, _SMALLEST_GUIDE_SIDE) for side in before.shape[::-1]]
    first, second = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (before, after))
    sparse_first, sparse_second = first[::4, ::4], second[::4, ::4]
    white = max(np.percentile([sparse_first, sparse_second], _WHITE_PERCENTILE), first.mean(), _NEARLY_BLACK)
    one_level = white / 255
    exposure_ratio = np.median((sparse_first + one_level) / (sparse_second + one_level))
    gain = _WHITE_LEVEL / float(white)
    return cv2.convertScaleAbs(first, alpha=gain), cv2.convertScaleAbs(second, alpha=gain * float(exposure_ratio))


@functools.lru_cache(maxsize=2)
def _faint_texture(shape: tuple[int, int]) -> np.ndarray:
    """DIS finds no motion at all along a perfectly straight edge on a plain ground, unless this is added."""
    rng, texture = np.random.default_rng(0), np.zeros(shape, np.float32)
    for cell_px in _TEXTURE_CELLS_PX:  # so that some is left at each level of the pyramid
        coarse = rng.random([side // cell_px + 2 for side in shape], np.float32)
        texture += cv2.resize(coarse, shape[::-1])
    return np.round(texture * _TEXTURE_LEVELS).astype(np.uint8)


def _optical_flow(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    finest_level = 0
    while start.size >> 2 * finest_level > _MOST_FLOW_PIXELS and min(start.shape) >> finest_level > 64:
        finest_level += 1
    # This preset has no variational refinement, which doubles the time and brings the events no closer.
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(finest_level)
    dis.setPatchStride(_WIDE_PATCH_STRIDE if finest_level else _PATCH_STRIDE)
    dis.setUseMeanNormalization(False)  # The guides have one exposure, and a plain patch is known only by its mean.
    texture = _faint_texture(start.shape)
    return dis.calc(cv2.add(start, texture), cv2.add(end, texture), None)


def _along(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The image's values at the ends of the flow's vectors."""
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)


def _error(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.blur(cv2.absdiff(image, other).astype(np.float32), _ERROR_WINDOW)


def _length(vectors: np.ndarray) -> np.ndarray:
    return cv2.magnitude(*cv2.split(vectors))


def _grown(mask: np.ndarray, reach_px: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * reach_px + 1,) * 2, np.uint8)).view(bool)


def _without_specks(mask: np.ndarray) -> np.ndarray:
    """Lone pixels pass any test by chance."""
    return cv2.medianBlur(mask.view(np.uint8), 3).view(bool)


def _changed_beyond_neighbours(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where the second guide has a value that no move of half its pixel, which is one of the frame's, could bring."""
    window = np.ones((3, 3), np.uint8)
    darkest = cv2.addWeighted(first, 0.5, cv2.erode(first, window), 0.5, -_NOISE_LEVELS)
    brightest = cv2.addWeighted(first, 0.5, cv2.dilate(first, window), 0.5, _NOISE_LEVELS)
    return cv2.inRange(second, darkest, brightest) == 0


def _flow_across_edges(image: np.ndarray, flow: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The length of the flow's part along the image's gradient, at these pixels."""
    gradient = np.stack([slopes[rows, columns] for slopes in cv2.spatialGradient(image)], 1).astype(np.float32)
    return np.abs((gradient * flow[rows, columns]).sum(1)) / np.linalg.norm(gradient, axis=1).clip(1)


def _is_cut(
    change: np.ndarray, error: np.ndarray, explains: np.ndarray, forward: np.ndarray, backward: np.ndarray
) -> bool:
    """Whether much changed, and the flow only fits it in patches, from which it does not lead back."""
    has_changed = change > _CLEAR_CHANGE_LEVELS
    if has_changed.mean() < _CUT_CHANGED_SHARE or error.sum() < _CUT_ERROR_LEFT * change.sum():
        return False
    round_trip_px = _length(forward + _along(backward, forward))
    leads_back = round_trip_px < _ROUND_TRIP_SLACK_PX + _ROUND_TRIP_SLACK_SHARE * _length(forward)
    return bool(_without_specks(explains & leads_back)[has_changed].mean() < _CUT_EXPLAINED_SHARE)


def find_motion(before: np.ndarray, after: np.ndarray) -> Motion | NoMotion:
    """The motion between two float32 images (H, W), whose values are about even in perceived brightness."""
    first, second = _guides(before, after)
    may_be_fast = _changed_beyond_neighbours(first, second)
    if np.count_nonzero(may_be_fast) < _FEWEST_MOVING_PIXELS:
        return NoMotion.SLOW
    forward, backward = _optical_flow(first, second), _optical_flow(second, first)

    # What one frame shows and the other hides has no match, so the better direction counts.
    change = _error(first, second)
    error = np.minimum(_error(first, _along(second, forward)), _error(second, _along(first, backward)))
    explains = _without_specks(error < _MOST_ERROR_LEFT * (change - _NOISE_LEVELS))
    if _is_cut(change, error, explains, forward, backward):
        return NoMotion.LOST

    # The flow spills over a moving thing's outline, and would drag a still background along.
    is_still = 2 * change + _NOISE_LEVELS < error
    is_trusted = (_grown(explains, _TRUST_REACH_PX) & ~is_still).astype(np.float32)
    frame_px_per_guide_px = np.divide(before.shape, first.shape)[::-1]
    scale = cv2.merge([is_trusted * float(ratio) for ratio in frame_px_per_guide_px])
    forward_px, backward_px = forward * scale, backward * scale

    # Along an edge the flow is arbitrary, so only that across it shows that something is fast.
    rows, columns = np.nonzero(may_be_fast & explains)
    stride = 1 + len(rows) // _MOST_PIXELS_TRIED
    across_px = _flow_across_edges(first, forward_px, rows[::stride], columns[::stride])
    if np.count_nonzero(across_px > _SLOW_PX) < _FEWEST_MOVING_PIXELS:
        return NoMotion.SLOW
    return Motion(forward_px, backward_px, np.maximum(_length(forward_px), _length(backward_px)))
