"""Scoring a trained task on clips."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from synth_core.clip import Clip
from synth_core.drawing.pictures import caption
from synth_core.drawing.video import write_video
from synth_training.data import collate, raised
from synth_training.task import Batch, Scores, Task

_BATCH_CLIPS = 8
_VIDEO_FPS = 7.5


def batches(task: Task, clips: Iterable[Clip]) -> Iterator[Batch]:
    device, clips = next(task.parameters()).device, iter(clips)
    while examples := [task.example(clip, None) for clip in itertools.islice(clips, _BATCH_CLIPS)]:
        yield {key: value.to(device) for key, value in raised(collate(examples)).items()}


@torch.inference_mode()
def score_clips(task: Task, clips: Iterable[Clip]) -> Scores:
    parts = [task.eval().score(batch) for batch in batches(task, clips)]
    return {
        who: {name: np.concatenate([part[who][name] for part in parts]) for name in parts[0][who]} for who in parts[0]
    }


def mean_scores(scores: Scores) -> dict[str, dict[str, float]]:
    """A clip for which a metric is undefined does not count towards it, and a metric that no clip has is left out."""
    return {
        who: {name: float(np.nanmean(values)) for name, values in metrics.items() if not np.isnan(values).all()}
        for who, metrics in scores.items()
    }


def as_table(means: dict[str, dict[str, float]]) -> str:
    lines = [f"{'':<22}" + "".join(f"{who:>17}" for who in means)]
    lines += [
        f"{name:<22}" + "".join(f"{metrics[name]:>17.3f}" for metrics in means.values()) for name in means["model"]
    ]
    return "\n".join(lines)


@torch.inference_mode()
def write_overlay(task: Task, clips: Iterable[Clip], path: Path) -> None:
    pictures = (picture for batch in batches(task, clips) for picture in task.pictures(batch))
    if task.true_labels:
        pictures = (caption(picture, f"given {task.true_labels}") for picture in pictures)
    write_video(path, pictures, _VIDEO_FPS)
