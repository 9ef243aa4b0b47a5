"""What the renderer's tolerance costs: a clip's events beside those from drawing everything at a fixed, fine rate."""

from pathlib import Path

import numpy as np

import synth
from benchmarks.measure import Keys, report

_FINE = {"render.rate_hz": 3000, "render.tolerance": 0}
# A warm start is random too, and goes by the first two frames, which differ with the rate.
_ONLY_SIGNAL = {"sensor.shot_hz": 0, "sensor.leak_hz": 0, "sensor.hot_fraction": 0, "sensor.warm_start": False}
_CELL_PX, _CELL_US = 16, 10_000
_CASES: dict[str, tuple[int, Keys]] = {
    "standard": (3, {"preset": "standard"}),
    "default": (12, {}),
    "static 346x260": (4, {"camera.path": "static", "clip.width": 346, "clip.height": 260}),
    "thresholds of 0.05": (4, {"sensor.threshold_on": 0.05, "sensor.threshold_off": 0.05}),
}


def _cell_counts(clip: synth.Clip) -> np.ndarray:
    """The number of events in each cell of space and time."""
    events = clip.events
    cells = events["t"] // _CELL_US, events["y"] // _CELL_PX, events["x"] // _CELL_PX
    shape = int(clip.t_us[-1]) // _CELL_US + 1, clip.height // _CELL_PX + 1, clip.width // _CELL_PX + 1
    return np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))


def run(keys: Keys, folder: Path) -> None:
    report("against 3,000 Hz, all drawn", "more events, in all", "in the worst clip", "correlation by cell")
    for name, (clips, own) in _CASES.items():
        config = keys | _ONLY_SIGNAL | own | {"n_test": 0, "clip.frames": 5, "seed": 1}
        ours, fine = [], []
        for index in range(clips):
            scene = synth.sample_scene(config, index)
            ours.append(_cell_counts(synth.render(scene, config)))
            fine.append(_cell_counts(synth.render(scene, config | _FINE)))
        excess = np.sum(ours, 1) / np.maximum(np.sum(fine, 1), 1) - 1
        worst = np.abs(excess).argmax()
        report(
            name,
            f"{np.sum(ours) / np.sum(fine) - 1:+.1%}",
            f"{excess[worst]:+.1%} of {fine[worst].sum():,}",
            f"{np.corrcoef(np.ravel(ours), np.ravel(fine))[0, 1]:.4f}",
        )
