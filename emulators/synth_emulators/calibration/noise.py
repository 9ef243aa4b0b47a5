"""What a recording's events alone say about its sensor. Each estimator gives values, or the reason why it cannot."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import scipy.ndimage
import scipy.stats

from synth_core.formats.events import Recording

# Noise is counted in cells: squares of this side, over windows of this length.
_BLOCK_PX = 8
_WINDOW_US = 250_000
_MOST_CORRELATION = 0.012  # Neighbours that agree more than this see motion, and not noise.
_BRIGHT_SHOT_RATE = 0.25  # as a share of that in the dark


@dataclass(frozen=True)
class PixelTracks:
    """Events ordered by pixel, and within a pixel by time."""

    pixel: np.ndarray
    t_us: np.ndarray  # from the first event
    brighter: np.ndarray
    gap_us: np.ndarray  # since the pixel's event before; infinite for its first
    size: tuple[int, int]  # height and width
    duration_us: int

    def counts(self) -> np.ndarray:
        """(H, W): how many events each pixel has."""
        return np.bincount(self.pixel, minlength=self.size[0] * self.size[1]).reshape(self.size)

    def without(self, pixels: np.ndarray) -> "PixelTracks":
        """The tracks, less those of the pixels that are set in an (H, W) mask."""
        kept = ~pixels.ravel()[self.pixel]
        return PixelTracks(
            self.pixel[kept], self.t_us[kept], self.brighter[kept], self.gap_us[kept], self.size, self.duration_us
        )


class NoiseRates(NamedTuple):
    """Noise events a pixel a second."""

    leak_hz: float = 0.0
    shot_hz: float = 0.0  # in the dark
    seen_shot_hz: float = 0.0  # in the recording's light
    uncertainty_hz: float = 0.0  # of `leak_hz`, from counting alone


def pixel_tracks(recording: Recording) -> PixelTracks:
    """A recording's events, regrouped by pixel."""
    events = recording.events
    pixel = events["y"].astype(np.int64) * recording.width + events["x"]
    order = np.argsort(pixel, kind="stable")
    pixel, t_us = pixel[order], events["t"][order] - events["t"][0]
    gap_us = np.where(np.diff(pixel, prepend=-1) == 0, np.diff(t_us, prepend=0), np.inf)
    size = recording.height, recording.width
    return PixelTracks(pixel, t_us, events["p"][order], gap_us, size, duration_us=int(t_us.max()) + 1)


def hot_pixels(tracks: PixelTracks) -> np.ndarray:
    """(H, W): the pixels far busier than all but one of their neighbours, and more so than chance explains."""
    counts = tracks.counts()
    ring = np.ones((3, 3), bool)
    ring[1, 1] = False
    neighbours = scipy.ndimage.rank_filter(counts, -2, footprint=ring, mode="mirror")
    return counts > 3 * neighbours + 8 + 3 * np.median(counts)


def readout_tick_us(recording: Recording) -> int:
    """The regular step that timestamps come in, though there are events enough to fill the gaps. 0 if none."""
    steps = np.diff(recording.events["t"])
    distinct = steps[steps > 0]
    if len(distinct) < 20:
        return 0
    tick = int(np.gcd.reduce(distinct))
    low, typical = np.percentile(distinct, [10, 50])
    if tick == 1 and typical >= 10 and low > 0.9 * typical and len(distinct) < len(steps) / 2:
        tick = round(typical)
    return tick if tick > 1 else 0


