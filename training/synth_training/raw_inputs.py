"""A user's own arrays, as the clip that a model takes."""

from typing import Any

import numpy as np

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.formats.events import Recording
from synth_core.projection import centred_intrinsics


def _step_times_us(events: Any, step_us: int) -> np.ndarray:
    if len(events["t"]) == 0:
        raise SynthError("There are no events, so the times to predict at must be given as t_us.")
    first_us, last_us = int(events["t"][0]), int(events["t"][-1])
    return first_us + step_us * np.arange(max(1, round((last_us - first_us) / step_us)) + 1)


def raw_clip(
    step_us: int,
    events: Any = None,
    silhouette: Any = None,
    gray: Any = None,
    t_us: Any = None,
    size: tuple[int, int] | None = None,
    K: Any = None,
    fov_deg: float | None = None,
    distortion: Any = (0, 0, 0, 0),
) -> Clip:
    """A clip with no labels. Unless `t_us` is given, its frames are `step_us` apart."""
    if isinstance(events, Recording):
        events, size = events.events, (events.height, events.width)
    if silhouette is not None:
        silhouette = (to_numpy(silhouette) > 0).astype(np.uint8)
    images = gray if silhouette is None else silhouette
    if images is not None:
        if images.ndim != 3:
            raise SynthError(f"Masks and gray frames must be (frames, height, width), and are {tuple(images.shape)}.")
        size = images.shape[1:]
    if size is None:
        raise SynthError("Give a clip, masks, or events with the sensor's size=(height, width).")
    if (K is None) == (fov_deg is None):
        raise SynthError("Give the camera's intrinsics, as either K or fov_deg.")
    if t_us is None:
        t_us = _step_times_us(events, step_us) if images is None else step_us * np.arange(len(images))
    height, width = size
    K = to_numpy(K) if fov_deg is None else centred_intrinsics(width, height, fov_deg)
    distortion = to_numpy(distortion)
    return Clip(
        width=width,
        height=height,
        t_us=to_numpy(t_us),
        events=events,
        silhouette=silhouette,
        gray=gray,
        K=np.broadcast_to(K, (len(t_us), 3, 3)).astype(float),
        distortion=np.broadcast_to(distortion, (len(t_us), distortion.shape[-1])).astype(float),
    )
