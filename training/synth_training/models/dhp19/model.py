"""DHP19's CNN as a model."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import interpolate

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_training.events.inputs import all_intervals, view_of
from synth_training.layers.backbones import channels_last
from synth_training.layers.heatmaps import peaks
from synth_training.models.dhp19.examples import network_inputs
from synth_training.models.dhp19.network import make_network
from synth_training.models.flownet.model import FlowNetUser, WithFlowNet
from synth_training.models.flownet.network import USUAL_FLOW_SHARE
from synth_training.recipe import Batch


class HeatmapConfig(WithFlowNet):
    """The `model` section of a DHP19 run."""

    flow: Literal["none", "predicted", "oracle"] = Field(
        "none", description="a second input, as in the paper's DHP19+Flow"
    )
    width: int = Field(16, ge=1, le=256, description="of the first layer")
    quick: bool = Field(
        False, description="halve the resolution, normalise batches and use a softmax loss, unlike DHP19"
    )
    intervals: int = Field(4, ge=1, description="taken from each clip of a batch")
    halved: bool = Field(False, description="halve the resolution in the first layer, for a quarter of the work")


class HeatmapModel(FlowNetUser):
    """2D joints from one event frame."""

    def __init__(self, config: HeatmapConfig, may_download: bool) -> None:
        super().__init__(config)
        self.network = make_network(
            1 if config.flow == "none" else 3, config.width, config.quick or config.halved, config.quick
        )

    def heatmaps(self, batch: Batch, flow: Tensor | None) -> Tensor:
        """(B T, 24, s, s), for the batch's counts and this flow."""
        images = batch["counts"][:, :, None]
        if flow is not None:
            images = torch.cat([images, flow / (USUAL_FLOW_SHARE * self.config.side_px)], 2)
        return self.network(channels_last(images.flatten(0, 1))).float()

    def joints2d(self, batch: Batch, flow: Tensor | None) -> Tensor:
        """The heatmaps' peaks (B, T, 24, 2), in the view's pixels."""
        heatmaps = self.heatmaps(batch, flow)
        if self.config.halved and not self.config.quick:  # Gaussian heatmaps are read to the nearest cell alone.
            heatmaps = interpolate(heatmaps, scale_factor=2, mode="bicubic")
        return peaks(heatmaps, self.config.side_px).unflatten(0, batch["counts"].shape[:2])

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`joints2d` (F, 24, 2) in the clip's pixels. No events come before the first frame, so its row is NaN."""
        view = view_of(clip, self.config.side_px)
        images = network_inputs(self.config, clip, all_intervals(clip), view)
        batch = {name: value[None].to(self.device) for name, value in images.items()}
        in_view = self.joints2d(batch, self.predicted_flow(batch))[0]
        joints2d = torch.from_numpy(view.to_source(to_numpy(in_view))).to(in_view)
        return {"joints2d": torch.cat([torch.full_like(joints2d[:1], torch.nan), joints2d])}
