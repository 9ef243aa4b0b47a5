"""What a recording's events alone say about its sensor. Each estimator gives values, or the reason why it cannot."""

from dataclasses import dataclass

import cv2
import numpy as np
import scipy.ndimage
import scipy.stats

from synth_core.formats.events import Recording

_BLOCK_PX = 8
_WINDOW_US = 250_000
_MOST_CORRELATION = 0.012
_BRIGHT_SHOT_RATE = 0.25


@dataclass(frozen=True)
class PixelTracks:
    """Events ordered by pixel, and within a pixel by time."""

    pixel: np.ndarray
    t_us: np.ndarray  # from the first event
    brighter: np.ndarray
    gap_us: np.ndarray  # since the pixel's event before; infinite for its first
    size: tuple[int, int]
    duration_us: int

    def counts(self) -> np.ndarray:
        return np.bincount(self.pixel, minlength=self.size[0] * self.size[1]).reshape(self.size)

    def without(self, pixels: np.ndarray) -> "PixelTracks":
        kept = ~pixels.ravel()[self.pixel]
        return PixelTracks(
            self.pixel[kept], self.t_us[kept], self.brighter[kept], self.gap_us[kept], self.size, self.duration_us
        )


def pixel_tracks(recording: Recording) -> PixelTracks:
    events = recording.events
    pixel = events["y"].astype(np.int64) * recording.width + events["x"]
    order = np.argsort(pixel, kind="stable")
    pixel, t_us = pixel[order], events["t"][order] - events["t"][0]
    gap_us = np.where(np.diff(pixel, prepend=-1) == 0, np.diff(t_us, prepend=0), np.inf)
    return PixelTracks(
        pixel, t_us, events["p"][order], gap_us, (recording.height, recording.width), int(t_us.max()) + 1
    )


def hot_pixels(tracks: PixelTracks) -> np.ndarray:
    """Far busier than all but one of their neighbours, and more so than chance explains."""
    counts = tracks.counts()
    ring = np.ones((3, 3), bool)
    ring[1, 1] = False
    neighbours = scipy.ndimage.rank_filter(counts, -2, footprint=ring, mode="mirror")
    return counts > 3 * neighbours + 8 + 3 * np.median(counts)


def readout_tick_us(recording: Recording) -> int:
    """Timestamps that come in regular steps, though there are events enough to fill the gaps."""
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
        quiet = (near <= scipy.stats.poisson.ppf(0.999, 12 * mean)) & (
            busiest <= scipy.stats.poisson.ppf(0.9999, 1.8 * mean)
        )
        mean = max(counts[quiet].mean(), 1e-3) if quiet.any() else mean
    return quiet


def _neighbour_correlation(net: np.ndarray, quiet: np.ndarray) -> float:
    """Of pixels side by side, in ON less OFF events (windows, H, W), less what chance allows. Noise has none."""
    quiet = quiet.repeat(_BLOCK_PX, 1).repeat(_BLOCK_PX, 2)
    net = np.where(quiet, net - net[quiet].mean(), 0)
    shared = (np.vdot(net[:, 1:], net[:, :-1]) + np.vdot(net[..., 1:], net[..., :-1])) / 2
    return shared / max(np.vdot(net, net), 1) - 3 / np.sqrt(2 * quiet.sum())


def noise_rates(tracks: PixelTracks, brightness: np.ndarray | None) -> dict[str, float] | str:
    """`leak_hz` and `shot_hz`, from where nothing moves. Leak is all ON, and shot noise is ON and OFF alike."""
    windows = max(1, round(tracks.duration_us / _WINDOW_US))
    shape = windows, tracks.size[0] // _BLOCK_PX, tracks.size[1] // _BLOCK_PX
    y, x = np.divmod(tracks.pixel, tracks.size[1])
    inside = (y < shape[1] * _BLOCK_PX) & (x < shape[2] * _BLOCK_PX)
    if min(shape[1:]) < 3:
        return "the sensor is too small"
    x, y, t_us, brighter = x[inside], y[inside], tracks.t_us[inside], tracks.brighter[inside]
    window, pixels = t_us * windows // tracks.duration_us, (windows, shape[1] * _BLOCK_PX, shape[2] * _BLOCK_PX)
    net = np.bincount(np.ravel_multi_index((window, y, x), pixels), 2.0 * brighter - 1, np.prod(pixels)).reshape(pixels)
    cell = np.ravel_multi_index((window, y // _BLOCK_PX, x // _BLOCK_PX), shape)
    quiet = _quiet_cells(np.bincount(cell, minlength=np.prod(shape)).reshape(shape))
    kept = quiet.ravel()[cell]
    if quiet.mean() < 0.1 or _neighbour_correlation(net, quiet) > _MOST_CORRELATION:
        return "too little of the image is still; record a second or more with the camera at rest"
    pixel_seconds = quiet.sum() * _BLOCK_PX**2 * tracks.duration_us / windows / 1e6
    on, off = np.count_nonzero(brighter[kept]), np.count_nonzero(~brighter[kept])
    dimming = 1.0
    if brightness is not None:
        blocks = cv2.resize(
            brightness[: shape[1] * _BLOCK_PX, : shape[2] * _BLOCK_PX], shape[:0:-1], interpolation=cv2.INTER_AREA
        )
        dimming = 1 - (1 - _BRIGHT_SHOT_RATE) * float(np.broadcast_to(blocks, shape)[quiet].mean())
    return {
        "leak_hz": max(on - off, 0) / pixel_seconds,
        "shot_hz": 2 * min(on, off) / pixel_seconds / dimming,
        "floor_hz": np.sqrt(on + off + 1) / pixel_seconds,
        "seen_shot_hz": 2 * min(on, off) / pixel_seconds,
    }


def signal_balance(tracks: PixelTracks, leak_hz: float, seen_shot_hz: float) -> float | str:
    """OFF's threshold over ON's. What brightens must darken again, so the smaller threshold fires more."""
    pixel_seconds = tracks.size[0] * tracks.size[1] * tracks.duration_us / 1e6
    on = np.count_nonzero(tracks.brighter) - (leak_hz + seen_shot_hz / 2) * pixel_seconds
    off = np.count_nonzero(~tracks.brighter) - seen_shot_hz / 2 * pixel_seconds
    return (
        on / off if min(on, off) > max(1000, 0.05 * len(tracks.pixel)) else "there are too few events beyond the noise"
    )
