"""A recording's statistics beside those of its estimated sensor."""

import numpy as np
from matplotlib.figure import Figure

from synth_emulators.calibration.noise import PixelTracks


def comparison(tracks: dict[str, PixelTracks], title: str) -> Figure:
    """Four panels, with a line for each name: counts by pixel, gaps, the rate over time, and polarities."""
    figure = Figure((13, 3.8), layout="constrained")
    rates, gaps, over_time, polarities = figure.subplots(1, 4, width_ratios=[3, 3, 3, 2])
    for place, (name, track) in enumerate(tracks.items()):
        pixel_seconds = track.size[0] * track.size[1] * track.duration_us / 1e6
        edges = np.unique(np.geomspace(1, 10_000, 40).round()) - 0.5
        rates.hist(track.counts().ravel(), edges, histtype="step", label=name)
        gaps.hist(track.gap_us[np.isfinite(track.gap_us)], np.geomspace(1, 1e6, 60), histtype="step")
        counts, edges = np.histogram(track.t_us, 30, (0, track.duration_us))
        over_time.stairs(30 * counts / pixel_seconds, edges / 1e6)
        polarities.bar(np.arange(2) + 0.4 * place - 0.2, np.bincount(track.brighter, minlength=2) / pixel_seconds, 0.4)
    rates.set(xscale="log", yscale="symlog", xlabel="events of a pixel", ylabel="pixels")
    gaps.set(xscale="log", yscale="symlog", xlabel="gap between a pixel's events (µs)", ylabel="gaps")
    over_time.set(xlabel="time (s)", ylabel="event rate (Hz a pixel)")
    polarities.set(xticks=[0, 1], xticklabels=["OFF", "ON"], ylabel="event rate (Hz a pixel)")
    rates.legend()
    figure.suptitle(title, parse_math=False)
    return figure
