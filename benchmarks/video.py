"""Ordinary video to events: how close interpolation comes to the true events, and its speed beside eventcv's.

Set VIDEO to time a file of your own, in place of a clip of ours at 720p. Times are CPU seconds, of all threads.
"""

import dataclasses
import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path

import eventcv
import numpy as np

import synth
from benchmarks.measure import Keys, report
from benchmarks.peers import eventcv_options, standard_frames, standard_scene
from synth.assembly import sensor_of_camera
from synth_core.color import linear_to_srgb
from synth_core.formats.footage import open_footage
from synth_emulators.timing_error import timing_error_ms

_FPS, _HIGH_RATE_FPS, _FRAMES = 30, 960, 9
_SEED = 7  # The interpolation's constants were chosen on seed 100.
_DAVIS = {"clip.width": 346, "clip.height": 260}
_CASES: dict[str, tuple[int, Keys]] = {"standard": (8, {"preset": "standard"}), "default, 346x260": (24, _DAVIS)}
_TIMED_FRAMES = 16


def _errors_ms(config: Keys, index: int) -> np.ndarray:
    """A clip's errors against the events of its video at the high rate, and then against its own events.

    Each row has those of 30 fps without and with interpolation, and that of the video at the high rate.
    """
    scene = synth.sample_scene(config, index)
    clip = synth.render(scene, config)
    stride = _HIGH_RATE_FPS // _FPS
    high_rate_us = np.round(np.arange((_FRAMES - 1) * stride + 1) * 1e6 / _HIGH_RATE_FPS).astype(np.int64)
    fast = synth.render(dataclasses.replace(scene, t_us=high_rate_us), config | {"clip.outputs": ["gray"]}).gray
    options = {"sensor": "ideal", "device": config["device"]}
    truths = synth.emulate(fast, high_rate_us, interpolate=False, **options), clip.events
    ours = [synth.emulate(fast[::stride], fps=_FPS, interpolate=choice, **options) for choice in (False, True)]
    ours.append(truths[0])
    return np.array([[timing_error_ms(events, truth, high_rate_us[-1]) for events in ours] for truth in truths])


def accuracy(keys: Keys) -> None:
    report("times as close as with no interpolation", "all clips together", "the median clip", "worst and best")
    for name, (clips, own) in _CASES.items():
        config = keys | own | {"seed": _SEED, "n_test": 0, "sensor": "ideal", "render.gray_noise": False}
        config |= {"clip.fps": _FPS, "clip.frames": _FRAMES, "clip.outputs": ["gray", "events"]}
        errors_ms = np.array([_errors_ms(config, index) for index in range(clips)])
        (video_plain, video_ours, _), (own_plain, own_ours, own_high_rate) = errors_ms.transpose(1, 2, 0)
        rows = {
            f"{clips} {name}, against its 960 fps video": (video_plain, video_ours),
            "  against its own events": (own_plain, own_ours),
            "  the 960 fps video itself, against those": (own_plain, own_high_rate),
        }
        for title, (plain, interpolated) in rows.items():
            gains = plain / interpolated
            report(
                title,
                f"{plain.sum() / interpolated.sum():.2f}",
                f"{np.median(gains):.2f}",
                f"{gains.min():.2f} to {gains.max():.2f}",
            )


def _compare(runs: dict[str, Callable[[], object]], repeats: int) -> None:
    """Each run's median time, also as a multiple of the first's. They take turns, as the load varies."""
    times_s, counts = np.empty((repeats, len(runs))), {}
    for repeat, (column, (name, work)) in itertools.product(range(repeats), enumerate(runs.items())):
        start_s = time.process_time()
        counts[name] = len(work())
        times_s[repeat, column] = time.process_time() - start_s
    medians_s = np.median(times_s, 0)
    for name, own_s in zip(runs, medians_s):
        report(name, f"{own_s:.3f} s", f"{own_s / medians_s[0]:.2f} times the first", f"{counts[name]:,} events")


def _as_bytes(radiance: np.ndarray) -> np.ndarray:
    return (255 * linear_to_srgb(radiance)).round().astype(np.uint8)


def speed(keys: Keys) -> None:
    wide = keys | {"preset": "standard", "clip.width": 1280, "clip.height": 720, "clip.fps": _FPS}
    wide |= {"clip.frames": _TIMED_FRAMES, "clip.outputs": ["gray"], "n_test": 0}
    scene = synth.sample_scene(wide)
    if "VIDEO" in os.environ:
        timed = itertools.islice(open_footage(Path(os.environ["VIDEO"])).frames, _TIMED_FRAMES)
        frames = np.stack([frame for frame, _ in timed])
    else:
        frames = synth.render(scene, wide).gray
    theirs = eventcv_options(sensor_of_camera(scene.cameras[0], 0, 0))
    ours = {"fps": _FPS, "sensor": "standard", "device": keys["device"]}
    synth.emulate(frames[:3], **ours)  # Loads the kernels.
    report(f"{len(frames)} frames of {frames.shape[2]}x{frames.shape[1]} at {_FPS} fps")
    runs = {
        "synth.emulate": lambda: synth.emulate(frames, **ours),
        "synth.emulate, interpolate=False": lambda: synth.emulate(frames, interpolate=False, **ours),
        "eventcv, with its adaptive upsampling": lambda: eventcv.simulate(frames, fps=_FPS, **theirs),
    }
    _compare(runs, repeats=3)


def cost_on_fast_footage(keys: Keys) -> None:
    frames = _as_bytes(standard_frames(standard_scene(keys, 0)))
    ours = {"fps": _HIGH_RATE_FPS, "sensor": "standard", "device": keys["device"]}
    report(f"{len(frames)} frames of the standard clip at {_HIGH_RATE_FPS} fps")
    runs = {
        "synth.emulate, interpolate=False": lambda: synth.emulate(frames, interpolate=False, **ours),
        "synth.emulate": lambda: synth.emulate(frames, **ours),
    }
    _compare(runs, repeats=7)


def run(keys: Keys, folder: Path) -> None:
    accuracy(keys)
    cost_on_fast_footage(keys)
    speed(keys)
