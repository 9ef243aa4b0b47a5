"""The product's kernels, compiled with bounds checks, on sizes that no vector divides. Run as a script, it films."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import synth

SIZES = [(17, 19), (33, 16), (16, 31), (47, 21)]
SCENES = [
    {"camera.path": "orbit", "camera.speed": 3, "camera.distortion": -0.08, "scene.occluders": 2},
    {
        "camera.path": "handheld",
        "camera.distortion": 0.1,
        "camera.fill": 1,
        "scene.props": 12,
        "scene.moving_share": 0.4,
    },
    {
        "camera.path": "static",
        "scene.occluders": 1,
        "scene.props": 9,
        "scene.screen_share": 0.5,
        "scene.glossy_share": 1,
    },
    {"camera.path": "waist", "scene.occluders": 3},
]
TINY_KERNEL = """
import numpy as np
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import consecutive, store

@rule
def fill_from(values, start):
    store(values, consecutive(start), np.float32(1))

@cpu_kernel
def fill(values):
    fill_from(values, 2)

fill(np.zeros(64, np.float32)[:17])  # One element too far, in memory that is ours.
"""


def run(script, *arguments, checked=True, **variables):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": str(int(checked))} | variables
    return subprocess.run([sys.executable, script, *arguments], env=environment, capture_output=True, text=True)


def test_no_kernel_leaves_its_arrays_on_small_odd_sizes(tmp_path):
    result = run(__file__, tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]
    assert any((Path(os.environ["SYNTH_CACHE"]) / "checked-kernels").rglob("*.bin"))


def test_an_overrun_is_caught_though_the_unchecked_kernel_is_in_the_cache(tmp_path):
    script = tmp_path / "tiny.py"
    script.write_text(TINY_KERNEL)
    cache = str(tmp_path / "cache")
    assert run(script, checked=False, SYNTH_CACHE=cache).returncode == 0
    assert "IndexError: store is out of bounds, in __main__.fill_from" in run(script, SYNTH_CACHE=cache).stderr


def generate_small_clips(folder):
    common = {"n": 2, "n_test": 0, "workers": 1, "device": "cpu", "render.rate_hz": 150}
    common |= {"clip.frames": 3, "clip.depth": True, "clip.parts": True}
    for seed, (width, height) in enumerate(SIZES):
        for number, scene in enumerate(SCENES):
            config = common | scene | {"seed": 10 * seed + number, "clip.width": width, "clip.height": height}
            config["render.tolerance"] = 0.02 * ((seed + number) % 2)
            clips = synth.open(synth.generate(config, folder / f"{seed}-{number}"))
            assert clips[0].depth.shape == clips[0].parts.shape == (3, height, width)


def emulate_small_frames():
    rng = np.random.default_rng(0)
    noisy = {"name": "dvxplorer", "shot_hz": 200, "threshold_on": 0.05, "label_noise": True}
    for size in [(1, 1), (3, 5), (17, 19), (23, 89), (3, 683), (65, 67)]:  # Tiles have 2,048 pixels.
        frames = np.exp(rng.normal(-1, 0.8, (9, *size))).astype(np.float32)
        for sensor in ("ideal", noisy, {"name": "ideal", "response": "linlog", "threshold_on": 0.01}):
            assert len(synth.emulate(frames, fps=300, sensor=sensor))
    for height, width in [(1, 161), (161, 1), (3, 683), (65, 67)]:  # These move, out of the frame too.
        y, x = np.indices((height, width))
        frames = np.stack([np.exp(np.sin((x + shift) / 7) + np.sin((y - shift) / 9)) for shift in (0, 5, 10)])
        assert not np.array_equal(synth.emulate(frames, fps=30), synth.emulate(frames, fps=30, interpolate=False))


if __name__ == "__main__":
    emulate_small_frames()
    generate_small_clips(Path(sys.argv[1]))
