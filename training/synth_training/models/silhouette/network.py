"""The CNN+LSTM. The paper gives the layers, and the widths are ours."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from synth_core.settings import Settings
from synth_training.layers.backbones import channels_last, conv_unit, make_backbone
from synth_training.layers.precision import full_precision
from synth_training.models.silhouette.labels import CAMERA_OUTPUTS, POSE_OUTPUTS
from synth_training.models.silhouette.virtual_camera import SIDE_PX


class SilhouetteConfig(Settings):
    """The `model` section of a silhouette run."""

    variant: Literal["branch", "shared", "no-lstm"] = Field(
        "branch", description="an LSTM for each head, one for both, or none"
    )
    width: int = Field(32, ge=1, le=512, description="of the first convolution; the others have 2, 4 and 6 times it")
    hidden: int = Field(
        512, ge=2, le=8192, description="of the LSTMs and the second dense layer; the first has twice it"
    )
    frames: int = Field(10, ge=1, description="in a sequence")
    bidirectional: bool = Field(False, description="let the LSTMs see later frames too, unlike the paper's")
    residual: bool = Field(False, description="add each LSTM's input to its output, unlike the paper")
    backbone: str | None = Field(None, description="a timm model, in place of the paper's convolutions")
    pretrained: bool = Field(False, description="download that backbone's ImageNet weights")
    keeps_rate: bool = Field(True, description="predict from sequences at the training clips' rate, if input is faster")


class SilhouetteNet(nn.Module):
    """An encoder for each mask, up to two LSTMs over them, and a head each for pose and camera."""

    def __init__(self, config: SilhouetteConfig, may_download: bool) -> None:
        super().__init__()
        width, hidden, directions = config.width, config.hidden, 1 + config.bidirectional
        if config.backbone:
            encoder, features = make_backbone(config.backbone, 1, SIDE_PX, config.pretrained and may_download)
        else:
            stages = conv_unit(1, width, 2, 5), conv_unit(width, 2 * width, 2), conv_unit(2 * width, 4 * width, 2)
            encoder = nn.Sequential(*stages, conv_unit(4 * width, 6 * width), nn.MaxPool2d(3, 2), nn.Flatten())
            features = 6 * width * 6 * 6
        dense = [
            (nn.Linear(a, b, False), nn.BatchNorm1d(b), nn.ReLU(True))
            for a, b in ((features, 2 * hidden), (2 * hidden, hidden))
        ]
        self.encoder = nn.Sequential(encoder, *dense[0], *dense[1])
        self._copies = directions * config.residual
        count = {"branch": 2, "shared": 1, "no-lstm": 0}[config.variant]
        self.lstms = nn.ModuleList(
            nn.LSTM(hidden, hidden, batch_first=True, bidirectional=config.bidirectional) for _ in range(count)
        )
        self.heads = nn.ModuleList(
            nn.Linear(hidden * (directions if count else 1), n) for n in (POSE_OUTPUTS, CAMERA_OUTPUTS)
        )

    def forward(self, masks: Tensor) -> Tensor:
        """From masks (B, T, 100, 100) uint8 to the regressed values (B, T, 37), less their mean."""
        features = self.encoder(channels_last(masks.flatten(0, 1)[:, None]) / 255).unflatten(0, masks.shape[:2])
        skipped = features.repeat(1, 1, self._copies) if self._copies else 0
        # Under any autocast cuDNN's LSTM takes float16, whose gradients need a loss scaling that bfloat16 runs lack.
        states = [full_precision(lstm)(features.float())[0] + skipped for lstm in self.lstms] or [features]
        return torch.cat([self.heads[0](states[0]), self.heads[1](states[-1])], -1).float()
