"""The start pose from a single frame: one network finds the person, and another reads pose and shape from a crop."""

from synth_training.config import QUICK_LEARNING
from synth_training.models.start_pose import examples, losses, model, prediction, scores
from synth_training.recipe import Recipe

RECIPE = Recipe(
    name="start-pose",
    Config=model.StartConfig,
    sizes={
        "small": {
            "model": {"side_px": 96, "backbone": "tiny-bn", "crop_px": 96, "intervals": 4},
            "train": QUICK_LEARNING | {"epochs": 16, "batch": 16, "learning_rate": 5e-3, "validation_clips": 48},
        },
        "paper": {"train": QUICK_LEARNING | {"epochs": 40, "batch": 8, "learning_rate": 5e-4}},
    },
    build=model.StartModel,
    fields=examples.fields,
    example=examples.example,
    losses=losses.losses,
    score=scores.score,
    pictures=scores.pictures,
    key_metrics=("pel_mpjpe_mm",),
    baseline="the training mean",
    predicts_betas=True,
    predict=prediction.predict,
)
