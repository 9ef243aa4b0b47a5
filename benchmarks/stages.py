"""What a clip costs before and beside its high-rate frames: sampling, dressing, painting and labels."""

import time
from pathlib import Path

import numpy as np

from benchmarks.measure import Keys, report
from synth.config import make_config
from synth.generation import open_sampler
from synth.labelling import label_view
from synth.sampling.scenes import SceneSampler
from synth.workers import one_thread
from synth_renderers.filming import open_renderer
from synth_renderers.stage import Stage

_CASES: dict[str, tuple[int, Keys]] = {
    "default": (16, {}),
    "standard": (16, {"preset": "standard"}),
    "static 346x260": (16, {"camera.path": "static", "clip.width": 346, "clip.height": 260}),
    "silhouette": (60, {"preset": "silhouette"}),
    "64x64": (16, {"clip.width": 64, "clip.height": 64}),
    "1280x800": (2, {"clip.width": 1280, "clip.height": 800}),
}


def _stage_times_s(sampler: SceneSampler, index: int) -> np.ndarray:
    clip = sampler.config.clip
    clock_s = [time.process_time()]
    scene = sampler.sample("train", index)
    clock_s.append(time.process_time())
    Stage(scene, scene.cameras[0])
    clock_s.append(time.process_time())
    label_view(clip, scene, scene.cameras[0], has_others=False)
    clock_s.append(time.process_time())
    if clip.makes("gray"):  # A face is painted when it first shows, so this takes a frame at each end of the clip.
        open_renderer("native", scene, scene.cameras[0]).render(scene.t_us[[0, -1]] / 1e6)
    clock_s.append(time.process_time())
    return np.diff(clock_s)


def run(keys: Keys, folder: Path) -> None:
    report("CPU milliseconds a clip", "sample", "dress", "label", "paint, and two frames")
    for name, (count, own) in _CASES.items():
        sampler = open_sampler(make_config(keys | own | {"n_test": 0}))
        with one_thread():
            for index in range(count):  # The motions are parsed once for good, so that is not counted.
                sampler.sample("train", index)
            _stage_times_s(sampler, count)
            times_s = np.mean([_stage_times_s(sampler, index) for index in range(count)], axis=0)
        report(name, *(f"{1000 * time_s:.1f}" for time_s in times_s))
