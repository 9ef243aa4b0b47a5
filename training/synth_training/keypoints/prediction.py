"""`synth predict` for `event-pose`, and the part of it that `silhouette-pose` shares."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from synth_core.events import join_events
from synth_core.formats.events.reading import holds_events
from synth_core.overlap import made_ahead
from synth_training.events.inputs import Crop
from synth_training.keypoints.brightness import BLANK, surface_of
from synth_training.keypoints.model import KeypointModel
from synth_training.keypoints.surfaces import Surfaces
from synth_training.pose_track import PoseTrack
from synth_training.prediction.batches import in_batches
from synth_training.prediction.event_input import EventInput
from synth_training.prediction.frame_input import Frame, FrameInput, gray_images
from synth_training.prediction.request import EVENT_FILE_OPTIONS, USUAL_FOV_DEG, Lenses, Request
from synth_training.prediction.results import ANIMATION_FILES, Results
from synth_training.prediction.tracks import no_rows

_POSES_PER_S = 30.0
_SURFACE_IMAGES_PER_S = 10.0  # as hpe-core saves them
_WARM_UP_S = 2.0  # A surface holds what moved before it, so it is begun this long before --from.
# The noise filters cost the same for a block of any length, and hot pixels stand out better in a long one.
_BLOCK_S, _MOST_ROWS_IN_A_BLOCK = 0.5, 32
_FRAMES_IN_A_BLOCK = 8


def follow(
    model: KeypointModel, frames: Iterable[Frame], lenses: Lenses, results: Results, factor: int = 1
) -> tuple[PoseTrack, list[int]]:
    """The person in some frames, and each row's frame number. `factor` is that of the frames' `Surfaces`."""
    tracker, t_us, numbers = model.tracker(), [], []
    with made_ahead(in_batches(frames, _FRAMES_IN_A_BLOCK)) as ready_blocks:
        for block in ready_blocks:
            tracker.add(np.stack([frame.image for frame in block]))
            for frame in block:
                results.add_picture(frame.picture, factor)
                t_us.append(frame.t_us)
                numbers.append(frame.number)
    if not t_us:
        assert model.body_model is not None
        empty = no_rows(model.body_model, lenses)
        return replace(empty, confidences=empty.points2d[..., 0]), []
    return model.track(tracker, np.array(t_us), [lenses.at(time_us) for time_us in t_us], factor), numbers


def _blanked_around(image: np.ndarray, crop: Crop, factor: int = 1) -> np.ndarray:
    """The image, blank outside a crop of the sensor."""
    left, top, width, height = crop
    rows = slice(top // factor, math.ceil((top + height) / factor))
    columns = slice(left // factor, math.ceil((left + width) / factor))
    blanked = np.full_like(image, BLANK if image.ndim == 3 else 0)
    blanked[rows, columns] = image[rows, columns]
    return blanked


def _frames(request: Request, recording: EventInput, surfaces: Surfaces, crop: Crop) -> Iterator[Frame]:
    fps = request.fps or _POSES_PER_S
    has_label_times = recording.label_times_us is not None and request.fps is None
    steps = recording.at_label_times() if has_label_times else recording.at_rate(fps, _WARM_UP_S)
    blocks = (
        (join_events([step.events for step in own]), np.array([step.end_us for step in own]))
        for own in in_batches(steps, min(math.ceil(_BLOCK_S * fps), _MOST_ROWS_IN_A_BLOCK))
    )
    for number, (time_us, image) in enumerate(surfaces.images(blocks)):
        if time_us - recording.start_us >= request.from_us:
            yield Frame(number, time_us, _blanked_around(image, crop, surfaces.factor), surface_of(image).copy())


def _from_recording(model: KeypointModel, request: Request, results: Results) -> Path:
    recording = EventInput(request)
    crop = request.crop_within(recording.width, recording.height)
    lenses = request.lenses(recording.width, recording.height, USUAL_FOV_DEG)
    surfaces = Surfaces((recording.height, recording.width))
    track, _ = follow(model, _frames(request, recording, surfaces, crop), lenses, results, surfaces.factor)
    return results.write(track, lenses)


def _from_surface_images(model: KeypointModel, request: Request, results: Results) -> Path:
    request.refuse(*EVENT_FILE_OPTIONS, reader="images")
    images = FrameInput(request, gray_images(request.source), _SURFACE_IMAGES_PER_S)
    crop = request.crop_within(images.width, images.height)
    lenses = request.lenses(images.width, images.height, USUAL_FOV_DEG)
    frames = (frame._replace(image=_blanked_around(frame.image, crop)) for frame in images.frames)
    track, _ = follow(model, frames, lenses, results)
    return results.write(track, lenses)


def predict_from_events(model: KeypointModel, request: Request) -> Path:
    """Write the poses in a recording, a clip, or a folder or stack of ready-made surfaces."""
    request.refuse("start", reader="`event-pose`, which needs no start pose (a time is --from)")
    has_surfaces = not holds_events(request.source)
    with Results(model, request, ANIMATION_FILES) as results:
        return (_from_surface_images if has_surfaces else _from_recording)(model, request, results)
