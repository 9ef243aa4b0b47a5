"""The DHP19 baseline (Calabrese et al., 2019): a small CNN from one event frame to a heatmap for each joint."""

from synth_training.config import QUICK_LEARNING
from synth_training.models.dhp19 import examples, losses, model, prediction, scores
from synth_training.models.flownet.examples import fields_with_flow
from synth_training.models.flownet.model import SMALL_INPUT
from synth_training.recipe import Recipe

RECIPE = Recipe(
    name="dhp19",
    Config=model.HeatmapConfig,
    sizes={
        "small": {
            "model": SMALL_INPUT | {"halved": True, "width": 8},
            "train": QUICK_LEARNING | {"epochs": 12, "batch": 8, "learning_rate": 6e-3, "validation_clips": 48},
        },
        "paper": {"train": QUICK_LEARNING | {"epochs": 80, "batch": 8, "learning_rate": 3e-4}},
    },
    former_keys={"halved": False},
    build=model.HeatmapModel,
    fields=lambda config: fields_with_flow(config, {"joints3d"}, config.intervals),
    example=examples.example,
    losses=losses.losses,
    score=scores.score,
    pictures=scores.pictures,
    key_metrics=("mpjpe_mm",),
    baseline="holding the start pose",
    true_labels=lambda config: "true joint depths",
    takes_flownet=True,
    predict=prediction.predict,
)
