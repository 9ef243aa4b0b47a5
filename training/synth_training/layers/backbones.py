"""Image encoders: a tiny one that trains on a CPU, or any of timm's."""

from typing import Any

import torch
from torch import Tensor, nn

from synth_core.errors import SynthError


def conv_unit(inputs: int, outputs: int, stride: int = 1, kernel: int = 3, dilation: int = 1) -> nn.Module:
    """A convolution, batch normalisation and a ReLU."""
    padding = dilation * (kernel - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(True),
    )


def channels_last(images: Tensor) -> Tensor:
    """Float images in the layout in which convolutions are fastest."""
    return images.to(torch.float32, memory_format=torch.channels_last)


def make_backbone(name: str, channels: int, side_px: int, pretrained: bool) -> tuple[nn.Module, int]:
    """A network from (N, channels, side, side) to (N, features), and that number."""
    if name in ("tiny", "tiny-bn"):
        stages = conv_unit(channels, 32, 4, 6), conv_unit(32, 64, 2), conv_unit(64, 96, 2), conv_unit(96, 128, 2)
        dense = [nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(9 * 128, 256)]
        if name == "tiny-bn":  # Without it, a loss that gains little from the images at first can kill every last ReLU.
            dense.append(nn.BatchNorm1d(256))
        return nn.Sequential(*stages, *dense, nn.ReLU(True)), 256
    import timm

    if not timm.is_model(name):
        raise SynthError(
            f"model.backbone must be `tiny`, `tiny-bn` or a name from timm.list_models(), and is {name!r}."
        )
    size: dict[str, Any] = (
        {"img_size": side_px} if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False) else {}
    )
    try:
        backbone: Any = timm.create_model(name, pretrained, num_classes=0, in_chans=channels, **size)
    except Exception as error:  # The hub's client has errors of its own.
        raise SynthError(f"timm could not build or download {name}: {error}") from None
    return backbone, getattr(backbone, "head_hidden_size", None) or backbone.num_features
