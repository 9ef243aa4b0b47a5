"""Contrast thresholds, from gray frames: between two of them, a pixel's net events count its change in log light."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from synth_core.formats.recorded_frames import RecordedFrame
from synth_emulators.calibration.noise import PixelTracks

_DARK_LEVELS = (0.003, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.04)
_SETTLING_US = 8000
_DARKEST, _BRIGHTEST = 0.004, 0.98
_FEWEST_SAMPLES = 300
_FRAME_GAPS = (1, 2, 3, 5, 8)  # Frames this many apart are compared.
_MOST_UNEXPLAINED = 0.6


class _Fit(NamedTuple):
    """Fits compare by their first field, so the best is the least."""

    unexplained: float  # the share of the net events' variance
    threshold_on: float
    threshold_off: float
    dark_level: float


def _running_counts(tracks: PixelTracks, frames_us: np.ndarray, refractory_us: float) -> np.ndarray:
    """(2, F, P): OFF and ON events before each frame. One close behind another counts for the blind time too."""
    repeats = tracks.brighter == np.roll(tracks.brighter, 1)
    weights = 1 + repeats * np.minimum(refractory_us / np.maximum(tracks.gap_us - refractory_us, 1), 2)
    shape = 2, len(frames_us) + 1, tracks.size[0] * tracks.size[1]
    cells = np.ravel_multi_index(
        (tracks.brighter.astype(int), np.searchsorted(frames_us, tracks.t_us, "right"), tracks.pixel), shape
    )
    return np.bincount(cells, weights, np.prod(shape)).reshape(shape).cumsum(1, np.float32)[:, :-1]


def _at_rest(tracks: PixelTracks, frames_us: np.ndarray, reach_us: float) -> np.ndarray:
    """(F, P). A pixel in mid-change lags behind its frame, and is blurred in it."""
    resting = np.ones((len(frames_us), tracks.size[0] * tracks.size[1]), bool)
    nearest = np.searchsorted((frames_us[1:] + frames_us[:-1]) / 2, tracks.t_us)
    busy = np.abs(tracks.t_us - frames_us[nearest]) < reach_us
    resting[nearest[busy], tracks.pixel[busy]] = False
    return resting


def _last_polarity(tracks: PixelTracks, frames_us: np.ndarray) -> np.ndarray:
    """(F, P): 1 or -1 for each pixel's last event before each frame. Before its first, leak has it on the way to ON."""
    last = np.zeros((len(frames_us) + 1, tracks.size[0] * tracks.size[1]), np.float32)
    last[np.searchsorted(frames_us, tracks.t_us, "right"), tracks.pixel] = 2.0 * tracks.brighter - 1
    last[0, last[0] == 0] = 1
    for earlier, later in itertools.pairwise(last):
        np.copyto(later, earlier, where=later == 0)
    return last[:-1]


def _slope(change: np.ndarray, net: np.ndarray) -> tuple[float, float]:
    """Net events for each unit of change, and the share of their variance that is left unexplained."""
    inputs = np.stack([change, np.ones_like(change)], 1)
    fit = np.linalg.lstsq(inputs, net)[0]
    return float(fit[0]), float(np.var(net - inputs @ fit) / max(np.var(net), 1e-9))


def thresholds(
    tracks: PixelTracks,
    frames: Sequence[RecordedFrame],
    start_us: int,
    hot: np.ndarray,
    leak_hz: float,
    refractory_us: float,
) -> dict[str, float] | str:
    """Estimate `threshold_on`, `threshold_off` and `dark_level`, or give the reason why that cannot be done."""
    if len(frames) < 2:
        return "the recording has no gray frames"
    frames_us = np.array([frame.t_us - start_us for frame in frames])
    light = np.stack([frame.radiance.ravel() for frame in frames])
    off, on = _running_counts(tracks, frames_us, refractory_us)
    on += 0.5 * _last_polarity(tracks, frames_us)  # Light goes on for half a threshold past an event, on average.
    on -= leak_hz * (frames_us[:, None] / 1e6).astype(np.float32)
    reach_us = min(frames[0].exposure_us / 2 + _SETTLING_US, np.diff(frames_us).min() / 3)
    usable = _at_rest(tracks, frames_us, reach_us) & (light > _DARKEST) & (light < _BRIGHTEST) & ~hot.ravel()

    samples = []
    for gap in (gap for gap in _FRAME_GAPS if gap < len(frames)):
        ons, offs = on[gap:] - on[:-gap], off[gap:] - off[:-gap]
        light_changes = np.abs(light[gap:] / light[:-gap].clip(1e-6) - 1) > 0.2
        goes_both_ways = np.minimum(ons, offs) >= 2
        kept = usable[gap:] & usable[:-gap] & (light_changes | goes_both_ways)
        samples.append(np.stack([values[kept] for values in (light[:-gap], light[gap:], ons, offs)]))
    before, after, ons, offs = np.hstack(samples).astype(float)

    def change_at(dark_level: float) -> np.ndarray:
        return np.log((after + dark_level) / (before + dark_level))

    def fit(dark_level: float, large: np.ndarray) -> _Fit:
        change, balance = change_at(dark_level), 1.0
        for _ in range(4):
            slope, unexplained = _slope(change[large], (ons - balance * offs)[large])
            threshold = 1 / max(slope, 0.2)
            balance = float(np.clip((ons.sum() - change.sum() / threshold) / max(offs.sum(), 1), 0.3, 3))
        return _Fit(unexplained, threshold, threshold * balance, dark_level)

    # Dark levels are compared on the same samples, or the one that keeps the largest changes would win.
    best = _Fit(unexplained=1.0, threshold_on=0.2, threshold_off=0.2, dark_level=0.01)
    reason = "too few pixels change by several thresholds between two gray frames, in step with their events"
    for _ in range(2):
        large = np.abs(change_at(best.dark_level)) > 2.5 * max(best.threshold_on, best.threshold_off)
        if large.sum() < _FEWEST_SAMPLES:
            return reason
        best = min(fit(level, large) for level in _DARK_LEVELS)
        if best.unexplained > _MOST_UNEXPLAINED:
            return reason
    return {"threshold_on": best.threshold_on, "threshold_off": best.threshold_off, "dark_level": best.dark_level}
