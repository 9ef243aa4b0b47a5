"""Training and scoring FlowNet."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.drawing.pictures import draw_flow
from synth_core.metrics.flow import flow_errors
from synth_training.events import flownet
from synth_training.events.inputs import (
    CAMERA_FIELDS,
    EventInputConfig,
    event_frames,
    mirrored_images,
    pick_intervals,
    view_of,
)
from synth_training.events.pictures import event_picture, side_by_side
from synth_training.task import Batch, Rng, Scores, Task, full_precision

_SMOOTHNESS_WEIGHT = 0.5
_QUIET_WEIGHT, _BODY_WEIGHT = 0.3, 8.0  # of a pixel in the supervised loss, beside 1 for having events


class WithFlowNet(EventInputConfig):
    flow_width: int = Field(32, ge=2, le=256, description="of FlowNet's first stage, doubling with each of the four")
    flow_scales: int = Field(
        4, ge=1, le=4, description="FlowNet's decoder stages; with 3, its flow is half size and enlarged"
    )


SMALL_INPUT = {"side_px": 96, "flow_width": 16, "flow_scales": 3}


def make_flownet(config: WithFlowNet) -> flownet.FlowNet:
    return flownet.FlowNet(config.event_channels, config.flow_width, config.flow_scales)


class FlowConfig(WithFlowNet):
    supervision: Literal["supervised", "unsupervised", "both"] = Field(
        "supervised", description="true flow, gray frames, or both"
    )
    intervals: int = Field(4, ge=1, description="taken from each clip of a batch")


class FlowTask(Task):
    name, Config, key_metric, baseline = "flownet", FlowConfig, "epe_px", "zero flow"
    sizes: ClassVar[dict[str, dict[str, Any]]] = {
        "small": {
            "model": SMALL_INPUT,
            "train": {"epochs": 6, "batch": 8, "learning_rate": 3e-3, "validation_clips": 48},
        },
        "paper": {"train": {"epochs": 60, "batch": 4, "learning_rate": 1e-4, "schedule": "constant"}},
    }

    def __init__(self, config: FlowConfig, fresh: bool) -> None:
        super().__init__(config, fresh)
        self.flownet = make_flownet(config)

    def needs(self, training: bool) -> set[str]:
        labels = {"supervised": {"flow"}, "unsupervised": {"gray"}, "both": {"flow", "gray"}}[self.config.supervision]
        return CAMERA_FIELDS | {"events"} | (labels if training else set())

    def wants(self) -> set[str]:
        return {"flow", "silhouette"} | self.needs(True)

    def calibrate(self, clips: Iterable[Clip]) -> None:
        self.key_metric = "warp_error_levels" if next(iter(clips)).flow is None else "epe_px"

    def example(self, clip: Clip, rng: Rng) -> Batch:
        intervals = pick_intervals(clip, self.config.intervals if rng else len(clip.t_us), rng)
        view = view_of(clip, self.config.side_px)
        example = {"events": view.sample(event_frames(clip, self.config, intervals)), "scale": torch.tensor(view.scale)}
        if clip.flow is not None:
            example["flow"] = view.flow(clip.flow[intervals])
        if clip.silhouette is not None:
            example["body"] = view.sample(clip.silhouette[intervals])
        if clip.gray is not None:
            example["gray"] = view.gray(clip.gray[intervals.start : intervals.stop + 1])
        return mirrored_images(example, view.side_px) if self.mirrors(rng) else example

    def losses(self, batch: Batch) -> Batch:
        return self._losses(batch, self.flownet(batch["events"].flatten(0, 1)))

    @full_precision
    def _losses(self, batch: Batch, flows: list[Tensor]) -> Batch:
        terms: dict[str, list[Tensor]] = {}
        if self.config.supervision != "unsupervised":
            weights = (_QUIET_WEIGHT + batch["events"].amax(2) + _BODY_WEIGHT * batch.get("body", 0)).flatten(0, 1)[
                :, None
            ]
            terms["endpoint"] = [flownet.endpoint_loss(flow, batch["flow"].flatten(0, 1), weights) for flow in flows]
        if self.config.supervision != "supervised":
            before, after = (
                gray.flatten(0, 1)[:, None].float() for gray in (batch["gray"][:, :-1], batch["gray"][:, 1:])
            )
            terms["photometric"] = [flownet.photometric_loss(before, after, flow) for flow in flows]
            terms["smoothness"] = [
                _SMOOTHNESS_WEIGHT * flownet.smoothness_loss(f * (f.shape[-1] / before.shape[-1])) for f in flows
            ]
        return {name: torch.stack(scales).mean() for name, scales in terms.items()}

    def score(self, batch: Batch) -> Scores:
        predicted = self.flownet.predict(batch["events"])
        return {"model": self._errors(batch, predicted), "baseline": self._errors(batch, torch.zeros_like(predicted))}

    @full_precision
    def _errors(self, batch: Batch, flow: Tensor) -> dict[str, np.ndarray]:
        """In the clip's own pixels. Where there is no true flow, in the gray levels that warping leaves."""
        if "flow" not in batch:
            before, after = batch["gray"][:, :-1], batch["gray"][:, 1:].flatten(0, 1)[:, None]
            warped = flownet.warp_back(after, flow.flatten(0, 1)).reshape(before.shape)
            return {"warp_error_levels": to_numpy((warped - before).abs().mean((1, 2, 3)))}
        predicted, true = (to_numpy(values.movedim(2, -1)) for values in (flow, batch["flow"]))
        errors = flow_errors(
            predicted, true, to_numpy(batch["events"].amax(2)), to_numpy(batch["body"]) if "body" in batch else None
        )
        return {name: values / to_numpy(batch["scale"]) for name, values in errors.items()}

    def pictures(self, batch: Batch) -> Iterator[np.ndarray]:
        flows = [self.flownet.predict(batch["events"]), *([batch["flow"]] if "flow" in batch else [])]
        for events, *own_flows in zip(*(values.flatten(0, 1) for values in (batch["events"], *flows))):
            panels = [draw_flow(to_numpy(flow.movedim(0, -1)), self.config.side_px / 16) for flow in own_flows]
            yield side_by_side(zip(("events", "predicted", "true"), [event_picture(events), *panels]))


class FlowNetUser(Task):
    """A task with a `flow` setting. It holds a frozen FlowNet, as real recordings have no true flow."""

    def __init__(self, config: Any, fresh: bool) -> None:
        super().__init__(config, fresh)
        self.flownet = None if config.flow == "none" else make_flownet(config).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.flownet:
            self.flownet.eval()
        return self

    def flow_needs(self, training: bool) -> set[str]:
        return {"flow"} if training and self.config.flow == "oracle" else set()

    def wants(self) -> set[str]:
        return {"flow"} if self.flownet and self.thorough else set()

    def predicted_flow(self, events: Tensor) -> Tensor | None:
        return self.flownet.predict(events) if self.flownet else None

    def training_flow(self, batch: Batch) -> Tensor | None:
        return batch["flow"] if self.config.flow == "oracle" else self.predicted_flow(batch["events"])
