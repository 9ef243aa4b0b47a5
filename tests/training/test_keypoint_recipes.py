"""Training, loading and scoring `event-pose` and `silhouette-pose`. Untrained weights stand in for bundled ones."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from fitting import batch_of, new_model, scores_of

import synth
from synth_motions.body_files import load_body_model
from synth_training import bundled_models
from synth_training.checkpoints import save_bundled
from synth_training.curves import read_curves
from synth_training.keypoints.scores import standing_joints, track_errors
from synth_training.plateaus import count_plateaus
from synth_training.pose_track import PoseTrack

from support import DAVIS, ROOT, SMALL, as_flags

QUICK = {"train.steps": 1, "train.batch": 2, "train.validation_clips": 1, "model.windows": 2, "train.precision": "32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Through a lens that distorts, and with nobody in some clips."""
    lens = {"camera.distortion_coeffs": DAVIS["camera.distortion_coeffs"], "camera.intrinsics": [60, 60, 30, 33]}
    folder = synth.generate(
        SMALL | lens | {"n": 6, "n_test": 4, "scene.people": [0, 1]}, tmp_path_factory.mktemp("data")
    )
    assert {clip.people for clip in synth.open(folder, "test")} == {0, 1}
    return folder


@pytest.fixture
def bundled(tmp_path, monkeypatch):
    """The model behind the name `event-pose`, in an empty working folder."""
    model = new_model("event-pose").eval()
    monkeypatch.setattr(bundled_models, "BUNDLED_FOLDER", tmp_path / "package")
    save_bundled(bundled_models.bundled_file("event-pose"), model, ["01_01"])
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return model


def test_a_bundled_name_loads_and_is_never_taken_for_a_run(bundled, data, cli):
    loaded = synth.load("event-pose")
    torch.testing.assert_close(loaded.state_dict(), bundled.state_dict(), rtol=1e-3, atol=1e-6)
    assert "01_01" in loaded.seen_motions and loaded.trained_open_body
    assert cli("evaluate", "event-pose", "--data", data)[0] == 0
    assert sorted(path.name for path in Path().iterdir()) == ["event-pose-evaluation.json", "event-pose-evaluation.mp4"]
    assert [path.name for path in bundled_models.BUNDLED_FOLDER.iterdir()] == ["event-pose.pt"]
    scores = json.loads(Path("event-pose-evaluation.json").read_text())
    assert {"pel_mpjpe_mm", "joints2d_px", "found_percent", "false_alarm_percent"} < scores["model"].keys()
    assert "on 4 test clips" in scores["notes"]["clips"] and "model" not in scores["notes"]

    save_bundled(Path("event-pose/model.pt"), new_model("silhouette-pose"), [])
    status, said = cli("evaluate", "event-pose", "--data", data)
    assert status == 2 and "./event-pose" in said
    assert {synth.load(run).recipe.name for run in ("./event-pose", Path("event-pose"))} == {"silhouette-pose"}


def test_a_sweep_takes_a_bundled_name(bundled, cli):
    status, said = cli("sweep", "event-pose", "--vary", "seed=0", "--n", 1, "--out", "sweep", *as_flags(SMALL))
    assert status == 0, said
    (row,) = csv.DictReader(Path("sweep/results.csv").read_text().splitlines())
    assert row["model"] == "event-pose" and float(row["pel_mpjpe_mm"]) > 0 and not row["given"]


def test_fine_tuning_on_format_1_is_gentle_and_keeps_the_statistics(bundled):
    old_data = ROOT / "tests" / "data" / "dataset-v1"
    before = synth.load("event-pose").state_dict()
    tuned = synth.load(synth.train("event-pose", old_data, "run", QUICK, init="event-pose"))
    last = torch.load("run/last.ckpt", weights_only=True)["state_dict"]  # The best may be the starting weights.
    tuned.load_state_dict({name.removeprefix("task."): values for name, values in last.items()})
    changed = {name for name, values in tuned.state_dict().items() if not torch.equal(values, before[name])}
    assert {name.partition(".")[0] for name in changed} == {"finder", "lift"}
    assert not any("running" in name for name in changed)
    # Adam's first step moves a weight by the learning rate.
    first_step, deep_step, lift_step = (
        (tuned.state_dict()[name] - before[name]).abs().max()
        for name in ("finder.to_fine.0.1.bias", "finder.to_depths.bias", "lift.head.weight")
    )
    assert first_step < 1e-4 and [deep_step / first_step, lift_step / first_step] == pytest.approx([0.05] * 2, rel=0.1)
    # That dataset has the older body, whose betas start again from the mean.
    assert tuned.trained_body["name"] == "synth-open-body-1" and tuned.lift.head.bias[-10:].abs().max() < 1e-3


