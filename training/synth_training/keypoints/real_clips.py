"""The clips of MMHPSD and DHP19, with their binned frames turned back into events."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from synth_core.clip import Clip
from synth_core.events import EVENT_DTYPE
from synth_core.joints import HIPS, JOINT
from synth_motions.landmarks import SKELETONS
from synth_training.events.inputs import FramedClip
from synth_training.keypoints.points import JOINTS, POINTS

_DHP19_INTERVAL_US = 100_000  # Its frames hold a fixed number of events, and no times. This is a nominal one.
_DHP19_PAIRS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
# Where the reader puts each of the `dhp19` skeleton's markers.
_DHP19_JOINTS = [JOINT["head"], *(JOINT[f"{side}_{name}"] for name in _DHP19_PAIRS for side in ("left", "right"))]


def _events(counts: np.ndarray, t_us: np.ndarray) -> np.ndarray:
    """Events for counts (intervals, bins, H, W). Those of one bin are spread over it, in a fixed random order."""
    cells = np.nonzero(counts)
    interval, time_bin, y, x = (np.repeat(index, counts[cells]) for index in cells)
    share = (time_bin + np.random.default_rng(0).random(len(x))) / counts.shape[1]
    events = np.zeros(len(x), EVENT_DTYPE)
    events["x"], events["y"], events["t"] = x, y, t_us[interval] + share * np.diff(t_us)[interval]
    return events[np.argsort(events["t"], kind="stable")]


def _from_dhp19(clip: FramedClip) -> dict[str, Any]:
    """Its markers are among our landmarks, and they stand in for the nearest joints too."""
    levels = clip.event_counts[:, None]
    one_event = levels.min((2, 3), keepdims=True, where=levels > 0, initial=1)  # Each frame has its own scale.
    t_us = _DHP19_INTERVAL_US * clip.t_us
    points3d = np.full((len(t_us), POINTS, 3), np.nan, np.float32)
    points3d[:, :JOINTS] = clip.joints3d
    points3d[:, JOINT["pelvis"]] = clip.joints3d[:, HIPS].mean(1)
    points3d[:, SKELETONS["dhp19"].indices] = clip.joints3d[:, _DHP19_JOINTS]
    points2d = clip.lens(0).to_pixels(points3d).astype(np.float32)
    return {
        "t_us": t_us,
        "events": _events(np.round(levels / one_event).astype(int), t_us),
        "joints3d": points3d[:, :JOINTS],
        "joints2d": points2d[:, :JOINTS],
        "landmarks3d": points3d[:, JOINTS:],
        "landmarks2d": points2d[:, JOINTS:],
    }


def plain_clip(clip: Clip) -> Clip:
    """Any dataset's clip as NumPy arrays, with events in the place of binned frames."""
    if not isinstance(clip, FramedClip):
        return clip.numpy()
    own = {field.name: clip[field.name] for field in fields(Clip)}
    if clip.event_counts is not None:
        return Clip(**own | _from_dhp19(clip))
    return replace(Clip(**own), events=_events((clip.event_frames > 0).astype(np.uint8), clip.t_us))
