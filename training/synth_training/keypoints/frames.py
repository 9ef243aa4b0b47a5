"""Labelled images to learn from, taken from clips."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.clip import Clip
from synth_emulators.eros import ErosSurface
from synth_motions.body import SHAPE_COMPONENTS
from synth_motions.skinning import chain_rotations
from synth_training.keypoints.brightness import brightness_changes
from synth_training.keypoints.points import JOINTS, POINTS
from synth_training.keypoints.surfaces import EventCleaner

LABEL_FIELDS = frozenset({"t_us", "betas", "pose", "joints2d", "joints3d", "K", "distortion", "T_camera_world"})
LANDMARK_FIELDS = frozenset({"landmarks2d", "landmarks3d"})
PRESENT, ABSENT, UNSURE = 1.0, 0.0, float("nan")

# Between the two of each pair, a frame teaches nothing about presence.
_SHARES_IN_VIEW = 0.15, 0.45  # of the joints
_EVENTS_PER_BOX_PIXEL = 0.004, 0.03  # so far, in the person's box
_SPECKS_PER_PIXEL = 0.001, 0.15  # that a surface has gathered before a clip begins
_BUSY_EVENTS_PER_PIXEL = 2.5  # A clip with more soon overwrites its past, so it is played less often.
_MOST_POLARITY_LOST = 0.35  # Real sensors give fewer events of one polarity than of the other.
_NEWEST_FIRST_SHARES = 0.6, 0.2  # of quiet and of busy clips


class Frame(NamedTuple):
    """An image, with the main person's labels in the camera's frame. What is unknown is NaN."""

    image: np.ndarray  # (H, W) uint8, or (H, W, 3) for a surface with its changes of brightness
    presence: float  # PRESENT, ABSENT or UNSURE: whether the image shows them
    points2d: np.ndarray  # (POINTS, 2), in this image's pixels
    points3d: np.ndarray  # (POINTS, 3)
    R_camera_part: np.ndarray  # (24, 3, 3)
    betas: np.ndarray  # (10,)


def _points(joints: np.ndarray, landmarks: np.ndarray | None, frame: int) -> np.ndarray:
    unknown = np.full((POINTS - JOINTS, joints.shape[-1]), np.nan)
    return np.vstack([joints[frame], unknown if landmarks is None else landmarks[frame]]).astype(np.float32)


def _judged(value: float, limits: tuple[float, float]) -> float:
    return ABSENT if value < limits[0] else PRESENT if value > limits[1] else UNSURE


def presence_by_joints(in_view: np.ndarray) -> float:
    """Whether a person counts as there, given which of their known joints are in view."""
    return _judged(in_view.mean(), _SHARES_IN_VIEW) if len(in_view) else ABSENT


def _part_rotations(clip: Clip, frame: int) -> np.ndarray:
    if clip.pose is None:
        return np.full((JOINTS, 3, 3), np.nan)
    local = Rotation.from_rotvec(np.nan_to_num(clip.pose[frame])).as_matrix()
    local[0] = clip.T_camera_world[frame, :3, :3] @ local[0]
    return chain_rotations(local)


def _labelled(clip: Clip, frame: int, image: np.ndarray, factor: int = 1) -> Frame:
    """`factor` is that of `Surfaces`."""
    points2d = (_points(clip.joints2d, clip.landmarks2d, frame) - factor // 2) / factor
    in_view = ((points2d[:JOINTS] >= 0) & (points2d[:JOINTS] < image.shape[1::-1])).all(1)
    return Frame(
        image=image,
        presence=presence_by_joints(in_view[~np.isnan(clip.joints3d[frame, :, 0])]),
        points2d=points2d,
        points3d=_points(clip.joints3d, clip.landmarks3d, frame),
        R_camera_part=_part_rotations(clip, frame).astype(np.float32),
        betas=np.full(SHAPE_COMPONENTS, np.nan if clip.betas is None else clip.betas, np.float32),
    )


def mask_frames(clip: Clip, count: int, rng: np.random.Generator) -> list[Frame]:
    """So many of a clip's masks."""
    chosen = np.resize(rng.permutation(len(clip.t_us)), count).tolist()
    return [_labelled(clip, frame, 255 * clip.silhouette[frame]) for frame in chosen]


def _with_evidence(frame: Frame, event_counts: np.ndarray) -> Frame:
    """Someone who has never moved is not in a surface."""
    if frame.presence == ABSENT:
        return frame
    left, top = np.nanmin(frame.points2d, 0).clip(0).astype(int)
    right, bottom = np.nanmax(frame.points2d, 0).clip(0).astype(int) + 1
    evidence = _judged(event_counts[top:bottom, left:right].mean(), _EVENTS_PER_BOX_PIXEL)
    return frame if evidence == PRESENT else frame._replace(presence=evidence)


def _specks(size: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    density = np.exp(rng.uniform(*np.log(_SPECKS_PER_PIXEL))) * (rng.random() < 0.75)
    count = int(density * size[0] * size[1])
    return rng.integers(size[1], size=count), rng.integers(size[0], size=count)


def _unbalanced(events: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_of_rarer_polarity = events["p"] == (rng.random() < 0.5)
    lost_share = _MOST_POLARITY_LOST * rng.random() ** 3
    return events.compress(~is_of_rarer_polarity | (rng.random(len(events), np.float32) >= lost_share))


def surface_frames(clip: Clip, count: int, rng: np.random.Generator, varies: bool) -> list[Frame]:
    """So many of a clip's surfaces, each with its changes of brightness.

    A real surface holds a long past: old noise, and ghosts of where the limbs have been. If it `varies`, the clip gets
    such a past by being played forwards and backwards in turn, which a surface cannot tell, as it ignores polarity.
    Each turn also takes each interval's events in an order of its own: oldest first, or newest first.
    """
    cleaner = EventCleaner((clip.height, clip.width))
    events, size = cleaner(clip.events), cleaner.size
    surface, event_counts = ErosSurface(size), np.zeros(size)
    t_us: np.ndarray = clip.t_us
    cuts, intervals = np.searchsorted(events["t"], t_us), len(t_us) - 1
    is_busy = len(events) > _BUSY_EVENTS_PER_PIXEL * size[0] * size[1]
    turns = (2 if is_busy else 3) if varies else 1
    signed_events = _unbalanced(events, rng) if varies else events
    if varies:
        surface.draw(*_specks(size, rng))
    wanted = np.bincount(np.resize(rng.permutation(turns * intervals), count))
    frames: list[Frame] = []
    for step, copies in enumerate(wanted):
        turn, place = divmod(step, intervals)
        if place == 0:
            is_newest_first = varies and rng.random() < _NEWEST_FIRST_SHARES[is_busy]
        is_backwards = turn % 2 == 1
        interval = intervals - 1 - place if is_backwards else place
        ends_at_start = is_backwards != is_newest_first
        own = events[cuts[interval] : cuts[interval + 1]][:: -1 if ends_at_start else 1]
        x, y = own["x"].astype(np.int64), own["y"].astype(np.int64)
        surface.draw(x, y)
        event_counts += np.bincount(y * size[1] + x, minlength=event_counts.size).reshape(size)
        if copies:
            shown = interval + (not ends_at_start)
            image = np.dstack([surface.image(), brightness_changes(signed_events, int(t_us[shown]), size)])
            frame = _labelled(clip, shown, image, cleaner.factor)
            frames += [_with_evidence(frame, event_counts)] * copies
    return frames
