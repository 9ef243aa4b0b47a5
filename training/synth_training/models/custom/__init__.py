"""A user's own network or callable. It takes a batch of clips, and returns 3D joints, 2D keypoints or flow."""

from synth_motions.landmarks import SKELETONS
from synth_training.models.custom import examples, losses, model, scores
from synth_training.recipe import Recipe

RECIPE = Recipe(
    name="custom",
    Config=model.CustomConfig,
    sizes={"small": {}, "paper": {}},
    build=model.CustomModel,
    fields=examples.fields,
    example=examples.example,
    losses=losses.losses,
    score=scores.score,
    pictures=scores.pictures,
    key_metrics=("pel_mpjpe_mm", "joints2d_px", *(f"{name}_px" for name in SKELETONS), "epe_px"),
    baseline="holding the start pose, or zero flow",
    true_labels=lambda config: " and true ".join(["the true start pose", *config.labels]),
)
