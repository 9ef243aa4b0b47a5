"""EventHPE (Zou et al., ICCV 2021): SMPL poses from events, their flow and a start pose."""

from synth_training.layers.body import POSE_FIELDS
from synth_training.models.eventhpe import examples, losses, model, scores, tracking
from synth_training.models.eventhpe.config import FORMER_KEYS, ShapeConfig
from synth_training.models.flownet.examples import fields_with_flow
from synth_training.models.flownet.model import SMALL_INPUT
from synth_training.recipe import Recipe

_SCHEDULE = {"epochs": 8, "batch": 16, "schedule": "drop"}  # the paper's

RECIPE = Recipe(
    name="eventhpe",
    Config=ShapeConfig,
    sizes={
        "small": {
            "model": SMALL_INPUT | {"backbone": "tiny-bn", "hidden": 256, "vertex_step": 24},
            "train": _SCHEDULE | {"learning_rate": 3e-3, "validation_clips": 64},
        },
        "paper": {"train": _SCHEDULE | {"learning_rate": 1e-3}},
    },
    former_keys=FORMER_KEYS,
    build=model.EventHpe,
    fields=lambda config: fields_with_flow(config, POSE_FIELDS, config.sequence_intervals),
    example=examples.example,
    losses=losses.losses,
    score=scores.score,
    pictures=scores.pictures,
    key_metrics=("pel_mpjpe_mm",),
    baseline="holding the start pose",
    true_labels=lambda config: "the true start pose",
    takes_flownet=True,
    takes_start_pose=True,
    predict=tracking.predict,
)
