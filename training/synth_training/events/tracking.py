"""Tracking a person through a recording of any length, one sequence at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import roma
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.drawing.video import write_video
from synth_core.errors import SynthError
from synth_core.events import join_events, sorted_by_time
from synth_core.files import written_atomically
from synth_emulators.representations import binary_bins
from synth_motions.body import BodyModel
from synth_training.events.inputs import EventInputConfig, View
from synth_training.events.pictures import event_picture, side_by_side
from synth_training.events.shape_task import ShapeTask
from synth_training.geometry import project
from synth_training.task import Batch

_LONGEST_SILENCE_US = 600_000_000


def intervals(blocks: Iterable[np.ndarray], start_us: int, interval_us: int) -> Iterator[np.ndarray]:
    """The events of each interval in turn. A last one that the recording hardly reaches is left out."""
    waiting: list[np.ndarray] = []
    end_us = start_us + interval_us
    for events in filter(len, blocks):
        events = sorted_by_time(events)
        t_us, first = np.ascontiguousarray(events["t"]), 0
        if np.diff(t_us, prepend=end_us).max() > _LONGEST_SILENCE_US:
            raise SynthError(
                f"The recording has a gap of over {_LONGEST_SILENCE_US / 1e6:g} s. Check its times, or cut it there."
            )
        while t_us[-1] >= end_us:
            last = int(np.searchsorted(t_us, end_us))
            yield join_events([*waiting, events[first:last]])
            waiting, first, end_us = [], last, end_us + interval_us
        waiting.append(events[first:])
    if waiting and waiting[-1]["t"][-1] >= end_us - interval_us // 4:
        yield join_events(waiting)


def binned(events: np.ndarray, t_us: tuple[int, int], config: EventInputConfig, view: View) -> Tensor:
    """(1, C, S, S)."""
    return view.sample(
        binary_bins(sorted_by_time(events), np.array(t_us), view.source_size, config.bins, config.polarity)
    )


@torch.inference_mode()
def track(
    task: ShapeTask,
    body: BodyModel,
    blocks: Iterable[np.ndarray],
    start_us: int,
    view: View,
    find_start: Callable[[np.ndarray, tuple[int, int]], Batch],
    paths: tuple[Path, Path],
) -> None:
    """Each sequence starts from the pose in which the one before ended. `find_start` gets the first interval."""
    interval_us, device = int(task.interval_us), task.interval_us.device
    events = intervals(blocks, start_us, interval_us)
    if (first := next(events, None)) is None:
        raise SynthError(f"The recording is shorter than one step of this model, which is {interval_us / 1000:.1f} ms.")
    start = {
        name: value[None].to(device) for name, value in find_start(first, (start_us, start_us + interval_us)).items()
    }
    spans = ((start_us + step * interval_us, start_us + (step + 1) * interval_us) for step in itertools.count())
    images = (binned(own, span, task.config, view) for own, span in zip(itertools.chain([first], events), spans))
    K = view.K(view.source_K).to(device).expand(1, task.config.steps, 3, 3)
    poses: list[tuple[np.ndarray, ...]] = []

    def keep(rotations: Tensor, pelvis: Tensor) -> Tensor:
        joints = task.body.joints(start["betas"], rotations, pelvis)[0][0]
        transl = pelvis[0] - task.body.rest(start["betas"])[:, 0]
        poses.append(tuple(map(to_numpy, (roma.rotmat_to_rotvec(rotations[0]), transl, joints))))
        return joints

    def pictures() -> Iterator[np.ndarray]:
        keep(start["rotations"][:, None], start["pelvis"][:, None])
        while sequence := list(itertools.islice(images, task.config.steps)):
            frames = torch.stack(sequence, 1).to(device)
            _, rotations, pelvis = task.track(frames, task.predicted_flow(frames), start, K)
            start.update(rotations=roma.special_procrustes(rotations[:, -1]), pelvis=pelvis[:, -1])
            for frame, joints2d in zip(frames[0], to_numpy(project(keep(rotations, pelvis), K[0, 0]))):
                yield side_by_side([("predicted", event_picture(frame))], [joints2d])

    write_video(paths[1], pictures(), 1e6 / interval_us)
    pose, transl, joints3d = map(np.concatenate, zip(*poses))
    arrays: dict[str, Any] = {
        "t_us": start_us + interval_us * np.arange(len(pose)),
        "betas": to_numpy(start["betas"][0]),
        "pose": pose,
        "transl": transl,
    }
    with written_atomically(paths[0]) as partial:
        np.savez(
            partial, **arrays, joints3d=joints3d, K=view.source_K, body_model=body.name, body_model_sha256=body.digest
        )
