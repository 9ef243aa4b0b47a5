"""Scoring and showing a user's predictions. Poses are scored after the first frame, which the model was given."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.batches import split_batch
from synth_core.clip import Clip
from synth_core.drawing.pictures import draw_flow, gray_to_rgb
from synth_core.metrics.flow import flow_errors
from synth_core.metrics.keypoints import keypoint_errors
from synth_core.metrics.pose import joint_errors
from synth_emulators.representations import binary_bins
from synth_motions.landmarks import SKELETONS
from synth_training.events.pictures import event_picture, panel
from synth_training.models.custom.keypoints import SKELETON_OF_OUTPUT, true_keypoints
from synth_training.models.custom.model import CustomModel
from synth_training.recipe import Batch, Scores

_FULL_COLOUR_SHARE = 1 / 16  # of the image's width: the flow that is drawn fully saturated


def _keypoint_errors(name: str, predicted: np.ndarray, true: np.ndarray, in_view: np.ndarray) -> dict[str, np.ndarray]:
    """Each is named for its output, so that no plot mixes skeletons."""
    errors = keypoint_errors(predicted[:, 1:], true[:, 1:], in_view[:, 1:])
    if name == "joints2d":
        return errors
    is_found = np.ma.array(~np.isnan(predicted).any(-1), mask=~in_view)[:, 1:]
    return {
        f"{name}_px": errors["joints2d_px"],
        f"{name}_pck_percent": errors["pck_percent"],
        f"{name}_found_percent": 100 * is_found.reshape(len(true), -1).mean(1).filled(np.nan),
    }


def _errors(predictions: dict[str, Tensor], true: Clip) -> dict[str, np.ndarray]:
    errors: dict[str, np.ndarray] = {}
    if "joints3d" in predictions:
        by_frame = joint_errors(predictions["joints3d"][:, 1:], true.joints3d[:, 1:])
        errors |= {metric: values.mean(1) for metric, values in by_frame.items()}
    if "flow" in predictions:
        size = true.height, true.width
        fired = None if true.events is None else binary_bins(true.events, true.t_us, size, 1)[:, :, 0]
        on_body = None if true.silhouette is None else true.silhouette[:, :-1]
        errors |= flow_errors(predictions["flow"], true.flow.float(), fired, on_body)
    return errors


def score(model: CustomModel, batch: Batch, thorough: bool) -> Scores:
    """The errors of what the model predicts, and of holding the start pose or predicting zero flow."""
    true = batch["true"]
    predictions = model.checked_predictions(batch["shown"], true)
    trivial = {name: true[name][:, :1].expand_as(true[name]) for name in predictions.keys() & {"joints3d"}}
    if "flow" in predictions:
        trivial["flow"] = torch.zeros_like(predictions["flow"])
    scores = {"model": _errors(predictions, true), "baseline": _errors(trivial, true)}
    for name in (name for name in SKELETON_OF_OUTPUT if name in predictions):
        pixels, in_view = true_keypoints(true, name, model.body_model)
        scores["model"] |= _keypoint_errors(name, to_numpy(predictions[name]), pixels, in_view)
        scores["baseline"] |= _keypoint_errors(name, np.broadcast_to(pixels[:, :1], pixels.shape), pixels, in_view)
    return scores


def _input_picture(clip: Clip, interval: int) -> np.ndarray:
    if clip.events is not None:
        return event_picture(binary_bins(clip.events, clip.t_us[interval : interval + 2], (clip.height, clip.width))[0])
    if clip.gray is not None:
        return gray_to_rgb(to_numpy(clip.gray[interval + 1]))
    mask = np.zeros((clip.height, clip.width), np.uint8) if clip.silhouette is None else clip.silhouette[interval + 1]
    return gray_to_rgb(127 * to_numpy(mask))


def pictures(model: CustomModel, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted and the true skeleton or flow, for each interval."""
    outputs = model.checked_predictions(batch["shown"], batch["true"])
    keypoints = {
        name: true_keypoints(batch["true"], name, model.body_model)[0] for name in SKELETONS if name in outputs
    }
    for number, clip in enumerate(split_batch(batch["true"])):
        for interval in range(len(clip.t_us) - 1):
            panels, end = [], interval + 1
            if outputs.keys() & {"joints2d", "joints3d"}:
                if "joints2d" in outputs:
                    predicted2d = to_numpy(outputs["joints2d"][number, end])
                else:
                    predicted2d = clip.lens(end).to_pixels(to_numpy(outputs["joints3d"][number, end]))
                image = _input_picture(clip, interval)
                panels += [panel("predicted", image, predicted2d), panel("true", image, to_numpy(clip.joints2d[end]))]
            for name, true2d in keypoints.items():
                image = _input_picture(clip, interval)
                for text, points in ((f"predicted {name}", to_numpy(outputs[name])), ("true", true2d)):
                    panels.append(panel(text, image, points[number, end], name))
            if "flow" in outputs:
                for text, flow in (("predicted", outputs["flow"][number]), ("true", clip.flow)):
                    panels.append(panel(text, draw_flow(to_numpy(flow[interval]), _FULL_COLOUR_SHARE * clip.width)))
            yield np.hstack(panels)
