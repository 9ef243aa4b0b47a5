"""Scoring a model on clips."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from synth_core.clip import Clip
from synth_training.data import collate, on_device
from synth_training.model import Model
from synth_training.recipe import Batch, Scores

_BATCH_CLIPS = 8


def batches(model: Model, clips: Iterable[Clip], start_model: Model | None = None) -> Iterator[Batch]:
    """The clips as they are, in batches on the model's device. A `start_model` adds its estimate of the first pose."""

    def example(clip: Clip) -> Batch:
        start = {} if start_model is None else start_model.first_pose(clip)  # type: ignore[operator]
        estimated = {f"estimated_{name}": value for name, value in start.items()}
        return model.recipe.example(model.config, clip, None) | estimated

    clips = iter(clips)
    while examples := [example(clip) for clip in itertools.islice(clips, _BATCH_CLIPS)]:
        yield on_device(collate(examples), model.device)


@torch.no_grad()
def score_clips(model: Model, clips: Iterable[Clip], thorough: bool, start_model: Model | None = None) -> Scores:
    """Each metric's value for each clip. `thorough` adds what is costly: the whole mesh, and a score on true flow."""
    was_training = model.training
    try:
        parts = [model.recipe.score(model.eval(), batch, thorough) for batch in batches(model, clips, start_model)]
    finally:
        model.train(was_training)
    return {
        who: {name: np.concatenate([part[who][name] for part in parts]) for name in metrics}
        for who, metrics in parts[0].items()
    }


def mean_scores(scores: Scores) -> dict[str, dict[str, float]]:
    """Each metric's mean over the clips for which it is defined. One that no clip has is left out."""
    return {
        who: {name: float(np.nanmean(values)) for name, values in metrics.items() if not np.isnan(values).all()}
        for who, metrics in scores.items()
    }
