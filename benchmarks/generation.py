"""Generating, reading and sweeping, on clips unlike the standard one."""

import os
import pickle
import resource
from pathlib import Path

import numpy as np

import synth
from benchmarks.measure import Keys, command, generate, report, seconds, unused
from synth_motions.config import MotionConfig
from synth_motions.loading import load_motion
from synth_motions.sources import list_sources

_CASES: dict[str, tuple[int, Keys]] = {
    "standard": (8, {"preset": "standard"}),
    "default, at the standard's 960 Hz": (8, {"render.rate_hz": 960}),
    "default": (16, {}),
    "64x64": (32, {"clip.width": 64, "clip.height": 64}),
    "camera.speed=4": (8, {"camera.speed": 4}),
    "40 props": (8, {"scene.props": 40}),
    "standard, two people": (8, {"preset": "standard", "scene.people": 2}),
    "standard, stereo": (8, {"preset": "standard", "camera.rig": "stereo"}),
    "silhouette": (400, {"preset": "silhouette"}),
    "1280x800": (2, {"clip.width": 1280, "clip.height": 800}),
}


def _with_pose_blend_shapes(folder: Path) -> str:
    command("export", "--format", "smpl", "--out", path := folder / "body.pkl")
    arrays = pickle.loads(path.read_bytes())
    arrays["posedirs"] = np.random.default_rng(0).normal(0, 1e-4, (len(arrays["v_template"]), 3, 207))
    path.write_bytes(pickle.dumps(arrays))
    return str(path)


def _parse_motions(source: str, folder: Path) -> None:
    config = MotionConfig(source=source)
    sources = [own for own in list_sources(config)[:60] if own.size_bytes]
    if sources:
        os.environ["SYNTH_CACHE"] = str(folder / "cache")
        times_s = [seconds(lambda: [load_motion(own, config) for own in sources]) for _ in range(2)]
        del os.environ["SYNTH_CACHE"]
        megabytes = sum(own.size_bytes for own in sources) / 1e6
        report("mocap: parsed, and from the cache", *(f"{megabytes / own_s:.0f} MB/s" for own_s in times_s))


def run(keys: Keys, folder: Path) -> None:
    _parse_motions(keys["motions"], folder)
    keys = keys | {"n_test": 0, "seed": 1}
    synth.generate(keys | {"n": 1}, unused(folder))
    bending = {"preset": "standard", "body.model": _with_pose_blend_shapes(folder)}
    report("seconds a clip", "Python, one worker", "command, all cores", "synth.open", "MB a clip")
    for name, (count, own) in ({"standard, with pose blend shapes": (8, bending)} | _CASES).items():
        own = keys | own | {"n": count}
        command_s = seconds(generate, own, out := unused(folder))
        python_s, read_s = seconds(synth.generate, own | {"workers": 1}, unused(folder)), seconds(list, synth.open(out))
        megabytes = sum(path.stat().st_size for path in out.rglob("*.h5")) / 1e6
        report(name, *(f"{total / count:.3g}" for total in (python_s, command_s, read_s, megabytes)))
    report("most memory of the one worker", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    keys, levels = keys | {"n_test": 8, "workers": 1}, [0, 0.1, 1, 3, 10]
    together_s = seconds(synth.sweep, None, {"sensor.shot_hz": levels}, keys, unused(folder))
    apart_s = sum(seconds(synth.sweep, None, {"sensor.shot_hz": [level]}, keys, unused(folder)) for level in levels)
    report("five noise levels: one sweep, and five", f"{together_s:.1f} s", f"{apart_s:.1f} s")
