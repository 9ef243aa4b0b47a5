"""The paper's figures. Each takes the model that is scored and then any to compare with, a batch, and a path."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from synth_core.backend import to_numpy
from synth_core.drawing.figures import write_figure
from synth_core.drawing.pictures import caption, write_picture
from synth_training.curves import read_curves
from synth_training.models.silhouette.labels import PoseAndCamera
from synth_training.models.silhouette.model import SilhouetteModel
from synth_training.models.silhouette.scores import pictures
from synth_training.recipe import Batch

_PYRAMID_CORNERS_M = 0.17 * np.array([[0, 0, 0], [1, 1, 2], [1, -1, 2], [-1, -1, 2], [-1, 1, 2]])
_PYRAMID_M = _PYRAMID_CORNERS_M[[0, 1, 2, 0, 3, 4, 1, 0, 4, 3, 2]]  # one line over all its edges
_FORWARDS_LEFT_UP = [2, 0, 1]
_POSE_ROWS, _CAMERA_PANELS = 4, 3


def draw_poses(models: list[SilhouetteModel], batch: Batch, path: Path) -> None:
    """The predicted skeleton on every other mask, with a row for each clip."""
    frames, shown = batch["zoom"].shape[1], list(pictures(models[0], batch))
    rows = [np.hstack(shown[first : first + frames : 2]) for first in range(0, len(shown), frames)]
    write_picture(path, caption(np.vstack(rows[:_POSE_ROWS]), f"given {models[0].true_labels}"))


def draw_cameras(models: list[SilhouetteModel], batch: Batch, path: Path) -> None:
    """The true and the predicted cameras around the person."""
    model, figure = models[0], Figure((12, 4.2), layout="constrained")
    series = [("true", "tab:green", batch["targets"]), ("predicted", "tab:red", model.regress(batch["masks"]))]
    for clip, zoom in enumerate(batch["zoom"][:_CAMERA_PANELS]):
        axes = figure.add_subplot(1, _CAMERA_PANELS, clip + 1, projection="3d")
        axes.set(xlabel="forwards (m)", ylabel="left (m)", zlabel="up (m)")
        for label, colour, outputs in series:
            cameras = PoseAndCamera.from_outputs(outputs[clip], zoom)
            for frame, (R, position) in enumerate(zip(cameras.R_pelvis_camera, cameras.camera_position)):
                outline = (_PYRAMID_M @ R.T + position).T[_FORWARDS_LEFT_UP]
                axes.plot(*outline, color=colour, linewidth=0.7, label=None if frame else label)
        axes.scatter(*to_numpy(model.rest_joints).T[_FORWARDS_LEFT_UP], color="black", s=4)
        axes.set_aspect("equal")
        axes.locator_params(nbins=4)
    figure.axes[0].legend()
    figure.suptitle(f"given {model.true_labels}")
    write_figure(path, figure)


def draw_loss_curves(models: list[SilhouetteModel], batch: Batch, path: Path) -> None:
    """Each run's test loss during training, or its validation loss if it had no test set."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="training step", ylabel="loss", title=f"given {models[0].true_labels}")
    for model in models:
        if model.folder and (rows := read_curves(model.folder)):
            side = "test" if all("test_loss" in row for row in rows) else "validation"
            label = f"{getattr(model.config, 'variant', model.recipe.name)} ({model.folder.name}), {side}"
            steps, losses = [row["step"] for row in rows], [row[f"{side}_loss"] for row in rows]
            axes.plot(steps, losses, marker=".", label=label.replace("$", r"\$"))
    if axes.lines:
        axes.legend()
    write_figure(path, figure)
