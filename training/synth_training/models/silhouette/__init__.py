"""Pose and camera motion from silhouettes, after Shimizu, Sakaue and Sato (VISAPP 2018)."""

from synth_training.models.silhouette import examples, figures, losses, model, network, prediction, scores
from synth_training.recipe import Fields, Recipe

RECIPE = Recipe(
    name="silhouette",
    Config=network.SilhouetteConfig,
    sizes={
        "small": {
            "model": {"width": 16, "hidden": 256},
            "train": {"epochs": 12, "learning_rate": 3e-3, "weight_decay": 0.05},
        },
        "paper": {"train": {"epochs": 100, "batch": 64, "learning_rate": 2e-3, "weight_decay": 0.05}},
    },
    build=model.SilhouetteModel,
    fields=lambda config: Fields({"silhouette", "pose", "joints3d", "K", "T_camera_world", "distortion"}),
    example=examples.example,
    losses=losses.losses,
    score=scores.score,
    pictures=scores.pictures,
    key_metrics=("limb_deg",),
    baseline="the training mean",
    true_labels=lambda config: "a crop aimed at the true pelvis",
    preset="silhouette",
    plots_test_loss=True,
    figures={"poses": figures.draw_poses, "cameras": figures.draw_cameras, "loss": figures.draw_loss_curves},
    predict=prediction.predict,
)
