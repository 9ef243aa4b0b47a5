"""The DHP19 baseline: a small CNN from one event frame to a heatmap for each joint, lifted to 3D with true depths."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.joints import MIRRORED
from synth_core.metrics.pose import joint_errors
from synth_emulators.representations import count_frames
from synth_training.backbones import channels_last
from synth_training.events.flow_task import SMALL_INPUT, FlowNetUser, WithFlowNet
from synth_training.events.heatmaps import gaussians, peaks, placement_loss
from synth_training.events.inputs import (
    CAMERA_FIELDS,
    FramedClip,
    event_frames,
    mirrored_images,
    pick_intervals,
    view_of,
)
from synth_training.events.pictures import skeleton_pictures
from synth_training.geometry import project
from synth_training.task import Batch, Rng, Scores

_SIGMA_SHARE = 4 / 344  # of the image's side


class HeatmapConfig(WithFlowNet):
    flow: Literal["none", "predicted", "oracle"] = Field(
        "none", description="a second input, as in the paper's DHP19+Flow"
    )
    width: int = Field(16, ge=1, le=256, description="of the first layer")
    quick: bool = Field(
        False, description="halve the resolution, normalise batches and use a softmax loss, unlike DHP19"
    )
    intervals: int = Field(4, ge=1, description="taken from each clip of a batch")


def _network(channels: int, width: int, quick: bool) -> nn.Sequential:
    """DHP19's 17 convolutions."""
    layers: list[nn.Module] = []

    def add(outputs: int, count: int = 1, dilation: int = 1, grow: bool = False, stride: int = 1) -> None:
        nonlocal channels
        for _ in range(count):
            options: dict[str, Any] = {"kernel_size": 3, "padding": dilation, "dilation": dilation, "bias": False}
            convolution: nn.Conv2d | nn.ConvTranspose2d
            if grow:
                convolution = nn.ConvTranspose2d(channels, outputs, stride=2, output_padding=1, **options)
            else:
                convolution = nn.Conv2d(channels, outputs, stride=stride, **options)
            layers.extend([convolution, *[nn.BatchNorm2d(outputs)] * quick, nn.ReLU(True)])
            nn.init.kaiming_normal_(convolution.weight)
            channels = outputs

    add(width, stride=1 + quick)
    layers.append(nn.MaxPool2d(2))
    add(2 * width, 3)
    layers.append(nn.MaxPool2d(2))
    add(4 * width, 4, 2)
    add(2 * width, grow=True)
    add(2 * width, 4, 2)
    add(width, grow=True)
    add(width, 2)
    return nn.Sequential(*layers, nn.Conv2d(width, 24, 3, padding=1, bias=False))


def scaled_counts(clip: Clip, intervals: slice) -> Tensor:
    """(T, H, W): event counts over three times their spread, cut at 1, as DHP19 has them."""
    if isinstance(clip, FramedClip) and clip.event_counts is not None:
        return torch.as_tensor(clip.event_counts[intervals])
    if isinstance(clip, FramedClip):
        counts = torch.as_tensor(clip.event_frames[intervals]).sum(1).float()
    else:
        t_us = to_numpy(clip.t_us)[intervals.start : intervals.stop + 1]
        counts = torch.as_tensor(count_frames(clip.events, t_us, (clip.height, clip.width))).sum(1).float()
    fired = counts.count_nonzero((1, 2)).clamp(1)
    variance = counts.square().sum((1, 2)) / fired - (counts.sum((1, 2)) / fired).square()
    return (counts / (3 * variance.clamp(0.1).sqrt())[:, None, None]).clamp(max=1)


