"""How `event-pose` and `silhouette-pose` are trained and scored on any dataset."""

import functools
from typing import Literal

import numpy as np
import torch

from synth_core.clip import Clip
from synth_core.draws import stable_hash
from synth_training.data import collate, on_device
from synth_training.keypoints import scores
from synth_training.keypoints.examples import distort_mask, distort_surface, make_example
from synth_training.keypoints.finder import at_medians
from synth_training.keypoints.frames import LABEL_FIELDS, LANDMARK_FIELDS, mask_frames, surface_frames
from synth_training.keypoints.losses import finder_losses, lift_losses, seen_joints
from synth_training.keypoints.model import KeypointConfig, KeypointModel
from synth_training.keypoints.real_clips import plain_clip
from synth_training.recipe import Batch, Fields, Randomness, Recipe

MainInput = Literal["events", "silhouette"]

_NEEDED_FIELDS = {"t_us", "K", "distortion", "joints3d"}


def _body_number(digest: str | None) -> int:
    """A body model's hash, as a number that a tensor can hold."""
    return stable_hash("body", digest) % 2**63


def _windows(main_input: MainInput, count: int, clip: Clip, randomness: Randomness) -> Batch:
    rng, augments = randomness.rng, randomness.augments
    if main_input == "events":
        frames, distort = surface_frames(clip, count, rng, varies=augments), distort_surface
    else:
        frames, distort = mask_frames(clip, count, rng), distort_mask
    windows = [make_example(frame, rng, distort if augments else None, may_mirror=augments) for frame in frames]
    stacked = {name: torch.from_numpy(np.stack([window[name] for window in windows])) for name in windows[0]}
    return stacked | {"body_number": torch.full((count,), _body_number(clip.params.get("body_model")))}


def example(main_input: MainInput, config: KeypointConfig, clip: Clip, randomness: Randomness | None) -> Batch:
    """To train on, several windows of a clip. To score on, the whole `clip`."""
    clip = plain_clip(clip)
    return {"clip": clip} if randomness is None else _windows(main_input, config.windows, clip, randomness)


def losses(model: KeypointModel, batch: Batch) -> Batch:
    """The finder's losses, and the lift's on what the finder sees."""
    if "clip" in batch:  # The same windows at each validation.
        randomness = Randomness(np.random.default_rng(0), augments=False)
        examples = [example(model.main_input, model.config, clip, randomness) for clip in scores.clips_of(batch)]
        batch = on_device(collate(examples), model.device)
    batch = {name: values.flatten(0, 1) for name, values in batch.items()}
    is_own_body = batch["body_number"] == _body_number(model.trained_body.get("sha256"))
    batch["betas"] = batch["betas"].where(is_own_body[:, None], torch.nan)  # Another body's mean nothing here.
    sighting = model.finder(batch["image"])
    rotations, betas = model.lift(seen_joints(at_medians(sighting), batch))
    return finder_losses(sighting, batch) | lift_losses(model.body, rotations, betas, batch)


def keypoint_recipe(name: str, main_input: MainInput, preset: str) -> Recipe:
    """The recipe of a `KeypointModel` that reads this input. Both sizes have the same networks."""
    fields = Fields({main_input, *_NEEDED_FIELDS}, optional=LABEL_FIELDS | LANDMARK_FIELDS, takes_empty_clips=True)
    model = {"reads_polarity": main_input == "events"}
    return Recipe(
        name=name,
        Config=KeypointConfig,
        sizes={
            "small": {
                "train": {"batch": 8, "learning_rate": 3e-3, "weight_decay": 0.05, "validation_clips": 48},
                "model": model,
            },
            "paper": {
                "train": {"epochs": 100, "batch": 32, "learning_rate": 3e-3, "weight_decay": 0.05},
                "model": model,
            },
        },
        fine_tuning={
            "train": {"learning_rate": 1e-4, "weight_decay": 0.0},
            "model": {"lift_rate_share": 0.05, "deep_rate_share": 0.05, "keep_statistics": True},
        },
        build=lambda config, may_download: KeypointModel(config, main_input),
        fields=lambda config: fields,
        example=functools.partial(example, main_input),
        losses=losses,
        score=scores.score,
        pictures=scores.pictures,
        key_metrics=("pel_mpjpe_mm",),
        baseline="a fixed standing pose that faces the camera",
        preset=preset,
        former_keys={"reads_polarity": False, "deep_rate_share": 1.0},
    )
