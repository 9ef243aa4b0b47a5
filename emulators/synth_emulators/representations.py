"""Events as images. Window i holds the events with t_us[i] <= t < t_us[i + 1], and `size` is (height, width).

Each function takes one clip's events, or a list of them with one `t_us` for all or a row for each. A structured array
gives a NumPy array, and a dict of tensors gives a tensor on their device.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.errors import SynthError
from synth_core.events import Events, UnsortedEvents

Size = tuple[int, int]


class _Binned(NamedTuple):
    """The bins' edges, and for each event between them its time, polarity, bin and pixel."""

    edges_us: Tensor
    t_us: Tensor
    brighter: Tensor
    bin: Tensor
    pixel: Tensor  # y * width + x


def _as_tensor(column: Any) -> Tensor:
    # A structured array's columns are strided in a way that torch cannot share.
    return torch.as_tensor(column.copy() if isinstance(column, np.ndarray) else column)


def _bin(events: Events, edges_us: np.ndarray, size: Size) -> _Binned:
    """The events between the first and the last edge."""
    x, y, t_us, p = (_as_tensor(events[name]) for name in "xytp")
    t_us = t_us.long()
    edges = torch.as_tensor(edges_us, device=t_us.device)
    is_sorted = not isinstance(events, UnsortedEvents)
    if len(t_us):
        is_wrong = (x.int().max() >= size[1]) | (y.int().max() >= size[0])
        if is_wrong | (t_us[1:] < t_us[:-1]).any() if is_sorted else is_wrong:
            raise SynthError(f"Events must be sorted by time, and lie within the size (height, width) = {tuple(size)}.")
    kept: Any
    if is_sorted:
        starts = torch.searchsorted(t_us, edges)
        kept = slice(*starts[[0, -1]].tolist())
        bins = torch.repeat_interleave(starts.diff(), output_size=kept.stop - kept.start)
    else:
        kept = ((t_us >= edges[0]) & (t_us < edges[-1])).nonzero()[:, 0]
        bins = torch.bucketize(t_us[kept], edges, right=True) - 1
    pixels = x[kept].to(torch.long, copy=True).add_(y[kept].long(), alpha=size[1])
    return _Binned(edges_us=edges, t_us=t_us[kept], brighter=p[kept] > 0, bin=bins, pixel=pixels)


def _batched(represent: Callable[..., Tensor]) -> Callable[..., Any]:
    """Let a function of one clip's events take a list of clips too, and give NumPy for NumPy."""

    @functools.wraps(represent)
    def apply(events: Events | list[Events], t_us: Any, size: Size, *args: Any, **options: Any) -> Any:
        t_us = to_numpy(t_us).astype(np.int64)
        clips = events if isinstance(events, list | tuple) else [events]
        if t_us.ndim not in (1, 2) or (np.diff(t_us) <= 0).any() or t_us.shape[:-1] not in ((), (len(clips),)):
            raise SynthError("t_us must be times in microseconds that increase: one row, or a row for each clip.")
        rows = np.broadcast_to(t_us, (len(clips), t_us.shape[-1]))
        images = [represent(clip, row.copy(), size, *args, **options) for clip, row in zip(clips, rows)]
        result = torch.stack(images) if clips is events else images[0]
        return result.numpy() if isinstance(clips[0]["t"], np.ndarray) else result

    return apply


def _add_reproducibly(images: Tensor, cells: Tensor, values: Tensor) -> None:
    """Add floats to cells of the flattened images, so that they round in the same way every time.

    By the docs of `torch.use_deterministic_algorithms`, each of these two is deterministic on one device alone.
    """
    if images.is_cuda:
        images.view(-1).index_put_((cells,), values, accumulate=True)
    else:
        images.view(-1).scatter_add_(0, cells, values)


def _check_bins(bins: int) -> None:
    if bins < 1:
        raise SynthError(f"bins must be 1 or more, and is {bins}.")


@_batched
def binary_bins(events: Events, t_us: Any, size: Size, bins: int = 4, polarity: bool = False) -> Any:
    """EventHPE's input, (windows, bins, H, W) uint8: 1 where any event fell. `polarity` splits a bin: OFF, ON."""
    _check_bins(bins)
    offsets_us = -(-np.diff(t_us)[:, None] * np.arange(bins) // bins)  # rounded up
    inner_us = t_us[:-1, None] + offsets_us
    binned = _bin(events, np.append(inner_us, t_us[-1]), size)
    channel = 2 * binned.bin + binned.brighter if polarity else binned.bin
    images = torch.zeros((len(t_us) - 1, bins * (1 + polarity), *size), dtype=torch.uint8, device=channel.device)
    images.view(-1).index_fill_(0, binned.pixel.add_(channel, alpha=size[0] * size[1]), 1)
    return images


@_batched
def count_frames(events: Events, t_us: Any, size: Size) -> Any:
    """(windows, 2, H, W) int32: how many OFF and ON events each pixel had."""
    binned = _bin(events, t_us, size)
    cells = binned.pixel.add_(2 * binned.bin + binned.brighter, alpha=size[0] * size[1])
    images = torch.zeros((len(t_us) - 1, 2, *size), dtype=torch.int32, device=cells.device)
    images.view(-1).scatter_add_(0, cells, images.new_ones(1).expand(len(cells)))
    return images


@_batched
def voxel_grids(events: Events, t_us: Any, size: Size, bins: int = 5) -> Any:
    """(windows, bins, H, W) float32: each event adds +1 or -1, shared by the two nearest of `bins` even moments."""
    _check_bins(bins)
    binned = _bin(events, t_us, size)
    moment = (binned.t_us - binned.edges_us[binned.bin]) * ((bins - 1) / binned.edges_us.diff())[binned.bin]
    earlier = moment.long().clamp_(max=max(bins - 2, 0))
    sign = 2 * binned.brighter.float() - 1
    cells = binned.pixel.add_(bins * binned.bin + earlier, alpha=size[0] * size[1])
    images = torch.zeros((len(t_us) - 1, bins, *size), device=cells.device)
    later_share = sign * (moment - earlier)
    _add_reproducibly(images, cells, sign - later_share)
    if bins > 1:
        _add_reproducibly(images, cells.add_(size[0] * size[1]), later_share)
    return images


@_batched
def time_surfaces(events: Events, t_us: Any, size: Size, tau_us: float = 30_000) -> Any:
    """(len(t_us), 2, H, W) float32: exp(-age / tau) of each pixel's last OFF and ON event before each time, or 0."""
    if not tau_us > 0:
        raise SynthError(f"tau_us must be above 0, and is {tau_us}.")
    binned = _bin(events, np.append(np.iinfo(np.int64).min, t_us), size)
    cells = binned.pixel.add_(2 * binned.bin + binned.brighter, alpha=size[0] * size[1])
    images = torch.zeros((len(t_us), 2, *size), device=cells.device)
    weights = torch.exp((binned.t_us - binned.edges_us[1:][binned.bin]) / tau_us)
    images.view(-1).scatter_reduce_(0, cells, weights, "amax")
    # A pixel with no event since the time before keeps that time's value, faded.
    for index, faded in enumerate(np.exp(-np.diff(t_us) / tau_us)):
        torch.maximum(images[index + 1], images[index] * faded, out=images[index + 1])
    return images