class HeatmapTask(FlowNetUser):
    name, Config, key_metric, baseline = "dhp19", HeatmapConfig, "mpjpe_mm", "holding the start pose"
    true_labels = "true joint depths"
    sizes: ClassVar[dict[str, dict[str, Any]]] = {
        "small": {
            "model": SMALL_INPUT | {"quick": True},
            "train": {"epochs": 4, "batch": 8, "learning_rate": 3e-3, "validation_clips": 48},
        },
        "paper": {"train": {"epochs": 80, "batch": 8, "learning_rate": 3e-4}},
    }

    def __init__(self, config: HeatmapConfig, fresh: bool) -> None:
        super().__init__(config, fresh)
        self.network = _network(1 + 2 * (config.flow != "none"), config.width, config.quick)

    def needs(self, training: bool) -> set[str]:
        return CAMERA_FIELDS | {"events", "joints3d"} | self.flow_needs(training)

    def example(self, clip: Clip, rng: Rng) -> Batch:
        """An interval's events are labelled with the joints at its end."""
        intervals = pick_intervals(clip, self.config.intervals if rng else len(clip.t_us), rng)
        view, frames = view_of(clip, self.config.side_px), slice(intervals.start, intervals.stop + 1)
        example = {"counts": view.sample(scaled_counts(clip, intervals)), "K": view.K(clip.K[frames][1:])}
        joints = torch.as_tensor(clip.joints3d[frames]).float()
        if self.flownet:
            example["events"] = view.sample(event_frames(clip, self.config, intervals))
            example |= {} if clip.flow is None else {"flow": view.flow(clip.flow[intervals])}
        if self.mirrors(rng):
            example, joints = (
                mirrored_images(example, view.side_px),
                joints[:, MIRRORED] * joints.new_tensor([-1, 1, 1]),
            )
        return example | {
            "joints": joints[1:],
            "start": joints[0],
            "joints2d": project(joints[1:], example["K"].to(joints.device)),
        }

    def _heatmaps(self, batch: Batch, flow: Tensor | None) -> Tensor:
        images = [batch["counts"][:, :, None], *([] if flow is None else [flow * (48 / self.config.side_px)])]
        return self.network(channels_last(torch.cat(images, 2).flatten(0, 1))).float()

    def losses(self, batch: Batch) -> Batch:
        heatmaps, side_px = (
            self._heatmaps(batch, self.training_flow(batch) if self.flownet else None),
            self.config.side_px,
        )
        joints2d = batch["joints2d"].flatten(0, 1)
        if self.config.quick:
            return {"placement": placement_loss(heatmaps, joints2d, side_px)}
        known = joints2d.isfinite().all(-1)
        error = (
            heatmaps - gaussians(joints2d.nan_to_num(-1e4), heatmaps.shape[-1], side_px, _SIGMA_SHARE * side_px)
        ).square()
        return {"heatmaps": (error.sum((-1, -2)) * known).sum() / known.sum().clamp(1)}

    def _joints2d(self, batch: Batch, flow: Tensor | None) -> Tensor:
        return peaks(self._heatmaps(batch, flow), self.config.side_px).reshape(batch["joints2d"].shape)

    def score(self, batch: Batch) -> Scores:
        flows = {"model": self.predicted_flow(batch["events"]) if self.flownet else None}
        flows |= {"oracle": batch["flow"]} if "flow" in batch and self.thorough else {}
        true, K = to_numpy(batch["joints"]), to_numpy(batch["K"])[:, :, None]
        predictions = {}
        for who, flow in flows.items():
            on_plane = (to_numpy(self._joints2d(batch, flow)) - K[..., :2, 2]) / K[..., [0, 1], [0, 1]]
            predictions[who] = np.concatenate([on_plane * true[..., 2:], true[..., 2:]], -1)
        start = to_numpy(batch["start"])[:, None]
        predictions["baseline"] = np.where(np.isnan(start), true, start)
        errors = {who: joint_errors(np.nan_to_num(joints), true) for who, joints in predictions.items()}
        return {
            who: {name: np.ma.masked_invalid(e).mean(1).filled(np.nan) for name, e in own.items()}
            for who, own in errors.items()
        }

    def pictures(self, batch: Batch) -> Iterator[np.ndarray]:
        predicted = self._joints2d(batch, self.predicted_flow(batch["events"]) if self.flownet else None)
        yield from skeleton_pictures(
            batch["counts"].flatten(0, 1)[:, None], predicted.flatten(0, 1), batch["joints2d"].flatten(0, 1)
        )
