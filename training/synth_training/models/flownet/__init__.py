"""EventHPE's FlowNet (Zou et al., ICCV 2021): optical flow from events."""

from synth_training.config import QUICK_LEARNING
from synth_training.models.flownet import examples, losses, model, scores
from synth_training.recipe import Recipe

RECIPE = Recipe(
    name="flownet",
    Config=model.FlowConfig,
    sizes={
        "small": {
            "model": model.SMALL_INPUT,
            "train": QUICK_LEARNING | {"epochs": 6, "batch": 8, "learning_rate": 6e-3, "validation_clips": 48},
        },
        "paper": {"train": {"epochs": 60, "batch": 4, "learning_rate": 1e-4, "schedule": "constant"}},
    },
    build=model.FlowModel,
    fields=examples.fields,
    example=examples.example,
    losses=losses.losses,
    score=scores.score,
    pictures=scores.pictures,
    key_metrics=("epe_px", "warp_error_levels"),
    baseline="zero flow",
)
