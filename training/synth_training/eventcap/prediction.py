"""`synth predict` for EventCap: a recording with gray frames, of any length, one sequence at a time."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.recorded_frames import RecordedFrame, recorded_frames
from synth_training.eventcap.examples import GRAY_EVERY, SEQUENCE_INTERVALS, sequence_inputs
from synth_training.eventcap.model import EventCap
from synth_training.events.intervals import Interval
from synth_training.layers.body import Pose
from synth_training.models.eventhpe.network import joined
from synth_training.models.eventhpe.tracking import tracked_body
from synth_training.prediction.batches import in_batches
from synth_training.prediction.event_input import EventInput
from synth_training.prediction.frame_input import srgb_levels
from synth_training.prediction.request import ROUNDING_US, Request
from synth_training.prediction.results import ANIMATION_FILES, Results

Moment = tuple[int, RecordedFrame | None]  # the time of a pose, and the gray frame that EventCap gets for it


def _moments(request: Request, recording: EventInput) -> Iterator[Moment]:
    """A clip's label times, as in `evaluate`. In any other recording, the gray frames' times and some between them."""
    first_us = recording.start_us + request.from_us - ROUNDING_US
    frames = (frame for frame in recorded_frames(request.source, recording.camera) if frame.t_us >= first_us)
    if recording.label_times_us is not None:
        for number, frame in enumerate(frames):
            is_used = number % GRAY_EVERY == 0 or frame.t_us == recording.label_times_us[-1]
            yield frame.t_us, frame if is_used else None
        return
    before_us = None
    for frame in frames:
        if frame.radiance.shape != (recording.height, recording.width):
            raise SynthError(f"The gray frames in {request.source} are of another size than its sensor.")
        if before_us is not None:
            if frame.t_us - before_us < ROUNDING_US:  # a frame that was stored twice
                continue
            yield from ((int(t_us), None) for t_us in np.linspace(before_us, frame.t_us, GRAY_EVERY + 1)[1:-1])
        yield frame.t_us, frame
        before_us = frame.t_us


def _sequences(request: Request, recording: EventInput) -> Iterator[tuple[list[Interval], np.ndarray]]:
    """Each sequence's intervals, and its gray frames (N, H, W) uint8. It begins and ends with one of those."""
    for_edges, for_frames = itertools.tee(_moments(request, recording))
    steps = recording.between(t_us for t_us, _ in for_edges)
    frames = (frame for _, frame in for_frames)
    first_frame = next(frames, None)
    for sequence in in_batches(zip(steps, frames), SEQUENCE_INTERVALS):
        # The events, or `--to`, may end between two gray frames.
        later_frames = {count: frame for count, (_, frame) in enumerate(sequence, 1) if frame}
        if not (first_frame and later_frames):
            return
        count = max(later_frames)
        gray = np.stack([srgb_levels(frame.radiance) for frame in (first_frame, *later_frames.values())])
        yield [step for step, _ in sequence[:count]], gray
        first_frame = later_frames[count]


def predict(model: EventCap, request: Request) -> Path:
    """Write the poses, from the first gray frame to the last."""
    request.refuse("crop", reader="`eventcap`")
    assert model.body_model is not None
    with Results(model, request, ANIMATION_FILES) as results:
        recording = EventInput(request)
        lenses = request.lenses(recording.width, recording.height)
        poses, t_us = list[Pose](), list[int]()
        for steps, gray in _sequences(request, recording):
            inputs = sequence_inputs(model.config, recording.as_clip(steps, lenses), slice(None), gray)
            poses.append(model.track_on(inputs, poses[-1] if poses else None))
            if not t_us:  # The first pose has no step before it, so it is shown on the one after.
                t_us.append(steps[0].first_us)
                results.add_picture(recording.picture(steps[0]))
            for step in steps:
                t_us.append(step.end_us)
                results.add_picture(recording.picture(step))
        if not poses:
            raise SynthError(
                f"EventCap needs two gray frames with events between them, and found none in {request.source}. "
                "A DAVIS's .aedat4 has them, and so has a clip. For events alone, use event-pose."
            )
        return results.write(tracked_body(model, joined(poses), t_us, lenses), lenses, has_own_rate=True)
