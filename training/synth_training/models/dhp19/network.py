"""DHP19's CNN."""

from typing import Any

from torch import nn


def make_network(channels: int, width: int, halved: bool, normalised: bool) -> nn.Sequential:
    """DHP19's 17 convolutions, to 24 heatmaps. It is published neither `halved` nor with `normalised` batches."""
    layers: list[nn.Module] = []

    def add(outputs: int, count: int = 1, dilation: int = 1, enlarges: bool = False, stride: int = 1) -> None:
        nonlocal channels
        options: dict[str, Any] = {"kernel_size": 3, "padding": dilation, "dilation": dilation, "bias": False}
        for _ in range(count):
            convolution: nn.Conv2d | nn.ConvTranspose2d
            if enlarges:
                convolution = nn.ConvTranspose2d(channels, outputs, stride=2, output_padding=1, **options)
            else:
                convolution = nn.Conv2d(channels, outputs, stride=stride, **options)
            nn.init.kaiming_normal_(convolution.weight)
            normalisation = [nn.BatchNorm2d(outputs)] if normalised else []
            layers.extend([convolution, *normalisation, nn.ReLU(True)])
            channels = outputs

    add(width, stride=2 if halved else 1)
    layers.append(nn.MaxPool2d(2))
    add(2 * width, count=3)
    layers.append(nn.MaxPool2d(2))
    add(4 * width, count=4, dilation=2)
    add(2 * width, enlarges=True)
    add(2 * width, count=4, dilation=2)
    add(width, enlarges=True)
    add(width, count=2)
    return nn.Sequential(*layers, nn.Conv2d(width, 24, 3, padding=1, bias=False))