def refractory_us(tracks: PixelTracks) -> float | str:
    """Where the gaps between a pixel's events begin, if they begin sharply."""
    gaps = np.sort(tracks.gap_us[np.isfinite(tracks.gap_us)])
    if len(gaps) < 200:
        return "too few pixels fire twice"
    strays = max(5, len(gaps) // 20_000)
    edge = float(gaps[strays])
    if edge > 5000 or np.searchsorted(gaps, 1.3 * edge + 1) < 6 * strays:
        return f"no pixel is driven hard enough to show it (it is about {edge:.0f} us or less)"
    return edge


def _quiet_cells(counts: np.ndarray) -> np.ndarray:
    """Of (windows, rows, columns). A cell is judged by its neighbours, as choosing by its own count would bias it."""
    near = scipy.ndimage.uniform_filter(counts.astype(float), (1, 3, 3), mode="mirror") * 9 - counts
    busiest = scipy.ndimage.maximum_filter(counts, footprint=[[[1, 1, 1], [1, 0, 1], [1, 1, 1]]], mode="mirror")
    mean = np.quantile(near, 0.3) / 8 + 0.05
    for _ in range(5):
        # Dark pixels are noisier than bright ones, and that is not activity.
        quiet_around = near <= scipy.stats.poisson.ppf(0.999, 12 * mean)
        none_busy = busiest <= scipy.stats.poisson.ppf(0.9999, 1.8 * mean)
        quiet = quiet_around & none_busy
        mean = max(counts[quiet].mean(), 1e-3) if quiet.any() else mean
    return quiet


def _neighbour_correlation(net: np.ndarray, quiet: np.ndarray) -> float:
    """Of pixels side by side, in ON less OFF events (windows, H, W), less what chance allows. Noise has none."""
    quiet = quiet.repeat(_BLOCK_PX, 1).repeat(_BLOCK_PX, 2)
    net = np.where(quiet, net - net[quiet].mean(), 0)
    shared = (np.vdot(net[:, 1:], net[:, :-1]) + np.vdot(net[..., 1:], net[..., :-1])) / 2
    return shared / max(np.vdot(net, net), 1) - 3 / np.sqrt(2 * quiet.sum())


def noise_rates(tracks: PixelTracks, brightness: np.ndarray | None) -> NoiseRates | str:
    """The noise rates, from where nothing moves. Leak is all ON, and shot noise is ON and OFF alike."""
    windows = max(1, round(tracks.duration_us / _WINDOW_US))
    rows, columns = tracks.size[0] // _BLOCK_PX, tracks.size[1] // _BLOCK_PX
    if min(rows, columns) < 3:
        return "the sensor is too small"
    height, width = rows * _BLOCK_PX, columns * _BLOCK_PX
    cells_shape, pixels_shape = (windows, rows, columns), (windows, height, width)

    y, x = np.divmod(tracks.pixel, tracks.size[1])
    inside = (y < height) & (x < width)
    x, y, brighter = x[inside], y[inside], tracks.brighter[inside]
    window = tracks.t_us[inside] * windows // tracks.duration_us
    pixel = np.ravel_multi_index((window, y, x), pixels_shape)
    cell = np.ravel_multi_index((window, y // _BLOCK_PX, x // _BLOCK_PX), cells_shape)

    on_less_off = np.bincount(pixel, 2.0 * brighter - 1, np.prod(pixels_shape)).reshape(pixels_shape)
    quiet = _quiet_cells(np.bincount(cell, minlength=np.prod(cells_shape)).reshape(cells_shape))
    if quiet.mean() < 0.1 or _neighbour_correlation(on_less_off, quiet) > _MOST_CORRELATION:
        return "too little of the image is still; record a second or more with the camera at rest"

    noise_is_on = brighter[quiet.ravel()[cell]]
    on, off = np.count_nonzero(noise_is_on), np.count_nonzero(~noise_is_on)
    pixel_seconds = quiet.sum() * _BLOCK_PX**2 * tracks.duration_us / windows / 1e6
    seen_shot_hz = 2 * min(on, off) / pixel_seconds
    share_of_dark_rate = 1.0
    if brightness is not None:
        cell_brightness = cv2.resize(brightness[:height, :width], (columns, rows), interpolation=cv2.INTER_AREA)
        mean_brightness = float(np.broadcast_to(cell_brightness, cells_shape)[quiet].mean())
        share_of_dark_rate = 1 - (1 - _BRIGHT_SHOT_RATE) * mean_brightness
    return NoiseRates(
        leak_hz=max(on - off, 0) / pixel_seconds,
        shot_hz=seen_shot_hz / share_of_dark_rate,
        seen_shot_hz=seen_shot_hz,
        uncertainty_hz=np.sqrt(on + off + 1) / pixel_seconds,
    )


def signal_balance(tracks: PixelTracks, leak_hz: float, seen_shot_hz: float) -> float | str:
    """OFF's threshold over ON's. What brightens must darken again, so the smaller threshold fires more."""
    pixel_seconds = tracks.size[0] * tracks.size[1] * tracks.duration_us / 1e6
    on = np.count_nonzero(tracks.brighter) - (leak_hz + seen_shot_hz / 2) * pixel_seconds
    off = np.count_nonzero(~tracks.brighter) - seen_shot_hz / 2 * pixel_seconds
    if min(on, off) <= max(1000, 0.05 * len(tracks.pixel)):
        return "there are too few events beyond the noise"
    return on / off
