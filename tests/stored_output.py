"""A few tiny clips that hold the generator's output still.

After a change that is meant to alter clips, raise GENERATOR_VERSION and run `python tests/stored_output.py`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rigs

import synth
from synth.release import GENERATOR_VERSION

FOLDER = Path(__file__).parent / "data" / "stored-output"
_TINY = {"n": 1, "n_test": 0, "workers": 1, "device": "cpu", "clip.width": 48, "clip.height": 40, "clip.frames": 3}
CASES = {
    "standard": {"preset": "standard", "motion.include": "procedural_walk_03"},
    "silhouette": {"preset": "silhouette", "motion.include": "procedural_kick_01", "mask.ragged_px": 0.5},
    "static": {"camera.path": "static", "sensor": "davis346", "motion.include": "procedural_jump_02", "seed": 1},
    "cluttered": {
        "motion.include": "procedural_box_05",
        "camera.path": "handheld",
        "camera.distortion": -0.1,
        "scene.occluders": 1,
        "scene.flicker": 0.2,
        "render.exposure_ms": 10,
        "clip.depth": True,
        "clip.parts": True,
        "seed": 2,
    },
    "gestures": {"preset": "silhouette", "motion.gestures": 1, "seed": 4},
    "bvh": {"motions": "take.bvh", "camera.path": "follow", "sensor": "v2e", "motion.mirror": 1, "seed": 3},
}
# Labels must agree everywhere. CPUs round differently, which can tip a few pixels of an image over an edge.
_LABEL_TOLERANCE = 1e-3
_IMAGE_TOLERANCES = {"gray": 1, "silhouette": 0, "parts": 0, "depth": 1e-3, "flow": 0.02, "flow_valid": 0}
_STRAY_PIXELS, _STRAY_EVENTS = 0.002, 0.02


def make(name):
    """The case's arrays, with its events counted by pixel, polarity and eighth of an interval."""
    with tempfile.TemporaryDirectory() as folder:
        config = _TINY | CASES[name]
        if "motions" in config:
            config["motions"] = Path(folder, config["motions"])
            config["motions"].write_text(rigs.bvh_text())
        clip = synth.open(synth.generate(config, Path(folder, "data")))[0]
    arrays = {field: value for field, value in vars(clip).items() if isinstance(value, np.ndarray)}
    if clip.events is not None:
        edges_us = np.linspace(0, clip.t_us[-1] + 1, 17)
        arrays["events"] = synth.count_frames(clip.events, edges_us, (clip.height, clip.width))
    return arrays


def differences(made, stored):
    """The names of the arrays that differ by more than rounding explains."""

    def agree(name):
        if name not in made or name not in stored or made[name].shape != stored[name].shape:
            return False
        errors = np.abs(made[name].astype(float) - stored[name])
        if name == "events":
            return errors.sum() <= _STRAY_EVENTS * stored[name].sum()
        if name in _IMAGE_TOLERANCES:
            return (errors > _IMAGE_TOLERANCES[name]).mean() <= _STRAY_PIXELS
        return errors.max() <= _LABEL_TOLERANCE

    return [name for name in sorted({*made, *stored}) if not agree(name)]


def read(name):
    """The generator version that made the stored case, and its arrays."""
    arrays = dict(np.load(FOLDER / f"{name}.npz"))
    return int(arrays.pop("generator_version")), arrays


def store():
    FOLDER.mkdir(exist_ok=True)
    for name in CASES:
        made, path = make(name), FOLDER / f"{name}.npz"
        if path.exists():
            version, stored = read(name)
            changed = differences(made, stored)
            if changed and version == GENERATOR_VERSION:
                sys.exit(f"{name} has other {', '.join(changed)}. Raise GENERATOR_VERSION first.")
            made = made if changed else stored
        np.savez_compressed(path, generator_version=GENERATOR_VERSION, **made)


if __name__ == "__main__":
    store()
