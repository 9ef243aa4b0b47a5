"""The bundled weights, on clips that they have not seen and on real people."""

import functools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import synth
from benchmarks.real_people import bundled
from synth_core.metrics.pose import joint_errors
from synth_training.bundled_models import bundled_file

from support import ROOT, SHARED, STILL_PLACE, clip_of, needs_shared

# The built-in actions are in neither model's data.
JUMPING = STILL_PLACE | {"motion.include": "*_jumping_*", "camera.path": "static", "camera.angle_deg": 20}
JUMPING |= {"sensor": "davis346", "clip.outputs": ["events", "silhouette"], "camera.fill": 1, "scene.lux": 300}


@functools.cache
def loaded(name):
    return synth.load(name)


@pytest.fixture(scope="module")
def clip():
    return clip_of(JUMPING)


def errors_px(predicted, clip):
    return np.linalg.norm(np.asarray(predicted) - clip.joints2d, axis=-1).mean(-1)


def test_all_that_is_bundled_is_under_8_mb():
    files = [*bundled_file("event-pose").parent.glob("*.pt"), *ROOT.glob("motions/synth_motions/assets/*")]
    assert len(files) == 4 and sum(file.stat().st_size for file in files) < 8e6


@pytest.mark.parametrize("name", ["event-pose", "silhouette-pose"])
def test_it_finds_the_pose_with_no_start(name, clip):
    outputs = {key: values.numpy() for key, values in loaded(name)(clip).items()}
    errors = joint_errors(outputs["joints3d"][3:], clip.joints3d[3:])
    assert outputs["found"][3:].all() and errors_px(outputs["joints2d"], clip)[3:].mean() < 8
    assert errors["pel_mpjpe_mm"].mean() < 120 and errors["mpjpe_mm"].mean() < 0.15 * 1000 * clip.joints3d[0, 0, 2]


def test_it_says_when_nobody_is_there():
    empty = clip_of(JUMPING | {"scene.people": 0, "sensor.shot_hz": 0.5})
    for name in ("event-pose", "silhouette-pose"):
        outputs = loaded(name)(empty)
        assert not outputs["found"].any() and outputs["joints3d"].isnan().all()


def test_a_person_who_stops_is_held_while_noise_wears_them_away(clip):
    rng, count, end_us = np.random.default_rng(0), 500_000, int(clip.t_us[-1])
    noise = np.zeros(count, clip.events.dtype)
    noise["x"], noise["y"] = rng.integers(256, size=(2, count))
    noise["t"] = np.sort(rng.integers(end_us, end_us + 12_000_000, count))
    t_us = np.r_[clip.t_us, end_us + 250_000 * np.arange(1, 48)]
    model = loaded("event-pose")
    outputs = model(np.r_[clip.events, noise], size=(256, 256), K=clip.K[0], t_us=t_us)
    assert outputs["found"][3:].all()
    assert np.linalg.norm(outputs["joints2d"][-1].numpy() - clip.joints2d[-1], axis=1).mean() < 12


def test_a_person_who_leaves_is_lost_and_then_found_in_another_place(clip):
    masks = np.zeros((3, 17, 256, 512), np.uint8)
    masks[0, :, :, :256] = masks[2, :, :, 256:] = clip.silhouette
    outputs = loaded("silhouette-pose")(np.concatenate(masks), fov_deg=80)
    assert outputs["found"].reshape(3, 17).float().mean(1).tolist() == [1, 0, 1]
    assert errors_px(outputs["joints2d"][34:].numpy() - [256, 0], clip).mean() < 8


def test_a_large_sensor_gives_points_in_its_own_pixels(clip):
    offsets = np.indices((3, 3)).reshape(2, -1)
    events = clip.events.repeat(9)
    events["x"], events["y"] = (3 * events[axis] + np.tile(own, len(clip.events)) for axis, own in zip("xy", offsets))
    K = clip.K * [[3], [3], [1]] + [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    outputs = loaded("event-pose")(replace(clip, events=events, width=1280, height=768, K=K, silhouette=None))
    assert errors_px((outputs["joints2d"].numpy() - 1) / 3, clip)[3:].mean() < 8


@needs_shared
def test_event_pose_on_real_surfaces():
    recordings = bundled.on_dhp19(loaded("event-pose"), SHARED / "people", 100_000).values()
    assert np.mean([np.linalg.norm(true - own, axis=2).mean() for _, true, own, _ in recordings]) < 8.5
    assert all(track.found.all() for *_, track in recordings)


@needs_shared
def test_silhouette_pose_on_real_masks():
    assert bundled.on_utd(loaded("silhouette-pose"), SHARED / "people")[0].mean() < 22


def test_one_command_remakes_a_model(tmp_path, clip):
    words = ["silhouette-pose", tmp_path, "--motions", "builtin", "--scale", "0.001", "--out", tmp_path / "model.pt"]
    subprocess.run([sys.executable, "-m", "tools.remake", *map(str, words)], cwd=ROOT, check=True)
    model = synth.load(tmp_path / "model.pt")
    assert "procedural_walk_00" in model.seen_motions and model(clip)["joints3d"].shape == (17, 24, 3)
