"""FlowNet as a model of its own, and as a frozen part of others."""

from typing import Any, Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.projection import pixel_grid
from synth_training.events.inputs import EventInputConfig, all_intervals, event_frames, sample_at, view_of
from synth_training.model import Model
from synth_training.models.flownet.cache import FlowCache, cache_of
from synth_training.models.flownet.network import FlowNet
from synth_training.recipe import Batch

SMALL_INPUT = {"side_px": 96, "flow_width": 16, "flow_scales": 3}


class WithFlowNet(EventInputConfig):
    """The keys that shape a FlowNet."""

    flow_width: int = Field(32, ge=2, le=256, description="of FlowNet's first stage, doubling with each of the four")
    flow_scales: int = Field(
        4, ge=1, le=4, description="FlowNet's decoder stages; with 3, its flow is half size and enlarged"
    )


class FlowConfig(WithFlowNet):
    """The `model` section of a FlowNet's run."""

    supervision: Literal["supervised", "unsupervised", "both"] = Field(
        "supervised", description="true flow, gray frames, or both"
    )
    intervals: int = Field(4, ge=1, description="taken from each clip of a batch")


def _make_flownet(config: WithFlowNet) -> FlowNet:
    return FlowNet(config.event_channels, config.flow_width, config.flow_scales)


class FlowModel(Model):
    """Optical flow from events."""

    def __init__(self, config: FlowConfig, may_download: bool) -> None:
        super().__init__(config)
        self.flownet = _make_flownet(config)

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`flow` (F - 1, H, W, 2), on the clip's own grid and in its pixels."""
        view = view_of(clip, self.config.side_px)
        events = view.sample(event_frames(clip, self.config, all_intervals(clip))).to(self.device)
        view_flow = self.flownet.predict(events[None])[0]
        grid = pixel_grid(clip.width, clip.height)
        starts = torch.from_numpy(view.from_source(grid)).to(view_flow).expand(len(view_flow), -1, -1, -1)
        steps = sample_at(view_flow, starts, view.side_px)
        if view.lens.is_pinhole:
            return {"flow": steps / view.scale}
        return {"flow": torch.from_numpy(view.to_source(to_numpy(starts + steps)) - grid).to(steps)}


class FlowNetUser(Model):
    """A model with a `flow` setting. It holds a frozen FlowNet, as real recordings have no true flow."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.flownet = None if config.flow == "none" else _make_flownet(config).requires_grad_(False).eval()
        self._flow_cache: FlowCache | None = None  # Only training sees the same events again.

    def train(self, mode: bool = True) -> Self:
        """Set the training mode, but keep the frozen FlowNet in evaluation mode."""
        super().train(mode)
        if self.flownet:
            self.flownet.eval()
        return self

    def predicted_flow(self, batch: Batch) -> Tensor | None:
        """FlowNet's flow for the batch's events, if it uses flow."""
        if self.flownet is None:
            return None
        if self._flow_cache and batch["events"].is_cpu:  # A GPU would have to stop and wait for the hashes.
            return self._flow_cache.predict(self.flownet, batch["events"], self.cache_bytes)
        return self.flownet.predict(batch["events"])

    def training_flow(self, batch: Batch) -> Tensor | None:
        """The flow that it is trained on."""
        if self.flownet and self.cache_bytes and not self._flow_cache:
            self._flow_cache = cache_of(self.flownet)
        return batch["flow"] if self.config.flow == "oracle" else self.predicted_flow(batch)
