from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from fitting import batch_of, new_model

import synth
from synth_core.color import linear_to_srgb
from synth_core.formats.recorded_frames import RecordedFrame
from synth_training.checkpoints import save_model
from synth_training.eventcap import eventcap_on, prediction
from synth_training.eventcap.examples import gray_bounds
from synth_training.eventcap.trajectories import latent_images, trajectories
from synth_training.layers.body import Pose

from support import clip_of

LARGE = {"preset": "mmhpsd", "clip.width": 128, "clip.height": 128, "clip.blank_columns": 0, "sensor": "ideal"}


@pytest.fixture(scope="module")
def start():
    model = new_model("start-pose", input="gray", side_px=32, crop_px=32).eval()
    torch.nn.init.normal_(model.head.weight, std=0.01)
    model.trained_body = {"name": model.body_model.name, "sha256": model.body_model.digest}
    return model


@pytest.fixture(scope="module")
def run(start, tmp_path_factory):
    save_model(folder := tmp_path_factory.mktemp("gray"), start, {}, 0)
    return folder


@pytest.fixture(scope="module")
def model(run):
    return synth.load("eventcap", start_pose=run)


@pytest.fixture(scope="module")
def jumping():
    keys = {"clip.frames": 9, "motion.include": "*_jumping_*", "camera.angle_deg": 0, "body.clothes": "painted"}
    return clip_of(LARGE | keys)


def test_corners_are_followed_along_a_path_that_the_gray_frames_do_not_show():
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 4, (96, 96)), (0, 0), 2).clip(-1, 1) - 1.2
    shifts_px = [0, 2, 3, 1, 1]
    logs = np.stack([np.roll(texture, shift, 1) for shift in shifts_px])
    net_counts = np.diff(np.round((logs - logs[0]) / 0.15), axis=0)
    counts = np.stack([(-net_counts).clip(0), net_counts.clip(0)], 1)
    gray = (255 * linear_to_srgb(np.exp(logs[[0, -1]]))).round().astype(np.uint8)
    pieces = trajectories(gray, [0, 4], counts)
    np.testing.assert_allclose(
        np.nanmedian(pieces[:3, :, 1] - pieces[:3, :, 0], 1), [[2, 0], [1, 0], [-2, 0]], atol=0.15
    )
    assert np.isnan(pieces[3]).all()
    assert np.array_equal(latent_images(*gray, counts)[-1], latent_images(*gray[::-1], counts)[0])


def errors_mm(model, stages, batch, axes=slice(None)):
    true = model.body.skeleton(Pose(batch["betas"], batch["rotations"], batch["pelvis"])).joints
    return [1000 * (model.body.skeleton(pose).joints - true)[..., axes].norm(dim=-1).mean().item() for pose in stages]


def test_from_true_poses_the_trajectories_fill_in_better_than_interpolation(model, jumping):
    batch = batch_of(model, [jumping])
    true = Pose(batch["betas"], batch["rotations"], batch["pelvis"]).at(gray_bounds(8))
    interpolated, fitted, _ = errors_mm(model, model.fill_in(true, batch), batch)
    assert fitted < 0.8 * interpolated


def test_the_outline_draws_a_misplaced_body_towards_the_person(model, jumping):
    batch = batch_of(model, [jumping])
    misplaced = Pose(batch["betas"], batch["rotations"], batch["pelvis"] + torch.tensor([0.05, 0, 0]))
    _, fitted, refined = errors_mm(model, model.fill_in(misplaced.at(gray_bounds(8)), batch), batch, slice(2))
    assert refined < 0.9 * fitted


def test_it_reads_no_label_and_only_every_fourth_gray_frame(model, jumping):
    gray = jumping.gray.copy()
    gray[[1, 2, 3, 5, 6, 7]] = 0
    raw = model(events=jumping.events, gray=gray, t_us=jumping.t_us, K=jumping.K)
    torch.testing.assert_close(raw["joints3d"], model(jumping)["joints3d"])
    assert raw["joints3d"].shape == (9, 24, 3)


def test_evaluate_sweep_and_predict_take_it(run, model, dataset, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, said = cli("evaluate", "eventcap", "--start-pose", run, "--data", dataset, "--n", 1)
    assert status == 0 and "interpolating" in said and Path("eventcap-evaluation.mp4").exists()

    keys = "--set=clip.width=48", "--set=clip.height=48", "--set=clip.frames=3", "--workers=1", "--n=1"
    assert (
        cli("sweep", "eventcap", "--start-pose", run, "--vary", "sensor.shot_hz=0,1", *keys, "--out", "sweep")[0] == 0
    )
    assert "eventcap" in Path("sweep/results.csv").read_text()

    clips = synth.open(dataset)
    assert cli("predict", "eventcap", clips.path(0), "--start", run, "--out", "poses")[0] == 0
    poses = np.load("poses/poses.npz")
    assert np.array_equal(poses["t_us"], clips[0].t_us)
    np.testing.assert_allclose(poses["joints3d"], model(clips[0])["joints3d"], atol=2e-3)


def test_a_recording_gets_four_poses_for_each_gray_frame_up_to_the_last_one(model, jumping, tmp_path, monkeypatch):
    synth.write_events(path := tmp_path / "events.npz", jumping.events, 128, 128)
    with pytest.raises(synth.SynthError, match="two gray frames"):
        synth.predict(model, path, tmp_path / "none", fov=42)
    frames = [RecordedFrame(gray / np.float32(255), t_us + 5000, 0) for gray, t_us in zip(jumping.gray, jumping.t_us)]
    monkeypatch.setattr(prediction, "recorded_frames", lambda *ignored: iter(frames))
    poses = np.load(synth.predict(model, path, tmp_path / "out", fov=42, to_s=0.38))
    np.testing.assert_allclose(poses["t_us"], 5000 + np.arange(21) * 1e6 / 60, atol=2)
    assert np.isfinite(poses["joints3d"]).all()


def test_it_says_what_it_lacks(model, jumping, dataset, tmp_path):
    with pytest.raises(synth.SynthError, match="--start-pose"):
        synth.evaluate("eventcap", dataset)
    with pytest.raises(synth.SynthError, match="input=gray"):
        eventcap_on(new_model("start-pose"))
    with pytest.raises(synth.SynthError, match="no training of its own"):
        synth.train("eventcap", dataset, tmp_path)
    with pytest.raises(synth.SynthError, match="polarity"):
        model(replace(jumping, events=None))
