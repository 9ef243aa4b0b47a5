"""A recording's statistics beside those of its estimated sensor."""

import numpy as np
from matplotlib.figure import Figure

from synth_emulators.calibration.noise import PixelTracks


def comparison(tracks: dict[str, PixelTracks], title: str) -> Figure:
    figure = Figure((13, 3.8), layout="constrained")
    rates, gaps, course, signs = figure.subplots(1, 4, width_ratios=[3, 3, 3, 2])
    for place, (name, own) in enumerate(tracks.items()):
        pixel_seconds = own.size[0] * own.size[1] * own.duration_us / 1e6
        edges = np.unique(np.geomspace(1, 10_000, 40).round()) - 0.5
        rates.hist(own.counts().ravel(), edges, histtype="step", label=name)
        gaps.hist(own.gap_us[np.isfinite(own.gap_us)], np.geomspace(1, 1e6, 60), histtype="step")
        counts, edges = np.histogram(own.t_us, 30, (0, own.duration_us))
        course.stairs(30 * counts / pixel_seconds, edges / 1e6)
        signs.bar(np.arange(2) + 0.4 * place - 0.2, np.bincount(own.brighter, minlength=2) / pixel_seconds, 0.4)
    rates.set(xscale="log", yscale="symlog", xlabel="events of a pixel", ylabel="pixels")
    gaps.set(xscale="log", yscale="symlog", xlabel="gap between a pixel's events (µs)", ylabel="gaps")
    course.set(xlabel="time (s)", ylabel="event rate (Hz a pixel)")
    signs.set(xticks=[0, 1], xticklabels=["OFF", "ON"], ylabel="event rate (Hz a pixel)")
    rates.legend()
    figure.suptitle(title, parse_math=False)
    return figure