def test_a_checkpoint_from_before_polarity_opens_and_sees_the_surface_alone(tmp_path):
    save_bundled(tmp_path / "old.pt", new_model("event-pose", reads_polarity=False), [])
    saved = torch.load(tmp_path / "old.pt", weights_only=True)
    del saved["config"]["model"]["reads_polarity"]
    saved["state_dict"]["finder.to_heatmaps.1.weight"].normal_(generator=torch.Generator().manual_seed(0))
    torch.save(saved, tmp_path / "old.pt")
    finder = synth.load(tmp_path / "old.pt").finder
    windows = torch.randint(256, (2, 96, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    points = finder(windows).points
    assert torch.equal(points, finder(windows[..., 0].contiguous()).points) and not torch.equal(*points)


def test_another_body_gets_its_mean_shape(bundled, data, smpl_file, caplog):
    clip = synth.open(data)[0]
    assert synth.load("event-pose").track_clip(clip, guesses=True).betas.all()
    assert "mean shape" not in caplog.text
    assert not synth.load("event-pose", body_model=smpl_file).track_clip(clip, guesses=True).betas.any()
    assert "mean shape" in caplog.text


@pytest.mark.parametrize("name", ["event-pose", "silhouette-pose"])
def test_a_few_steps_lower_each_loss(data, name):
    model, clips = new_model(name, windows=2), list(synth.open(data))[:4]
    model.trained_body = {"sha256": load_body_model().digest}
    batch, optimiser, steps = batch_of(model, clips, seed=0), torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(8):
        steps.append(model.recipe.losses(model, batch))
        optimiser.zero_grad()
        sum(steps[-1].values()).backward()
        optimiser.step()
    del steps[0]["swap"]  # Its target is the reading that the finder picks, which changes as that learns.
    assert [term for term in steps[0] if not steps[-1][term] < steps[0][term]] == []


def test_an_untrained_model_has_finite_scores_and_empty_clips_count_only_for_presence(data):
    clips = list(synth.open(data, "test"))
    scores, is_empty = scores_of(new_model("silhouette-pose"), clips)["model"], [not clip.people for clip in clips]
    assert np.isfinite(scores.pop("false_alarm_percent")[is_empty]).all()
    assert all(np.isnan(values).tolist() == is_empty for values in scores.values())


def test_a_track_s_errors_leave_out_joints_beyond_the_image(data):
    clip = next(clip for clip in synth.open(data) if clip.people)
    joints2d = np.random.default_rng(0).uniform(10, 50, clip.joints2d.shape)
    joints2d[:, :3, 0] = -20
    predicted2d = np.abs(joints2d) + [0.3, 0.4]
    track = PoseTrack(clip.t_us, np.arange(4) > 0, predicted2d, joints3d=clip.joints3d + [0, 0, 0.2])
    errors = track_errors(track, replace(clip, joints2d=joints2d))
    expected = {"joints2d_px": 0.5, "pck_percent": 100, "found_percent": 75, "mpjpe_mm": 200, "pel_mpjpe_mm": 0}
    assert {name: errors[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_the_baseline_stands_and_faces_the_camera():
    x, y, z = standing_joints(new_model("event-pose").body).T
    head, left_ankle, left_foot, left_shoulder, left_wrist = 15, 7, 10, 16, 20
    assert y[head] < -0.5 and y[left_ankle] > 0.7 and z[left_foot] < z[left_ankle]
    assert x[left_shoulder] > 0.1 and y[left_wrist] > y[left_shoulder] + 0.35


def test_a_stream_trains_until_validation_stops_improving(tmp_path, caplog):
    plateau = {"train.schedule": "plateau", "train.patience": 1, "train.validate_every": 1, "train.steps": 50}
    settings = SMALL | QUICK | plateau | {"train.learning_rate": 1e-9, "model.keep_statistics": True}
    assert len(read_curves(synth.train("silhouette-pose", "stream", tmp_path, settings))) == 3
    with caplog.at_level("INFO", "synth"):
        assert len(read_curves(synth.train("silhouette-pose", "stream", tmp_path, settings))) == 3
    assert "stopped improving" in caplog.text


def test_a_gain_in_the_loss_or_in_the_metric_puts_off_a_plateau():
    values = [(9, 5), (8, 6), (8, 6), (9, 4), (7.99, 4), (8, 3.99)]
    curves = [{"validation_loss": loss, "validation_mm": mm, "train_loss": -n} for n, (loss, mm) in enumerate(values)]
    assert [count_plateaus(curves[:rows], patience=2) for rows in (5, 6)] == [0, 1]
