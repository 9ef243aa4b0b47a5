"""Emulating from files, the event formats beside their own readers, and the representations."""

from pathlib import Path

import dv_processing
import evt3
import numpy as np

import synth
from benchmarks.measure import Keys, command, report, seconds, unused
from benchmarks.peers import standard_frames, standard_scene
from synth_core.color import linear_to_srgb
from synth_core.devices import get_backend
from synth_core.drawing.video import write_video


def _read_with_dv(path: Path) -> None:
    recording = dv_processing.io.MonoCameraRecording(str(path))
    while (batch := recording.getNextEventBatch()) is not None:
        batch.numpy()


def _emulate(keys: Keys, folder: Path, size: tuple[int, int], count: int) -> np.ndarray:
    scene = standard_scene(keys | {"clip.height": size[0], "clip.width": size[1]}, 1)
    frames = (255 * linear_to_srgb(standard_frames(scene, count))).round().clip(0, 255).astype(np.uint8)
    np.save(stack := unused(folder, ".npy"), frames)
    write_video(video := unused(folder, ".mp4"), (np.dstack([frame] * 3) for frame in frames), 30)
    options = {"fps": 960, "device": keys["device"]}
    events, flags = synth.emulate(frames, **options), [f"--{key}={value}" for key, value in options.items()]
    times_s = [seconds(synth.emulate, frames, **options, repeats=3)]
    times_s += [
        seconds(command, "emulate", source, "--out", unused(folder, ".h5"), *flags) for source in (stack, video)
    ]
    report(f"emulate {count} frames of {size[1]}x{size[0]}: Python, .npy, .mp4", *(f"{s:.2f} s" for s in times_s))
    return events


def run(keys: Keys, folder: Path) -> None:
    for size, count in (((64, 64), 1025), ((800, 1280), 256)):
        events = _emulate(keys, folder, size, count)
        report(f"million events a second, on {len(events):,}", "write or make", "read", "the format's own reader")
        for suffix in (".h5", ".npz", ".txt", ".aedat4", ".raw"):
            path, peer = unused(folder, suffix), {".aedat4": _read_with_dv, ".raw": evt3.decode_file}.get(suffix)
            times_s = [seconds(synth.write_events, path, events, *size[::-1], overwrite=True, repeats=3)]
            times_s += [seconds(read, str(path), repeats=3) for read in (synth.read_events, peer) if read]
            report(suffix, *(f"{len(events) / 1e6 / own_s:.0f}" for own_s in times_s))
        t_us = np.arange(0, events["t"][-1] + 66_667, 66_667)
        if keys["device"] != "cpu":
            events = {name: get_backend(keys["device"]).put(events[name]) for name in "xytp"}
        for make in (synth.binary_bins, synth.count_frames, synth.voxel_grids, synth.time_surfaces):
            own_s = seconds(lambda make=make, given=(events, t_us, size): float(make(*given)[0].sum()), repeats=5)
            report(make.__name__, f"{len(events['t']) / 1e6 / own_s:.0f}")
