"""EROS surfaces: images of events in which an edge that stops moving stays visible.

Each event, of either polarity, dims the patch around it and sets its own pixel to 255. Time alone dims nothing.
The defaults are those of the EROS images of DHP19 that hpe-core publishes. The work is done on the CPU.
"""

from typing import Any

import cv2
import numpy as np
import torch

from synth_core.backend import to_numpy
from synth_core.errors import SynthError
from synth_core.events import Events
from synth_core.kernels import cpu_kernel
from synth_core.lanes import LANES, consecutive, load, store
from synth_emulators.blocks import LONG_AGO_US, BlockReader, Size

_PATCH_PX, _DECAY, _BLUR_PX = 22, 0.98, 5
_BLURS_PX = (1, 3, 5)  # OpenCV's Gaussian kernels of these sizes are binomial.
# The decay is applied in fixed point, which truncates exactly as real numbers do for a decay of up to four decimals.
_FRACTION_BITS = 23


@cpu_kernel
def _draw_events(padded: np.ndarray, x: np.ndarray, y: np.ndarray, patch_px: int, factors: np.ndarray) -> None:
    """`padded` has room for a patch around any pixel. `factors` scale one row of a patch, in whole lanes."""
    middle = patch_px // 2
    for event in range(len(x)):
        left, top = x[event], y[event]  # in `padded`
        for first in range(0, len(factors), LANES):
            columns, own_factors = consecutive(left + first), load(factors, consecutive(first))
            for row in range(top, top + patch_px):
                store(padded, (row, columns), (load(padded, (row, columns)) * own_factors) >> _FRACTION_BITS)
        padded[top + middle, left + middle] = 255


class ErosSurface:
    """`eros_surfaces` for a recording in blocks. The images are the same wherever the blocks are cut."""

    def __init__(
        self,
        size: Size,
        patch_px: int = _PATCH_PX,
        decay: float = _DECAY,
        blur_px: int = _BLUR_PX,
        newest_first: bool = False,
    ) -> None:
        if patch_px < 1 or patch_px != int(patch_px):
            raise SynthError(f"patch_px must be a whole number of 1 or more, and is {patch_px}.")
        if not 0 <= decay <= 1:
            raise SynthError(f"decay must lie between 0 and 1, and is {decay}.")
        if blur_px not in _BLURS_PX:
            raise SynthError(f"blur_px must be 1 (no blur), 3 or 5, and is {blur_px}.")
        self._reader = BlockReader(size)
        self._patch_px, self._blur_px = min(int(patch_px), 2 * max(size)), int(blur_px)  # A wider one does no more.
        in_patch = np.arange(-(-self._patch_px // LANES) * LANES) < self._patch_px
        self._factors = np.ceil(np.where(in_patch, decay, 1) * 2**_FRACTION_BITS).astype(np.int32)
        self._order = slice(None, None, -1 if newest_first else 1)
        self._padded = np.zeros((size[0] + self._patch_px, size[1] + len(self._factors)), np.int32)
        self._surface = self._padded[self._patch_px // 2 :, self._patch_px // 2 :][: size[0], : size[1]]
        self._drawn_until_us = LONG_AGO_US
        self._waiting = np.empty((3, 0), np.int64)  # x, y and time of the events that no image holds yet

    def __call__(self, events: Events, t_us: Any) -> Any:
        """Take the next block, and give the images (len(t_us), H, W) uint8 at the next times, which may be none.

        Ask for a time once all events before it are given. Later events wait for a later time.
        """
        times_us = to_numpy(t_us).astype(np.int64)
        if times_us.ndim != 1 or (np.diff(times_us, prepend=self._drawn_until_us) <= 0).any():
            raise SynthError("t_us must be a row of times in microseconds that increase, from block to block too.")
        block = np.stack(self._reader.read(events))
        if (block[2, :1] < self._drawn_until_us).any():
            raise SynthError(f"The image at {self._drawn_until_us} us was asked for before all its events were given.")
        self._waiting = np.hstack([self._waiting, block])

        images = np.empty((len(times_us), *self._surface.shape), np.uint8)
        for index, time_us in enumerate(times_us):
            self._draw_until(int(time_us))
            images[index] = self.image()
        return images if isinstance(events, np.ndarray) else torch.as_tensor(images, device=events["t"].device)

    def draw(self, x: np.ndarray, y: np.ndarray) -> None:
        """Draw events in the order given, whatever their times. x and y are int64, and must lie within the size."""
        if len(x) and (min(x.min(), y.min()) < 0 or (np.array([y.max(), x.max()]) >= self._surface.shape).any()):
            raise SynthError(f"Events must lie within the size (height, width) = {self._surface.shape}.")
        _draw_events(self._padded, x, y, self._patch_px, self._factors)

    def image(self) -> np.ndarray:
        """The surface as it is now, under its blur."""
        return cv2.GaussianBlur(self._surface.astype(np.uint8), (self._blur_px, self._blur_px), 0)

    def _draw_until(self, time_us: int) -> None:
        count = np.searchsorted(self._waiting[2], time_us)
        x, y = self._waiting[:2, :count][:, self._order].copy()
        self.draw(x, y)
        self._waiting = self._waiting[:, count:]
        self._drawn_until_us = time_us


def eros_surfaces(
    events: Events | list[Events],
    t_us: Any,
    size: Size,
    patch_px: int = _PATCH_PX,
    decay: float = _DECAY,
    blur_px: int = _BLUR_PX,
    newest_first: bool = False,
) -> Any:
    """(len(t_us), H, W) uint8: the EROS surface of all events before each time, under a binomial blur.

    An event multiplies the square of `patch_px` around it by `decay`, truncating. With `newest_first`, the events
    between two times are taken in reverse, so that an image shows the pose at the time before its own.
    A list of clips takes one `t_us` for all or a row for each, and adds a first axis.
    """
    if not isinstance(events, list | tuple):
        return ErosSurface(size, patch_px, decay, blur_px, newest_first)(events, t_us)
    times_us = to_numpy(t_us)
    if not events or times_us.ndim == 0 or times_us.shape[:-1] not in ((), (len(events),)):
        raise SynthError("A list must hold one clip or more, and t_us one row of times or a row for each clip.")
    rows = np.broadcast_to(times_us, (len(events), times_us.shape[-1]))
    images = [eros_surfaces(clip, row, size, patch_px, decay, blur_px, newest_first) for clip, row in zip(events, rows)]
    return np.stack(images) if isinstance(images[0], np.ndarray) else torch.stack(images)
