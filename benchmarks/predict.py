"""`event-pose` on a DAVIS346 recording, at 30 poses a second, with all of its files."""

from pathlib import Path

import numpy as np

import synth
from benchmarks.measure import Keys, command, report, seconds, unused
from synth_core.events import join_events

_CLIPS, _ROUNDS = 5, 3  # of 4 s each, for a minute in all
_FOV_DEG = 52
_RECORDING = {
    "sensor": "davis346",
    "clip.width": 346,
    "clip.height": 260,
    "clip.frames": 61,
    "clip.outputs": ["events"],
    "n": _CLIPS,
    "n_test": 0,
}


def _recording(keys: Keys, folder: Path) -> tuple[Path, float, int]:
    """Clips one after another, as an AEDAT4 file. Gives it with its length in seconds and its number of events."""
    clips = synth.open(synth.generate(keys | _RECORDING, unused(folder)))
    parts, end_us = [], 0
    for number in range(_CLIPS * _ROUNDS):
        clip = clips[number % _CLIPS]
        clip.events["t"] += end_us
        parts.append(clip.events)
        end_us += int(clip.t_us[-1])
    path, events = unused(folder, ".aedat4"), join_events(parts)
    synth.write_events(path, events, clip.width, clip.height)
    return path, end_us / 1e6, len(events)


def run(keys: Keys, folder: Path) -> None:
    model = synth.load("event-pose", device=keys["device"])
    report("60 s of a DAVIS346", "million events a second", "rows with a person", "times real time", "as a command")
    for name, paths in (("a static camera", ["static"]), ("a moving camera", ["handheld"])):
        path, length_s, events = _recording(keys | {"camera.path": paths}, folder)
        synth.predict(model, path, unused(folder), fov=_FOV_DEG, to_s=1)  # Kernels compile once.
        out = unused(folder)
        call_s = seconds(synth.predict, model, path, out, fov=_FOV_DEG)
        flags = "--fov", _FOV_DEG, "--device", keys["device"], "--out", unused(folder)
        command_s = seconds(command, "predict", "event-pose", path, *flags)
        found_share = np.load(out / "poses.npz")["found"].mean()
        speeds = (f"{length_s / own_s:.1f}" for own_s in (call_s, command_s))
        report(name, f"{events / length_s / 1e6:.2f}", f"{found_share:.0%}", *speeds)
