"""Filters, EROS surfaces and windows on one core, and how exact the targets between label frames are."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import synth
from benchmarks.measure import Keys, report
from synth.workers import one_thread

_SIZE = (260, 346)
_DAVIS = {"clip.height": _SIZE[0], "clip.width": _SIZE[1], "sensor": "davis346", "n_test": 0, "workers": 1}
_AUGMENTED = {"crop": True, "size": (256, 192), "flip": 0.5, "shift": 0.1, "scale": (0.8, 1.25), "drop": 0.3}
_ORDERS = ("in order", "sampler()", "shuffle=True")
_FILTERS = [synth.drop_hot_pixels, synth.drop_background_activity]
_RECIPES: dict[str, dict[str, Any]] = {
    "count frames": {},
    "voxel grids, cropped and augmented": _AUGMENTED | {"representation": "voxel_grids"},
    "filters and EROS, cropped and augmented": _AUGMENTED | {"representation": "eros_surfaces", "filters": _FILTERS},
}


def _cpu_seconds(work: Callable[..., object], *arguments: Any) -> float:
    start_s = time.process_time()
    work(*arguments)
    return time.process_time() - start_s


def _time_stages(clips: list[synth.Clip]) -> None:
    events = [clip.events for clip in clips]
    millions = sum(map(len, events)) / 1e6
    report(f"on {len(clips)} clips with {millions:.1f} million events", "million events a second")
    for stage in (*_FILTERS, synth.eros_surfaces):
        arguments = (clips[0].t_us, _SIZE) if stage is synth.eros_surfaces else (_SIZE,)
        stage(events[0], *arguments)  # Compiles it.
        report(stage.__name__, f"{millions / _cpu_seconds(stage, events, *arguments):.0f}")


def _time_windows(folder: Path) -> None:
    report("windows of 50 ms a second", *_ORDERS)
    for name, options in _RECIPES.items():
        rates = []
        for order in _ORDERS:
            samples = synth.windows(synth.open(folder), duration_us=50_000, **options)
            sampler = samples.sampler() if order == "sampler()" else None
            loader = DataLoader(samples, sampler=sampler, shuffle=order == "shuffle=True")
            rates.append(len(samples) / _cpu_seconds(sum, (1 for _ in loader)))
        report(name, *(f"{rate:.0f}" for rate in rates))


def _measure_targets(keys: Keys, folder: Path) -> None:
    """Interpolated targets, against those of the same clips with dense joints."""
    report("error of COCO's keypoints between label frames", "mean", "99th percentile", "mean", "99th percentile")
    for fps in (15, 60):
        config = keys | {"n": 24, "clip.fps": fps, "clip.frames": fps + 1, "clip.outputs": ["events"]}
        config |= {"sensor": "ideal", "render.rate_hz": 60}  # The events do not matter here.
        clips = list(synth.open(synth.generate(config | {"clip.joint_rate_hz": 1000}, folder / f"{fps}")))
        sparse_clips = [dataclasses.replace(clip, dense_t_us=None) for clip in clips]
        exact, interpolated = (
            [target for _, target in synth.windows(source, duration_us=7000)] for source in (clips, sparse_clips)
        )
        figures = []
        for name, factor, unit in (("joints3d", 1000, "mm"), ("joints2d", 1, "px")):
            gaps = [(a[name] - b[name])[a["visibility"] > 0] for a, b in zip(exact, interpolated)]
            errors = factor * torch.cat(gaps).norm(dim=-1).numpy()
            figures += [f"{errors.mean():.2f} {unit}", f"{np.percentile(errors, 99):.2f} {unit}"]
        report(f"clip.fps = {fps}", *figures)


def run(keys: Keys, folder: Path) -> None:
    dataset = synth.generate(keys | _DAVIS | {"n": 8}, folder / "clips")
    torch.set_num_threads(1)
    with one_thread():
        _time_stages(list(synth.open(dataset, fields=["events", "t_us"])))
        _time_windows(dataset)
    _measure_targets(keys | _DAVIS, folder)
