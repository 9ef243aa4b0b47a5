"""The paper's figures: poses on the input, true and predicted cameras, and test loss during training."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from synth_core.drawing.figures import write_figure
from synth_core.drawing.pictures import caption, write_picture
from synth_training.runs import CURVES_FILE, Run
from synth_training.silhouette.task import SilhouetteTask
from synth_training.task import Batch

_PYRAMID_M = (
    0.17 * np.array([[0, 0, 0], [1, 1, 2], [1, -1, 2], [-1, -1, 2], [-1, 1, 2]])[[0, 1, 2, 0, 3, 4, 1, 0, 4, 3, 2]]
)


def _cameras(task: SilhouetteTask, batch: Batch) -> Figure:
    figure = Figure((12, 4.2), layout="constrained")
    outputs = {"true": batch["targets"], "predicted": task(batch["masks"])}
    for clip in range(min(3, len(batch["zoom"]))):
        axes = figure.add_subplot(
            1, 3, clip + 1, projection="3d", xlabel="forwards (m)", ylabel="left (m)", zlabel="up (m)"
        )
        for (label, values), colour in zip(outputs.items(), ("tab:green", "tab:red")):
            cameras = task.decoded(values[clip], batch["zoom"][clip])
            for frame, (R, position) in enumerate(zip(cameras.R_pelvis_camera, cameras.camera_position)):
                axes.plot(
                    *(_PYRAMID_M @ R.T + position).T[[2, 0, 1]],
                    color=colour,
                    linewidth=0.7,
                    label=None if frame else label,
                )
        axes.scatter(*task.rest_joints.cpu().numpy().T[[2, 0, 1]], color="black", s=4)
        axes.set_aspect("equal")
        axes.locator_params(nbins=4)
    figure.axes[0].legend()
    return figure


def _loss_curves(runs: Sequence[Run]) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="training step", ylabel="loss")
    for run in runs:
        if (run.folder / CURVES_FILE).exists():
            rows = list(csv.DictReader((run.folder / CURVES_FILE).read_text().splitlines()))
            side = "test" if all(row.get("test_loss") for row in rows) else "validation"
            label = f"{getattr(run.task.config, 'variant', run.task.name)} ({run.folder.name}), {side}".replace(
                "$", r"\$"
            )
            axes.plot(*np.array([[row["step"], row[f"{side}_loss"]] for row in rows], float).T, marker=".", label=label)
    if axes.lines:
        axes.legend()
    return figure


def figure_paths(stem: Path) -> list[Path]:
    """Where the poses, the cameras and the loss curves go."""
    return [stem.with_name(f"{stem.name}-{name}.png") for name in ("poses", "cameras", "loss")]


@torch.inference_mode()
def write_figures(task: SilhouetteTask, batch: Batch, runs: Sequence[Run], paths: Sequence[Path]) -> None:
    """Draw the figures that `figure_paths` names."""
    mark, frames = f"given {task.true_labels}", batch["zoom"].shape[1]
    pictures = list(task.pictures(batch))
    rows = [np.hstack(pictures[first : first + frames : 2]) for first in range(0, len(pictures), frames)]
    write_picture(paths[0], caption(np.vstack(rows[:4]), mark))
    for path, figure in zip(paths[1:], (_cameras(task, batch), _loss_curves(runs))):
        figure.suptitle(mark)
        write_figure(path, figure)
