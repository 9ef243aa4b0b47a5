"""Event trajectories: corners, followed through the images that events give between two gray frames."""

import cv2
import numpy as np

from synth_core.color import srgb_to_linear

MOST_FEATURES = 128  # in an interval
_DARK_RADIANCE = 0.01  # Keeps the log of a black pixel finite.
_THRESHOLDS = (0.05, 1.0)  # the least and the most log radiance that an event may stand for
_EVENTS_BY_TIME_ALONE = 0.5  # At a pixel with no events, a change is spread evenly over time.
_LEVELS_PER_LOG = 255 / -np.log(_DARK_RADIANCE)
_WINDOW_SHARE, _SPACING_SHARE, _ROUND_TRIP_SHARE = 1 / 14, 1 / 48, 1 / 128  # of the image's side
_WEAKEST_CORNER = 0.005  # against the strongest


def latent_images(first: np.ndarray, last: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Log radiance (T + 1, S, S) as uint8, from one gray frame to the next, given OFF and ON counts (T, 2, S, S)."""
    first_log, last_log = (np.log(srgb_to_linear(gray / 255) + _DARK_RADIANCE) for gray in (first, last))
    change = last_log - first_log
    net_counts = np.cumsum(counts[:, 1] - counts[:, 0], 0)
    threshold = np.clip((change * net_counts[-1]).sum() / max(np.square(net_counts[-1]).sum(), 1), *_THRESHOLDS)
    # What the events leave unexplained is added as they come, so that the last image is the last gray frame.
    activity = np.cumsum(counts.sum(1) + _EVENTS_BY_TIME_ALONE / len(counts), 0)
    later = first_log + threshold * net_counts + (change - threshold * net_counts[-1]) * activity / activity[-1]
    levels = 255 + _LEVELS_PER_LOG * np.concatenate([first_log[None], later])
    return levels.round().clip(0, 255).astype(np.uint8)


def follow_corners(before: np.ndarray, after: np.ndarray, has_events: np.ndarray) -> np.ndarray:
    """(MOST_FEATURES, 2, 2): where corners with events start and end, in pixels. Rows that are left over are NaN."""
    side_px, pieces = len(before), np.full((MOST_FEATURES, 2, 2), np.nan, np.float32)
    mask = has_events.astype(np.uint8)
    starts = cv2.goodFeaturesToTrack(before, MOST_FEATURES, _WEAKEST_CORNER, _SPACING_SHARE * side_px, mask=mask)
    if starts is None:
        return pieces
    window_px = max(5, int(_WINDOW_SHARE * side_px) | 1)

    def followed(source: np.ndarray, target: np.ndarray, points: np.ndarray) -> np.ndarray:
        ends, found, _ = cv2.calcOpticalFlowPyrLK(source, target, points, points.copy(), winSize=(window_px,) * 2)
        return np.where(found[..., None], ends, np.float32(-side_px))

    ends = followed(before, after, starts)
    comes_back = np.linalg.norm(followed(after, before, ends) - starts, axis=-1)[:, 0] < _ROUND_TRIP_SHARE * side_px
    pieces[: comes_back.sum()] = np.concatenate([starts, ends], 1)[comes_back]
    return pieces


def trajectories(gray: np.ndarray, bounds: list[int], counts: np.ndarray) -> np.ndarray:
    """(T, MOST_FEATURES, 2, 2): each interval's pieces of trajectory. `gray` has a frame for each of `bounds`."""
    pieces: list[np.ndarray] = []
    for number, (first, last) in enumerate(zip(bounds, bounds[1:])):
        images = latent_images(gray[number], gray[number + 1], counts[first:last])
        pieces += map(follow_corners, images, images[1:], counts[first:last].sum(1) > 0)
    return np.stack(pieces)
