"""Pose and camera motion from silhouettes, after Shimizu, Sakaue and Sato (VISAPP 2018)."""

from synth_training.config import QUICK_LEARNING
from synth_training.models.silhouette import examples, figures, losses, model, network, prediction, scores
from synth_training.recipe import Fields, Recipe

RECIPE = Recipe(
    name="silhouette",
    Config=network.SilhouetteConfig,
    sizes={
        "small": {
            "model": {"width": 16, "hidden": 256},
            "train": QUICK_LEARNING | {"epochs": 4, "batch": 32, "learning_rate": 5e-3, "validation_clips": 256},
        },
        "paper": {"train": QUICK_LEARNING | {"epochs": 100, "batch": 64, "learning_rate": 2e-3}},
    },
    former_keys={"keeps_rate": False},
    build=model.SilhouetteModel,
    fields=lambda config: Fields({"silhouette", "pose", "joints3d", "t_us", "K", "T_camera_world", "distortion"}),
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
