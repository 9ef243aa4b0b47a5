"""EventHPE (Zou et al., ICCV 2021): SMPL poses from events, their flow and a start pose."""

from synth_training.layers.body import POSE_FIELDS
from synth_training.models.eventhpe import examples, losses, model, network, scores, tracking
from synth_training.models.flownet.examples import fields_with_flow
from synth_training.models.flownet.model import SMALL_INPUT
from synth_training.recipe import Recipe

# Under a moving camera, the paper's weights spend a short run on the translation.
_SMALL_LOSSES = {
    "relative_joints": True,
    "joints3d_weight": 30,
    "translation_weight": 2,
    "pose_weight": 10,
    "vertex_step": 24,
}

RECIPE = Recipe(
    name="eventhpe",
    Config=network.ShapeConfig,
    sizes={
        "small": {
            "model": SMALL_INPUT | _SMALL_LOSSES | {"backbone": "tiny", "hidden": 256, "guided": True},
            "train": {"epochs": 4, "batch": 8, "learning_rate": 2e-3, "weight_decay": 0.05, "validation_clips": 64},
        },
        "paper": {"train": {"epochs": 8, "batch": 16, "learning_rate": 1e-3, "schedule": "drop"}},
    },
    build=model.EventHpe,
    fields=lambda config: fields_with_flow(config, POSE_FIELDS, config.steps),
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
